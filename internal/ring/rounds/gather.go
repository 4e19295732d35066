package rounds

import (
	"slices"
	"unsafe"

	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
)

// unreached returns, in order, the indexes of the messages at which the lanes stopped, and of those behind them.
func (l *launch) unreached(g *layout.Pass, cursors []layout.Cursor) (left []int32, err error) {
	w := l.worker
	if err := w.get(g.Starts, int(g.Replies-g.Starts)); err != nil {
		return nil, err
	}
	starts := w.indexesAt(g.Starts, len(cursors)+1)
	for lane, c := range cursors {
		for at := starts[lane] + c.Done; at < starts[lane+1]; at++ {
			i := at
			if g.Order != 0 {
				i = w.indexesAt(g.Order, l.n)[at]
			}
			left = append(left, int32(l.index(int(i))))
		}
	}
	slices.Sort(left)
	return left, nil
}

// gather takes the replies, and acts on the notes. A message that is left has none yet.
func (l *launch) gather(g *layout.Pass, left []int32) error {
	t, w, size := l.table, l.worker, l.resultBytes
	if err := w.get(g.Replies, int(g.Notes-g.Replies)+int(g.Noted)*layout.SizeOf[layout.Note]()); err != nil {
		return err
	}
	replies, reading := w.image[g.Replies:][:l.n*size], l.Op == layout.OpRead || l.Op == layout.OpCollect
	for _, note := range unsafe.Slice(layout.At[layout.Note](w.image, g.Notes), g.Noted) {
		index, status := l.index(int(note.Index)), note.Outcome.Status&^layout.Changed
		if note.Outcome.Status&layout.Changed != 0 {
			t.list(l.Key(&t.Shape, index))
		}
		if note.Wake != 0 {
			t.alarms.add(&t.Shape, note.Wake, l.Key(&t.Shape, index))
		}
		if status == layout.StatusOK {
			continue
		}
		clear(replies[int(note.Index)*size:][:size])
		switch {
		case status == layout.StatusAbsent && reading:
			copy(l.Replies[index*size+layout.Header:], l.Key(&t.Shape, index))
		case status == layout.StatusCrowded, status == layout.StatusAbsent && (l.quiet || l.Op == layout.OpLoad):
		default:
			l.fail(g, index, note)
		}
	}
	if len(l.indexes) == 0 && !reading {
		copy(l.Replies[l.first*size:], replies)
		return nil
	}
	for i := 0; i < l.n && size > 0; i++ {
		reply, result := replies[i*size:][:size], l.Replies[l.index(i)*size:][:size]
		if !reading {
			copy(result, reply)
		} else if _, isLeft := slices.BinarySearch(left, int32(l.index(i))); !isLeft {
			ring.Actors(result[:0]).Add(reply, t.tick())
		}
	}
	return nil
}

func (l *launch) fail(g *layout.Pass, index int, note layout.Note) {
	// A record has its key after a header, which is not read.
	record := l.worker.image[int(g.Keys)+int(note.Index)*8*l.table.Shape.KeyWords-layout.Header:]
	l.judge(note.Outcome.Status &^ layout.Changed)
	l.Failures = append(l.Failures, ring.Failure{Index: index, Err: l.program.Explain(l.table.Ring, record, layout.BytesOf(&note)[unsafe.Offsetof(note.Outcome):])})
}

// judge notes a failure that came of a want of room or time.
func (l *launch) judge(status layout.Status) {
	l.Verdict = l.Verdict || status == layout.StatusFull || status == layout.StatusBudget || status == layout.StatusOverflow
}

// gatherOutgoing takes what the handlers that succeeded have sent and published.
func (l *launch) gatherOutgoing(n int) error {
	if n == 0 {
		return nil
	}
	shape := l.program.Shape
	nodes, err := l.worker.sent(n * shape.NodeBytes)
	if err != nil {
		return err
	}
	l.Outgoing, l.sent = slices.Grow(l.Outgoing, n), slices.Grow(l.sent, n*(shape.NodeBytes-2*layout.Header))
	for node := range slices.Chunk(nodes, shape.NodeBytes) {
		cause, record := int(layout.At[layout.Node](node, 0).Next), node[layout.Header:]
		r := layout.At[layout.Record](record, 0)
		if r.Op == layout.OpFault {
			l.judge(layout.At[layout.Reply](record, shape.PayloadAt).Status)
			l.TimerFailures = append(l.TimerFailures, ring.Failure{Index: l.index(cause), Err: l.program.Explain(int(r.Ring), record, record[shape.PayloadAt:])})
		}
		if r.Op == layout.OpFault || r.Op == layout.Undone {
			continue
		}
		if r.Op == layout.OpTell && shape.Timed {
			l.sent = append(l.sent, node[len(node)-layout.SizeOf[layout.Cause]():]...)
		}
		of := &shape.Rings[r.Ring]
		key, size, output := of.Packed(of.KeyOf(record)), of.Message, Send
		if r.Op == layout.OpPublish {
			size, output = l.program.Outputs[r.Hash].Size, int(r.Hash)
		}
		l.Outgoing = append(l.Outgoing, Outgoing{int32(l.index(cause)), int32(len(l.sent)), r.Ring, uint8(len(key) - 1), int16(output)})
		l.sent = append(append(l.sent, key...), record[shape.PayloadAt:][:size]...)
	}
	return nil
}
