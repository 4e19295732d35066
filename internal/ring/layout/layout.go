// Package layout is the one definition of a ring's memory. The host, device
// go and the kernel in package ringloop all use its types.
//
// One kernel serves one or several rings. A key's hash chooses its lane.
// One worker owns a lane, with its part of each table and its queues. No pointer
// is stored: all places are offsets into the kernel's arguments, which are
//
//	queues  Control; Positions, a Report and three queues for each lane
//	        (inputs, replies, events); the transfer area for one state
//	work    Geometry; Common; a Lane, an inbox and scratch for each lane;
//	        the Nodes; the mail
//	table   for each ring, for each lane, its Slots
//	old     the table before, during TaskMove; the line, during TaskWatch
//	rounds  the large batches that are in flight: see [Round]
//	bound   read only: the user's buffers
//
// The host owns an input until it stores Positions.Tail past it, and has it again, with
// the reply at the same position, when it loads Report.Head past it. Events pass the other
// way, by Report.EventTail and Positions.EventHead. Positions wrap at 2^32, and a queue's
// size is a power of two.
//
// Workers on the host share the queues with their senders, and each word there has one
// writer. Any other device has its own copy, and the two exchange what has changed between
// launches: see [Tally]. The host reaches the table, and the rest of work memory, only while
// the kernel is parked.
//
// A sharded ring has no queues: see [Pass].
package layout

// The kernel's memory arguments.
const (
	QueuesArg = iota
	WorkArg
	TableArg
	OldArg
	RoundsArg
	BoundArg
	Args    = BoundArg + MaxBuffers
	LineArg = OldArg
)

// Limits.
const (
	MaxRings        = 8
	MaxBuffers      = 8
	MaxKeyLen       = 255
	MaxStateBytes   = 64 << 10
	MaxMessageBytes = 16 << 10
)

const (
	// Line keeps words with different writers out of one cache line.
	Line = 64
	// TurnFuel bounds a lane's turn, in loop steps, so that a kernel returns soon.
	TurnFuel = 1024 * MessageFuel
	// MessageFuel is what a message costs besides the steps that it takes.
	MessageFuel = 64
	// SweepGap is the fewest ticks between two sweeps of a lane, each of which reads
	// all its slots. An expired actor is gone for its senders at once; a sweep frees
	// its slot.
	SweepGap = 10
)

// A Task is what a launch does for each of its lanes, in its low byte.
type Task = uint64

// The tasks.
const (
	TaskTurns  Task = iota // take turns, until a worker has nothing to do or has had its share
	TaskMove               // fill the table, which is empty, from the old one
	TaskCount              // count the keys of a table that the host has written
	TaskUnpack             // apply the host's Patches
	TaskWatch              // run the messages that come on the line, until it says to stop
)

// TaskWith adds a worker's share of turns, and a number: for TaskUnpack that of the patches,
// and for the others Tally.Posted as the launch finds it.
func TaskWith(task Task, turns int, number uint32) Task {
	return task | Task(turns)<<8 | Task(number)<<32
}

// An Op is what a Record asks for.
type Op = uint16

// The operations up to OpWrite may make an actor. OpPublish and OpFault are events, and
// only a pass has those after them.
const (
	OpTell Op = iota
	OpAsk
	OpBroadcast
	OpWrite // from the transfer area
	OpRead  // to the transfer area
	OpDelete
	OpExpire    // the payload is the deadline, or 0 for none
	_           // the logs of sharded rings have these numbers
	OpPublish   // Hash is the output's number
	OpFault     // the payload is a Reply
	OpCollect   // OpRead, which also clears Dirty
	OpLoad      // the payload is a whole slot; one that is not live deletes
	OpWake      // see Moment
	OpWatermark // this and the next are only in a sharded ring's batch
	OpAside
)

// A Status is how an operation ended.
type Status = uint32

// The statuses after StatusAbsent are failures, which Reply.Site places.
const (
	StatusOK      Status = iota
	StatusCrowded        // the table must grow first; the host never sees it
	StatusAbsent
	StatusFull
	StatusFault // the operands are those of the check
	StatusBudget
	StatusOverflow
	StatusBadKey // the operands are the key's first word and the ring sent to
)

// The flags of Slot.Mark.
const (
	Live      uint32 = 1 << iota
	Dirty            // in a sharded ring, changed since the last checkpoint
	Fixed            // its deadline was set by hand, and messages do not move it
	Unreached        // the running broadcast has yet to reach it
	Flags     = Live | Dirty | Fixed | Unreached
)

// Control starts the queues. The host writes it.
type Control struct {
	// Now is in the ticks of deadlines, from 1.
	Now uint32
	// Admitted counts the rounds. Number n, from 0, is at n modulo the length.
	Admitted uint32
	Rounds   [RoundPlaces]Round
}

// Positions is how far the host has got in a lane's queues.
type Positions struct{ Tail, EventHead uint32 }

// Report is what a lane tells the host.
type Report struct {
	Head, EventTail uint32
	// Sent counts the lane's outgoing messages, and Received the nodes that it has
	// finished. When their sums over all lanes agree, none is in flight.
	Sent, Received uint32
	// Moves rises whenever the lane gets anywhere.
	Moves uint32
	// Crowded is 1 more than the ring whose table must grow, or 0.
	Crowded uint32
	// NextExpiry is no later than the lane's first deadline, or 0 if it has none.
	NextExpiry       uint32
	_                uint32
	Keys             [MaxRings]uint32
	Messages, Faults [MaxRings]uint64
}

// Record starts an input, an event or the contents of a Node. The key's words
// follow, and the payload is at Shape.PayloadAt.
type Record struct {
	// Hash is the low half of the key's hash.
	Hash uint32
	Op   uint16
	Ring uint8
	// Round is the low byte of Control.Admitted when an input was queued.
	Round uint8
}

// Reply is followed by the handler's result, or by two operands of a failure.
type Reply struct{ Status, Site uint32 }

// Geometry starts work memory. The host writes it, while the kernel is parked.
type Geometry struct {
	// Seed keeps senders from choosing keys that collide.
	Seed   uint64
	Budget int64
	// Worker w owns the lanes w, w+Workers and so on.
	Lanes, Workers, Queue uint32
	// At most Spill of the SpillNodes are in use, so a free one is never far.
	Spill, SpillNodes uint32
	// Patience is how often TaskWatch looks at the line in vain before it gives its host up.
	Patience uint32
	// Offsets in the queues.
	Positions, Reports, Inputs, Replies, Events, Transfer uint64
	// Offsets in work memory.
	Common, LaneStates, Inboxes, Scratch, Nodes, Asked, Patches, Tally uint64

	Tables, Old [MaxRings]Table
	Buffers     [MaxBuffers]Buffer
}

// Table describes one ring's open-addressed table.
type Table struct {
	Offset uint64
	// Each lane has Slots, of which it may fill Room.
	Slots, Room uint32
	MaxKeys     uint32
	// Idle is how many ticks an actor outlives its last message, or 0 for ever.
	Idle uint32
	// Final is set when the table cannot grow.
	Final uint32
	_     uint32
}

// Buffer places the elements of a bound buffer in its argument.
type Buffer struct {
	Offset uint64
	Len    int64
}

// Common is what all workers change, atomically.
type Common struct {
	Spilled     uint32
	_           [15]uint32
	SpillCursor uint32
	_           [15]uint32
	Keys        [MaxRings]uint32
	// Served is the tag of the last message that came on the line.
	Served, _ uint32
}

// Lane is what only a lane's worker touches.
type Lane struct {
	// Progress is the Report before it is published.
	Progress Report
	// Ready lists the nodes taken from the inbox, and Pending those that wait for
	// room in the event queue.
	Ready, Pending uint32
	// NextNode is the next of the lane's own nodes to use.
	NextNode  uint32
	HostsTurn uint32
	// While Broadcasting, Unreached actors await the broadcast at the head of the inputs, and
	// the search for them is at slot Cursor.
	Broadcasting, Unreached, Cursor uint32
	// NextSweep is the first tick at which the lane may sweep.
	NextSweep uint32
	// Round counts the rounds that the lane has finished, and Done its messages of the next.
	Round, Done uint32
}

// Node carries an outgoing message, which is a handler's send or publication, in the
// Record that follows it. Nodes are numbered from 1: first Queue of each lane's own,
// then the spill area. A node belongs to whoever set Busy until it is pushed on an
// inbox, and then to that lane, which clears it.
type Node struct{ Next, Busy uint32 }

// Slot is followed by a key's words and its state. A free one is zero.
type Slot struct {
	// Mark is Record.Hash with Flags in its low bits.
	Mark     uint32
	Deadline uint32
}

// Expired reports whether the actor's deadline has come by that tick.
func (s *Slot) Expired(now uint32) bool { return s.Deadline-1 < now }

// Copy copies size bytes. For the usual sizes it makes no call.
func Copy(to, from []byte, size int) {
	switch size {
	case 4:
		*(*[4]byte)(to) = [4]byte(from)
	case 8:
		*(*[8]byte)(to) = [8]byte(from)
	case 16:
		*(*[16]byte)(to) = [16]byte(from)
	default:
		copy(to[:size], from)
	}
}
