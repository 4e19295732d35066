package ring

import (
	"context"
	"fmt"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/ring/layout"
)

// parked waits, under a hold, for the running launches.
func (e *Engine) parked(ctx context.Context) error {
	done := make(chan struct{})
	go func() {
		e.awaitParked()
		close(done)
	}()
	select {
	case <-done:
		return e.err()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (e *Engine) letGo() {
	e.holds.Add(-1)
	e.kickAll()
}

// edit runs f with the kernel parked and device-only memory to itself.
func (e *Engine) edit(ctx context.Context, f func() error) error {
	if err := e.Acquire(ctx, e.editing); err != nil {
		return err
	}
	defer func() { <-e.editing }()
	e.holds.Add(1)
	defer e.letGo()
	if err := e.parked(ctx); err != nil {
		return err
	}
	return f()
}

// settled is edit at a moment when no message is in flight.
func (e *Engine) settled(ctx context.Context, f func() error) error {
	return e.gated(ctx, func() error {
		if err := e.Drain(ctx); err != nil {
			return err
		}
		return e.edit(ctx, f)
	})
}

// perform gives every lane a task, during an edit.
func (e *Engine) perform(task layout.Task) error {
	if e.mode == gpu.RingPerBatch {
		e.mu.Lock()
		defer e.mu.Unlock()
	}
	e.launch(&gpu.RingLaunch{Memory: e.memory, Count: int(e.geometry.Workers)}, task)
	return e.err()
}

// Drain returns at the first moment when no message or event is in flight.
func (e *Engine) Drain(ctx context.Context) error {
	left := 0
	err := e.until(ctx, func() (bool, error) {
		left = e.inFlight()
		return left == 0, nil
	})
	if err != nil && left > 0 {
		return fmt.Errorf("%d messages are still in flight: %w", left, err)
	}
	return err
}

// Pause parks the kernel until Resume. If it fails, the kernel is parked soon.
func (e *Engine) Pause(ctx context.Context) error {
	if err := e.setPaused(ctx, true); err != nil {
		return err
	}
	return e.parked(ctx)
}

// Resume undoes any number of pauses.
func (e *Engine) Resume(ctx context.Context) error { return e.setPaused(ctx, false) }

func (e *Engine) setPaused(ctx context.Context, paused bool) error {
	return e.until(ctx, func() (bool, error) {
		err := e.open()
		if err == nil {
			e.pause(paused)
		}
		return true, err
	})
}

func (e *Engine) pause(paused bool) {
	if paused && !e.paused {
		e.holds.Add(1)
	} else if e.paused && !paused {
		e.letGo()
		defer e.sweep()
	}
	e.paused = paused
}

// Close refuses new messages, runs those in flight and frees the memory. If ctx
// ends first, the rest are dropped and the error counts them.
func (e *Engine) Close(ctx context.Context) (err error) {
	e.mu.Lock()
	e.closing = true
	e.pause(false)
	e.signal()
	e.mu.Unlock()
	if e.Drain(ctx) != nil && e.err() == nil {
		if left := e.Stats(0).Queued; left > 0 {
			err = fmt.Errorf("ring %s closed with %d messages in flight, which are dropped: %w", e.name(), left, ctx.Err())
		}
	}
	// A chained batch that has run has yet to fetch its replies.
	if e.Acquire(ctx, e.chains.turn) == nil {
		<-e.chains.turn
	}
	e.end(ErrClosed)
	select {
	case <-e.gone:
		return err
	case <-ctx.Done():
		if err == nil && !isClosed(e.gone) {
			err = fmt.Errorf("ring %s is still closing: %w", e.name(), ctx.Err())
		}
		return err
	}
}
