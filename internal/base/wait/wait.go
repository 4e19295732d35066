// Package wait has the ways to wait that the standard library lacks. Each ends early
// when its context does.
package wait

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// For returns the next value of a channel, which is the zero value once it is closed.
func For[T any](ctx context.Context, c <-chan T) (value T, err error) {
	select {
	case value = <-c:
		return value, nil
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

// Sleep returns nil after d.
func Sleep(ctx context.Context, d time.Duration) error {
	_, err := For(ctx, time.After(d))
	return err
}

// Until polls a condition, and returns nil once it holds.
func Until(ctx context.Context, period time.Duration, holds func() bool) error {
	for !holds() {
		if err := Sleep(ctx, period); err != nil {
			return err
		}
	}
	return nil
}

// Group returns nil once a group's goroutines have ended.
func Group(ctx context.Context, g *sync.WaitGroup) error {
	done := make(chan struct{})
	go func() {
		g.Wait()
		close(done)
	}()
	_, err := For(ctx, done)
	return err
}

// Every calls f at each period and at each signal on wake, which may be nil.
func Every(ctx context.Context, period time.Duration, wake <-chan struct{}, f func()) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-wake:
		case <-ctx.Done():
			return
		}
		f()
	}
}

// Wake leaves a signal in a channel with room for one, unless one is there.
func Wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Attempts is a retry loop. It yields 0 at once, and each later number after a pause.
// The longest that a pause may be doubles from first to last, and each is up to half
// shorter, so that callers who failed together do not try again together. If the loop
// ends by itself, ctx has ended.
func Attempts(ctx context.Context, first, last time.Duration) iter.Seq[int] {
	return func(yield func(int) bool) {
		pauses := backoff.ExponentialBackOff{InitialInterval: first * 3 / 4, MaxInterval: last * 3 / 4, RandomizationFactor: 1.0 / 3, Multiplier: 2}
		for n := 0; yield(n); n++ {
			if Sleep(ctx, pauses.NextBackOff()) != nil || ctx.Err() != nil {
				return
			}
		}
	}
}
