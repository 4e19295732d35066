package ring

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/granary/granary/internal/ring/layout"
)

// Tick is the unit of deadlines. 32 bits of it last for 13 years.
const Tick = 100 * time.Millisecond

// A clock is the time by which lanes expire their actors. It belongs to the queues,
// since the device reads the time from their memory and each collection may bring
// an earlier deadline. queues.mu guards all but start.
type clock struct {
	start time.Time
	// timed is set once some actor may have a deadline.
	timed   bool
	sweeper *time.Timer
	// due is the deadline for which the sweeper is set, or 0.
	due   uint32
	swept time.Time
}

func (c *clock) now() uint32 { return uint32(time.Since(c.start)/Tick) + 1 }

// TicksAfter returns the ticks until a deadline. It rounds up, and adds the tick that has partly passed.
func TicksAfter(d time.Duration) uint32 { return uint32((d+Tick-1)/Tick) + 1 }

// CheckExpiry refuses a time that Deadline would.
func CheckExpiry(d time.Duration) error {
	if d < 0 || d > MaxExpiry {
		return fmt.Errorf("%w: an actor cannot expire after %v; give up to %v, or 0 to cancel", ErrOptions, d, MaxExpiry)
	}
	return nil
}

// expectDeadlines starts telling the device the time, which costs a little on every call.
func (q *queues) expectDeadlines() { q.exclusively(func() { q.clock.timed = true }) }

// tick tells the device the time, under the lock.
func (q *queues) tick() {
	if q.clock.timed {
		atomic.StoreUint32(&q.control.Now, q.clock.now())
	}
}

// sweepBy sees to a sweep soon after a deadline, unless that is 0. It is called under the lock.
func (q *queues) sweepBy(deadline uint32) {
	c := &q.clock
	if deadline-1 >= c.due-1 || q.life.Err() != nil {
		return
	}
	c.due = deadline
	wait := max(time.Until(c.start.Add(time.Duration(deadline-1)*Tick)), time.Until(c.swept.Add(layout.SweepGap*Tick)))
	if c.sweeper == nil {
		c.sweeper = time.AfterFunc(wait, q.sweep)
	} else {
		c.sweeper.Reset(wait)
	}
}

// sweep has the lanes look at the time. Each sweeps itself when that is due, and
// reports its next deadline.
func (q *queues) sweep() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.clock.due, q.clock.swept = 0, time.Now(); q.memory == nil || q.life.paused.Load() || !q.clock.timed {
		return
	}
	q.tick()
	q.kickAll()
	for i := range q.lanes {
		q.sweepBy(atomic.LoadUint32(&q.lanes[i].report.NextExpiry))
	}
}
