package rings

import (
	"context"
	"reflect"

	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/ringkernel"
)

// A Subscription receives what a ring publishes to an output on any node, each actor's
// in order. None is lost while the subscriber lives; a message that runs again after a
// node's death publishes again. When it is full the ring waits, and so do its
// checkpoints. So read it on a goroutine that does not itself wait for the ring.
type Subscription[K ringkernel.KeyType, T any] struct{ pulled *sharded.Subscription }

// Subscribe returns once every shard passes an output on. Every subscription gets every
// publication. It ends with its Ring.
func Subscribe[K ringkernel.KeyType, S, M, R, T any](ctx context.Context, r *Ring[K, S, M, R], output ringkernel.Output[T]) (*Subscription[K, T], error) {
	p, err := r.opened()
	if err != nil {
		return nil, err
	}
	// An Output shows nothing, since handlers could use whatever it did.
	pulled, err := p.Subscribe(ctx, p.ring, reflect.ValueOf(output).FieldByName("name").String(), pool.SizeOf[T]())
	if err != nil {
		return nil, err
	}
	return &Subscription[K, T]{pulled}, nil
}

// Next returns the next publication, with the key of the actor that made it. What has
// arrived is returned even if ctx has ended or the subscription has. After that the
// error is ErrClosed, or messages.ErrMissed if the cluster gave the subscriber up.
func (s *Subscription[K, T]) Next(ctx context.Context) (key K, value T, err error) {
	from, err := s.pulled.Next(ctx, layout.BytesOf(&value))
	if err == nil {
		key = ring.HostKey[K](&from)
	}
	return key, value, err
}

// Close ends the subscription, so that the ring no longer waits for it.
func (s *Subscription[K, T]) Close() { s.pulled.Close() }

// NextFault returns the next fault of a message whose reply nobody asked for: a tell, a
// broadcast or an actor's send, from any producer. Each shard keeps 1,024, and gives
// them to whichever producer asks first. It looks once even if ctx has ended.
func (r *Ring[K, S, M, R]) NextFault(ctx context.Context) (*ringkernel.Fault, error) {
	p, err := r.opened()
	if err != nil {
		return nil, err
	}
	f, err := p.NextFault(ctx, p.ring)
	return (*ringkernel.Fault)(f), err
}
