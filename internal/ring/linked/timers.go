package linked

import "github.com/granary/granary/internal/ring/layout"

// lookUp returns an actor that has not expired with its Dues, or nil if there is none or it has no timers.
func (p *pass) lookUp(hash uint32, key []uint64) (*layout.Slot, []layout.Due) {
	t := &p.table
	if i := t.find(hash, key); t.Timers > 0 && t.slot(i).Mark != 0 && !t.slot(i).Expired(p.Now) {
		return t.slot(i), t.TimersOf(t.bytes(i))
	}
	return nil, nil
}

func firstTimer(dues []layout.Due) (slot int, due layout.Due) {
	for t := 1; t < len(dues); t++ {
		if dues[t]-1 < due-1 { // 0 is none
			slot, due = t-1, dues[t]
		}
	}
	return slot, due
}

func (p *pass) makeDirty(s *layout.Slot) {
	if s.Mark&layout.Dirty == 0 {
		p.changed, s.Mark = layout.Changed, s.Mark|layout.Dirty
	}
}

func (p *pass) applyInTime(hash uint32, key []uint64, payload, reply []byte, at layout.Moment, wake *layout.Due) (status layout.Status) {
	op, clock := layout.Op(p.Op), &p.call.Clock
	s, dues := p.lookUp(hash, key)
	if op == layout.OpWake && (s == nil || dues[0] != layout.DueAt(at.Time)) {
		return layout.StatusAbsent
	}
	for firing := true; firing; s, dues = p.lookUp(hash, key) {
		slot, due := firstTimer(dues)
		p.failure, p.site = refusal{}, 0
		if firing = due != 0 && due <= layout.DueAt(at.Watermark); !firing && op == layout.OpWake {
			break
		} else if !firing {
			clock.Slot, clock.Time, clock.Watermark = -1, at.Time, at.Watermark
			status = p.apply(op, hash, key, payload, reply)
		} else if status, p.fired = layout.StatusBudget, p.fired+layout.TimerFuel; p.fired <= p.Budget {
			clock.Slot, clock.Time, clock.Watermark = int64(slot), layout.TimeOf(due), layout.TimeOf(due)
			status = p.apply(layout.OpBroadcast, hash, key, nil, reply)
		}
		if p.changed, status = p.changed|status&layout.Changed, status&^layout.Changed; p.stops(status) {
			return status
		} else if !firing || status == layout.StatusOK {
			continue
		}
		fault := layout.Bytes(make([]uint64, p.shape.NodeBytes/8-1))
		*layout.At[layout.Record](fault, 0) = layout.Record{Op: layout.OpFault, Ring: uint8(p.Ring)}
		copy(fault[layout.Header:], layout.Bytes(key))
		p.describe(fault[p.shape.PayloadAt:], status)
		reported := p.commit(fault, key)
		if !reported && p.Outgoing != 0 {
			return layout.StatusOverflow
		}
		dues[1+slot] = 0
		if p.makeDirty(s); !reported {
			break
		}
		status = layout.StatusOK
	}
	if _, first := firstTimer(dues); s != nil && (op == layout.OpWake || first-1 < dues[0]-1) {
		*wake, dues[0] = first, first
		p.makeDirty(s)
	}
	return status
}
