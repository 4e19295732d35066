package ringloop

import (
	"unsafe"

	"github.com/granary/granary/internal/ring/layout"
)

func (p *pass) clock() *layout.Clock {
	return at[layout.Clock](p.scratch, sizes.ScratchBytes-int(unsafe.Sizeof(layout.Clock{})))
}

// alarmOf returns the time at which the host will wake an actor. The actor's timers follow it.
func (p *pass) alarmOf(s *layout.Slot) *layout.Due { return &p.table.stateOf(s)[p.table.StateWords] }

func (p *pass) timersOf(s *layout.Slot) *[layout.MaxTimers]layout.Due {
	return at[[layout.MaxTimers]layout.Due](p.alarmOf(s), 8)
}

// lendTimers fills in the clock for a handler, with the timer that fires cleared.
func (p *pass) lendTimers(s *layout.Slot, fresh bool) {
	c := p.clock()
	if c.Fresh, c.Declined = 0, 0; fresh {
		c.Fresh = 1
	}
	firing := c.Slot
	for i := range p.table.Timers {
		due := p.timersOf(s)[i]
		if int64(i) == firing {
			due = 0
		}
		c.Timers[i] = due
	}
}

// hasTimers reports whether the ring has any, and the message in hand an actor that has not expired.
func (p *pass) hasTimers() bool {
	s := p.table.slot(p.at)
	return p.table.Timers > 0 && s.Mark != 0 && !s.Expired(p.now)
}

// firstTimer returns the slot of the actor's first timer, the lowest of those that tie. It may be clear.
func (p *pass) firstTimer(s *layout.Slot) int {
	timers, first := p.timersOf(s), 0
	for i := 1; i < p.table.Timers; i++ {
		if timers[i]-1 < timers[first]-1 {
			first = i
		}
	}
	return first
}

func makeDirty(s *layout.Slot) layout.Status {
	changed := firstChange(s)
	s.Mark |= layout.Dirty
	return changed
}

func momentOf(index uint32) layout.Moment {
	g := plan()
	moment := g.At
	if g.Times != 0 {
		moment.Time = *nth[int64](work(), g.Times, index, 8)
	}
	if g.Watermarks != 0 {
		moment.Watermark = *nth[int64](work(), g.Watermarks, index, 8)
	}
	return moment
}

// applyInTime is run for a handler's message or for OpWake. It first fires the actor's timers that are due,
// each as a message of its own. One that faults is cleared, and its fault leaves as a node. If the
// lane stops, the record comes again, and what has fired by then stays so.
func (p *pass) applyInTime(m message) (layout.Status, layout.Due) {
	g, clock, moment := plan(), p.clock(), momentOf(m.index)
	status, changed := layout.StatusOK, layout.Status(0)
	s, found := p.table.slot(p.at), p.hasTimers()
	if m.op == layout.OpWake && (!found || *p.alarmOf(s) != layout.DueAt(moment.Time)) {
		return layout.StatusAbsent, 0
	}
	for firing := true; firing; s, found = p.table.slot(p.at), p.hasTimers() {
		slot, due := 0, layout.Due(0)
		if found {
			slot = p.firstTimer(s)
			due = p.timersOf(s)[slot]
		}
		if firing = due != 0 && due <= layout.DueAt(moment.Watermark); !firing && m.op == layout.OpWake {
			break
		}
		// What timers have spent is not of the message's own budget.
		next, spent := m, int64(0)
		if firing {
			clock.Slot, clock.Time, clock.Watermark = int64(slot), layout.TimeOf(due), layout.TimeOf(due)
			next.op = layout.OpBroadcast
			p.steps -= layout.TimerFuel
		} else {
			clock.Slot, clock.Time, clock.Watermark = -1, moment.Time, moment.Watermark
			spent = g.Budget - p.steps
		}
		p.site, p.steps, status = minusOne, p.steps+spent, layout.StatusBudget
		if !firing || p.steps >= 0 {
			status = p.apply(next, true)
		}
		p.steps -= spent
		changed, status = changed|status&layout.Changed, status&^layout.Changed
		if stops(status) {
			return status | changed, 0
		}
		if !firing || status == layout.StatusOK {
			continue
		}
		fault := p.add(layout.OpFault, m.ring)
		if fault == 0 && g.Outgoing != 0 {
			return layout.StatusOverflow | changed, 0
		}
		p.timersOf(s)[slot] = 0
		if changed |= makeDirty(s); fault == 0 {
			break // and the record has the fault instead
		}
		p.address(p.call(m, s), fault, m.ring, 0)
		p.describe(at[layout.Reply](area(), fault), status)
		p.first, status = 0, layout.StatusOK
	}
	if found {
		if first := p.timersOf(s)[p.firstTimer(s)]; m.op == layout.OpWake || first-1 < *p.alarmOf(s)-1 {
			*p.alarmOf(s) = first
			return status | changed | makeDirty(s), first
		}
	}
	return status | changed, 0
}
