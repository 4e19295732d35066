package ringkernel

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/fields"
	"github.com/granary/granary/internal/ring/local"
	"github.com/granary/granary/internal/ring/timeline"
)

// defaultKeyLen makes a key, with its length, one cache line.
const defaultKeyLen = 63

// A Device is what rings are opened on, such as an *actors.Device.
type Device interface {
	// Rings returns the place of the device's rings. It waits while the device restarts.
	Rings(ctx context.Context) (*Site, error)
}

// A Site is where a device keeps its rings, until it restarts. It is opaque.
type Site ring.Handle

// Options tune a ring. A zero field is the default.
type Options struct {
	// MaxKeys bounds the actors. The default is 2^24, or as many as fit in 4 GiB.
	MaxKeys int
	// InitialKeys is how many the table holds before it first grows.
	InitialKeys int
	// MaxKeyLen bounds a string key, in bytes. The default is 63. Every actor and
	// every queued message has room for a key of this length.
	MaxKeyLen int
	// IdleExpiry deletes an actor that has had no message for this long, not counting
	// broadcasts. By default actors stay.
	IdleExpiry time.Duration
	// Buffers has a binding for each Buffer that the handler reads.
	Buffers []Binding
	// RefuseWhenFull makes a sender fail with ErrQueueFull where it would wait.
	RefuseWhenFull bool
	// EventTime, unless nil, makes the ring and those opened with it go by their messages' times.
	EventTime *EventTime

	// Rings that are opened together share the rest: each is the largest that any of
	// them sets.

	// Lanes is the number of parts into which keys are split. Each runs its messages
	// one by one, beside the others. By default there is one for each of the
	// device's workers.
	Lanes int
	// QueueSize bounds the messages that wait for one lane, and is rounded up to a
	// power of two. The default is 4,096, or as many as fit in 16 MiB in all.
	QueueSize int
	// SpillSize bounds the sends and publications that did not fit in a queue. The
	// default is 2^20, or as many as fit in 64 MiB.
	SpillSize int
	// RoundSize bounds the messages of a large batch that go to a GPU at once. The default
	// is 2^18, or as many as fit in 32 MiB. The ring takes memory for three such rounds.
	RoundSize int
	// StepBudget bounds the trips of all loops for one message. The default is 2^24.
	StepBudget int64
	// ParkAfter is how long a kernel that is resident on a GPU outlasts its last
	// lone Ask. The default is 1 ms.
	ParkAfter time.Duration
}

// A Ring is the actors of one handler on one device, under keys of type K. Any
// number of goroutines may use it at once.
type Ring[K KeyType, S, M, R any] struct {
	member
	singles sync.Pool
}

// A Member is any *Ring.
type Member interface{ asMember() *member }

type member struct {
	specSource
	definition *definition
	options    Options
	strings    bool
	// claimed is set from the start of an opening, and place when that has succeeded.
	claimed atomic.Bool
	place   atomic.Pointer[place]
}

type place struct {
	local.Rings
	ring int
}

// specSource lets package rings read a ring's spec, and shows users nothing.
type specSource = ring.SpecSource

func (m *member) asMember() *member { return m }

// Open starts a ring, and compiles its handler. The context bounds the start
// alone; Close ends the ring.
//
//	means, err := ringkernel.Open[string](ctx, device, MeanRing, ringkernel.Options{})
func Open[K KeyType, S, M, R any](ctx context.Context, device Device, d Definition[S, M, R], opts Options) (*Ring[K, S, M, R], error) {
	r := New[K](d, opts)
	if err := OpenTogether(ctx, device, r); err != nil {
		return nil, err
	}
	return r, nil
}

// New returns a ring that is not open yet, for [CostOf] and [OpenTogether].
func New[K KeyType, S, M, R any](d Definition[S, M, R], opts Options) *Ring[K, S, M, R] {
	_, strings := any(*new(K)).(string)
	r := &Ring[K, S, M, R]{member: member{definition: d.definition, options: opts, strings: strings}}
	r.specSource = ring.NewSpecSource(r.spec)
	return r
}

// OpenTogether starts up to 8 rings in one kernel, so that their handlers can send
// to each other. They share their queues and their life: to drain, pause or close
// one is to do so to all.
func OpenTogether(ctx context.Context, device Device, rings ...Member) (err error) {
	site, specs, err := prepare(ctx, device, rings)
	if err != nil {
		return err
	}
	for _, r := range rings {
		m := r.asMember()
		if m.claimed.Swap(true) {
			return fmt.Errorf("%w: ring %s is opened twice; make another with New", ErrOptions, m.definition.name)
		}
		defer func() { m.claimed.Store(err == nil) }()
	}
	engine, err := local.Open(ctx, site, specs...)
	if err != nil {
		return err
	}
	for i, r := range rings {
		r.asMember().place.Store(&place{engine, i})
	}
	return nil
}

// Cost is the memory of rings that are opened together, in bytes.
type Cost struct {
	// Queues is all that does not depend on the number of keys.
	Queues int64
	// Table is the size of the tables at the start, and MaxTable their size at
	// MaxKeys. While they grow, the old ones are held too.
	Table, MaxTable int64
}

// CostOf returns the memory that the rings would take on a device, and takes none.
func CostOf(ctx context.Context, device Device, rings ...Member) (Cost, error) {
	site, specs, err := prepare(ctx, device, rings)
	if err != nil {
		return Cost{}, err
	}
	cost, err := site.Cost(specs...)
	return Cost(cost), err
}

func prepare(ctx context.Context, device Device, rings []Member) (*ring.Handle, []ring.Spec, error) {
	specs := make([]ring.Spec, len(rings))
	for i, r := range rings {
		var err error
		if specs[i], err = r.asMember().spec(); err != nil {
			return nil, nil, err
		}
	}
	site, err := device.Rings(ctx)
	return (*ring.Handle)(site), specs, err
}

func (m *member) spec() (ring.Spec, error) {
	d, o := m.definition, m.options
	if d == nil {
		return ring.Spec{}, fmt.Errorf("%w: the definition is empty; use one that kernelgen declared", ErrOptions)
	}
	code, err := d.compile()
	if err != nil {
		return ring.Spec{}, fmt.Errorf("ring %s: %w", d.name, err)
	}
	s := ring.Spec{
		Code: code, Linked: d.handler, Variables: program.Watch(code.Variables), InitialKeys: o.InitialKeys, MaxKeys: o.MaxKeys, IdleExpiry: o.IdleExpiry,
		Buffers: map[string]pool.Region{}, Refuse: o.RefuseWhenFull,
		Sizes: ring.Sizes{Lanes: o.Lanes, QueueSize: o.QueueSize, SpillSize: o.SpillSize, RoundSize: o.RoundSize, StepBudget: o.StepBudget, ParkAfter: o.ParkAfter},
	}
	if e := o.EventTime; e != nil {
		s.Clock, s.AsTheyCome = timeline.Clock{Event: true, Lateness: int64(e.Lateness), Producers: e.Producers}, e.AsTheyCome
	}
	if m.strings {
		s.MaxKeyLen = cmp.Or(o.MaxKeyLen, defaultKeyLen)
	}
	for _, b := range o.Buffers {
		if _, twice := s.Buffers[b.name]; twice || b.region == nil {
			return s, fmt.Errorf("%w: ring %s: buffer %q is bound twice, or to nil; bind it once, to a buffer, a view or memory.Host(slice)", ErrOptions, d.name, b.name)
		}
		for _, h := range code.Handles {
			if h.Kind == ir.Buffer && h.Name == b.name && fields.Spell(h.Type) != b.element {
				return s, fmt.Errorf("%w: ring %s: buffer %q has elements of %s, not %s; bind it through the variable that the handler uses", ErrOptions, d.name, b.name, fields.Spell(h.Type), b.element)
			}
		}
		s.Buffers[b.name] = *b.region
	}
	return s, nil
}

// opened returns where the ring runs.
func (m *member) opened() (*place, error) {
	if p := m.place.Load(); p != nil {
		return p, nil
	}
	return nil, fmt.Errorf("%w: it has not been opened; pass it to OpenTogether", ErrClosed)
}
