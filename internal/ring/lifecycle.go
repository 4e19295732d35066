package ring

import (
	"cmp"
	"context"
	"fmt"
	"sync"
)

// A lifecycle takes an engine from its start to the freeing of its memory. It has no
// lock: the state that it sets is in life.
type lifecycle struct {
	name    string
	life    *life
	kernel  *kernel
	queues  *queues
	runners *runners
	editor  *editor
	batches *batches

	goroutines sync.WaitGroup
	// gone is closed when an engine that has ended holds nothing of the device's.
	gone chan struct{}
}

// start runs the runners' goroutines and the others given, each of which returns when
// the engine ends. It then frees the memory, and calls freed.
func (lc *lifecycle) start(freed func(), others ...func()) {
	for _, r := range lc.runners.all {
		lc.goroutines.Go(func() { lc.runners.serve(r) })
	}
	for _, f := range others {
		lc.goroutines.Go(f)
	}
	context.AfterFunc(lc.life.ctx, func() {
		// Each step waits for one more kind of user of the memory, in the order of the locks.
		lc.goroutines.Wait()
		lc.batches.close()
		lc.editor.close()
		lc.queues.close()
		lc.kernel.close()
		freed()
		close(lc.gone)
	})
}

// Drain returns at the first moment when no message or event is in flight.
func (lc *lifecycle) Drain(ctx context.Context) error { return lc.queues.drain(ctx) }

// Pause parks the kernel until Resume. If it fails, the kernel is parked soon.
func (lc *lifecycle) Pause(ctx context.Context) error {
	if err := cmp.Or(ctx.Err(), lc.life.open()); err != nil {
		return err
	}
	lc.life.paused.Store(true)
	// Finish sets its flag before it resumes, so one of the two undoes a pause that races it.
	if err := lc.life.open(); err != nil {
		lc.resume()
		return err
	}
	return lc.runners.parked(ctx)
}

// Resume undoes any number of pauses.
func (lc *lifecycle) Resume(ctx context.Context) error {
	err := cmp.Or(ctx.Err(), lc.life.open())
	if err == nil {
		lc.resume()
	}
	return err
}

func (lc *lifecycle) resume() {
	if lc.life.paused.Swap(false) {
		lc.queues.sweep()
		lc.queues.kickAll()
	}
}

// Finish refuses new messages, runs those in flight and frees the memory. If ctx
// ends first, the rest are dropped and the error counts them.
func (lc *lifecycle) Finish(ctx context.Context) (err error) {
	// A sender reads the flag under the queues' lock, so Drain sees all that it let in.
	lc.life.closing.Store(true)
	lc.resume()
	lc.queues.exclusively(lc.queues.signal)
	if lc.Drain(ctx) != nil && lc.life.Err() == nil {
		if left := lc.queues.stats(0).Queued; left > 0 {
			err = fmt.Errorf("ring %s closed with %d messages in flight, which are dropped: %w", lc.name, left, ctx.Err())
		}
	}
	lc.queues.awaitSenders(ctx)
	lc.life.end(ErrClosed)
	select {
	case <-lc.gone:
	case <-ctx.Done():
		if err == nil && !received(lc.gone) {
			err = fmt.Errorf("ring %s is still closing: %w", lc.name, ctx.Err())
		}
	}
	return err
}

// Abandon ends the engine at once, and drops what is in flight.
func (lc *lifecycle) Abandon() {
	lc.life.end(ErrClosed)
	<-lc.gone
}
