package ring

import (
	"iter"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/granary/granary/internal/ring/layout"
)

// maxEventBatch is how many events are copied under one hold of the lock.
const maxEventBatch = 256

// collectTurn follows a launch on the host, and reports whether a lane of the group has moved since the last.
func (q *queues) collectTurn(g *laneGroup) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, l := range g.lanes {
		q.collect(l)
	}
	q.tick()
	moved := g.moves > 0
	g.moves = 0
	return moved
}

// collect takes a lane's replies, under the lock, and passes its other news to
// whoever acts on it.
func (q *queues) collect(l *lane) {
	r := l.report
	moves := atomic.LoadUint32(&r.Moves) // published last, so that nothing older is missed
	if head := atomic.LoadUint32(&r.Head); head != l.head {
		q.takeReplies(l, head)
	}
	if atomic.LoadUint32(&r.Crowded) != 0 {
		wake(q.crowded)
	}
	if moves == l.moves {
		return
	}
	l.moves = moves
	l.group.moves++
	if l.waitingEvents() != 0 {
		wake(q.eventful)
	}
	traffic := atomic.LoadUint32(&r.Sent) + atomic.LoadUint32(&r.Received)
	for ring := 0; q.shape.Outgoing && ring < len(q.specs); ring++ {
		// A handler that fails gives back the nodes of sends that were never counted.
		traffic += uint32(atomic.LoadUint64(&r.Faults[ring]))
	}
	if traffic != l.traffic && q.mail == nil {
		l.traffic = traffic
		q.kickAll() // an inbox has filled, or the spill area has emptied
	}
	q.sweepBy(atomic.LoadUint32(&r.NextExpiry))
	q.signal()
}

func (q *queues) takeReplies(l *lane, head uint32) {
	mask, stride := uint32(len(l.tickets)-1), q.shape.ReplyBytes
	for l.head != head {
		// Neighbours are mostly of one call, and mostly succeed.
		c, at := l.tickets[l.head&mask].call, l.head
		for ; at != head && l.tickets[at&mask].call == c; at++ {
			if c == nil {
				continue
			}
			i := int(at & mask)
			l.tickets[i].call = nil // or the caller's batch stays in memory until the queue comes round
			reply := unsafe.Pointer(&l.replies[i*stride])
			if (*layout.Reply)(reply).Status != layout.StatusOK {
				fault := q.explain(c.ring, l.inputs[i*q.shape.RecordBytes:], l.replies[i*stride:])
				c.failures = append(c.failures, Failure{l.tickets[i].index, fault})
			} else if c.replies != nil {
				move(unsafe.Add(c.replies, l.tickets[i].index*c.replyBytes), unsafe.Add(reply, layout.Header), c.replyBytes)
			}
		}
		if c != nil {
			q.answered(c, int(at-l.head))
		}
		l.head = at
	}
	q.signal()
}

// answered counts n replies to a call, under the lock.
func (q *queues) answered(c *Call, n int) {
	if c.pending -= n; n > 0 && transfers(c.op) {
		copy(c.state, q.memory[q.geometry.Transfer:])
		<-q.transfer
	}
	if c.pending > 0 || c.sending {
		return
	}
	if c.sleeper != nil {
		close(c.sleeper)
	}
	c.replies, c.state = nil, nil
	c.done.Store(true)
}

// whenAnswered returns a channel that is closed when a call has all its replies, or
// nil if it has them.
func (q *queues) whenAnswered(c *Call) <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	if c.done.Load() {
		return nil
	}
	if c.sleeper == nil {
		c.sleeper = make(chan struct{})
	}
	return c.sleeper
}

// abandon keeps further replies out of the caller's memory, and returns the call's
// failures so far.
func (q *queues) abandon(c *Call) []Failure {
	q.mu.Lock()
	defer q.mu.Unlock()
	c.abandoned, c.replies, c.state = true, nil, nil
	return slices.SortedFunc(slices.Values(c.failures), byIndex)
}

// copyEvents appends a lane's oldest events to batch. They stay in flight until
// releaseEvents.
func (q *queues) copyEvents(l *lane, batch []byte) []byte {
	q.mu.Lock()
	defer q.mu.Unlock()
	size := q.shape.EventBytes
	for i := range min(l.waitingEvents(), maxEventBatch) {
		batch = append(batch, l.events[int(l.eventHead+i)%len(l.tickets)*size:][:size]...)
	}
	return batch
}

// releaseEvents gives a lane back the room of n events that have been delivered.
func (q *queues) releaseEvents(l *lane, n int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l.eventHead += uint32(n)
	atomic.StoreUint32(&l.positions.EventHead, l.eventHead)
	if q.mail != nil {
		q.mail.events -= n
		q.mail.note(l, 0)
		q.line.open = false
	}
	wake(l.group.kicks)
	wake(q.eventful)
	q.signal()
}

// crowdedLanes yields, for each lane that waits for a table to grow, that table's
// ring and the lane's keys in it. The caller is editing, so the reports stand still.
func (q *queues) crowdedLanes() iter.Seq2[int, uint32] {
	return func(yield func(int, uint32) bool) {
		for i := range q.lanes {
			report := q.lanes[i].report
			if ring := int(atomic.LoadUint32(&report.Crowded)) - 1; ring >= 0 && !yield(ring, atomic.LoadUint32(&report.Keys[ring])) {
				return
			}
		}
	}
}
