package layout

const (
	// Header is the size of a Record, a Reply, a Node and a Slot.
	Header = 8
	// failureBytes is a Reply with its two operands.
	failureBytes = Header + 16
)

// Ring is what the code of one ring depends on, besides its handler.
type Ring struct {
	// MaxKeyLen is 0 when keys are numbers.
	MaxKeyLen int
	// State, Message and Reply are sizes in bytes.
	State, Message, Reply int
	// Timers counts the slots of an actor's timers.
	Timers int
	// Links has, for each of the handler's handles, the number of its ring,
	// output or buffer.
	Links []int

	// NewShape fills in the rest.
	KeyWords, StateWords, SlotBytes int
}

// StateAt is the offset of the state in a slot.
func (r *Ring) StateAt() int { return Header + 8*r.KeyWords }

// Shape is the sizes that are compiled into a ring's kernel.
type Shape struct {
	Rings []Ring
	// Outgoing is set when some handler sends or publishes.
	Outgoing bool
	// Mail is set for a device that has its own copy of the queues. It knows rounds too.
	Mail bool
	// Passes is set for a kernel that runs a Pass, and has no queues.
	Passes bool
	// Timed is set for passes whose handlers have a Clock.
	Timed bool

	PayloadAt                                      int
	RecordBytes, ReplyBytes, NodeBytes, EventBytes int
	// A lane's scratch holds a reply that nobody asked for, and the undo record.
	ScratchBytes, TransferBytes int
}

// NewShape lays out rings whose largest send or publication has that many bytes, or
// -1 if there is none.
func NewShape(rings []Ring, outgoing int) *Shape {
	s := &Shape{Rings: rings, Outgoing: outgoing >= 0, ReplyBytes: failureBytes}
	message := 8 // a deadline fits
	for i := range rings {
		r := &rings[i]
		r.KeyWords, r.StateWords = r.MaxKeyLen/8+1, RoundUp(r.State, 8)/8
		*r = r.WithTimers(r.Timers)
		s.PayloadAt, message = max(s.PayloadAt, r.StateAt()), max(message, RoundUp(r.Message, 8))
		s.ReplyBytes, s.TransferBytes = max(s.ReplyBytes, Header+RoundUp(r.Reply, 8)), max(s.TransferBytes, 8*r.StateWords)
	}
	outgoing = RoundUp(max(outgoing, 0), 8)
	s.RecordBytes, s.NodeBytes, s.EventBytes = s.PayloadAt+message, Header+s.PayloadAt+outgoing, s.PayloadAt+max(outgoing, failureBytes)
	s.ScratchBytes = RoundUp(s.ReplyBytes+s.TransferBytes, Line)
	return s
}

// KeepTime makes room for what timed passes need. A timer's fault leaves as a node.
func (s *Shape) KeepTime() {
	s.Timed, s.Outgoing = true, true
	s.NodeBytes = max(s.NodeBytes, Header+s.PayloadAt+failureBytes) + SizeOf[Cause]()
	s.ScratchBytes += RoundUp(SizeOf[Clock](), Line)
}

// RoundUp returns the least multiple of step that is n or more.
func RoundUp(n, step int) int { return (n + step - 1) / step * step }

// PositionsBytes keeps each core's Positions in a cache line of its own, but lets
// neighbours on a GPU fetch theirs together.
func (s *Shape) PositionsBytes() int {
	if s.Mail {
		return SizeOf[Positions]()
	}
	return Line
}

// Place fills in the offsets of a geometry whose counts are set, and returns the
// sizes of the queues and of work memory.
func (s *Shape) Place(g *Geometry) (queues, work int) {
	take := func(end *int, bytes int) uint64 {
		at := RoundUp(*end, Line)
		*end = at + bytes
		return uint64(at)
	}
	lanes := int(g.Lanes)
	queued := lanes * int(g.Queue)
	queues, work = SizeOf[Control](), SizeOf[Geometry]()
	g.Positions, g.Reports = take(&queues, lanes*s.PositionsBytes()), take(&queues, lanes*SizeOf[Report]())
	g.Inputs, g.Replies = take(&queues, queued*s.RecordBytes), take(&queues, queued*s.ReplyBytes)
	g.Events, g.Transfer = take(&queues, queued*s.EventBytes), take(&queues, s.TransferBytes)
	g.Common, g.LaneStates = take(&work, SizeOf[Common]()), take(&work, lanes*SizeOf[Lane]())
	g.Inboxes, g.Scratch = take(&work, lanes*Line), take(&work, lanes*s.ScratchBytes)
	if s.Outgoing {
		g.Nodes = take(&work, (queued+int(g.SpillNodes))*s.NodeBytes)
	}
	if s.Mail {
		g.Asked = take(&work, 4*s.AskWords()+4*s.AnswerWords())
		g.Patches = take(&work, min(queues/8, MaxPatches)*SizeOf[Patch]())
		g.Tally = take(&work, SizeOf[Tally]()+lanes*(8+LetterReport)+queued*(s.ReplyBytes+s.EventBytes))
	}
	return queues, work
}
