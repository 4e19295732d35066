package producer

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/protocol"
	"github.com/granary/granary/internal/sharded/schema"
)

// NextFault takes the next fault of a message that nobody asked about. It looks at
// every shard once even if ctx has ended.
func (h *Handle) NextFault(ctx context.Context, of int) (f *ring.Fault, err error) {
	for f = h.popFault(of); f == nil && err == nil; f = h.popFault(of) {
		err = h.with(func() error {
			return h.onShards(context.WithoutCancel(ctx), func(d *schema.Definition) error { return h.fetchFaults(ctx, d, of) })
		})
	}
	if f != nil {
		return f, nil
	}
	return nil, err
}

func (h *Handle) popFault(of int) *ring.Fault {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.faults[of]) == 0 {
		return nil
	}
	f := h.faults[of][0]
	h.faults[of] = h.faults[of][1:]
	return f.Fault()
}

// unreadFaults are those that have been taken from the shards, and so are in this process alone.
func (h *Handle) unreadFaults() (n int, one *ring.Fault) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, kept := range h.faults {
		if n += len(kept); one == nil && n > 0 {
			one = kept[0].Fault()
		}
	}
	return n, one
}

// fetchFaults takes what the shards have or, if that is nothing, waits a while for one to have something.
func (h *Handle) fetchFaults(ctx context.Context, d *schema.Definition, of int) error {
	if found, err := h.borrowFaults(context.WithoutCancel(ctx), d, of); found || err != nil {
		return err
	}
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	visit(waiting, d, sharded.PollWait, func(ctx context.Context, shard int) {
		if reply, err := sharded.FaultsCall.Shard(ctx, h.router, d, shard, &schema.FaultsRequest{Ring: uint32(of), Wait: true, Borrower: h.borrower}); err != nil {
			<-ctx.Done()
		} else if len(reply.Kept) > 0 {
			stop()
		}
	})
	return ctx.Err()
}

// borrowFaults gets faults from every shard, and then tells it to forget those. If an answer is lost, the next call gets them.
func (h *Handle) borrowFaults(ctx context.Context, d *schema.Definition, of int) (found bool, failed error) {
	h.borrowing.Lock()
	defer h.borrowing.Unlock()
	lent := make([][]uint64, d.Shards())
	visit(ctx, d, 2*sharded.PollWait, func(ctx context.Context, shard int) {
		reply, err := sharded.FaultsCall.Shard(ctx, h.router, d, shard, &schema.FaultsRequest{Ring: uint32(of), Borrower: h.borrower})
		h.mu.Lock()
		defer h.mu.Unlock()
		if sharded.IsFinal(err) || errors.Is(err, sharded.ErrSuperseded) {
			failed = err
		}
		lent[shard] = protocol.IDs(reply.GetKept())
		for _, f := range reply.GetKept() {
			if !h.borrowed[f.Loan.GetId()] {
				h.faults[of], h.borrowed[f.Loan.GetId()], found = append(h.faults[of], f), true, true
			}
		}
	})
	visit(ctx, d, 2*sharded.PollWait, func(ctx context.Context, shard int) {
		if len(lent[shard]) == 0 {
			return
		} else if _, err := sharded.FaultsCall.Shard(ctx, h.router, d, shard, &schema.FaultsRequest{Received: lent[shard]}); err == nil {
			h.confirmed(lent[shard])
		}
	})
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.borrowed) > 0 && !h.confirming && h.life.Err() == nil {
		h.confirming = true
		h.tasks.Go(h.confirmFaults)
	}
	return found, failed
}

// confirmFaults tells the shards of the faults that they have not heard have arrived, until none is left.
func (h *Handle) confirmFaults() {
	for range wait.Attempts(h.life, firstPause, sharded.PollWait) {
		h.mu.Lock()
		ids := slices.Collect(maps.Keys(h.borrowed))
		h.confirming = len(ids) > 0
		if h.mu.Unlock(); len(ids) == 0 {
			return
		}
		for some := range slices.Chunk(ids, protocol.MaxFaults) {
			if h.onShards(h.life, func(d *schema.Definition) error {
				_, err := sharded.FaultsCall.EveryShard(h.life, h.router, d, &schema.FaultsRequest{Received: some})
				return err
			}) == nil {
				h.borrowing.Lock() // an answer on its way may still have them
				h.confirmed(some)
				h.borrowing.Unlock()
			}
		}
	}
}

func (h *Handle) confirmed(ids []uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, id := range ids {
		delete(h.borrowed, id)
	}
	h.mu.Signal()
}

// TakeFaults is NextFault for all that one look at the shards finds, so that none stays behind in the handle.
func (h *Handle) TakeFaults(ctx context.Context, of int) (all []*ring.Fault, err error) {
	f, err := h.NextFault(ctx, of)
	for ; f != nil; f = h.popFault(of) {
		all = append(all, f)
	}
	return all, err
}
