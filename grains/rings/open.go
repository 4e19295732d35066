package rings

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/grains"
	"github.com/granary/granary/internal/grains/contract"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/producer"
	"github.com/granary/granary/internal/sharded/protocol"
	"github.com/granary/granary/ringkernel"
)

var (
	// ErrDiffers means that a ring is not as [Open] or [Attach] was told. The error names
	// the difference and the remedy. The ring is as before.
	ErrDiffers = producer.ErrDiffers
	// ErrLayout means that a ring's actors have another state than the handler takes,
	// and that [Options.Migration] does not lead from theirs. The ring is as before.
	ErrLayout = sharded.ErrLayout
	// ErrNoRing means that there is no ring of a name.
	ErrNoRing = sharded.ErrNoRing
	// ErrRepeat is the cause of the fault of a message that an earlier run of the same
	// [Options.Producer] had sent. It took effect then, and its reply is gone.
	ErrRepeat = producer.ErrRepeat
	// ErrDiverged means that a named producer has not sent again what its earlier run had
	// sent after [Ring.Position]. It can send nothing more.
	ErrDiverged = protocol.ErrDiverged
)

// Options describe a ring and its producer. A zero field is the default for a ring that
// is made or deployed, and otherwise takes the ring as it is.
type Options struct {
	// Ring tunes the ring on each device, so MaxKeys bounds a device's share. Buffers
	// are bound to host slices; one that is left out keeps its elements. RefuseWhenFull is
	// this producer's own, and is about ReplayBytes.
	Ring ringkernel.Options
	// Migration turns the actors' states into the handler's, if they are laid out otherwise.
	// It deploys the handler, unless the ring has a higher Version.
	Migration Migration
	// KeepBytes bounds the publications that the ring keeps of each output. Each shard has
	// an equal part of it, and at least 256 KiB. The default is 64 MiB.
	KeepBytes int

	// Rings that are opened together share the rest: each number is the largest that
	// any of them sets, and all needs hold.

	// Version, if it is above the ring's, deploys this handler and these options.
	Version uint64
	// Shards is the number of parts that are placed and moved, from 1 to 1,024, when the
	// ring is made. The default is 32. See [Reshard].
	Shards int
	// Needs keeps the ring to devices with these features, besides those that its
	// handler needs, and NeedsLabels to nodes with these labels.
	Needs       gpu.Feature
	NeedsLabels map[string]string
	// CheckpointEvery is the longest that a shard's log grows before a checkpoint replaces
	// it. One comes sooner if the log would be slow to replay. The default is 10 minutes.
	CheckpointEvery time.Duration

	// Producer names this producer, so that it can stop or crash and then resume. It must
	// then send again all that it sent after [Ring.Position], and what has run is left out.
	// Messages without positions must come in the same order, or it gets ErrDiverged. An
	// earlier Ring of the same name gets ErrClosed.
	Producer string
	// ReplayBytes bounds the messages that the producer keeps because the ring's log
	// lacks them. At the limit senders wait. The default is 256 MiB.
	ReplayBytes int
	// EarlyReplies has this producer's replies come before the log has their messages. If
	// a node then dies, they run again among other producers' messages, perhaps with other
	// results. [Ring.Checkpoint] waits until that can no longer happen.
	EarlyReplies bool
}

// AttachOptions describe a producer that knows only a ring's types.
type AttachOptions struct {
	// Handler is the name of the ring's handler. It is needed only if the ring was opened together with others.
	Handler string
	// These are as in [Options].
	Producer                     string
	ReplayBytes                  int
	EarlyReplies, RefuseWhenFull bool
}

// A Ring is one producer's way to the actors of a sharded ring, under keys of type K.
// Any number of goroutines may use it at once.
type Ring[K ringkernel.KeyType, S, M, R any] struct{ member }

// A Member is any *Ring.
type Member interface{ asMember() *member }

type member struct {
	spec    func() (ring.Spec, error)
	options Options
	// claimed is set from the start of an opening, and place when that has succeeded.
	claimed atomic.Bool
	place   atomic.Pointer[place]
}

type place struct {
	*producer.Handle
	ring int
}

func (m *member) asMember() *member { return m }

// Open opens the ring of a name, from a node, a client or a grain, and makes it if
// there is none. It returns once every shard is serving. The context bounds the
// opening alone; Close ends the producer, and [Delete] the ring.
//
// A name has up to 255 bytes of letters, digits and "_./-". If the ring has another
// handler, other buffers or other options, the error is ErrDiffers, unless
// [Options.Version] or [Options.Migration] asks to deploy these. Its actors then stay.
func Open[K ringkernel.KeyType, S, M, R any](ctx context.Context, from grains.Caller, name string, d ringkernel.Definition[S, M, R], opts Options) (*Ring[K, S, M, R], error) {
	r := New[K](d, opts)
	if err := OpenTogether(ctx, from, name, r); err != nil {
		return nil, err
	}
	return r, nil
}

// Attach opens a ring that exists, for a caller that has its types and not its handler.
// The message and the reply have the ring's fields, in order. The state may have only some
// of the ring's, or be struct{}; Write then fails with ErrLayout. It changes nothing.
//
//	cards, err := rings.Attach[string, Card, Payment, Score](ctx, client, "cards", rings.AttachOptions{})
func Attach[K ringkernel.KeyType, S, M, R any](ctx context.Context, from grains.Caller, name string, opts AttachOptions) (*Ring[K, S, M, R], error) {
	router, err := contract.RouterOf(from)
	if err != nil {
		return nil, err
	}
	_, strings := any(*new(K)).(string)
	types := producer.Types{Handler: opts.Handler, State: spell[S](), Message: spell[M](), Reply: spell[R](), Strings: strings, Refuse: opts.RefuseWhenFull}
	handle, of, err := producer.Attach(ctx, router, name, types, producer.Settings{Producer: opts.Producer, ReplayBytes: opts.ReplayBytes, Early: opts.EarlyReplies})
	if err != nil {
		return nil, err
	}
	r := new(Ring[K, S, M, R])
	r.options.Ring.RefuseWhenFull = opts.RefuseWhenFull
	r.place.Store(&place{handle, of})
	return r, nil
}

// New returns a ring that is not open yet, for [OpenTogether].
func New[K ringkernel.KeyType, S, M, R any](d ringkernel.Definition[S, M, R], opts Options) *Ring[K, S, M, R] {
	local := ringkernel.New[K](d, opts.Ring)
	return &Ring[K, S, M, R]{member{options: opts, spec: func() (ring.Spec, error) {
		spec, err := ring.SpecOf(local)
		if err == nil {
			err = opts.Migration.check(&spec)
		}
		return spec, err
	}}}
}

// OpenTogether opens up to 8 rings under one name, so that their handlers can send to
// each other. Whoever opens that name gives them all, in the same order. They share
// their shards and their producer: to drain, pause or close one is to do so to all.
func OpenTogether(ctx context.Context, from grains.Caller, name string, rings ...Member) (err error) {
	router, err := contract.RouterOf(from)
	if err != nil {
		return err
	}
	config := producer.Config{Name: name, Labels: map[string]string{}}
	for _, r := range rings {
		m := r.asMember()
		if m.spec == nil || m.claimed.Swap(true) {
			return fmt.Errorf("%w: a ring of %.300q is opened twice, or is empty; make another with New", ringkernel.ErrOptions, name)
		}
		defer func() { m.claimed.Store(err == nil) }()
		if err := m.addTo(&config); err != nil {
			return err
		}
	}
	handle, err := producer.Open(ctx, router, config)
	if err != nil {
		return err
	}
	for i, r := range rings {
		r.asMember().place.Store(&place{handle, i})
	}
	return nil
}

func (m *member) addTo(c *producer.Config) error {
	o := m.options
	spec, err := m.spec()
	switch {
	case err != nil:
		return err
	case o.Shards < 0 || o.CheckpointEvery < 0 || o.ReplayBytes < 0:
		return fmt.Errorf("%w: Shards, CheckpointEvery or ReplayBytes is negative; give 0 for the default", ringkernel.ErrOptions)
	case c.Producer != "" && o.Producer != "" && c.Producer != o.Producer:
		return fmt.Errorf("%w: rings that are opened together have one producer, not %q and %q; name it once", ringkernel.ErrOptions, c.Producer, o.Producer)
	}
	for label, value := range o.NeedsLabels {
		if other, twice := c.Labels[label]; twice && other != value {
			return fmt.Errorf("%w: no node can have label %q as both %q and %q; need only one", ringkernel.ErrOptions, label, other, value)
		}
	}
	maps.Copy(c.Labels, o.NeedsLabels)
	c.Members = append(c.Members, producer.Member{Spec: spec, Migration: o.Migration.migration, KeepBytes: o.KeepBytes})
	c.Shards, c.Every, c.ReplayBytes = max(c.Shards, o.Shards), max(c.Every, o.CheckpointEvery), max(c.ReplayBytes, o.ReplayBytes)
	c.Version, c.Needs, c.Producer, c.Early = max(c.Version, o.Version), c.Needs|o.Needs, cmp.Or(c.Producer, o.Producer), c.Early || o.EarlyReplies
	return nil
}

func (m *member) opened() (*place, error) {
	if p := m.place.Load(); p != nil {
		return p, nil
	}
	return nil, fmt.Errorf("%w: it has not been opened; pass it to OpenTogether", ringkernel.ErrClosed)
}

func (m *member) with(f func(*place) error) error {
	p, err := m.opened()
	if err != nil {
		return err
	}
	return f(p)
}
