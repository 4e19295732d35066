package interp

import (
	"fmt"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler/ir"
)

// An item is a work-item.
type item struct {
	id        uint32 // its place in the range, with x fastest
	global    [3]int
	next      int32 // the step at which it resumes
	registers []uint64
	private   []byte
	clock
}

// resume runs a work-item up to and including its next barrier or the like, or to its end.
func (m *machine) resume(it *item) error {
	r := it.registers
	for {
		s := &m.code[it.next]
		it.next++
		m.steps++
		switch a := r[s.args[0]]; s.op {
		case ir.Set:
			r[s.result] = a
		case ir.If:
			if a == 0 {
				it.next = s.target
			}
		case ir.Check:
			if a == 0 {
				return &gpu.Fault{Site: int64(s.in.Site.ID), A: int64(r[s.args[1]]), B: int64(r[s.args[2]]), Item: it.global}
			}
		case ir.Load, ir.Store, ir.Atomic:
			if err := m.access(it, s, a); err != nil {
				return err
			}
		case opJump, opEnd, ir.Barrier, ir.Clear, ir.Shuffle, ir.Ballot:
			if m.steps >= m.nextLook {
				if err := m.look(); err != nil {
					return err
				}
			}
			if s.op != opJump {
				return nil
			}
			it.next = s.target
		default:
			r[s.result] = m.eval(s.op, s.t, s.from, a, r[s.args[1]], r[s.args[2]])
		}
	}
}

func (m *machine) access(it *item, s *step, offset uint64) error {
	region, r := s.in.Region, it.registers
	mem := &m.memories[region.ID]
	bytes := mem.bytes
	if region.Space == ir.Private {
		bytes = it.private[mem.base:][:region.Size]
	}
	if size := uint64(s.t.Size()); size > uint64(len(bytes)) || offset > uint64(len(bytes))-size {
		return fmt.Errorf("no check kept byte %d inside %s, which is a bug in Granary's compiler", int64(offset), region.Name)
	}
	cell, kind := bytes[offset:], read
	switch s.op {
	case ir.Load:
		r[s.result] = s.t.Read(cell)
	case ir.Store:
		s.t.Write(cell, r[s.args[1]])
		kind = write
	default:
		old := s.t.Read(cell)
		value, writes := m.atomic(s.in.Bits, s.t, old, r[s.args[1]], r[s.args[2]])
		if r[s.result], kind = old, atomicRead; writes {
			s.t.Write(cell, value)
			kind = atomicWrite
		}
	}
	if mem.arena == nil {
		return nil
	}
	return m.watch(it, s, mem, int(offset), kind)
}

// atomic returns what an operation leaves in a cell that held old.
func (m *machine) atomic(kind ir.AtomicKind, t ir.Type, old, a, b uint64) (value uint64, writes bool) {
	switch {
	case kind == ir.AtomicLoad:
		return old, false
	case kind == ir.AtomicCompareSwap:
		return b, old == a
	case kind == ir.AtomicStore || kind == ir.AtomicSwap:
		return a, true
	case kind == ir.AtomicMin && t.IsFloat():
		return t.FloatBits(min(t.Float(old), t.Float(a))), true
	case kind == ir.AtomicMax && t.IsFloat():
		return t.FloatBits(max(t.Float(old), t.Float(a))), true
	}
	return m.eval(atomicOps[kind], t, t, old, a, 0), true
}

var atomicOps = [...]ir.Op{ir.AtomicAdd: ir.Add, ir.AtomicMin: ir.Min, ir.AtomicMax: ir.Max, ir.AtomicAnd: ir.And, ir.AtomicOr: ir.Or}
