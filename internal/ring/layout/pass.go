package layout

// OutgoingArg is the argument that holds a pass's outgoing messages, each as a Node,
// whose Next is the index of its cause, and a Record. Busy is 1 more than the number of the
// same handler's last one, or 0.
const OutgoingArg = RoundsArg

const (
	// PassFuel bounds a lane's share of one launch, in loop steps, so that it returns soon.
	PassFuel = 1 << 22
	// Changed is added to the status of the operation that first changes an actor after
	// a checkpoint. The host lists those actors, and so never looks for them.
	Changed Status = 1 << 31
	// Undone is the Op of an outgoing message whose handler failed.
	Undone Op = 1<<16 - 1
)

// A Pass is one operation on many keys of one table, which is how a sharded ring runs.
// It starts work memory, and is followed by a Cursor for each lane. The host writes it
// before a launch, and reads it after.
type Pass struct {
	Budget int64
	Seed   uint64
	// These are offsets in work memory, of arrays like those of a Round. With one lane there
	// is no Order. A reply is the handler's result or, for OpRead and OpCollect, the actor's
	// whole slot, as is the message of OpLoad.
	Keys, Messages, Replies, Order, Starts, Notes, Scratch uint64
	// At is each message's moment, but for what Times and Watermarks have. Either may be 0.
	Times, Watermarks uint64
	At                Moment
	Op, Ring          uint32
	// MessageBytes is 0 if all have one message, and ReplyBytes if nobody wants replies.
	MessageBytes, ReplyBytes uint32
	// Noted counts the notes. One is made for Changed alone if Listing has that bit.
	Noted, Listing uint32
	// Shift is how many of a hash's top bits choose the lane. The next are those of a Slot.
	Shift uint32
	// Worker w owns the lanes w, w+Workers and so on.
	Lanes, Workers uint32
	// Each lane has Slots, of which it may fill Room. It then stops, unless the table is Final.
	Slots, SlotBytes, Room, Final uint32
	// Idle is the deadline of an actor that has a message now, or 0.
	Now, Idle uint32
	// Made counts the actors that have been made less those deleted, up to Fresh.
	Fresh, Made uint32
	// Sent counts outgoing messages. A lane that finds Outgoing of them stops, but if
	// that is 0 its handler faults.
	Outgoing, Sent uint32
	// The offsets are 0.
	Buffers [MaxBuffers]Buffer
}

// A Note says that there is more to a message of a pass than its reply.
type Note struct {
	Index, _ uint32
	// Wake is a new time at which to wake the actor, or zero.
	Wake Due
	// Outcome is StatusCrowded if the lane stopped here, with Changed if timers fired first.
	Outcome  Reply
	Operands [2]int64
}

// A Cursor is how far a lane has got in a pass.
type Cursor struct {
	// Done counts its messages that have run.
	Done uint32
	// Stopped is StatusCrowded or StatusOverflow, if that kept it from going on.
	Stopped Status
	// Keys counts its actors, and Erased is set if it has removed any.
	Keys, Erased uint32
}
