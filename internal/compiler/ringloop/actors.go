package ringloop

import (
	"sync/atomic"

	"github.com/granary/granary/internal/ring/layout"
)

func (t *turn) tableIn(arg int, tables *[layout.MaxRings]layout.Table, ring uint32) table {
	r, slots := sizesOf(ring), tables[ring].Slots
	return table{r, ring, slots, nth[byte](argument(arg), tables[ring].Offset, t.index, int(slots)*r.SlotBytes), r.SlotBytes}
}

func (t *turn) table(ring uint32) table {
	if sizes.Rings == 1 {
		return t.only
	}
	return t.tableIn(layout.TableArg, &geometry().Tables, ring)
}

func (t *turn) erase(table table, i uint32) {
	if table.slot(i).Mark&layout.Unreached != 0 {
		t.lane.Unreached--
	}
	table.vacate(i)
	t.lane.Progress.Keys[table.ring]--
	atomic.AddUint32(&common().Keys[table.ring], minusOne)
}

// reserveKey counts a new actor against the ring's limit.
func (t *turn) reserveKey(ring uint32) layout.Status {
	limits, keys := &geometry().Tables[ring], &common().Keys[ring]
	if atomic.LoadUint32(keys) >= limits.MaxKeys {
		return layout.StatusFull
	}
	if t.lane.Progress.Keys[ring] >= limits.Room {
		return noRoom(limits.Final)
	}
	if atomic.AddUint32(keys, 1)-1 < limits.MaxKeys {
		return layout.StatusOK
	}
	atomic.AddUint32(keys, minusOne)
	return layout.StatusFull
}

func noRoom(final uint32) layout.Status {
	if final != 0 {
		return layout.StatusFull
	}
	return layout.StatusCrowded
}

func (t *turn) setDeadline(s *layout.Slot, deadline uint32) {
	s.Deadline = deadline
	if deadline-1 < t.lane.Progress.NextExpiry-1 { // 0 is never
		t.lane.Progress.NextExpiry = deadline
	}
}

func transfer() *words { return at[words](queues(), geometry().Transfer) }

// apply does one operation on one key. With StatusCrowded it has done nothing.
func (t *turn) apply(table table, m message) layout.Status {
	l, ring := t.lane, table.ring
	i := table.find(m.hash, m.key)
	if rarely(table.slot(i).Expired(t.now)) {
		if t.erase(table, i); m.op == layout.OpBroadcast {
			return layout.StatusOK
		}
		i = table.find(m.hash, m.key)
	}
	s := table.slot(i)
	state, fresh, status := table.stateOf(s), s.Mark == 0, layout.StatusOK
	if rarely(m.op > layout.OpWrite) {
		if fresh {
			return layout.StatusAbsent
		}
		t.attend(table, i, m)
		return layout.StatusOK
	}
	if rarely(fresh) {
		if refusal := t.reserveKey(ring); refusal != layout.StatusOK {
			return refusal
		}
		clearWords(state, table.StateWords)
	}
	t.begin()
	if t.sent = 0; rarely(m.op == layout.OpWrite) {
		copyWords(state, transfer(), table.StateWords)
	} else {
		l.Progress.Messages[ring]++
		status = handle(t, ring, call{state: state, key: m.key, message: m.payload, reply: m.result, outgoing: work()})
	}
	if rarely(m.op == layout.OpBroadcast) {
		s.Mark &^= layout.Unreached
		l.Unreached--
	}
	if rarely(status != layout.StatusOK) {
		t.undo(table.RingSizes, state)
		for n := t.first; sizes.Outgoing && n != 0; {
			n = freeNode(n)
		}
		if fresh {
			atomic.AddUint32(&common().Keys[ring], minusOne)
		}
		return status
	}
	if sizes.Outgoing && t.sent != 0 {
		t.commit()
	}
	if rarely(fresh) {
		table.occupy(s, m.hash, m.key)
		l.Progress.Keys[ring]++
	}
	if idle := geometry().Tables[ring].Idle; rarely(idle != 0) {
		if s.Mark&layout.Fixed == 0 && m.op != layout.OpBroadcast {
			t.setDeadline(s, t.now+idle)
		}
	}
	if t.deletes {
		t.erase(table, i)
	}
	return layout.StatusOK
}

// attend does an operation that neither makes an actor nor runs its handler.
func (t *turn) attend(table table, i uint32, m message) {
	s := table.slot(i)
	switch m.op {
	case layout.OpRead:
		copyWords(transfer(), table.stateOf(s), table.StateWords)
	case layout.OpDelete:
		t.erase(table, i)
	case layout.OpExpire:
		deadline := *at[uint32](m.payload, 0)
		fix(s, deadline)
		if idle := geometry().Tables[table.ring].Idle; deadline == 0 && idle != 0 {
			deadline = t.now + idle
		}
		t.setDeadline(s, deadline)
	}
}

// recount counts the lane's actors and finds their first deadline, after deleting those
// that have expired if asked to.
func (t *turn) recount(sweep bool) {
	t.lane.Progress.NextExpiry = 0
	for ring := range sizes.Rings {
		table, keys := t.table(ring), uint32(0)
		for i := uint32(0); sweep && i < table.slots; i++ {
			for table.slot(i).Expired(t.now) {
				t.erase(table, i)
			}
		}
		for i := range table.slots {
			s := table.slot(i)
			keys += min(s.Mark, 1)
			t.setDeadline(s, s.Deadline)
		}
		t.lane.Progress.Keys[ring] = keys
	}
}

// move puts the lane's actors from the old table into the new.
func (t *turn) move() {
	for ring := range sizes.Rings {
		old, table := t.tableIn(layout.OldArg, &geometry().Old, ring), t.table(ring)
		for i := range old.slots {
			if s := old.slot(i); s.Mark != 0 {
				copyWords(table.slot(table.find(s.Mark, keyOf(s))), s, table.SlotBytes/8)
			}
		}
	}
	t.lane.Cursor = 0
}

// seekUnreached moves the lane's cursor to the next actor that a broadcast has yet to reach, and
// reports whether there is one. A mark on each keeps the count right while others come, go and move.
func (t *turn) seekUnreached(table table) bool {
	l := t.lane
	if l.Broadcasting == 0 {
		for i := range table.slots {
			if s := table.slot(i); s.Mark != 0 {
				s.Mark |= layout.Unreached
			}
		}
		l.Unreached, l.Cursor = l.Progress.Keys[table.ring], 0
	}
	if l.Broadcasting = min(l.Unreached, 1); l.Broadcasting == 0 {
		return false
	}
	for table.slot(l.Cursor).Mark&layout.Unreached == 0 {
		l.Cursor = table.next(l.Cursor)
	}
	return true
}
