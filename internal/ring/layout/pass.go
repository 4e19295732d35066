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
//
// A record is a Link, a key and a payload. Its reply is a Reply and then the handler's
// result or, for OpRead and OpCollect, the actor's whole slot.
type Pass struct {
	Budget int64
	// Offsets in work memory. Message is the payload of all records of a broadcast.
	Message, Records, Replies, Scratch uint64
	Op, Ring, Count                    uint32
	RecordBytes, ReplyBytes            uint32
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
	_              uint32
	// The offsets are 0.
	Buffers [MaxBuffers]Buffer
}

// A Link starts a record of a pass, where they are numbered from 1.
type Link struct {
	// Next is the number of the lane's next record, or 0.
	Hash, Next uint32
}

// A Cursor is how far a lane has got in a pass.
type Cursor struct {
	// Next is the number of its next record, from 1, or 0 at the end.
	Next uint32
	// Stopped is StatusCrowded or StatusOverflow, if that kept it from going on.
	Stopped Status
	// Keys counts its actors, and Erased is set if it has removed any.
	Keys, Erased uint32
}
