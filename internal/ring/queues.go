package ring

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/ring/layout"
)

// queues is the host's side of the lanes. This file has the ways to wait on it; enqueue.go adds to
// the lanes, collect.go takes from them, and clock.go keeps their time. On a device with its own
// copy of them, mail.go and line.go keep the two in step.
type queues struct {
	*plan
	life    *life
	explain explainer
	control *layout.Control
	lanes   []lane
	groups  []*laneGroup
	// These wake the goroutines that grow tables and that deliver events.
	crowded, eventful chan struct{}
	// transfer is held from the start of a read or a write until its reply.
	transfer chan struct{}

	// mu makes the host the one writer of its words in the queues. It guards the
	// fields below, the lanes, and the state of each Call that has a ticket. Only the
	// methods of queues take it.
	mu     sync.Mutex
	memory []byte // nil once it is freed
	// final is what the lanes last reported, by ring, once it is.
	final []Stats
	// touched is the lanes whose new inputs have yet to be published.
	touched []*lane
	// changed is closed when a lane gets anywhere. It is nil if nobody waits.
	changed chan struct{}
	// gate keeps senders waiting.
	gate bool
	// mail is nil on the host. senders counts the calls that are sending rounds.
	mail    *mail
	line    line
	senders int
	clock   clock
}

func newQueues(p *plan, l *life, k *kernel) *queues {
	q := &queues{
		plan: p, life: l, explain: k.explain, memory: k.queues, control: layout.At[layout.Control](k.queues, 0),
		lanes: make([]lane, p.geometry.Lanes), crowded: newToken(), eventful: newToken(), transfer: newToken(),
		clock: clock{start: time.Now(), timed: slices.ContainsFunc(p.specs, func(s Spec) bool { return s.IdleExpiry > 0 })},
	}
	groups := 1
	if p.mode == gpu.RingOnHost {
		groups = int(p.geometry.Workers)
	} else {
		q.mail = new(mail)
	}
	if k.line != nil {
		q.line.words = layout.Words(k.line.Bytes())
	}
	for i := range groups {
		q.groups = append(q.groups, &laneGroup{index: i, kicks: newToken()})
	}
	for i := range q.lanes {
		g := q.groups[i%groups]
		q.lanes[i], g.lanes = newLane(p, k.queues, i, g, q.mail), append(g.lanes, &q.lanes[i])
	}
	return q
}

// close lets go of the memory, once the engine has ended and is parked.
func (q *queues) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for ring := range q.specs {
		q.final = append(q.final, q.count(ring))
	}
	if q.clock.sweeper != nil {
		q.clock.sweeper.Stop()
	}
	q.memory = nil
}

func (q *queues) kickAll() {
	for _, g := range q.groups {
		wake(g.kicks)
	}
}

// exclusively keeps the rest of the host away from the queues during f.
func (q *queues) exclusively(f func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	f()
}

// signal wakes those who wait for room or for quiet, under the lock.
func (q *queues) signal() {
	if q.changed != nil {
		close(q.changed)
		q.changed = nil
	}
}

// nextChange is called under the lock.
func (q *queues) nextChange() <-chan struct{} {
	if q.changed == nil {
		q.changed = make(chan struct{})
	}
	return q.changed
}

// until tries a step under the lock, at first and after each change, until it is done.
func (q *queues) until(ctx context.Context, step func() (done bool, err error)) error {
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		q.mu.Lock()
		done, err := false, q.life.Err()
		if err == nil {
			done, err = step()
		}
		if done || err != nil {
			q.mu.Unlock()
			return err
		}
		changed := q.nextChange()
		q.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		case <-q.life.Done():
		}
	}
}

// gated keeps other senders waiting during f.
func (q *queues) gated(ctx context.Context, f func() error) error {
	if err := q.until(ctx, func() (taken bool, _ error) {
		taken, q.gate = !q.gate, true
		return taken, nil
	}); err != nil {
		return err
	}
	defer q.exclusively(func() {
		q.gate = false
		q.signal()
	})
	return f()
}

// drain returns at the first moment when no message or event is in flight.
func (q *queues) drain(ctx context.Context) error {
	left := 0
	err := q.until(ctx, func() (bool, error) {
		left = q.inFlight()
		return left == 0, nil
	})
	if err != nil && left > 0 {
		return fmt.Errorf("%d messages are still in flight: %w", left, err)
	}
	return err
}

// inFlight counts, under the lock, the messages and events that are not finished. It
// reads every count of things finished before any count of things begun. If they agree,
// there was a moment between with nothing in flight, and only the host can end that.
func (q *queues) inFlight() int {
	if m := q.mail; m != nil {
		n := m.inputs + m.events + m.sending()
		for _, r := range m.rounds {
			n += r.n
		}
		if q.line.stirred {
			n++
		}
		return n
	}
	var sends uint32
	n := 0
	for i := range q.lanes {
		l := &q.lanes[i]
		q.collect(l)
		sends -= atomic.LoadUint32(&l.report.Received)
		n += int(l.tail - l.head)
	}
	for i := range q.lanes {
		l := &q.lanes[i]
		sends += atomic.LoadUint32(&l.report.Sent)
		n += int(l.waitingEvents())
	}
	return n + int(sends)
}

// stats returns those of a ring's counters that the lanes report.
func (q *queues) stats(ring int) Stats {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.memory == nil {
		return q.final[ring]
	}
	return q.count(ring)
}

// count is called under the lock.
func (q *queues) count(ring int) Stats {
	s := Stats{Queued: int64(q.inFlight())}
	if q.mail != nil {
		mailed, lately := q.mail.counts[ring], q.line.counts[ring]
		s.Keys, s.Messages, s.Faults = mailed.keys+lately.keys, mailed.messages+lately.messages, mailed.faults+lately.faults
		return s
	}
	for i := range q.lanes {
		r := q.lanes[i].report
		s.Messages += int64(atomic.LoadUint64(&r.Messages[ring]))
		s.Faults += int64(atomic.LoadUint64(&r.Faults[ring]))
		s.Keys += int64(atomic.LoadUint32(&r.Keys[ring]))
	}
	return s
}
