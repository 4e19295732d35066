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
func AskBuffers[S, M, R any](ctx context.Context, r *Ring[uint64, S, M, R], keys memory.Slice[uint64], messages memory.Slice[M], replies memory.Slice[R]) error {
	if script.Unset(keys) || script.Unset(replies) || replies.Len() != keys.Len() {
		return fmt.Errorf("%w: a batch needs keys, and room for a reply to each", ErrOptions)
	}
	return sendBuffers(ctx, r, layout.OpAsk, keys, messages, pool.RegionOf[R](replies))
}

// TellBuffers is AskBuffers without replies. The buffers are free for other uses when it returns.
func TellBuffers[S, M, R any](ctx context.Context, r *Ring[uint64, S, M, R], keys memory.Slice[uint64], messages memory.Slice[M]) error {
	return sendBuffers(ctx, r, layout.OpTell, keys, messages, pool.Region{})
}

func sendBuffers[S, M, R any](ctx context.Context, r *Ring[uint64, S, M, R], op layout.Op, keys memory.Slice[uint64], messages memory.Slice[M], replies pool.Region) error {
	if script.Unset(keys) || script.Unset(messages) || messages.Len() != keys.Len() {
		return fmt.Errorf("%w: a batch needs keys, and a message for each", ErrOptions)
	}
	p, err := r.opened()
	if err != nil {
		return batchError(0, nil, err)
	}
	c := &ring.Call{Ring: p.ring, Op: op, Arrays: &ring.Arrays{Keys: pool.RegionOf[uint64](keys), Messages: pool.RegionOf[M](messages), Replies: replies}}
	failures, err := p.Do(ctx, c)
	return batchError(c.Sent, failures, err)
}
