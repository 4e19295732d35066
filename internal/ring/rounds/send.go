package rounds

import (
	"encoding/binary"
	"math"
	"slices"
	"time"
	"unsafe"

	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
)

// send puts a launch's messages in work memory, and has them grouped by lane.
func (l *launch) send(g *layout.Pass) error {
	t, w, shape := l.table, l.worker, &l.table.Shape
	l.putKeys(w.image[g.Keys:])
	l.putMessages(w.image[g.Messages:])
	if g.Times != 0 {
		l.put(w.image[g.Times:], pool.Bytes(l.Times), 8)
	}
	if g.Watermarks != 0 && g.Watermarks != g.Times {
		l.put(w.image[g.Watermarks:], pool.Bytes(l.Watermarks), 8)
	}
	if lanes := len(t.keys); t.machine.Groups(l.n, lanes) {
		if err := w.put(0, g.Starts); err != nil {
			return err
		}
		if done, err := t.machine.Group(ring.Grouping{
			Seed: t.seed, Lanes: lanes, Words: shape.KeyWords, Strings: shape.MaxKeyLen > 0,
			Keys: w.work.Region(g.Keys, l.n*shape.KeyWords, 8), Order: w.work.Region(g.Order, l.n, 4), Starts: w.work.Region(g.Starts, lanes+1, 4),
		}); done || err != nil {
			return err
		}
	}
	l.group(g)
	return w.put(0, g.Replies)
}

// put copies the launch's elements of one of the pass's arrays.
func (l *launch) put(to, from []byte, size int) {
	if len(l.indexes) == 0 {
		copy(to, from[l.first*size:][:l.n*size])
	}
	for i, index := range l.indexes {
		layout.Copy(to[i*size:], from[int(index)*size:], size)
	}
}

func (l *launch) putKeys(to []byte) {
	shape := &l.table.Shape
	if shape.MaxKeyLen == 0 && l.Op != layout.OpLoad {
		l.put(to, l.Keys, 8)
		return
	}
	for i, size := 0, 8*shape.KeyWords; i < l.n; i++ {
		key := to[i*size:][:size]
		clear(key[copy(key, l.Key(shape, l.index(i))):])
	}
}

func (l *launch) putMessages(to []byte) {
	t := l.table
	if l.Op == layout.OpBroadcast {
		copy(to, l.Messages)
		return
	} else if l.Op <= layout.OpAsk {
		l.put(to, l.Messages, l.messageBytes)
		return
	}
	for i := 0; i < l.n && l.stride > 0; i++ {
		message := to[i*l.stride:][:l.stride]
		clear(message[copy(message, l.Messages[l.index(i)*l.messageBytes:][:l.messageBytes]):])
		switch l.Op {
		case layout.OpLoad:
			t.alarms.noteSlot(&t.Shape, message)
			*layout.At[layout.Slot](message, 0) = l.rebase(*layout.At[layout.Slot](message, 0))
		case layout.OpExpire:
			var deadline uint32
			if d := time.Duration(binary.LittleEndian.Uint64(message)); d > 0 {
				deadline = t.after(ring.TicksAfter(d))
			}
			t.expect(deadline)
			binary.LittleEndian.PutUint32(message, deadline)
		}
	}
}

// rebase gives an actor that is being loaded the table's kind of deadline.
func (l *launch) rebase(s layout.Slot) layout.Slot {
	t := l.table
	if s.Mark &= layout.Live | layout.Fixed; s.Deadline == 0 {
		return s
	}
	deadline := l.taken + int64(s.Deadline)
	if deadline <= t.now {
		t.erased = true
		return layout.Slot{}
	}
	s.Deadline = uint32(min(deadline-t.base, math.MaxUint32))
	t.expect(s.Deadline)
	return s
}

func (w *worker) indexesAt(offset uint64, n int) []uint32 {
	return unsafe.Slice(layout.At[uint32](w.image, offset), n)
}

// group does on the host what a ring.Grouping does.
func (l *launch) group(g *layout.Pass) {
	w, shape := l.worker, &l.table.Shape
	starts := w.indexesAt(g.Starts, int(g.Lanes)+1)
	if clear(starts); g.Order == 0 {
		starts[1] = uint32(l.n)
		return
	}
	keys, order := layout.Words(w.image[g.Keys:]), w.indexesAt(g.Order, l.n)
	w.lanes = slices.Grow(w.lanes[:0], l.n)[:l.n]
	for i := range w.lanes {
		w.lanes[i] = layout.Scale(uint32(shape.Hash(g.Seed, keys[i*shape.KeyWords:])>>32), g.Lanes)
		starts[w.lanes[i]]++
	}
	for lane := range g.Lanes {
		starts[lane+1] += starts[lane]
	}
	for i, lane := range slices.Backward(w.lanes) {
		starts[lane]--
		order[starts[lane]] = uint32(i)
	}
}
