package ringkernel

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
)

// control queues an operation on a key like a message, and waits for it.
func (r *Ring[K, S, M, R]) control(ctx context.Context, key K, c *ring.Call) error {
	return r.with(func(p *place) error {
		c.Ring = p.ring
		ring.SetKeys(c, []K{key})
		return firstOf(p.Do(ctx, c))
	})
}

// Read returns an actor's state, or an error that matches ErrNoActor. Like Write,
// Delete and Expire, it runs in order with the caller's messages to that key.
func (r *Ring[K, S, M, R]) Read(ctx context.Context, key K) (state S, err error) {
	read := new(S)
	if err = r.control(ctx, key, &ring.Call{Op: layout.OpRead, Replies: layout.BytesOf(read)}); err == nil {
		state = *read
	}
	return state, err
}

// Write sets an actor's state, and makes the actor if there is none.
func (r *Ring[K, S, M, R]) Write(ctx context.Context, key K, state S) error {
	return r.control(ctx, key, &ring.Call{Op: layout.OpWrite, Messages: layout.BytesOf(&state)})
}

// Delete deletes an actor, if there is one.
func (r *Ring[K, S, M, R]) Delete(ctx context.Context, key K) error {
	if err := r.control(ctx, key, &ring.Call{Op: layout.OpDelete}); !errors.Is(err, ErrNoActor) {
		return err
	}
	return nil
}

// Expire deletes an actor after a time, whatever messages it gets until then, and
// at most 0.2 s late. A time of 0 cancels that, and Options.IdleExpiry holds again.
func (r *Ring[K, S, M, R]) Expire(ctx context.Context, key K, after time.Duration) error {
	return r.with(func(p *place) error {
		deadline, err := p.Deadline(after)
		if err != nil {
			return err
		}
		return r.control(ctx, key, &ring.Call{Op: layout.OpExpire, Messages: deadline})
	})
}

// Snapshot writes every actor as it is at one moment when nothing is in flight.
// Senders wait while the ring drains and its actors are copied to the host's
// memory, but not while they are written.
func (r *Ring[K, S, M, R]) Snapshot(ctx context.Context, w io.Writer) error {
	return r.with(func(p *place) error { return p.Snapshot(ctx, p.ring, w) })
}

// Restore replaces all actors by those of a snapshot, from any device, whose state
// has the same fields. The messages in flight run first. If the snapshot is bad or
// too large, the ring is as before.
func (r *Ring[K, S, M, R]) Restore(ctx context.Context, snapshot io.Reader) error {
	return r.with(func(p *place) error { return p.Restore(ctx, p.ring, snapshot) })
}
