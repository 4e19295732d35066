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
	"github.com/granary/granary/ringkernel"
)

var (
	// ErrLayout means that a ring's actors have another state than the handler takes,
	// and that [Options.Migration] does not lead from theirs. The ring is as before.
	ErrLayout = sharded.ErrLayout
	// ErrRepeat is the cause of the fault of a message that an earlier run of the same
	// [Options.Producer] had sent. It took effect then, and its reply is gone.
	ErrRepeat = sharded.ErrRepeat
)

// Options describe a ring and its producer. A zero field is the default.
type Options struct {
	// Ring tunes the ring on each device, so MaxKeys bounds a device's share. Buffers
	// are bound to host slices. RefuseWhenFull is this producer's own, and is about
	// ReplayBytes.
	Ring ringkernel.Options
	// Migration turns the actors' states into the handler's, if they are laid out otherwise.
	Migration Migration

	// Rings that are opened together share the rest: each number is the largest that
	// any of them sets, and all needs hold.

	// Shards is the number of parts that are placed and moved, from 1 to 1,024. It is
	// fixed when the ring is made, by default at 32.
	Shards int
	// Needs keeps the ring to devices with these features, besides those that its
	// handler needs, and NeedsLabels to nodes with these labels.
	Needs       gpu.Feature
	NeedsLabels map[string]string
	// CheckpointEvery is how long a change waits for its checkpoint, unless somebody
	// waits for that. The default is 1 s.
	CheckpointEvery time.Duration

	// Producer names this producer, so that it can stop or crash and then resume. It
	// must then send again, in the same order, all that it sent after [Ring.Position]:
	// shards drop as many of its messages as they have had since. An earlier Ring of
	// the same name gets ErrClosed.
	Producer string
	// ReplayBytes bounds the messages that the producer keeps because no checkpoint
	// covers them yet. At the limit senders wait. The default is 256 MiB.
	ReplayBytes int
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
	*sharded.Handle
	ring int
}

func (m *member) asMember() *member { return m }

// Open opens the ring of a name, from a node, a client or a grain, and makes it if
// there is none. It returns once every shard is serving. The context bounds the
// opening alone; Close ends the producer, and [Delete] the ring.
//
// A name has up to 255 bytes of letters, digits and "_./-". If the ring has another
// handler or other options, it takes these, and keeps its actors.
func Open[K ringkernel.KeyType, S, M, R any](ctx context.Context, from grains.Caller, name string, d ringkernel.Definition[S, M, R], opts Options) (*Ring[K, S, M, R], error) {
	r := New[K](d, opts)
	if err := OpenTogether(ctx, from, name, r); err != nil {
		return nil, err
	}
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
	config := sharded.Config{Name: name, Labels: map[string]string{}}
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
	handle, err := sharded.Open(ctx, router, config)
	if err != nil {
		return err
	}
	for i, r := range rings {
		r.asMember().place.Store(&place{handle, i})
	}
	return nil
}

func (m *member) addTo(c *sharded.Config) error {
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
	c.Specs, c.Migrations = append(c.Specs, spec), append(c.Migrations, o.Migration.migration)
	c.Shards, c.Every, c.ReplayBytes = max(c.Shards, o.Shards), max(c.Every, o.CheckpointEvery), max(c.ReplayBytes, o.ReplayBytes)
	c.Needs, c.Producer = c.Needs|o.Needs, cmp.Or(c.Producer, o.Producer)
	return nil
}

// Delete deletes the ring of a name, if there is one, with its actors, its checkpoints
// and its producers' positions. Those who have it open get ErrClosed.
func Delete(ctx context.Context, from grains.Caller, name string) error {
	router, err := contract.RouterOf(from)
	if err != nil {
		return err
	}
	return sharded.Delete(ctx, router, name)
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
