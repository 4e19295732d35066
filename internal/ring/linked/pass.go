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
}

func (p *pass) run() {
	shape, size := &p.shape.Rings[p.Ring], int(p.Slots)*int(p.SlotBytes)
	for ; p.lane < p.Lanes; p.lane += p.Workers {
		p.cursor = layout.At[layout.Cursor](p.work, layout.SizeOf[layout.Pass]()+int(p.lane)*layout.SizeOf[layout.Cursor]())
		p.table = slots{shape, p.memory[layout.TableArg][int(p.lane)*size:][:size], p.Slots, int(p.SlotBytes)}
		for p.cursor.Next != 0 {
			index := int(p.cursor.Next - 1)
			record, reply := p.work[int(p.Records)+index*int(p.RecordBytes):], p.work[int(p.Replies)+index*int(p.ReplyBytes):]
			link, payload := layout.At[layout.Link](record, 0), record[shape.StateAt():]
			if layout.Op(p.Op) == layout.OpBroadcast {
				payload = p.work[p.Message:]
			}
			p.failure, p.site = refusal{}, 0
			status := p.apply(link.Hash, shape.KeyOf(record), payload, reply[layout.Header:])
			if status == layout.StatusCrowded || status == layout.StatusOverflow && p.Outgoing != 0 {
				_ = p.Fault(p.site) // nobody will ask for it
				p.cursor.Stopped = status
				break
			}
			if *layout.At[layout.Reply](reply, 0) = (layout.Reply{Status: status, Site: p.site}); status&^layout.Changed != layout.StatusOK {
				*layout.At[[2]int64](reply, layout.Header) = [2]int64{p.failure.a, p.failure.b}
			}
			if p.cursor.Next = link.Next; p.late.Load() {
				break
			}
		}
	}
}

func (p *pass) erase(i uint32) {
	p.table.vacate(i)
	p.cursor.Keys--
	p.cursor.Erased = 1
	atomic.AddUint32(&p.Made, ^uint32(0))
}

func (p *pass) apply(hash uint32, key []uint64, payload, reply []byte) layout.Status {
	t, op, c := &p.table, layout.Op(p.Op), p.call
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
		copy(state, payload[layout.Header:])
	case layout.OpWrite:
		copy(state, payload)
	default:
		if p.handle(int(p.Ring), key, state, payload); p.failure.status == layout.StatusOK && !p.commit(layout.Bytes(c.outgoing)) {
			p.failure.status = layout.StatusOverflow
		}
		if p.failure.status != layout.StatusOK {
			if fresh {
				atomic.AddUint32(&p.Made, ^uint32(0))
			}
			return p.failure.status
		}
		copy(state, layout.Bytes(c.state))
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
func (p *pass) commit(outgoing []byte) bool {
	for size := p.shape.NodeBytes - layout.Header; len(outgoing) > 0; outgoing = outgoing[size:] {
		n := atomic.AddUint32(&p.Sent, 1) - 1
		if n >= p.Outgoing {
			return false
		}
		node := p.memory[layout.OutgoingArg][int(n)*p.shape.NodeBytes:]
		layout.At[layout.Node](node, 0).Next = p.cursor.Next - 1
		copy(node[layout.Header:], outgoing[:size])
	}
	return true
}
