package linked

import (
	"sync/atomic"

	"github.com/granary/granary/internal/ring/layout"
)

// A turn is what a worker knows while it serves one lane. Its methods are the
// functions of the same names in the emitted loop, whose comments hold here too.
type turn struct {
	worker
	queues, work []byte
	g            *layout.Geometry
	common       *layout.Common

	number, now uint32
	lane        *layout.Lane
	report      *layout.Report
	tables      [layout.MaxRings]table

	// fromHost is set if the message in hand is an input.
	fromHost bool
}

func (t *turn) loop(task layout.Task) {
	for ; t.number < t.g.Lanes; t.number += t.g.Workers {
		t.lane = layout.At[layout.Lane](t.work, int(t.g.LaneStates)+int(t.number)*layout.SizeOf[layout.Lane]())
		t.report = layout.At[layout.Report](t.queues, int(t.g.Reports)+int(t.number)*layout.SizeOf[layout.Report]())
		for ring := range t.shape.Rings {
			t.tables[ring] = t.tableIn(t.memory[layout.TableArg], &t.g.Tables, ring)
		}
		t.lane.Progress.Crowded = 0
		switch task {
		case layout.TaskMove:
			t.move()
		case layout.TaskCount:
			t.recount(false)
		default:
			t.takeTurn(layout.At[layout.Control](t.queues, 0))
		}
		t.publish()
	}
}

func (t *turn) queued(start uint64, bytes int, position uint32) []byte {
	return t.queues[int(start)+(int(t.number)*int(t.g.Queue)+int(position%t.g.Queue))*bytes:][:bytes]
}

func (t *turn) newEvent() []byte {
	t.lane.Progress.EventTail++
	return t.queued(t.g.Events, t.shape.EventBytes, t.lane.Progress.EventTail-1)
}

func (t *turn) takeTurn(control *layout.Control) {
	l, positions := t.lane, layout.At[layout.Positions](t.queues, int(t.g.Positions)+int(t.number)*t.shape.PositionsBytes())
	tail, eventEnd := atomic.LoadUint32(&positions.Tail), atomic.LoadUint32(&positions.EventHead)+t.g.Queue
	if t.timedOut {
		t.deliver()
		l.Progress.Moves++
		return
	}
	t.now = atomic.LoadUint32(&control.Now)
	if l.Progress.NextExpiry-1 < t.now && l.NextSweep <= t.now {
		t.recount(true)
		l.NextSweep = t.now + layout.SweepGap
		l.Progress.Moves++
	}
	for range layout.TurnFuel / layout.MessageFuel {
		if l.Progress.EventTail == eventEnd {
			return
		}
		if l.Pending != 0 {
			copy(t.newEvent(), t.nodeRecord(l.Pending))
			l.Pending = t.freeNode(l.Pending)
			l.Progress.Received++
			l.Progress.Moves++
			continue
		}
		if l.Ready == 0 && t.shape.Outgoing {
			t.openInbox()
		}
		l.HostsTurn ^= 1
		t.fromHost = l.Progress.Head != tail && atomic.LoadUint32(&t.common.Spilled) == 0 && (l.Ready == 0 || l.HostsTurn != 0)
		if !t.fromHost && l.Ready == 0 || !t.deliver() {
			return
		}
		if l.Progress.Moves++; t.late.Load() {
			return
		}
	}
}

// deliver takes the next input or node, and reports false if the table is crowded.
func (t *turn) deliver() bool {
	l, shape := t.lane, t.shape
	record := t.queued(t.g.Inputs, shape.RecordBytes, l.Progress.Head)
	if !t.fromHost {
		record = t.nodeRecord(l.Ready)
	}
	r := *layout.At[layout.Record](record, 0)
	table := &t.tables[r.Ring]
	key := table.KeyOf(record)
	switch {
	case r.Op == layout.OpBroadcast && !table.nextUnreached():
		l.Progress.Head++
		return true
	case r.Op == layout.OpBroadcast:
		key, r.Hash = table.key(l.Cursor), table.slot(l.Cursor).Mark
	}
	t.failure, t.site = refusal{}, 0
	status := table.apply(r, key, record[shape.PayloadAt:])
	if status == layout.StatusCrowded {
		l.Progress.Crowded = uint32(r.Ring) + 1
		return false
	}
	failed := status > layout.StatusAbsent
	var reply []byte
	if r.Op != layout.OpTell && r.Op != layout.OpBroadcast {
		reply = t.queued(t.g.Replies, shape.ReplyBytes, l.Progress.Head)
		copy(reply[layout.Header:], layout.Bytes(t.call.reply)[:table.Reply])
	} else if failed {
		event := t.newEvent()
		*layout.At[layout.Record](event, 0) = layout.Record{Op: layout.OpFault, Ring: r.Ring}
		copy(table.KeyOf(event), key)
		reply = event[shape.PayloadAt:]
	}
	if reply != nil {
		*layout.At[layout.Reply](reply, 0) = layout.Reply{Status: status, Site: t.site}
	}
	if failed {
		l.Progress.Faults[r.Ring]++
		*layout.At[[2]int64](reply, layout.Header) = [2]int64{t.failure.a, t.failure.b}
	}
	if !t.fromHost {
		l.Ready = t.freeNode(l.Ready)
		l.Progress.Received++
	} else if r.Op != layout.OpBroadcast {
		l.Progress.Head++
	}
	return true
}

func (t *table) apply(r layout.Record, key []uint64, payload []byte) layout.Status {
	i := t.find(r.Hash, key)
	if t.expired(i) {
		if t.erase(i); r.Op == layout.OpBroadcast {
			return layout.StatusOK
		}
		i = t.find(r.Hash, key)
	}
	s, state, c := t.slot(i), t.bytes(i)[t.StateAt():], t.call
	transfer, fresh := t.queues[t.g.Transfer:][:len(state)], s.Mark == 0
	if r.Op > layout.OpWrite {
		switch {
		case fresh:
			return layout.StatusAbsent
		case r.Op == layout.OpRead:
			copy(transfer, state)
		case r.Op == layout.OpDelete:
			t.erase(i)
		default:
			t.setDeadline(i, *layout.At[uint32](payload, 0))
			s.Mark = s.Mark&^layout.Fixed | min(s.Deadline, 1)*layout.Fixed
			t.touch(i)
		}
		return layout.StatusOK
	}
	if fresh && !t.timedOut {
		if status := t.room(); status != layout.StatusOK {
			return status
		}
		clear(state)
	}
	c.outgoing, c.deletes = c.outgoing[:0], false
	if r.Op == layout.OpWrite {
		copy(layout.Bytes(c.state), transfer)
	} else {
		t.handle(t.ring, key, state, payload)
		t.lane.Progress.Messages[t.ring]++
	}
	if r.Op == layout.OpBroadcast {
		s.Mark &^= layout.Unreached
		t.lane.Unreached--
	}
	switch {
	case t.failure.status != layout.StatusOK:
		return t.failure.status
	case fresh && !t.reserveKey():
		return layout.StatusFull
	case len(c.outgoing) > 0 && !t.commit(layout.Bytes(c.outgoing)):
		if fresh {
			t.releaseKey()
		}
		return layout.StatusOverflow
	case fresh:
		copy(t.key(i), key)
		s.Mark = r.Hash&^layout.Flags | layout.Live
		t.lane.Progress.Keys[t.ring]++
	}
	copy(state, layout.Bytes(c.state))
	if r.Op != layout.OpBroadcast {
		t.touch(i)
	}
	if c.deletes {
		t.erase(i)
	}
	return layout.StatusOK
}

func (t *turn) publish() {
	from, to := &t.lane.Progress, t.report
	for ring := range t.shape.Rings {
		atomic.StoreUint64(&to.Messages[ring], from.Messages[ring])
		atomic.StoreUint64(&to.Faults[ring], from.Faults[ring])
		atomic.StoreUint32(&to.Keys[ring], from.Keys[ring])
	}
	atomic.StoreUint32(&to.NextExpiry, from.NextExpiry)
	atomic.StoreUint32(&to.Crowded, from.Crowded)
	atomic.StoreUint32(&to.EventTail, from.EventTail)
	atomic.StoreUint32(&to.Received, from.Received)
	atomic.StoreUint32(&to.Head, from.Head)
	atomic.StoreUint32(&to.Moves, from.Moves)
}
