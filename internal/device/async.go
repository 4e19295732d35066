package device

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/kernels"
)

// MaxStarted bounds the launches from Start that have not ended.
const MaxStarted = 4096

// A Launch is a kernel that [Device.Start] has set going.
type Launch struct {
	cancel context.CancelFunc
	result *wait.Future[time.Duration] // the kernel's time
}

// Start is Run without the wait. The kernel begins once the launches in after,
// of any device, have ended; if one of them fails, this one fails with its error
// and does not run. Launches are not otherwise ordered.
//
// Start copies the message's values and holds its buffers, so they may be freed
// at once. Host slices are the launch's until it is done, and ctx covers all of
// it. Start waits while the device restarts or has 4,096 such launches; any
// error comes from Wait.
func (d *Device) Start(ctx context.Context, m kernels.Message, after ...*Launch) *Launch {
	ctx, cancel := context.WithCancel(ctx)
	l := &Launch{cancel: cancel, result: wait.NewFuture[time.Duration]()}
	r, err := bindRun(m)
	if err == nil {
		err = d.enqueue(ctx, r)
	}
	if err != nil {
		l.end(r, 0, err)
		return l
	}
	after = slices.Clone(after)
	go func() {
		var elapsed time.Duration
		err := d.runAfter(ctx, r, after, &elapsed)
		<-d.started
		l.end(r, elapsed, err)
	}()
	return l
}

// enqueue takes a place among the started launches, and holds the buffers.
func (d *Device) enqueue(ctx context.Context, r *run) error {
	select {
	case d.started <- struct{}{}:
	case <-ctx.Done():
		return fmt.Errorf("waiting among %d started launches: %w", len(d.started), ctx.Err())
	}
	if r.onHost() {
		return nil
	}
	g, err := d.ready(ctx)
	if err != nil {
		<-d.started
		return err
	}
	if _, err := r.acquire(g); err != nil {
		r.release() // the launch meets the same error, and then knows the argument's name
	}
	return nil
}

func (d *Device) runAfter(ctx context.Context, r *run, after []*Launch, elapsed *time.Duration) error {
	// Neither a restart nor Close may be left waiting for the buffers held here.
	life := d.life
	if r.in != nil {
		life = r.in.life
	}
	for _, earlier := range after {
		if earlier == nil {
			continue
		}
		select {
		case <-earlier.Done():
			if _, err := earlier.result.Result(); err != nil {
				return fmt.Errorf("an earlier launch failed: %w", err)
			}
		case <-ctx.Done():
			return fmt.Errorf("waiting for an earlier launch: %w", ctx.Err())
		case <-life.Done():
			return context.Cause(life)
		}
	}
	call := r.message.Call()
	if theirs := call.Elapsed; theirs != nil {
		defer func() { *theirs = *elapsed }()
	}
	call.Elapsed = elapsed
	return d.dispatch(ctx, r)
}

func (l *Launch) end(r *run, elapsed time.Duration, err error) {
	err = r.end(err)
	l.cancel()
	l.result.Set(elapsed, err)
}

// Done is closed when the launch has ended, and no work-item is running.
func (l *Launch) Done() <-chan struct{} { return l.result.Done() }

// Wait returns what Run would have. If ctx ends first it returns the context's
// error, and the launch goes on.
func (l *Launch) Wait(ctx context.Context) error {
	_, err := l.result.Wait(ctx)
	return err
}

// Cancel stops the launch, as the end of its context does. It does not wait.
func (l *Launch) Cancel() { l.cancel() }

// Elapsed returns the time of the kernel alone, by the device's clock if it has
// one: without compiling or queueing. It is 0 until the launch has ended.
func (l *Launch) Elapsed() time.Duration {
	if !l.result.Ready() {
		return 0
	}
	elapsed, _ := l.result.Result()
	return elapsed
}
