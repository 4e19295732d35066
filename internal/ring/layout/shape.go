package layout

import (
	"fmt"
	"math/bits"
	"reflect"
	"strings"
)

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

// Declarations prints the types, constants and sizes in the C that all dialects
// share. Every field is aligned as its size, so that no compiler adds padding.
func (s *Shape) Declarations() string {
	var out strings.Builder
	for _, v := range []any{Round{}, Control{}, Patch{}, Tally{}, Ask{}, Answer{}, Positions{}, Report{}, Record{}, Reply{}, Table{}, Buffer{}, Geometry{}, Common{}, Lane{}, Node{}, Slot{}, Moment{}, Pass{}, Note{}, Cursor{}, Clock{}, Cause{}} {
		declare(&out, reflect.TypeOf(v))
	}
	define := func(names string, values ...uint64) {
		for i, name := range strings.Fields(names) {
			fmt.Fprintf(&out, "#define %s %du\n", name, values[i])
		}
	}
	define("LINE MAX_BUFFERS NUMBER_TAG MIXER TURN_FUEL MESSAGE_FUEL SWEEP_GAP", Line, MaxBuffers, NumberTag, mixer, TurnFuel, MessageFuel, SweepGap)
	define("ROUND_PLACES LETTER_REPORT POSITIONS_BYTES FAILURE_BYTES", widen(RoundPlaces, LetterReport, s.PositionsBytes(), s.FailureBytes())...)
	define("HAS_LINE ASK_WORDS ANSWER_WORDS ANSWER_AT", widen(bit(s.HasLine()), s.AskWords(), s.AnswerWords(), s.AnswerAt())...)
	define("TASK_MOVE TASK_COUNT TASK_UNPACK TASK_WATCH", TaskMove, TaskCount, TaskUnpack, TaskWatch)
	define("OP_TELL OP_BROADCAST OP_WRITE OP_READ OP_DELETE OP_EXPIRE OP_PUBLISH OP_FAULT OP_COLLECT OP_LOAD OP_WAKE",
		widen(OpTell, OpBroadcast, OpWrite, OpRead, OpDelete, OpExpire, OpPublish, OpFault, OpCollect, OpLoad, OpWake)...)
	define("STATUS_OK STATUS_CROWDED STATUS_ABSENT STATUS_FULL STATUS_FAULT STATUS_BUDGET STATUS_OVERFLOW STATUS_BAD_KEY",
		widen(StatusOK, StatusCrowded, StatusAbsent, StatusFull, StatusFault, StatusBudget, StatusOverflow, StatusBadKey)...)
	define("LIVE DIRTY FIXED UNREACHED FLAGS", widen(Live, Dirty, Fixed, Unreached, Flags)...)
	define("PASSES PASS_FUEL CHANGED", uint64(bit(s.Passes)), PassFuel, uint64(Changed))
	define("TIMED TIMER_FUEL UNDONE", uint64(bit(s.Timed)), TimerFuel, uint64(Undone))
	define("RINGS OUTGOING MAIL PAYLOAD_AT RECORD_BYTES REPLY_BYTES NODE_BYTES EVENT_BYTES SCRATCH_BYTES",
		widen(len(s.Rings), bit(s.Outgoing), bit(s.Mail), s.PayloadAt, s.RecordBytes, s.ReplyBytes, s.NodeBytes, s.EventBytes, s.ScratchBytes)...)

	byRing := func(name string, value func(Ring) int) {
		fmt.Fprintf(&out, "#define %s(ring) (", name)
		last := len(s.Rings) - 1
		for i, r := range s.Rings[:last] {
			fmt.Fprintf(&out, "(ring) == %d ? %du : ", i, value(r))
		}
		fmt.Fprintf(&out, "%du)\n", value(s.Rings[last]))
	}
	byRing("STRING_KEYS", func(r Ring) int { return min(r.MaxKeyLen, 1) })
	byRing("MAX_KEY_LEN", func(r Ring) int { return r.MaxKeyLen })
	byRing("KEY_WORDS", func(r Ring) int { return r.KeyWords })
	byRing("STATE_WORDS", func(r Ring) int { return r.StateWords })
	byRing("MESSAGE_BYTES", func(r Ring) int { return r.Message })
	byRing("RESULT_BYTES", func(r Ring) int { return r.Reply })
	byRing("TIMERS", func(r Ring) int { return r.Timers })
	byRing("SLOT_BYTES", func(r Ring) int { return r.SlotBytes })
	// 64 blocks of at least a word cover the state.
	byRing("UNDO_SHIFT", func(r Ring) int { return 3 + bits.Len(uint(max(r.StateWords, 1)-1)/64) })
	return out.String()
}

func bit(set bool) int { return map[bool]int{true: 1}[set] }

func widen[T int | uint16 | uint32](values ...T) (wide []uint64) {
	for _, v := range values {
		wide = append(wide, uint64(v))
	}
	return wide
}

func declare(out *strings.Builder, t reflect.Type) {
	out.WriteString("typedef struct {")
	for f := range t.Fields() {
		name, elem := f.Name, f.Type
		if name == "_" {
			name = fmt.Sprint("unused", f.Offset)
		}
		if elem.Kind() == reflect.Array {
			name, elem = fmt.Sprintf("%s[%d]", name, elem.Len()), elem.Elem()
		}
		fmt.Fprintf(out, " %s %s;", strings.NewReplacer("uint", "u", "int", "i").Replace(elem.Name()), name)
	}
	fmt.Fprintf(out, " } %s;\ntypedef char size_of_%[1]s[sizeof(%[1]s) == %d ? 1 : -1];\n", t.Name(), t.Size())
}
