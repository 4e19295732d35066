package rings

import (
	"context"
	"errors"
	"io"
	"iter"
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

// An Actor is a key with its state.
type Actor[K ringkernel.KeyType, S any] struct {
	Key   K
	State S
}

// Scan yields every actor, in no order, while the ring goes on. One that is there
// throughout comes exactly once, with a state that it had at some moment after this
// producer's earlier messages. An error is the last that it yields. A restore, a migration or
// a resharding in the middle is one.
func (r *Ring[K, S, M, R]) Scan(ctx context.Context) iter.Seq2[Actor[K, S], error] {
	return func(yield func(Actor[K, S], error) bool) {
		var a Actor[K, S]
		err := r.with(func(p *place) error {
			return p.Scan(ctx, p.ring, layout.BytesOf(&a.State), func(key []byte) bool {
				a.Key = unpack[K](key)
				return yield(a, nil)
			})
		})
		if err != nil {
			yield(Actor[K, S]{}, err)
		}
	}
}

// Compact returns once the store's records have neither the states nor the logged messages
// of the actors that have been deleted or have expired. Without it they go within 50 minutes
// plus [Options.CheckpointEvery]. It writes anew each shard that has had a deletion.
func (r *Ring[K, S, M, R]) Compact(ctx context.Context) error {
	return r.with(func(p *place) error { return p.Compact(ctx) })
}

// Snapshot writes every actor as it is at one moment, with any sends to them that a second's
// wait has not ended. The ring stops while the actors are copied to this process's memory,
// but not while they are written. A local ring can restore it.
func (r *Ring[K, S, M, R]) Snapshot(ctx context.Context, w io.Writer) error {
	return r.with(func(p *place) error { return p.Snapshot(ctx, p.ring, w) })
}

// Restore replaces all actors by those of a snapshot, from any ring whose state has the
// same fields, in all shards or in none. This producer's earlier messages run first.
func (r *Ring[K, S, M, R]) Restore(ctx context.Context, snapshot io.Reader) error {
	return r.with(func(p *place) error { return p.Restore(ctx, p.ring, snapshot) })
}
