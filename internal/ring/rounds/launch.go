package rounds

import (
	"math"
	"unsafe"

	"github.com/granary/granary/internal/ring/layout"
)

const (
	// A launch takes so many bytes of keys, messages and replies: on the host, what stays in its cache.
	hostBytes, deviceBytes = 256 << 10, 16 << 20
	// noBudget is the greatest that an option can give.
	noBudget = 1 << 40
)

// A launch takes some messages of a pass to the device, and brings their outcome back.
type launch struct {
	*Pass
	program *Program
	table   *Table
	worker  *worker
	// messageBytes is the size of a message as the pass has it, and stride as the device does.
	messageBytes, stride, resultBytes int
	// most bounds n, which counts the messages that are next: those of indexes or, if that is
	// empty, those from first on.
	most, first, n int
	indexes        []int32
	// With final, new actors fail where the table is crowded. With refusing, sends do.
	final, refusing bool
	// timed is set if each message has a moment.
	timed bool
	// These say why some lane stopped.
	crowded, overflowed bool
}

func newLaunch(p *Program, t *Table, pass *Pass, w *worker) *launch {
	l, shape := &launch{Pass: pass, program: p, table: t, worker: w, indexes: w.indexes}, &t.Shape
	switch pass.Op {
	case layout.OpAsk:
		l.messageBytes, l.resultBytes = shape.Message, shape.Reply
	case layout.OpTell:
		l.messageBytes = shape.Message
	case layout.OpWrite:
		l.messageBytes = shape.State
	case layout.OpExpire:
		l.messageBytes = 8
	case layout.OpLoad:
		l.messageBytes = shape.SlotBytes
	case layout.OpRead, layout.OpCollect:
		l.resultBytes = shape.SlotBytes
	}
	if l.stride = l.messageBytes; pass.Op == layout.OpWrite {
		l.stride = 8 * shape.StateWords
	}
	l.timed = p.Shape.Timed && (pass.Op <= layout.OpBroadcast || pass.Op == layout.OpWake)
	if l.most = deviceBytes; p.machine.onHost() {
		l.most = hostBytes
	}
	l.most = max(l.most/(8*shape.KeyWords+l.stride+l.resultBytes+layout.SizeOf[layout.Note]()), 1)
	return l
}

// index returns the index in the pass of one of the launch's messages.
func (l *launch) index(i int) int {
	if len(l.indexes) == 0 {
		return l.first + i
	}
	return int(l.indexes[i])
}

// describe returns the launch as the device is to see it, and the size of work memory.
func (l *launch) describe() (g layout.Pass, size int) {
	p, t, n, lanes := l.program, l.table, l.n, len(l.table.keys)
	g = layout.Pass{
		Budget: p.Sizes.StepBudget, Seed: t.seed, At: l.At, Op: uint32(l.Op), Ring: uint32(t.Ring), MessageBytes: uint32(l.stride), ReplyBytes: uint32(l.resultBytes),
		Shift: uint32(t.laneBits), Lanes: uint32(lanes), Workers: uint32(min(lanes, p.machine.Traits.Workers)), Slots: uint32(t.slots), SlotBytes: uint32(t.Shape.SlotBytes),
		Room: uint32(t.room), Now: t.tick(), Fresh: uint32(int32(min(l.Fresh, math.MaxInt32))), Buffers: p.lengths,
	}
	size = headBytes(lanes)
	take := func(bytes int, wanted bool) (at uint64) {
		if wanted {
			at, size = uint64(size), size+layout.RoundUp(bytes, 8)
		}
		return at
	}
	g.Keys, g.Messages = take(8*t.Shape.KeyWords*n, true), take(max(l.stride*n, t.Shape.Message), true)
	g.Times, g.Watermarks = take(8*n, l.timed && l.Times != nil), take(8*n, l.timed && l.Watermarks != nil && !l.atTheirTimes())
	if l.timed && l.atTheirTimes() {
		g.Watermarks = g.Times
	}
	g.Starts, g.Order, g.Replies = take(4*(lanes+1), true), take(4*n, lanes > 1), take(l.resultBytes*n, true)
	g.Notes, g.Scratch = take(layout.SizeOf[layout.Note]()*n, true), take(int(g.Workers)*p.Shape.ScratchBytes, true)
	if l.Unlimited {
		g.Budget = noBudget
	}
	if l.final {
		g.Final = 1
	}
	if !t.whole && l.Op != layout.OpLoad {
		g.Listing = layout.Changed
	}
	if t.idle != 0 && l.Op != layout.OpLoad {
		g.Idle = t.after(t.idle)
		t.expect(g.Idle)
	}
	return g, size
}

func headBytes(lanes int) int {
	return layout.SizeOf[layout.Pass]() + lanes*layout.SizeOf[layout.Cursor]()
}

// atTheirTimes reports whether each message's watermark is its time.
func (l *launch) atTheirTimes() bool {
	return len(l.Times) > 0 && unsafe.SliceData(l.Times) == unsafe.SliceData(l.Watermarks)
}

// run returns the indexes of the messages that it did not reach.
func (l *launch) run() (left []int32, err error) {
	p, t, w, lanes := l.program, l.table, l.worker, len(l.table.keys)
	described, size := l.describe()
	if err := w.reserve(p, size); err != nil {
		return nil, err
	}
	g := layout.At[layout.Pass](w.image, 0)
	if *g = described; !l.refusing && len(l.sent) < l.Room {
		g.Outgoing = uint32(w.room(p))
	}
	cursors := unsafe.Slice(layout.At[layout.Cursor](w.image, layout.SizeOf[layout.Pass]()), lanes)
	for lane, keys := range t.keys {
		cursors[lane] = layout.Cursor{Keys: keys}
	}
	if err = l.send(g); err == nil {
		err = w.run(p, t, int(g.Workers))
	}
	if err == nil {
		err = w.get(0, headBytes(lanes))
	}
	if err != nil {
		return nil, err
	}
	l.crowded, l.overflowed = false, false
	done := 0
	for lane, c := range cursors {
		t.keys[lane], t.erased, done = c.Keys, t.erased || c.Erased != 0, done+int(c.Done)
		l.crowded, l.overflowed = l.crowded || c.Stopped == layout.StatusCrowded, l.overflowed || c.Stopped == layout.StatusOverflow
	}
	t.count, l.Fresh = t.count+int(int32(g.Made)), l.Fresh-int(int32(g.Made))
	if done < l.n {
		if left, err = l.unreached(g, cursors); err != nil {
			return nil, err
		}
	}
	failures := len(l.Failures)
	if err := l.gather(g, left); err != nil {
		return nil, err
	}
	// With no room to report a timer's fault, its message has that instead, and does not run.
	l.Verdict = l.Verdict || l.timed && g.Outgoing == 0 && t.Shape.Timers > 0 && len(l.Failures) > failures
	return left, l.gatherOutgoing(int(min(g.Sent, g.Outgoing)))
}
