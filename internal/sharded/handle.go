package sharded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
)

// A Handle is one producer's way to a ring. Any goroutine may use it.
type Handle struct {
	*Sender
	specs  []ring.Spec
	queues []*Queue

	// These are under the sender's lock.
	closing   bool
	positions positions
	faults    [layout.MaxRings][]Failure
}

// visit does something for all shards at once, within a time.
func visit(ctx context.Context, d *Definition, limit time.Duration, f func(ctx context.Context, shard int)) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var all sync.WaitGroup
	for shard := range d.Shards {
		all.Go(func() { f(ctx, shard) })
	}
	all.Wait()
}

// usable says why the handle takes no more, or is nil. The lock is held.
func (h *Handle) usable() error {
	switch {
	case h.life.Err() != nil:
		return h.Err()
	case h.closing:
		return ring.ErrClosed
	}
	return nil
}

// Done is closed when the handle has ended, and Err then says why.
func (h *Handle) Done() <-chan struct{} { return h.life.Done() }

// Err is nil until the handle has ended.
func (h *Handle) Err() error {
	err := context.Cause(h.life)
	if err != nil && !errors.Is(err, ring.ErrClosed) {
		err = fmt.Errorf("%w: %w", ring.ErrClosed, err)
	}
	return err
}

// with runs f unless the handle is closed, and names the ring in its error.
func (h *Handle) with(f func() error) error {
	h.Lock()
	err := h.usable()
	h.Unlock()
	if err == nil {
		err = f()
	}
	if err != nil {
		return fmt.Errorf("ring %q: %w", h.Definition.Name, err)
	}
	return nil
}

// block waits for an event. Without a deadline it gives up once some shard has been
// out of reach for the router's call timeout.
func (h *Handle) block(ctx context.Context, event <-chan struct{}) error {
	var check <-chan time.Time
	if _, bounded := ctx.Deadline(); !bounded {
		ticker := time.NewTicker(PollWait)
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
	h.Lock()
	defer h.Unlock()
	for _, q := range h.queues {
		if q.trouble != nil && q.busy() && time.Since(q.heard) >= after {
			return fmt.Errorf("shard %d: %w: %w", q.Shard, q.trouble, cmp.Or(err, context.DeadlineExceeded))
		}
	}
	return err
}

// await is called with the lock held, and lets go of it while it waits.
func (h *Handle) await(ctx context.Context, ready func() bool) (err error) {
	for err == nil && !ready() {
		changed := h.Changed()
		h.Unlock()
		err = h.block(ctx, changed)
		if _, bounded := ctx.Deadline(); err == nil && !bounded {
			err = h.explain(h.router.CallTimeout(), nil) // the other shards' news must not keep it waiting
		}
		h.Lock()
	}
	return err
}

// Close waits until checkpoints cover the producer's messages, and ends the handle
// even if they do not. The ring stays.
func (h *Handle) Close(ctx context.Context) error {
	h.Lock()
	first := !h.closing
	h.closing = true
	h.Signal()
	h.Unlock()
	if !first {
		return nil
	}
	err := h.checkpoint(ctx)
	h.Stop(ring.ErrClosed)
	h.Lock()
	left, unsaved := h.uncovered(), h.positions.kept < h.positions.given
	h.Unlock()
	switch {
	case err != nil && (left > 0 || unsaved):
		return fmt.Errorf("ring %q closed with %d messages that no checkpoint is known to cover, which may be lost: %w", h.Definition.Name, left, err)
	case err == nil && h.queues[0].Producer[0] == AnonymousProducer:
		visit(ctx, h.Definition, PollWait, func(ctx context.Context, shard int) {
			if q := h.queues[shard]; q.End > 0 {
				_, _ = PartCall.shard(ctx, h.router, h.Definition, shard, q.Producer) // or else it is forgotten later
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

// Drain returns once checkpoints cover the producer's messages and all that came of them.
func (h *Handle) Drain(ctx context.Context) error {
	return h.with(func() error { return h.drain(ctx) })
}

func (h *Handle) drain(ctx context.Context) error {
	if err := h.checkpoint(ctx); err != nil {
		return err
	}
	d, err := ChangeCall.Registry(ctx, h.router, Change{Ring: h.Definition.Named()})
	if err != nil || !d.Sends {
		return err
	}
	return quiet(ctx, h.router, d, false)
}

// Pause returns when no handler runs anywhere, and no producer's message will until Resume.
func (h *Handle) Pause(ctx context.Context) error {
	return h.with(func() error {
		d, err := ChangeCall.Registry(ctx, h.router, Change{Ring: h.Definition.Named(), Pause: true})
		if err != nil {
			return err
		}
		return quiet(ctx, h.router, d, true)
	})
}

// Resume ends a pause.
func (h *Handle) Resume(ctx context.Context) error {
	return h.with(func() error {
		_, err := amend(ctx, h.router, Change{Ring: h.Definition.Named(), Resume: true})
		return err
	})
}

// Stats are a ring's counters. Package rings documents them.
type Stats struct {
	Uncovered, Replayed int64
	Devices             []DeviceStats
}

// DeviceStats are those of one device.
type DeviceStats struct {
	Node, Device string
	Shards       int
	ring.Stats
}

// Stats asks every shard for the counters of one of the rings.
func (h *Handle) Stats(ctx context.Context, of int) (s Stats, err error) {
	err = h.with(func() error {
		// A device's counters must not be read before all of its shards have been loaded.
		all, err := StatusCall.EveryShard(ctx, h.router, h.Definition, StatusRequest{})
		if err == nil {
			all, err = StatusCall.EveryShard(ctx, h.router, h.Definition, StatusRequest{Stats: true})
		}
		runs := map[string]int{}
		for i := 0; i < len(all) && err == nil && of < len(all[i].Stats); i++ {
			st := all[i]
			if _, seen := runs[st.Run]; !seen {
				runs[st.Run], s.Devices = len(s.Devices), append(s.Devices, DeviceStats{Node: st.Node, Device: st.Device, Stats: st.Stats[of]})
			}
			d := &s.Devices[runs[st.Run]]
			d.Shards, d.Queued, d.FaultsDropped = d.Shards+1, d.Queued+int64(st.Outbox), d.FaultsDropped+st.FaultsDropped
		}
		return err
	})
	h.Lock()
	defer h.Unlock()
	s.Uncovered, s.Replayed = h.uncovered(), h.replayed
	return s, err
}

// quiet returns after a moment at which every outbox was empty and, with clean,
// checkpoints covered everything. Two rounds that agree show that there was one
// between them. A message leaves an outbox only once its receiver's checkpoint has
// all that came of it, so nothing that a checkpoint covered before is then in flight.
func quiet(ctx context.Context, r *route.Router, d *Definition, clean bool) error {
	for last := []Status(nil); ; {
		now, err := StatusCall.EveryShard(ctx, r, d, StatusRequest{Version: d.Version, Quiet: true, Clean: clean})
		switch {
		case err != nil:
			return err
		case slices.ContainsFunc(now, func(s Status) bool { return s.Outbox > 0 || clean && !s.Clean }):
			last = nil
		case slices.EqualFunc(last, now, func(a, b Status) bool { return a.Load == b.Load && a.Sent == b.Sent }):
			return nil
		default:
			last = now
		}
	}
}
