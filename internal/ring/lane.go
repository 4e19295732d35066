package ring

import (
	"sync/atomic"
	"unsafe"

	"github.com/granary/granary/internal/ring/layout"
)

// A lane is the host's side of one lane's queues. queues.mu guards its positions
// and what it points to, but the report's words may be loaded without.
type lane struct {
	index                   int
	group                   *laneGroup
	positions               *layout.Positions
	mail                    *mail // or nil
	report                  *layout.Report
	inputs, replies, events []byte
	// tickets say, by position, whose each input is.
	tickets []ticket
	// The inputs from head to tail have not been collected. The device has been
	// told of those before published.
	head, tail, published uint32
	eventHead             uint32
	// moves is as the report last had it, and traffic the sum of its counts of sends.
	moves, traffic uint32
	// The inputs before mailed have gone by mail or by the line. listed is set while the mail has the lane.
	mailed uint32
	listed bool
}

// A laneGroup is the lanes that one launch serves. Whoever gives a lane work must kick
// its group, or run the group's runner.
type laneGroup struct {
	index int
	lanes []*lane
	kicks chan struct{}
	// moves, under queues.mu, rises when one of the lanes is seen to have moved.
	moves int
}

// A ticket has no call if nobody waits for a reply.
type ticket struct {
	call  *Call
	index int
}

const ticketBytes = int(unsafe.Sizeof(ticket{}))

// newLane finds lane i in the memory of the queues.
func newLane(p *plan, memory []byte, i int, of *laneGroup, m *mail) lane {
	g, s, n := &p.geometry, p.shape, int(p.geometry.Queue)
	part := func(start uint64, bytes int) []byte { return memory[int(start)+i*bytes:][:bytes] }
	return lane{
		index: i, group: of, mail: m, tickets: make([]ticket, n),
		positions: layout.At[layout.Positions](part(g.Positions, s.PositionsBytes()), 0),
		report:    layout.At[layout.Report](part(g.Reports, layout.SizeOf[layout.Report]()), 0),
		inputs:    part(g.Inputs, n*s.RecordBytes), replies: part(g.Replies, n*s.ReplyBytes), events: part(g.Events, n*s.EventBytes),
		head: firstPosition, tail: firstPosition, published: firstPosition, mailed: firstPosition, eventHead: firstPosition,
	}
}

// publish tells the device of the inputs up to the tail.
func (l *lane) publish() {
	if l.mail != nil {
		l.mail.note(l, int(l.tail-l.published))
	}
	l.published = l.tail
	atomic.StoreUint32(&l.positions.Tail, l.tail)
}

func (l *lane) full() bool { return int(l.tail-l.head) == len(l.tickets) }

// waitingEvents counts the events that the host has yet to give back.
func (l *lane) waitingEvents() uint32 { return atomic.LoadUint32(&l.report.EventTail) - l.eventHead }

// move copies a message or a reply. Most are too short to be worth a call.
func move(to, from unsafe.Pointer, bytes int) {
	if bytes == 8 {
		*(*[8]byte)(to) = *(*[8]byte)(from)
	} else {
		copy(unsafe.Slice((*byte)(to), bytes), unsafe.Slice((*byte)(from), bytes))
	}
}
