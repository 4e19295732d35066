package linked

import (
	"slices"
	"sync/atomic"

	"github.com/granary/granary/internal/ring/layout"
)

// slots are one lane's part of a table.
type slots struct {
	*layout.Ring
	part   []byte
	n      uint32
	stride int
}

func (t *slots) bytes(i uint32) []byte      { return t.part[int(i)*t.stride:][:t.stride] }
func (t *slots) slot(i uint32) *layout.Slot { return layout.At[layout.Slot](t.bytes(i), 0) }
func (t *slots) key(i uint32) []uint64      { return t.KeyOf(t.bytes(i)) }
func (t *slots) home(hash uint32) uint32    { return layout.Scale(hash&^layout.Flags, t.n) }
func (t *slots) next(i uint32) uint32       { return (i + 1) % t.n }

func (t *slots) vacate(hole uint32) {
	for i := t.next(hole); t.slot(i).Mark != 0; i = t.next(i) {
		if (i+t.n-t.home(t.slot(i).Mark))%t.n >= (i+t.n-hole)%t.n {
			copy(t.bytes(hole), t.bytes(i))
			hole = i
		}
	}
	*t.slot(hole) = layout.Slot{}
}

// A table is the slots of one ring, as the lanes' loop has them.
type table struct {
	*turn
	slots
	ring  int
	limit *layout.Table
}

func (t *turn) tableIn(memory []byte, tables *[layout.MaxRings]layout.Table, ring int) table {
	r, limit := &t.shape.Rings[ring], &tables[ring]
	size := int(limit.Slots) * r.SlotBytes
	return table{t, slots{r, memory[int(limit.Offset)+int(t.number)*size:][:size], limit.Slots, r.SlotBytes}, ring, limit}
}

func (t *table) expired(i uint32) bool { return t.slot(i).Expired(t.now) }

func (t *slots) find(hash uint32, key []uint64) uint32 {
	for i := t.home(hash); ; i = t.next(i) {
		if mark := t.slot(i).Mark; mark == 0 || (mark^hash)&^layout.Flags == 0 && slices.Equal(t.Used(t.key(i)), t.Used(key)) {
			return i
		}
	}
}

func (t *table) erase(hole uint32) {
	if t.slot(hole).Mark&layout.Unreached != 0 {
		t.lane.Unreached--
	}
	t.vacate(hole)
	t.lane.Progress.Keys[t.ring]--
	t.releaseKey()
}

// room says whether the table could take one more actor just now.
func (t *table) room() layout.Status {
	switch crowded := t.lane.Progress.Keys[t.ring] >= t.limit.Room; {
	case atomic.LoadUint32(&t.common.Keys[t.ring]) >= t.limit.MaxKeys, crowded && t.limit.Final != 0:
		return layout.StatusFull
	case crowded:
		return layout.StatusCrowded
	}
	return layout.StatusOK
}

func (t *table) reserveKey() bool {
	ok := atomic.AddUint32(&t.common.Keys[t.ring], 1) <= t.limit.MaxKeys
	if !ok {
		t.releaseKey()
	}
	return ok
}

func (t *table) releaseKey() { atomic.AddUint32(&t.common.Keys[t.ring], ^uint32(0)) }

func (t *table) setDeadline(i, deadline uint32) {
	t.slot(i).Deadline = deadline
	if next := &t.lane.Progress.NextExpiry; deadline-1 < *next-1 { // 0 is never
		*next = deadline
	}
}

// touch puts off the expiry of an idle actor.
func (t *table) touch(i uint32) {
	if t.limit.Idle != 0 && t.slot(i).Mark&layout.Fixed == 0 {
		t.setDeadline(i, t.now+t.limit.Idle)
	}
}

func (t *turn) recount(sweep bool) {
	t.lane.Progress.NextExpiry = 0
	for ring := range t.shape.Rings {
		table, keys := &t.tables[ring], uint32(0)
		for i := range table.limit.Slots {
			for sweep && table.expired(i) {
				table.erase(i)
			}
		}
		for i := range table.limit.Slots {
			keys += min(table.slot(i).Mark, 1)
			table.setDeadline(i, table.slot(i).Deadline)
		}
		t.lane.Progress.Keys[ring] = keys
	}
}

func (t *turn) move() {
	for ring := range t.shape.Rings {
		from, to := t.tableIn(t.memory[layout.OldArg], &t.g.Old, ring), &t.tables[ring]
		for i := range from.limit.Slots {
			if mark := from.slot(i).Mark; mark != 0 {
				copy(to.bytes(to.find(mark, from.key(i))), from.bytes(i))
			}
		}
	}
	t.lane.Cursor = 0
}

// nextUnreached moves the lane's cursor to an actor that the broadcast has yet to reach.
func (t *table) nextUnreached() bool {
	l := t.lane
	if l.Broadcasting == 0 {
		for i := range t.limit.Slots {
			if s := t.slot(i); s.Mark != 0 {
				s.Mark |= layout.Unreached
			}
		}
		l.Unreached, l.Cursor = l.Progress.Keys[t.ring], 0
	}
	l.Broadcasting = min(l.Unreached, 1)
	for l.Unreached != 0 && t.slot(l.Cursor).Mark&layout.Unreached == 0 {
		l.Cursor = t.next(l.Cursor)
	}
	return l.Unreached != 0
}
