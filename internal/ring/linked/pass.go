package linked

import (
	"sync/atomic"

	"github.com/granary/granary/internal/ring/layout"
)

// A pass is a worker's share of one. Its methods are the functions of the emitted
// pass, whose comments hold here too.
type pass struct {
	worker
	*layout.Pass
	work   []byte
	lane   uint32
	cursor *layout.Cursor
	table  slots
	// These are of the message in hand, and outlast a handler that is given up.
	index   uint32
	changed layout.Status
	fired   int64
}

func (p *pass) run() {
	shape, size := &p.shape.Rings[p.Ring], int(p.Slots)*int(p.SlotBytes)
	for ; p.lane < p.Lanes; p.lane += p.Workers {
		p.cursor = layout.At[layout.Cursor](p.work, layout.SizeOf[layout.Pass]()+int(p.lane)*layout.SizeOf[layout.Cursor]())
		p.table = slots{shape, p.memory[layout.TableArg][int(p.lane)*size:][:size], p.Slots, int(p.SlotBytes)}
		starts := layout.At[[2]uint32](p.work, p.Starts+4*uint64(p.lane))
		for starts[0]+p.cursor.Done != starts[1] {
			if p.index = starts[0] + p.cursor.Done; p.Order != 0 {
				p.index = *layout.At[uint32](p.work, p.Order+4*uint64(p.index))
			}
			if !p.deliver(shape, uint64(p.index)) {
				break
			}
			if p.cursor.Done++; p.late.Load() {
				break
			}
		}
	}
}

// deliver runs a message, and reports false if the lane must stop at it.
func (p *pass) deliver(shape *layout.Ring, index uint64) bool {
	op, key := layout.Op(p.Op), layout.Words(p.work[p.Keys:])[int(index)*shape.KeyWords:][:shape.KeyWords]
	hash, payload, reply := uint32(shape.Hash(p.Seed, key)<<p.Shift>>32), p.work[p.Messages+index*uint64(p.MessageBytes):], p.work[p.Replies+index*uint64(p.ReplyBytes):][:p.ReplyBytes]
	p.failure, p.site = refusal{}, 0
	var status layout.Status
	var wake layout.Due
	if p.shape.Timed && (op <= layout.OpBroadcast || op == layout.OpWake) {
		at := p.At
		if p.Times != 0 {
			at.Time = *layout.At[int64](p.work, p.Times+8*index)
		}
		if p.Watermarks != 0 {
			at.Watermark = *layout.At[int64](p.work, p.Watermarks+8*index)
		}
		status = p.applyInTime(hash, key, payload, reply, at, &wake)
		status, p.changed, p.fired = status|p.changed, 0, 0
	} else {
		status = p.apply(op, hash, key, payload, reply)
	}
	if status &= ^layout.Changed | p.Listing; status == layout.StatusOK && wake == 0 {
		return true
	}
	if p.stops(status &^ layout.Changed) {
		_ = p.Fault(p.site) // nobody will ask for it
		p.cursor.Stopped, status = status&^layout.Changed, status&layout.Changed|layout.StatusCrowded
	}
	note := layout.At[layout.Note](p.work, int(p.Notes)+int(atomic.AddUint32(&p.Noted, 1)-1)*layout.SizeOf[layout.Note]())
	*note = layout.Note{Index: p.index, Wake: wake, Outcome: layout.Reply{Status: status, Site: p.site}, Operands: [2]int64{p.failure.a, p.failure.b}}
	return p.cursor.Stopped == 0
}

func (p *pass) stops(status layout.Status) bool {
	return status == layout.StatusCrowded || status == layout.StatusOverflow && p.Outgoing != 0
}

func (p *pass) describe(reply []byte, status layout.Status) {
	if *layout.At[layout.Reply](reply, 0) = (layout.Reply{Status: status, Site: p.site}); status&^layout.Changed != layout.StatusOK {
		*layout.At[[2]int64](reply, layout.Header) = [2]int64{p.failure.a, p.failure.b}
	}
}

func (p *pass) erase(i uint32) {
	p.table.vacate(i)
	p.cursor.Keys--
	p.cursor.Erased = 1
	atomic.AddUint32(&p.Made, ^uint32(0))
}

func (p *pass) apply(op layout.Op, hash uint32, key []uint64, payload, reply []byte) layout.Status {
	t, c := &p.table, p.call
	i := t.find(hash, key)
	if t.slot(i).Expired(p.Now) {
		p.erase(i)
		i = t.find(hash, key)
	}
	s, state, done := t.slot(i), t.bytes(i)[t.StateAt():], layout.Changed
	if s.Mark&layout.Dirty != 0 {
		done = layout.StatusOK
	}
	if op == layout.OpLoad && layout.At[layout.Slot](payload, 0).Mark&layout.Live == 0 {
		op = layout.OpDelete
	}
	fresh := s.Mark == 0
	switch {
	case fresh && (op == layout.OpBroadcast || op > layout.OpWrite && op != layout.OpLoad):
		return layout.StatusAbsent
	case op == layout.OpDelete:
		p.erase(i)
		return done
	case op == layout.OpExpire:
		s.Deadline = *layout.At[uint32](payload, 0)
		if s.Mark = s.Mark&^layout.Fixed | min(s.Deadline, 1)*layout.Fixed | layout.Dirty; s.Deadline == 0 {
			s.Deadline = p.Idle
		}
		return done
	case op == layout.OpCollect:
		s.Mark &^= layout.Dirty
		fallthrough
	case op == layout.OpRead:
		copy(reply, t.bytes(i))
		return layout.StatusOK
	case !fresh || p.timedOut: // the first try has counted a new actor
	case p.cursor.Keys >= p.Room && p.Final == 0:
		return layout.StatusCrowded
	case p.cursor.Keys >= p.Room:
		return layout.StatusFull
	case int32(atomic.AddUint32(&p.Made, 1)) > int32(p.Fresh):
		atomic.AddUint32(&p.Made, ^uint32(0))
		return layout.StatusFull
	default:
		clear(state)
	}
	c.outgoing, c.deletes = c.outgoing[:0], false
	switch op {
	case layout.OpLoad:
		copy(state, payload[t.StateAt():])
	case layout.OpWrite:
		copy(state[:8*t.StateWords], payload)
	default:
		timers := t.TimersOf(t.bytes(i))[min(t.Timers, 1):]
		if c.Clock.Fresh, c.Clock.Declined = 0, 0; fresh {
			c.Clock.Fresh = 1
		}
		if copy(c.Clock.Timers[:], timers); p.shape.Timed && c.Clock.Slot >= 0 {
			c.Clock.Timers[c.Clock.Slot] = 0
		}
		if p.handle(int(p.Ring), key, state, payload); c.Clock.Declined != 0 {
			p.failure.status = layout.StatusAbsent
		} else if p.failure.status == layout.StatusOK && !p.commit(layout.Bytes(c.outgoing), key) {
			p.failure.status = layout.StatusOverflow
		}
		if p.failure.status != layout.StatusOK {
			if fresh {
				atomic.AddUint32(&p.Made, ^uint32(0))
			}
			return p.failure.status
		}
		copy(state[:8*t.StateWords], layout.Bytes(c.state))
		copy(timers, c.Clock.Timers[:])
		copy(reply, layout.Bytes(c.reply)[:t.Reply])
	}
	if fresh {
		copy(t.key(i), key)
		s.Mark = hash&^layout.Flags | layout.Live
		p.cursor.Keys++
	}
	if op == layout.OpLoad {
		loaded := layout.At[layout.Slot](payload, 0)
		s.Mark, s.Deadline = s.Mark&^layout.Flags|loaded.Mark&layout.Flags, loaded.Deadline
		return layout.StatusOK
	}
	if s.Mark |= layout.Dirty; p.Idle != 0 && s.Mark&layout.Fixed == 0 && op != layout.OpBroadcast {
		s.Deadline = p.Idle
	}
	if c.deletes {
		p.erase(i)
	}
	return done
}

// commit copies a handler's outgoing messages to the area, and reports whether all fit.
func (p *pass) commit(outgoing []byte, key []uint64) bool {
	size := p.shape.NodeBytes - layout.Header
	n := uint32(len(outgoing) / size)
	first := atomic.AddUint32(&p.Sent, n) - n
	fit := n == 0 || first+n <= p.Outgoing
	for i := first; i < min(first+n, p.Outgoing); i, outgoing = i+1, outgoing[size:] {
		node := p.memory[layout.OutgoingArg][int(i)*p.shape.NodeBytes:][:p.shape.NodeBytes]
		layout.At[layout.Node](node, 0).Next = p.index
		if copy(node[layout.Header:], outgoing); !fit {
			layout.At[layout.Record](node, layout.Header).Op = layout.Undone
		} else if p.shape.Timed {
			*layout.At[layout.Cause](node, len(node)-layout.SizeOf[layout.Cause]()) = layout.Cause{Time: p.call.Clock.Time, Origin: p.table.Hash(uint64(p.Ring), key)}
		}
	}
	return fit
}
