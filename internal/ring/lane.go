package ring

import (
	"sync/atomic"
	"unsafe"

	"github.com/granary/granary/internal/ring/layout"
)

// A lane is the host's side of one lane's queues. Engine.mu guards it.
type lane struct {
	runner                  *runner
	door                    *layout.Door
	bell                    *uint32 // or nil
	report                  *layout.Report
	inputs, replies, events []byte
	// tickets say, by position, whose each input is.
	tickets []ticket
	// The inputs from head to tail have not been collected. The door has been
	// told of those before published.
	head, tail, published uint32
	eventHead             uint32
	// moves and posts are as the report last had them.
	moves, posts uint32
}

// A ticket has no call if nobody waits for a reply.
type ticket struct {
	call  *Call
	index int
}

const ticketBytes = int(unsafe.Sizeof(ticket{}))

func (l *lane) attach(e *Engine, i int, first layout.Report) {
	g, s := &e.geometry, e.shape
	part := func(start uint64, bytes int) []byte { return e.mapped[int(start)+i*bytes:][:bytes] }
	l.door = layout.At[layout.Door](part(g.Doors, s.DoorBytes()), 0)
	if g.Relays != 0 {
		l.bell = &e.control.Bells[i%int(g.Workers)*layout.Bells/int(g.Workers)]
	}
	l.report = layout.At[layout.Report](part(g.Reports, layout.SizeOf[layout.Report]()), 0)
	n := int(g.Queue)
	l.inputs, l.replies, l.events = part(g.Inputs, n*s.RecordBytes), part(g.Replies, n*s.ReplyBytes), part(g.Events, n*s.EventBytes)
	l.tickets = make([]ticket, n)
	l.runner.reports, l.runner.seen = append(l.runner.reports, l.report), append(l.runner.seen, 0)
	*l.door, *l.report = layout.Door{Tail: first.Head, EventHead: first.EventTail}, first
	l.head, l.tail, l.published, l.eventHead = first.Head, first.Head, first.Head, first.EventTail
}

// knock follows a change to the lane's door.
func (l *lane) knock() {
	if l.bell != nil {
		atomic.StoreUint32(l.bell, *l.bell+1)
	}
}

func (l *lane) full() bool { return int(l.tail-l.head) == len(l.tickets) }

// collect takes a lane's replies, and passes its other news to whoever acts on
// it. It reports whether the lane has moved.
func (e *Engine) collect(l *lane) bool {
	r := l.report
	moves := atomic.LoadUint32(&r.Moves) // published last, so that nothing older is missed
	if head := atomic.LoadUint32(&r.Head); head != l.head {
		e.takeReplies(l, head)
	}
	if atomic.LoadUint32(&r.Crowded) != 0 {
		wake(e.crowded)
	}
	if moves == l.moves {
		return false
	}
	l.moves = moves
	l.runner.moves++
	if atomic.LoadUint32(&r.EventTail) != l.eventHead {
		wake(e.eventful)
	}
	posts := atomic.LoadUint32(&r.Sent) + atomic.LoadUint32(&r.Received)
	for ring := 0; e.shape.Posts && ring < len(e.specs); ring++ {
		// A handler that fails gives back the nodes of posts that were never counted.
		posts += uint32(atomic.LoadUint64(&r.Faults[ring]))
	}
	if posts != l.posts {
		l.posts = posts
		e.kickAll() // an inbox has filled, or the spill area has emptied
	}
	e.sweepBy(atomic.LoadUint32(&r.NextExpiry))
	e.signal()
	return true
}

func (e *Engine) takeReplies(l *lane, head uint32) {
	mask, stride := uint32(len(l.tickets)-1), e.shape.ReplyBytes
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
				fault := e.explain(c.ring, l.inputs[i*e.shape.RecordBytes:], l.replies[i*stride:])
				c.failures = append(c.failures, Failure{l.tickets[i].index, fault})
			} else if c.replies != nil {
				move(unsafe.Add(c.replies, l.tickets[i].index*c.replyBytes), unsafe.Add(reply, layout.Header), c.replyBytes)
			}
		}
		if c != nil {
			e.answered(c, int(at-l.head))
		}
		l.head = at
	}
	e.signal()
}

// move copies a message or a reply. Most are too short to be worth a call.
func move(to, from unsafe.Pointer, bytes int) {
	if bytes == 8 {
		*(*[8]byte)(to) = *(*[8]byte)(from)
	} else {
		copy(unsafe.Slice((*byte)(to), bytes), unsafe.Slice((*byte)(from), bytes))
	}
}

func wake(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// signal wakes those who wait for room or for quiet.
func (e *Engine) signal() {
	if e.changed != nil {
		close(e.changed)
		e.changed = nil
	}
}

func (e *Engine) nextChange() <-chan struct{} {
	if e.changed == nil {
		e.changed = make(chan struct{})
	}
	return e.changed
}

// inFlight counts the messages and events that have not been dealt with. It reads
// every count of things finished before any count of things begun. If they agree,
// there was a moment between with nothing in flight, and only the host can end that.
func (e *Engine) inFlight() int {
	var posts uint32
	n := 0
	for i := range e.lanes {
		l := &e.lanes[i]
		e.collect(l)
		posts -= atomic.LoadUint32(&l.report.Received)
		n += int(l.tail - l.head)
	}
	for i := range e.lanes {
		l := &e.lanes[i]
		posts += atomic.LoadUint32(&l.report.Sent)
		n += int(atomic.LoadUint32(&l.report.EventTail) - l.eventHead)
	}
	return n + int(posts) + e.chains.beyondInputs()
}

// Stats are the counters of one ring. Package ringkernel documents them.
type Stats struct {
	Queued, Messages, Faults, Keys, Parks, Unheard, FaultsDropped, Bytes int64
	Load                                                                 float64
}

// Stats returns a ring's counters, which stand still once it has ended.
func (e *Engine) Stats(ring int) Stats {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.final != nil {
		return e.final[ring]
	}
	return e.count(ring)
}

func (e *Engine) count(ring int) (s Stats) {
	if e.mapped == nil {
		return s
	}
	s.Queued, s.Parks, s.Bytes = int64(e.inFlight()), e.parks.Load(), e.queueBytes()+int64(e.tableBytes)
	s.Unheard, s.FaultsDropped = e.unheard[ring], e.faultsDropped[ring]
	for i := range e.lanes {
		r := e.lanes[i].report
		s.Messages += int64(atomic.LoadUint64(&r.Messages[ring]))
		s.Faults += int64(atomic.LoadUint64(&r.Faults[ring]))
		s.Keys += int64(atomic.LoadUint32(&r.Keys[ring]))
	}
	s.Load = float64(s.Keys) / float64(len(e.lanes)) / float64(e.geometry.Tables[ring].Slots)
	return s
}
