package rings

import (
	"context"

	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded/producer"
	"github.com/granary/granary/ringkernel"
)

// TellEvents is [Ring.TellBatch] for a ring that keeps [ringkernel.EventTime], with the time of
// each message. Whether one is late depends only on the order in which this producer tells them.
func (r *Ring[K, S, M, R]) TellEvents(ctx context.Context, times []ringkernel.Time, keys []K, messages []M) error {
	return r.batch(ctx, &producer.Call{Call: ring.Call{Op: layout.OpTell, Times: ring.Times(times)}}, keys, messages, nil)
}

// TellEventsAt is [Ring.TellEvents] with positions, as for [Ring.TellBatchAt].
func (r *Ring[K, S, M, R]) TellEventsAt(ctx context.Context, positions []int64, times []ringkernel.Time, keys []K, messages []M) error {
	c := callAt(layout.OpTell, positions)
	c.Times = ring.Times(times)
	return r.batch(ctx, c, keys, messages, nil)
}

// AdvanceTime promises that none of this producer's later messages is before a time, so that the
// watermark can move there with none. With ringkernel.Earliest it only has the ring wait for it.
func (r *Ring[K, S, M, R]) AdvanceTime(ctx context.Context, to ringkernel.Time) error {
	return r.with(func(p *place) error { return p.AdvanceTime(ctx, int64(to), false) })
}

// Idle lets the watermark move on without this producer, until it tells events again. Those that
// are behind the watermark by then are late. One with no name is idle once it has closed, or
// has had nothing to tell for a minute. The ring waits for one that has a name, even while it is dead.
func (r *Ring[K, S, M, R]) Idle(ctx context.Context) error {
	return r.with(func(p *place) error { return p.AdvanceTime(ctx, layout.Earliest, true) })
}
