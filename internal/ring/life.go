package ring

import (
	"context"
	"sync/atomic"
)

// A life is the state of an engine that all its parts heed. It has no lock. The
// life cycle sets the flags, and any part that cannot go on ends it.
type life struct {
	ctx context.Context
	end context.CancelCauseFunc
	// While paused is set, no launch starts. Once closing is, no input is taken.
	paused, closing atomic.Bool
}

func newLife(parent context.Context) *life {
	l := new(life)
	l.ctx, l.end = context.WithCancelCause(parent)
	return l
}

// Done is closed when the engine has ended, and Err then says why.
func (l *life) Done() <-chan struct{} { return l.ctx.Done() }

// Err is nil while the engine runs.
func (l *life) Err() error {
	if l.ctx.Err() == nil {
		return nil
	}
	return context.Cause(l.ctx)
}

// open says why no input may be added, or is nil.
func (l *life) open() error {
	if err := l.Err(); err != nil || !l.closing.Load() {
		return err
	}
	return ErrClosed
}

// Acquire puts a token in a channel, unless ctx or the engine ends first.
func (l *life) Acquire(ctx context.Context, lock chan struct{}) error {
	select {
	case lock <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-l.Done():
		return l.Err()
	}
}

// A Life ends as a context does. An Engine has one, and so has a producer for a sharded ring.
type Life interface {
	Done() <-chan struct{}
	Err() error
}

// Receive takes from a channel that is filled during a life. What is in it comes
// before that life's end.
func Receive[T any](ctx context.Context, l Life, c <-chan T) (v T, err error) {
	select {
	case v = <-c:
		return v, nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-l.Done():
		err = l.Err()
	}
	select {
	case v = <-c:
		return v, nil
	default:
		return v, err
	}
}

// newToken returns a channel that holds one token, as a lock or as a wake-up.
func newToken() chan struct{} { return make(chan struct{}, 1) }

func wake(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// received reports whether c is closed, or had a token, which it takes.
func received(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
