package ringloop

import (
	"sync/atomic"
	"unsafe"

	"github.com/granary/granary/internal/ring/layout"
)

// A pass is a worker with one of its lanes, in a layout.Pass. A lane that cannot
// go on stops, and the host sends the rest again.
type pass struct {
	worker
	table  table
	cursor *layout.Cursor
	// cause is the index of the message in hand, and at the slot of its key or the free one that it would take.
	cause, at uint32
}

func plan() *layout.Pass { return at[layout.Pass](work(), 0) }

// countUp adds to a counter of the pass, and returns the old value. A lone worker needs no atomics.
func countUp(counter *uint32, n uint32) uint32 {
	if plan().Workers != 1 {
		return atomic.AddUint32(counter, n) - n
	}
	*counter += n
	return *counter - n
}

func runPass(number uint32) {
	g := plan()
	if number >= g.Workers {
		return
	}
	var p pass
	p.buffers, p.now = &g.Buffers, g.Now
	p.scratch = nth[byte](work(), g.Scratch, number, sizes.ScratchBytes)
	op, ring, budget, seed, shift, listing := layout.Op(g.Op), ringNumber(g.Ring), g.Budget, g.Seed, g.Shift&63, g.Listing
	keys, order, messages, replies := g.Keys, g.Order, g.Messages, g.Replies
	messageBytes, replyBytes, r := int(g.MessageBytes), int(g.ReplyBytes), sizesOf(ring)
	if replyBytes == 0 {
		replies = g.Scratch + uint64(number)*uint64(sizes.ScratchBytes)
	}
	indexAt := func(i uint32) uint32 {
		if order != 0 {
			return *nth[uint32](work(), order, i, 4)
		}
		return i
	}
	keyAt := func(index uint32) *words { return nth[words](work(), keys, index, 8*r.KeyWords) }
	hashAt := func(index uint32) uint32 { return uint32(r.hash(seed, keyAt(index)) << shift >> 32) }
	var hashes [maxAhead]uint32
	for lane := number; lane < g.Lanes; lane += g.Workers {
		p.cursor = nth[layout.Cursor](work(), uint64(unsafe.Sizeof(*g)), lane, int(unsafe.Sizeof(layout.Cursor{})))
		p.table = table{r, ring, g.Slots, nth[byte](argument(layout.TableArg), 0, lane, int(g.Slots)*int(g.SlotBytes)), int(g.SlotBytes)}
		start, end := *nth[uint32](work(), g.Starts, lane, 4), *nth[uint32](work(), g.Starts, lane+1, 4)
		i, fetched := start, start
		for fuel := int64(layout.PassFuel); i != end && fuel > 0; fuel, i = fuel-(budget-p.steps), i+1 {
			index, hash := indexAt(i), uint32(0)
			if sizes.Ahead == 0 {
				hash = hashAt(index)
			} else {
				for last := i + min(end-i, sizes.Ahead); fetched != last; fetched++ {
					ahead := hashAt(indexAt(fetched))
					hashes[fetched%sizes.Ahead] = ahead
					p.table.fetch(ahead)
				}
				hash = hashes[i%sizes.Ahead]
			}
			p.steps = budget
			status, wake := p.run(message{
				op: op, ring: ring, hash: hash, index: index, key: keyAt(index),
				payload: nth[byte](work(), messages, index, messageBytes), result: nth[byte](work(), replies, index, replyBytes),
			})
			if status &= ^layout.Changed | listing; uint64(status)|wake != 0 && p.note(status, wake) {
				break
			}
		}
		p.cursor.Done = i - start
	}
}

// run returns the status of apply, and a new time at which to wake the actor or 0.
func (p *pass) run(m message) (layout.Status, layout.Due) {
	p.cause, p.at = m.index, p.table.find(m.hash, m.key)
	if sizes.Timed && (m.op <= layout.OpBroadcast || m.op == layout.OpWake) {
		return p.applyInTime(m)
	}
	return p.apply(m, !sizes.Timed), 0
}

// stops reports whether an outcome ends the lane's share of the launch.
func stops(outcome layout.Status) bool {
	return outcome == layout.StatusCrowded || outcome == layout.StatusOverflow && plan().Outgoing != 0
}

// note tells the host of the message in hand, and reports whether the lane stops there.
func (p *pass) note(status layout.Status, wake layout.Due) bool {
	g, outcome := plan(), status&^layout.Changed
	n := nth[layout.Note](work(), g.Notes, countUp(&g.Noted, 1), int(unsafe.Sizeof(layout.Note{})))
	n.Index, n.Wake = p.cause, wake
	stopped := stops(outcome)
	if rarely(stopped) {
		p.cursor.Stopped, status = outcome, layout.StatusCrowded|status&layout.Changed
	}
	p.describe(&n.Outcome, status)
	return stopped
}

func (p *pass) erase(m message) {
	p.table.vacate(p.at)
	p.at = p.table.find(m.hash, m.key)
	p.cursor.Keys--
	p.cursor.Erased = 1
	countUp(&plan().Made, minusOne)
}

// firstChange is layout.Changed unless the actor is dirty already.
func firstChange(s *layout.Slot) layout.Status {
	return (^s.Mark & layout.Dirty) / layout.Dirty * layout.Changed
}

// apply returns a status, with Changed if the actor has changed and was not dirty before. handles is a
// constant, and is false where no operation is for the handler, which is then not compiled again.
func (p *pass) apply(m message, handles bool) layout.Status {
	g, t, op := plan(), p.table, m.op
	if rarely(t.slot(p.at).Expired(p.now)) {
		p.erase(m)
	}
	s, loaded := t.slot(p.at), at[layout.Slot](m.payload, 0)
	state, fresh, done := t.stateOf(s), s.Mark == 0, firstChange(s)
	// After the state come the timers.
	length := t.stride/8 - 1 - t.KeyWords
	// Where time is kept, what is for the handler comes apart from all else.
	others := !sizes.Timed || !handles
	if others && rarely(op > layout.OpWrite) {
		if op == layout.OpLoad && loaded.Mark&layout.Live == 0 {
			op = layout.OpDelete
		}
		if op != layout.OpLoad {
			if fresh {
				return layout.StatusAbsent
			}
			return p.attend(op, m, s) & done
		}
	}
	if rarely(fresh) {
		if refusal := p.reserveKey(op); refusal != layout.StatusOK {
			return refusal
		}
		clearWords(state, length)
	}
	if p.begin(); others && rarely(op == layout.OpLoad) {
		copyWords(state, t.stateOf(loaded), length)
	} else if !handles || others && rarely(op == layout.OpWrite) {
		copyWords(state, m.payload, t.StateWords)
	} else if status := p.handle(m, s, fresh); rarely(status != layout.StatusOK) {
		if p.undo(t.RingSizes, state); fresh {
			countUp(&g.Made, minusOne)
		}
		return status
	}
	if rarely(fresh) {
		t.occupy(s, m.hash, m.key)
		p.cursor.Keys++
	}
	if others && rarely(op == layout.OpLoad) {
		s.Mark, s.Deadline = s.Mark&^layout.Flags|loaded.Mark&layout.Flags, loaded.Deadline
		return layout.StatusOK
	}
	if s.Mark |= layout.Dirty; rarely(g.Idle != 0) {
		if s.Mark&layout.Fixed == 0 && op != layout.OpBroadcast {
			s.Deadline = g.Idle
		}
	}
	if p.deletes {
		p.erase(m)
	}
	return done
}

// attend does an operation that neither makes an actor nor runs its handler. It returns Changed if it is a change.
func (p *pass) attend(op layout.Op, m message, s *layout.Slot) layout.Status {
	switch op {
	case layout.OpDelete:
		p.erase(m)
		return layout.Changed
	case layout.OpExpire:
		if fix(s, *at[uint32](m.payload, 0)); s.Deadline == 0 {
			s.Deadline = plan().Idle
		}
		s.Mark |= layout.Dirty
		return layout.Changed
	case layout.OpCollect:
		s.Mark &^= layout.Dirty
	}
	copyWords(m.result, s, p.table.stride/8)
	return layout.StatusOK
}

func (p *pass) reserveKey(op layout.Op) layout.Status {
	g := plan()
	if op == layout.OpBroadcast {
		return layout.StatusAbsent
	}
	if p.cursor.Keys >= g.Room {
		return noRoom(g.Final)
	}
	if int32(countUp(&g.Made, 1)) >= int32(g.Fresh) {
		countUp(&g.Made, minusOne)
		return layout.StatusFull
	}
	return layout.StatusOK
}

func (p *pass) handle(m message, s *layout.Slot, fresh bool) layout.Status {
	if sizes.Timed {
		p.lendTimers(s, fresh)
	}
	status := handle(p, m.ring, p.call(m, s))
	if sizes.Timed && p.clock().Declined != 0 {
		status = layout.StatusAbsent
	}
	if sizes.Outgoing && (sizes.Timed || status != layout.StatusOK) {
		p.settle(m, status != layout.StatusOK)
	}
	if sizes.Timed && status == layout.StatusOK {
		copyWords(p.timersOf(s), &p.clock().Timers, p.table.Timers)
	}
	return status
}

func (p *pass) call(m message, s *layout.Slot) call {
	return call{state: p.table.stateOf(s), key: m.key, message: m.payload, reply: m.result, outgoing: area(), clock: p.clock()}
}

// area has a pass's outgoing messages, each with the number of its cause. The host puts them in order.
func area() *byte { return argument(layout.OutgoingArg) }

func (p *pass) add(op layout.Op, ring uint32) int {
	g := plan()
	if atomic.LoadUint32(&g.Sent) >= g.Outgoing {
		return 0
	}
	i := countUp(&g.Sent, 1)
	if i >= g.Outgoing {
		return 0
	}
	n := nth[layout.Node](area(), 0, i, sizes.NodeBytes)
	n.Next, n.Busy, p.first = p.cause, p.first, i+1
	recordOf(n).Op, recordOf(n).Ring = op, uint8(ring)
	return int(i)*sizes.NodeBytes + layout.Header + sizes.PayloadAt
}

// settle takes back the messages of a handler that has failed, or says when and whence they come.
func (p *pass) settle(m message, failed bool) {
	for next := p.first; next != 0; {
		n := nth[layout.Node](area(), 0, next-1, sizes.NodeBytes)
		if next = n.Busy; failed {
			recordOf(n).Op = layout.Undone
		}
		if sizes.Timed {
			cause := layout.Cause{Time: p.clock().Time, Origin: p.table.hash(uint64(m.ring), m.key)}
			*at[layout.Cause](n, sizes.NodeBytes-int(unsafe.Sizeof(cause))) = cause
		}
	}
}
