package rings

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/ringkernel"
)

// Read returns an actor's state, or an error that matches ErrNoActor. Like Write,
// Delete and Expire, it runs in order with the caller's messages to that key.
func (r *Ring[K, S, M, R]) Read(ctx context.Context, key K) (state S, err error) {
	p, err := r.opened()
	if err != nil {
		return state, err
	}
	s := newSingle[S](p, layout.OpRead, key, struct{}{})
	err = p.Read(ctx, &s.Call.Call)
	if f, ok := errors.AsType[*ring.Fault](err); ok {
		err = (*ringkernel.Fault)(f)
	}
	return s.outcome(nil, err)
}

// control runs an operation on a key. One that is a repeat has been done.
func control[K ringkernel.KeyType, M any](ctx context.Context, m *member, op layout.Op, key K, operand M) error {
	if _, err := one[struct{}](ctx, m, op, key, operand); !errors.Is(err, ErrRepeat) {
		return err
	}
	return nil
}

// Write sets an actor's state, and makes the actor if there is none.
func (r *Ring[K, S, M, R]) Write(ctx context.Context, key K, state S) error {
	return control(ctx, &r.member, layout.OpWrite, key, state)
}

// Delete deletes an actor, if there is one.
func (r *Ring[K, S, M, R]) Delete(ctx context.Context, key K) error {
	if err := control(ctx, &r.member, layout.OpDelete, key, struct{}{}); !errors.Is(err, ringkernel.ErrNoActor) {
		return err
	}
	return nil
}

// Expire deletes an actor after a time, whatever messages it gets until then. A time of
// 0 cancels that.
func (r *Ring[K, S, M, R]) Expire(ctx context.Context, key K, after time.Duration) error {
	if err := ring.CheckExpiry(after); err != nil {
		return err
	}
	return control(ctx, &r.member, layout.OpExpire, key, after)
}

// Snapshot writes every actor as it is at one moment when nothing is in flight. All
// producers wait while the actors are copied to this process's memory, but not while
// they are written. A local ring can restore it.
func (r *Ring[K, S, M, R]) Snapshot(ctx context.Context, w io.Writer) error {
	return r.with(func(p *place) error { return p.Snapshot(ctx, p.ring, w) })
}

// Restore replaces all actors by those of a snapshot, from any ring whose state has the
// same fields, in all shards or in none. This producer's earlier messages run first.
func (r *Ring[K, S, M, R]) Restore(ctx context.Context, snapshot io.Reader) error {
	return r.with(func(p *place) error { return p.Restore(ctx, p.ring, snapshot) })
}
