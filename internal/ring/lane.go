package ring

import (
	"sync/atomic"
	"unsafe"

	"github.com/granary/granary/internal/ring/layout"
)

// A lane is the host's side of one lane's queues. queues.mu guards its positions
// and what it points to, but the report's words may be loaded without.
type lane struct {
	group                   *group
	positions               *layout.Positions
	doorbell                *uint32 // or nil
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
}

// A group is the lanes that one launch serves. Whoever gives a lane work must kick
// its group, or run the group's runner.
type group struct {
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

// newLane finds lane i in mapped memory, and sets its first positions there.
func newLane(p *plan, mapped []byte, i int, of *group) lane {
	g, s, n := &p.geometry, p.shape, int(p.geometry.Queue)
	part := func(start uint64, bytes int) []byte { return mapped[int(start)+i*bytes:][:bytes] }
	l := lane{
		group: of, tickets: make([]ticket, n),
		positions: layout.At[layout.Positions](part(g.Positions, s.PositionsBytes()), 0),
		report:    layout.At[layout.Report](part(g.Reports, layout.SizeOf[layout.Report]()), 0),
		inputs:    part(g.Inputs, n*s.RecordBytes), replies: part(g.Replies, n*s.ReplyBytes), events: part(g.Events, n*s.EventBytes),
		head: firstPosition, tail: firstPosition, published: firstPosition, eventHead: firstPosition,
	}
	if g.Pollers != 0 {
		l.doorbell = &layout.At[layout.Control](mapped, 0).Doorbells[i%int(g.Workers)*layout.Doorbells/int(g.Workers)]
	}
	*l.positions = layout.Positions{Tail: firstPosition, EventHead: firstPosition}
	*l.report = layout.Report{Head: firstPosition, EventTail: firstPosition}
	return l
}

// publish tells the device of the inputs up to the tail.
func (l *lane) publish() {
	l.published = l.tail
	atomic.StoreUint32(&l.positions.Tail, l.tail)
	l.ringDoorbell()
}

// ringDoorbell follows a change to the positions that the device reads.
func (l *lane) ringDoorbell() {
	if l.doorbell != nil {
		atomic.StoreUint32(l.doorbell, *l.doorbell+1)
	}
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
