package wait

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// These tests run on synctest's clock, so their times are exact.

func TestPausesDoubleWithinTheirBounds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits, last := []time.Duration{0, 100, 200, 400, 500, 500}, time.Now()
		attempts := 0
		for n := range Attempts(t.Context(), 100*time.Millisecond, 500*time.Millisecond) {
			if pause, limit := time.Since(last), limits[n]*time.Millisecond; pause < limit/2 || pause > limit+1 {
				t.Errorf("attempt %d came after %v, want %v to %v", n, pause, limit/2, limit)
			}
			if last, attempts = time.Now(), attempts+1; attempts == len(limits) {
				break
			}
		}
		if attempts != len(limits) {
			t.Errorf("the loop ended by itself after %d attempts", attempts)
		}
	})
}

func TestAnEndedContextAllowsOneAttempt(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	attempts := 0
	for range Attempts(ctx, 0, 0) {
		attempts++
	}
	if attempts != 1 {
		t.Errorf("there were %d attempts", attempts)
	}
}

func TestEachWaitEndsWithItsContext(t *testing.T) {
	never := func() bool { return false }
	for name, wait := range map[string]func(context.Context) error{
		"Sleep": func(ctx context.Context) error { return Sleep(ctx, time.Hour) },
		"Until": func(ctx context.Context) error { return Until(ctx, time.Hour, never) },
		"Every": func(ctx context.Context) error {
			Every(ctx, time.Hour, nil, nil)
			return ctx.Err()
		},
		"Group": func(ctx context.Context) error {
			var g sync.WaitGroup
			g.Add(1)
			defer g.Done()
			return Group(ctx, &g)
		},
		"Future": func(ctx context.Context) error {
			_, err := NewFuture[int]().Wait(ctx)
			return err
		},
		"Monitor": func(ctx context.Context) error {
			var m Monitor
			m.Lock()
			defer m.Unlock()
			return m.Until(ctx, never)
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			start := time.Now()
			if err := wait(ctx); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Second {
				t.Errorf("%s returned %v after %v", name, err, time.Since(start))
			}
		})
	}
}

func TestAResultComesBeforeAnEndedContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	f := NewFuture[int]()
	f.Set(7, nil)
	for range 100 { // select chooses at random
		if got, err := f.Wait(ctx); got != 7 || err != nil {
			t.Fatalf("got %d, %v", got, err)
		}
	}
}

func TestASignalWakesAllWhoWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Monitor
		open, passed := false, 0
		for range 3 {
			go func() {
				m.Lock()
				defer m.Unlock()
				if m.Until(t.Context(), func() bool { return open }) == nil {
					passed++
				}
			}()
		}
		synctest.Wait()
		m.Lock()
		open = true
		m.Signal()
		m.Unlock()
		if synctest.Wait(); passed != 3 {
			t.Errorf("%d of 3 woke", passed)
		}
	})
}
