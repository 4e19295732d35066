package producer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/fields"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/protocol"
	"github.com/granary/granary/internal/sharded/schema"
)

// A Handle is one producer's way to a ring. Any goroutine may use it.
type Handle struct {
	*Sender
	name, producer string
	// members are the rings as they were when it was opened. Their types hold throughout.
	members []member
	// variables are those that the handlers read, if this process has them. Nodes have only their initial values.
	variables program.Variables
	// follower has a token while somebody looks for a new generation.
	follower chan struct{}
	// borrower is its name in loans of faults, and borrowing is held while it asks for any.
	borrower  uint64
	borrowing sync.Mutex

	// These are under the sender's lock.
	queues []*Queue
	// sequence counts the times that something was queued.
	sequence uint64
	// While swapping is set, nothing is queued. following is set while a goroutine of the handle's follows.
	swapping, following bool
	// beating is set while a goroutine looks whether the producer is held up. withheld counts its Combiners that have events.
	beating       bool
	withheld      int
	closed        *wait.Future[struct{}]
	positions     positions
	clock         clock
	faults        [layout.MaxRings][]*schema.Failure
	subscriptions map[*Subscription]bool
	// borrowed has the ids of the faults that it has and their shards may still keep. confirming is set while a goroutine sees to those.
	borrowed   map[uint64]bool
	confirming bool
}

type member struct {
	*schema.Form
	refuse  bool
	layouts [layout.OpAside + 1]uint64
	message *fields.Normal
	// view, unless nil, leads from the caller's state, which has only some of the fields, to the ring's.
	view *fields.Carry
}

// visit does something for all shards at once, within a time.
func visit(ctx context.Context, d *schema.Definition, limit time.Duration, f func(ctx context.Context, shard int)) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var all sync.WaitGroup
	for shard := range d.Shards() {
		all.Go(func() { f(ctx, shard) })
	}
	all.Wait()
}

// usable says why the handle takes no more, or is nil. The lock is held.
func (h *Handle) usable() error {
	switch {
	case h.life.Err() != nil:
		return h.Err()
	case h.closed != nil:
		return ring.ErrClosed
	}
	return nil
}

// Done is closed when the handle has ended, and Err then says why.
func (h *Handle) Done() <-chan struct{} { return h.life.Done() }

// Err is nil until the handle has ended.
func (h *Handle) Err() error { return closedBy(h.life) }

func closedBy(life context.Context) error {
	err := context.Cause(life)
	if err != nil && !errors.Is(err, ring.ErrClosed) {
		err = fmt.Errorf("%w: %w", ring.ErrClosed, err)
	}
	return err
}

// with runs f unless the handle is closed, and names the ring in its error.
func (h *Handle) with(f func() error) error {
	h.mu.Lock()
	err := h.usable()
	h.mu.Unlock()
	if err == nil {
		err = f()
	}
	if err != nil {
		return fmt.Errorf("ring %q: %w", h.name, err)
	}
	return nil
}

// block waits for an event. Without a deadline it gives up once some shard has been
// out of reach for the router's call timeout.
func (h *Handle) block(ctx context.Context, event <-chan struct{}) error {
	var check <-chan time.Time
	if _, bounded := ctx.Deadline(); !bounded {
		ticker := time.NewTicker(sharded.PollWait)
		defer ticker.Stop()
		check = ticker.C
	}
	for {
		select {
		case <-event:
			return nil
		case <-h.life.Done():
			return h.Err()
		case <-ctx.Done():
			return h.explain(0, ctx.Err())
		case <-check:
			if err := h.explain(h.router.CallTimeout(), nil); err != nil {
				return err
			}
		}
	}
}

// explain adds to an error the trouble of a shard that has been out of reach for a time.
func (h *Handle) explain(after time.Duration, err error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, q := range h.queues {
		if q.trouble != nil && h.busy(q) && time.Since(q.heard) >= after {
			return fmt.Errorf("shard %d: %w: %w", q.Shard, q.trouble, cmp.Or(err, context.DeadlineExceeded))
		}
	}
	return err
}

// await is called with the lock held, and lets go of it while it waits.
func (h *Handle) await(ctx context.Context, ready func() bool) (err error) {
	for err == nil && !ready() {
		changed := h.mu.Changed()
		h.mu.Unlock()
		err = h.block(ctx, changed)
		if _, bounded := ctx.Deadline(); err == nil && !bounded {
			err = h.explain(h.router.CallTimeout(), nil) // the other shards' news must not keep it waiting
		}
		h.mu.Lock()
	}
	return err
}

// covers reports whether the log has all that a queue was given up to a sequence, and that has been answered.
func (q *Queue) covers(sequence uint64) bool {
	return len(q.Items) == 0 || q.Items[0].Sequence > sequence
}

func (h *Handle) covers(sequence uint64) bool {
	return !slices.ContainsFunc(h.queues, func(q *Queue) bool { return !q.covers(sequence) })
}

// hurry is await, for something that needs word from the logs.
func (h *Handle) hurry(ctx context.Context, ready func() bool) error {
	h.hurried++
	defer func() { h.hurried-- }()
	for i := 0; h.early && i < len(h.queues); i++ {
		h.schedule(h.queues[i])
	}
	h.mu.Signal()
	return h.await(ctx, ready)
}

// Checkpoint returns once logs have what has been sent, and the latest position is saved.
func (h *Handle) Checkpoint(ctx context.Context) error {
	return h.with(func() error { return h.flush(ctx) })
}

func (h *Handle) flush(ctx context.Context) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	sequence, given := h.sequence, h.positions.given
	return h.hurry(ctx, func() bool { return h.covers(sequence) && h.positions.kept >= given })
}

// Close waits until logs have the producer's messages, and ends the handle even if they
// do not. The ring stays. Later calls have the same result.
func (h *Handle) Close(ctx context.Context) error {
	h.mu.Lock()
	first := h.closed == nil
	if first {
		h.closed = wait.NewFuture[struct{}]()
	}
	h.mu.Signal()
	h.mu.Unlock()
	if first {
		h.closed.Set(struct{}{}, errors.Join(h.close(ctx), ring.Unread(ctx, h.unreadFaults, true)))
	}
	_, err := h.closed.Wait(ctx)
	return err
}

func (h *Handle) close(ctx context.Context) error {
	h.mu.Lock()
	if h.clock.heard && h.incarnation == 0 { // it cannot come back
		h.sequence, h.clock.idle = h.sequence+1, true
		h.announce()
	}
	h.mu.Unlock()
	err := h.flush(ctx)
	if err == nil {
		h.mu.Lock()
		_ = h.await(ctx, func() bool { return len(h.borrowed) == 0 }) // or else another caller gets those faults too
		h.mu.Unlock()
	}
	h.Abandon()
	h.mu.Lock()
	defer h.mu.Unlock()
	switch left, p := h.uncovered(), &h.positions; {
	case err != nil && (left > 0 || p.kept < p.given):
		return fmt.Errorf("ring %q closed with %d messages that its log is not known to have, which may be lost: %w", h.name, left, err)
	case p.resume != nil:
		if err := cmp.Or(p.diverged, p.resume.Unchecked()); err != nil {
			return fmt.Errorf("ring %q: %w", h.name, err)
		}
	case err == nil:
		visit(ctx, h.definition, sharded.PollWait, func(ctx context.Context, shard int) {
			if h.queues[shard].End > 0 { // or else it is forgotten later
				_, _ = sharded.JoinCall.Shard(ctx, h.router, h.definition, shard, &schema.Section{Producer: h.producer, Closing: true})
			}
		})
	}
	return nil
}

// Abandon ends the handle at once.
func (h *Handle) Abandon() { h.Stop(ring.ErrClosed) }

func (h *Handle) uncovered() (n int64) {
	for _, q := range h.queues {
		n += int64(q.End - min(q.End, q.Covered))
	}
	return n
}

// current returns the definition that the handle acts on.
func (h *Handle) current() *schema.Definition {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.definition
}

// onShards calls f with the definition, and again with the next for as long as its shards are superseded.
func (h *Handle) onShards(ctx context.Context, f func(*schema.Definition) error) error {
	for {
		d := h.current()
		if err := f(d); !errors.Is(err, sharded.ErrSuperseded) {
			return err
		} else if err := h.follow(ctx, d); err != nil {
			return err
		}
	}
}

// startFollowing is called under the lock, when a frame finds its shards superseded.
func (h *Handle) startFollowing() {
	if h.following || h.life.Err() != nil {
		return
	}
	d := h.definition
	h.following = true
	h.tasks.Go(func() {
		err := h.follow(h.life, d)
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.following = false; sharded.IsFinal(err) { // after any other error, the next frame starts it again
			h.end(err)
		}
	})
}

// follow moves the handle on from a generation to the one that counts. If that has
// another number of shards, it learns what the old ones took, and splits the rest anew.
func (h *Handle) follow(ctx context.Context, old *schema.Definition) error {
	select {
	case h.follower <- struct{}{}:
		defer func() { <-h.follower }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if h.current().Generation != old.Generation {
		return nil
	}
	for {
		d, err := change(ctx, h.router, old, schema.Change_NONE)
		var marks []*schema.Mark
		if err == nil && d.Sharding() != old.Sharding() {
			marks, err = h.join(ctx, d)
		}
		if errors.Is(err, sharded.ErrSuperseded) {
			continue
		} else if err == nil {
			h.moveTo(d, marks)
		}
		return err
	}
}

// join returns the producer's marks. For a named one, it shuts out any earlier run first.
func (h *Handle) join(ctx context.Context, d *schema.Definition) (marks []*schema.Mark, _ error) {
	all, err := sharded.JoinCall.EveryShard(ctx, h.router, d, &schema.Section{Producer: h.producer, Incarnation: h.incarnation})
	for _, some := range all {
		marks = append(marks, some.GetAll()...)
	}
	return marks, err
}

func (h *Handle) moveTo(d *schema.Definition, marks []*schema.Mark) {
	h.mu.Lock()
	defer h.mu.Unlock()
	old, sharding := h.queues, h.definition.Sharding()
	for _, q := range old {
		h.router.Forget(h.definition.Shard(q.Shard))
		h.detach(q)
		q.Lose()
		q.pause, q.trouble = 0, nil
	}
	if h.definition = d; d.Sharding() != sharding {
		h.makeQueues(marks)
		protocol.Resplit(inner(old), inner(h.queues), sharding, marks, h.shapes, h.deliver, func(i *item, parts int) { i.Call.pending += parts - 1 })
		if h.clock.heard {
			h.announce()
		}
	}
	for _, q := range h.queues {
		h.schedule(q)
	}
	h.mu.Signal()
}

func (h *Handle) makeQueues(marks []*schema.Mark) {
	counts := make([]uint64, h.definition.Shards())
	for _, m := range marks {
		if m.Origin.GetSharding() == h.definition.Sharding() {
			counts[m.Origin.GetShard()] = m.Count
		}
	}
	h.queues = nil
	for shard, n := range counts {
		h.queues = append(h.queues, &Queue{Queue: protocol.NewQueue[Call](h.producer, shard, n, &h.totals), heard: time.Now().Round(0)})
	}
}

func inner(queues []*Queue) (all []*protocol.Queue[Call]) {
	for _, q := range queues {
		all = append(all, q.Queue)
	}
	return all
}
