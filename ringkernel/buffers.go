package ringkernel

import (
	"context"
	"fmt"

	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/memory"
)

// AskBuffers is [Ring.AskBatch] for keys, messages and replies that may each be a buffer or a view
// on the ring's device, or memory.Host of a slice. On a GPU, the host copies nothing that is in
// device or pinned memory, so a kernel or a pipeline can feed a ring and read its replies.
// When it returns, with or without an error, it uses the buffers no more.
func AskBuffers[S, M, R any](ctx context.Context, r *Ring[uint64, S, M, R], keys memory.Slice[uint64], messages memory.Slice[M], replies memory.Slice[R]) error {
	return sendBuffers(ctx, r, layout.OpAsk, ring.Arrays{Keys: regionOf(keys), Messages: regionOf(messages), Replies: regionOf(replies)})
}

// TellBuffers is AskBuffers without replies.
func TellBuffers[S, M, R any](ctx context.Context, r *Ring[uint64, S, M, R], keys memory.Slice[uint64], messages memory.Slice[M]) error {
	return sendBuffers(ctx, r, layout.OpTell, ring.Arrays{Keys: regionOf(keys), Messages: regionOf(messages)})
}

// regionOf takes nil for empty.
func regionOf[T any](s memory.Slice[T]) pool.Region {
	if script.Unset(s) {
		return pool.Region{}
	}
	return pool.RegionOf[T](s)
}

// checkReplies refuses those that would overwrite another message's key or value before it is read.
func checkReplies(a ring.Arrays) error {
	if a.Replies.Len != a.Keys.Len {
		return fmt.Errorf("%w: a batch has %d keys and room for %d replies; give exactly one for each", ErrOptions, a.Keys.Len, a.Replies.Len)
	}
	for _, r := range [...]*pool.Region{&a.Keys, &a.Messages} {
		if r.Overlaps(&a.Replies) && !r.Is(&a.Replies) {
			return fmt.Errorf("%w: a batch's replies overlap a part of its keys or messages; give them other memory, or exactly the same", ErrOptions)
		}
	}
	return nil
}

func sendBuffers[S, M, R any](ctx context.Context, r *Ring[uint64, S, M, R], op layout.Op, a ring.Arrays) error {
	if err := checkMessages(a.Keys.Len, a.Messages.Len); err != nil {
		return err
	}
	if op == layout.OpAsk {
		if err := checkReplies(a); err != nil {
			return err
		}
	}
	p, err := r.opened()
	if err != nil {
		return batchError(0, nil, err)
	}
	c := &ring.Call{Ring: p.ring, Op: op, Arrays: &a}
	failures, err := p.Do(ctx, c)
	return batchError(c.Sent, failures, err)
}
