package wait

import "context"

// A Future is the result of work that many callers wait for and none of them owns, so
// that one who gives up does not fail the rest. Unlike a singleflight.Group, it keeps
// its result.
type Future[T any] struct {
	done  chan struct{}
	value T
	err   error
}

// NewFuture returns a future that has no result yet.
func NewFuture[T any]() *Future[T] { return &Future[T]{done: make(chan struct{})} }

// Go does some work on a goroutine of its own.
func Go[T any](work func() (T, error)) *Future[T] {
	f := NewFuture[T]()
	go func() { f.Set(work()) }()
	return f
}

// Set gives the future its result. It is called once.
func (f *Future[T]) Set(value T, err error) {
	f.value, f.err = value, err
	close(f.done)
}

// Done is closed once there is a result.
func (f *Future[T]) Done() <-chan struct{} { return f.done }

// Ready reports whether there is a result.
func (f *Future[T]) Ready() bool {
	select {
	case <-f.done:
		return true
	default:
		return false
	}
}

// Result waits for the result, however long that takes.
func (f *Future[T]) Result() (T, error) {
	<-f.done
	return f.value, f.err
}

// Wait returns the result, or the error of ctx if that ends while there is none.
func (f *Future[T]) Wait(ctx context.Context) (value T, err error) {
	if _, err := For(ctx, f.done); err != nil && !f.Ready() {
		return value, err
	}
	return f.value, f.err
}
