package spirv

import (
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
)

// accessed returns the type of what an access reaches.
func accessed(in *ir.Instr) ir.Type {
	if in.Op == ir.Store {
		return in.Args[1].Type
	}
	return in.Type
}

// cellsOf chooses the elements of each array. SPIR-V has no pointer that changes their type,
// so a narrower value is a part of one, and a wider value two.
func cellsOf(p *ir.Program) map[*ir.Region]ir.Type {
	cells, wide := map[*ir.Region]ir.Type{}, map[*ir.Region]bool{}
	for in := range ir.All(p.Body) {
		switch r := in.Region; {
		case r == nil || r.Space != ir.Private && r.Space != ir.Shared:
		case !in.Op.IsAccess():
		case accessed(in).Size() == 8:
			if wide[r] = wide[r] || in.Op == ir.Atomic && r.Space == ir.Shared; wide[r] || cells[r] == ir.Void {
				cells[r] = ir.U64
			}
		case !wide[r]:
			cells[r] = ir.U32
		}
	}
	return cells
}

func (s *shader) access(in ir.Instr) *ir.Instr {
	if in.Masked {
		last := len(in.Args) - 1
		mask := in.Args[last]
		in.Args, in.Masked = in.Args[:last], false
		if in.Op == ir.Store {
			s.If(mask, func() { s.access(in) }, nil)
			return nil
		}
		result := s.variable(s.Const(in.Type, 0))
		s.If(mask, func() { s.Set(result, s.access(in)) }, nil)
		return s.Get(result)
	}
	r, offset := in.Region, in.Args[0]
	if last := len(in.Args) - 1; r == nil {
		r, offset, in.Args = s.coherent, s.Do(ir.Add, in.Args[last], offset), in.Args[:last]
	} else if p, ok := s.places[r]; ok {
		r, offset = p.in, s.Do(ir.Add, p.address, offset)
	} else if r.Space == ir.Shared && in.Op == ir.Load && offset.Op != ir.Const {
		offset = s.Do(ir.Add, offset, s.spread)
	}
	if in.Op != ir.Atomic && (in.Bits == ir.Relaxed || in.Bits == ir.Mapped) {
		r = s.watched
	}
	switch in.Op {
	case ir.Load:
		return s.load(r, in.Type, offset)
	case ir.Store:
		s.store(r, offset, in.Args[1])
		return nil
	}
	return s.atomic(r, own, in.Bits, in.Type, offset, in.Args[1:]...)
}

// bits returns a value as it lies in memory.
func (s *shader) bits(v *ir.Instr) *ir.Instr {
	if v.Type.IsFloat() {
		return s.Typed(ir.Bitcast, v.Type.Unsigned(), v)
	}
	return s.Convert(v.Type.Unsigned(), v)
}

// fromBits takes a t from the low end of an unsigned integer.
func (s *shader) fromBits(t ir.Type, bits *ir.Instr) *ir.Instr {
	switch bits = s.Convert(t.Unsigned(), bits); {
	case t.IsFloat():
		return s.Typed(ir.Bitcast, t, bits)
	case t == ir.Bool:
		return s.Do(ir.Ne, bits, s.Const(ir.U8, 0))
	}
	return s.Convert(t, bits)
}

// cell returns the type in which a t is read from r, the offset of that, and the bit in it where the t starts.
func (s *shader) cell(r *ir.Region, t ir.Type, offset *ir.Instr) (cell ir.Type, start, shift *ir.Instr) {
	if cell = s.cells[r]; cell == ir.Void {
		cell = t.Unsigned()
	}
	if cell.Size() <= t.Size() {
		return cell, offset, s.Const(cell, 0)
	}
	within := s.Do(ir.And, offset, s.Int(cell.Size()-1))
	return cell, s.Do(ir.Sub, offset, within), s.Do(ir.Shl, s.Convert(cell, within), s.Const(cell, 3))
}

func (s *shader) load(r *ir.Region, t ir.Type, offset *ir.Instr) *ir.Instr {
	cell, start, shift := s.cell(r, t, offset)
	bits := s.Emit(ir.Instr{Op: ir.Load, Type: cell, Region: r, Args: []*ir.Instr{start}})
	if cell.Size() < t.Size() {
		high := s.Do(ir.Shl, s.Convert(ir.U64, s.load(r, cell, s.at(offset, 4))), s.Const(ir.U64, 32))
		return s.fromBits(t, s.Do(ir.Or, high, s.Convert(ir.U64, bits)))
	}
	return s.fromBits(t, s.Do(ir.Shr, bits, shift))
}

// part returns a mask of all but the bits that v takes in its cell, and v in those bits.
func (s *shader) part(v, shift *ir.Instr) (others, placed *ir.Instr) {
	ones := s.Const(shift.Type, ^uint64(0)>>(64-v.Type.Width()))
	return s.Do(ir.Not, s.Do(ir.Shl, ones, shift)), s.Do(ir.Shl, s.Convert(shift.Type, s.bits(v)), shift)
}

func (s *shader) store(r *ir.Region, offset, v *ir.Instr) {
	cell, start, shift := s.cell(r, v.Type, offset)
	if cell.Size() < v.Type.Size() {
		s.store(r, offset, s.Convert(cell, s.bits(v)))
		s.store(r, s.at(offset, 4), s.Convert(cell, s.Do(ir.Shr, s.bits(v), s.Const(ir.U64, 32))))
		return
	}
	others, bits := s.part(v, shift)
	switch {
	case cell.Size() == v.Type.Size():
	case r.Space == ir.Shared: // others may be writing the rest of the cell
		s.atomic(r, nil, ir.AtomicAnd, cell, start, others)
		s.atomic(r, nil, ir.AtomicOr, cell, start, bits)
		return
	default:
		bits = s.Do(ir.Or, s.Do(ir.And, s.load(r, cell, start), others), bits)
	}
	s.Emit(ir.Instr{Op: ir.Store, Region: r, Args: []*ir.Instr{start, bits}})
}

// atomic returns the old value, or after a store any. It is fenced if the shader is, and site is not nil.
func (s *shader) atomic(r *ir.Region, site *ir.Site, kind ir.AtomicKind, t ir.Type, offset *ir.Instr, operands ...*ir.Instr) *ir.Instr {
	if r.Space == ir.Private {
		old := s.load(r, t, offset)
		s.store(r, offset, s.updated(kind, old, operands))
		return old
	}
	cell, start, shift := s.cell(r, t, offset)
	emit := func(site *ir.Site, kind ir.AtomicKind, t ir.Type, operands ...*ir.Instr) *ir.Instr {
		return s.Emit(ir.Instr{Op: ir.Atomic, Type: t, Bits: kind, Region: r, Site: site, Args: slices.Concat([]*ir.Instr{start}, operands)})
	}
	switch whole := cell.Size() == t.Size(); {
	case kind == ir.AtomicLoad:
		return s.fromBits(t, s.Do(ir.Shr, emit(site, kind, cell), shift))
	case whole && kind == ir.AtomicStore:
		emit(site, kind, cell, s.bits(operands[0]))
		return operands[0]
	case whole && kind == ir.AtomicSwap:
		return s.fromBits(t, emit(site, kind, cell, s.bits(operands[0])))
	case whole && t.IsInt():
		return emit(site, kind, t, operands...)
	}
	seen := s.variable(emit(nil, ir.AtomicLoad, cell))
	s.Loop(own, func(done *ir.Label) {
		expected := s.Get(seen)
		others, bits := s.part(s.updated(kind, s.fromBits(t, s.Do(ir.Shr, expected, shift)), operands), shift)
		was := emit(site, ir.AtomicCompareSwap, cell, expected, s.Do(ir.Or, s.Do(ir.And, expected, others), bits))
		s.If(s.Do(ir.Eq, was, expected), func() { s.Break(done) }, nil)
		s.Set(seen, was)
	})
	return s.fromBits(t, s.Do(ir.Shr, s.Get(seen), shift))
}

// updated returns what an atomic leaves in memory.
func (s *shader) updated(kind ir.AtomicKind, old *ir.Instr, operands []*ir.Instr) *ir.Instr {
	if kind == ir.AtomicLoad {
		return old
	}
	v := operands[0]
	// As in Go's min, NaN wins and -0 is less than +0.
	lesser := func(a, b *ir.Instr) *ir.Instr {
		one := func(a, b *ir.Instr) *ir.Instr { return s.Do(ir.Select, s.Do(ir.Lt, a, b), s.bits(a), s.bits(b)) }
		return s.fromBits(a.Type, s.Do(ir.Or, one(a, b), one(b, a)))
	}
	switch {
	case kind == ir.AtomicStore, kind == ir.AtomicSwap:
		return v
	case kind == ir.AtomicCompareSwap:
		return s.Do(ir.Select, s.Do(ir.Eq, s.bits(old), s.bits(v)), operands[1], old)
	case kind == ir.AtomicMin && v.Type.IsFloat():
		return lesser(old, v)
	case kind == ir.AtomicMax && v.Type.IsFloat():
		return s.Do(ir.Neg, lesser(s.Do(ir.Neg, old), s.Do(ir.Neg, v)))
	}
	return s.Do(map[ir.AtomicKind]ir.Op{ir.AtomicAdd: ir.Add, ir.AtomicMin: ir.Min, ir.AtomicMax: ir.Max, ir.AtomicAnd: ir.And, ir.AtomicOr: ir.Or}[kind], old, v)
}
