package host

import (
	"fmt"
	"sync"
	"time"

	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/grains/contract"
	"github.com/granary/granary/messages"
)

const (
	// maxTimers bounds the timers that one grain has running.
	maxTimers = 1024
	// retryTick is how long a tick is put off while its shard is leaving.
	retryTick = 100 * time.Millisecond
)

// A timer gives its instance a turn now and then. It is set again only when that
// turn is over, so it never has more than one in the mailbox.
type timer struct {
	mu      sync.Mutex
	clock   *time.Timer
	stopped bool
}

func (t *timer) stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopped = true
	t.clock.Stop()
}

func (t *timer) running() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !t.stopped
}

func (t *timer) set(d time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.stopped {
		t.clock.Reset(d)
	}
}

// Timer runs code in a turn of this grain after a time and then, unless every is
// 0, that long after each run ends.
func (t *Turn) Timer(after, every time.Duration, code func(contract.Turn) error) (stop func(), err error) {
	if t.Finished() || t.extra != nil && t.extra.awaiting.Load() {
		return nil, errNotHeld
	}
	a, in := t.grain, t.instance
	if len(in.timers) >= maxTimers {
		for old := range in.timers {
			if !old.running() {
				delete(in.timers, old)
			}
		}
	}
	switch {
	case in.ended != nil:
		return nil, in.ended
	case every < 0:
		return nil, fmt.Errorf("a timer's period of %v is negative: use 0 to run once", every)
	case len(in.timers) >= maxTimers:
		return nil, fmt.Errorf("%w: the grain has its limit of %d timers: stop some", messages.ErrFull, maxTimers)
	case in.timers == nil:
		in.timers = make(map[*timer]struct{})
	}
	own := new(timer)
	m := &handler{Method: contract.Method{Name: "(timer)", Handle: func(_ any, t contract.Turn, _, out []byte) ([]byte, *fault.Error) {
		if err := code(t); err != nil {
			return out, fault.Grain(err)
		}
		return out, nil
	}}}
	m.task = func(t *Turn) (failure *fault.Error) {
		if !own.running() { // as it is once its instance has ended
			return nil
		}
		if every > 0 {
			defer own.set(every)
		} else {
			own.stop()
			delete(in.timers, own)
		}
		if t.instance = in; a.shard.kind.Storage != nil {
			_, failure = t.transact(m, nil, nil)
		} else {
			t.extra.handling = true
			_, failure = m.Handle(nil, t, nil, nil)
		}
		return failure
	}
	own.mu.Lock()
	defer own.mu.Unlock()
	own.clock = time.AfterFunc(after, func() {
		if !a.post(&Turn{method: m, extra: new(extra)}, false) {
			own.set(retryTick)
		}
	})
	in.timers[own] = struct{}{}
	return own.stop, nil
}
