package ring

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/granary/granary/internal/ring/layout"
)

// Tick is the unit of deadlines. 32 bits of it last for 13 years.
const Tick = 100 * time.Millisecond

// A clock expires actors. Engine.mu guards it.
type clock struct {
	// timed is set once some actor may have a deadline.
	timed   bool
	sweeper *time.Timer
	// due is the deadline for which the sweeper is set, or 0.
	due   uint32
	swept time.Time
}

// ticksAfter rounds up, and adds the tick that has partly passed.
func ticksAfter(d time.Duration) uint32 { return uint32((d+Tick-1)/Tick) + 1 }

func (e *Engine) now() uint32 { return uint32(time.Since(e.born)/Tick) + 1 }

// tick tells the device the time.
func (e *Engine) tick() {
	if e.timed {
		atomic.StoreUint32(&e.control.Now, e.now())
	}
}

// CheckExpiry refuses a time that Deadline would.
func CheckExpiry(d time.Duration) error {
	if d < 0 || d > MaxExpiry {
		return fmt.Errorf("%w: an actor cannot expire after %v; give up to %v, or 0 to cancel", ErrOptions, d, MaxExpiry)
	}
	return nil
}

// Deadline returns the message of an OpExpire, for an actor that is to expire
// after d or, if d is 0, not at a set time.
func (e *Engine) Deadline(d time.Duration) ([]byte, error) {
	if err := CheckExpiry(d); err != nil {
		return nil, err
	}
	var deadline uint32
	if d > 0 {
		deadline = e.now() + ticksAfter(d)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.timed = true
	return layout.BytesOf(&deadline), nil
}

// sweepBy sees to a sweep soon after a deadline, unless that is 0.
func (e *Engine) sweepBy(deadline uint32) {
	if deadline-1 >= e.due-1 || e.life.Err() != nil {
		return
	}
	e.due = deadline
	wait := max(time.Until(e.born.Add(time.Duration(deadline-1)*Tick)), time.Until(e.swept.Add(layout.SweepGap*Tick)))
	if e.sweeper == nil {
		e.sweeper = time.AfterFunc(wait, func() {
			e.mu.Lock()
			defer e.mu.Unlock()
			e.sweep()
		})
	} else {
		e.sweeper.Reset(wait)
	}
}

// sweep has the lanes look at the time. Each sweeps itself when that is due, and
// reports its next deadline.
func (e *Engine) sweep() {
	if e.due, e.swept = 0, time.Now(); e.mapped == nil || e.paused || !e.timed {
		return
	}
	e.tick()
	e.kickAll()
	for i := range e.lanes {
		e.sweepBy(atomic.LoadUint32(&e.lanes[i].report.NextExpiry))
	}
}
