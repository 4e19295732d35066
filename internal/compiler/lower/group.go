package lower

import (
	"go/token"

	"github.com/granary/granary/internal/compiler/ir"
)

func (l *lowerer) checkShareable(s *shape, pos token.Pos) {
	if s.hasRef || s.kind == callable {
		l.refuse(pos, "shared memory holds numbers, bools, structs and arrays; share an index in place of a pointer or a slice")
	}
}

func (l *lowerer) share(size int64, s *shape, pos token.Pos) place {
	l.checkShareable(s, pos)
	if l.sharedBytes += alignUp(size, 8); l.sharedBytes > MaxSharedBytes {
		l.refuse(pos, "this takes the group's shared memory to %s and the limit is %d; use smaller tiles or a smaller group", byteCount(l.sharedBytes), MaxSharedBytes)
	}
	r := &ir.Region{Space: ir.Shared, Name: "shared memory", Pos: l.position(pos), Size: size, Scope: l.scope}
	return place{l.AddRegion(r), l.Int(0)}
}

// slots returns a shared slice with an element for each work-item. With reuse, all
// whose elements have one size are the same memory.
func (l *lowerer) slots(s *shape, reuse bool, pos token.Pos) value {
	l.Emit(ir.Instr{Op: ir.Barrier, Site: l.site(pos)}) // each is written before it is read, but the last use must be over
	l.checkShareable(s.elem(), pos)
	n, size := int64(l.entry.Group[0]*l.entry.Group[1]*l.entry.Group[2]), s.elem().size
	at, made := l.exchanges[size]
	if !reuse || !made {
		at = l.share(n*size, s.elem(), pos)
	}
	if reuse {
		l.exchanges[size], l.RegionOf(at.ref).Scope = at, nil
	}
	return sliceValue(s, at, l.Int(n), l.Int(n))
}

// shuffle moves a value of any shape, a word at a time.
func (l *lowerer) shuffle(v value, from *ir.Instr, pos token.Pos) value {
	l.checkShareable(v.shape, pos)
	word := func(x *ir.Instr) *ir.Instr {
		return l.Emit(ir.Instr{Op: ir.Shuffle, Type: ir.U32, Args: []*ir.Instr{l.Convert(ir.U32, x), l.Convert(ir.U32, from)}, Site: l.site(pos)})
	}
	var scalar func(x *ir.Instr) *ir.Instr
	scalar = func(x *ir.Instr) *ir.Instr {
		switch t, half := x.Type, l.Const(ir.U64, 32); {
		case t == ir.Bool:
			return l.Do(ir.Ne, word(x), l.Const(ir.U32, 0))
		case t.IsFloat():
			return l.Typed(ir.Bitcast, t, scalar(l.Typed(ir.Bitcast, t.Unsigned(), x)))
		case t.Size() == 8:
			low, high := word(x), word(l.Do(ir.Shr, l.Convert(ir.U64, x), half))
			return l.Convert(t, l.Do(ir.Or, l.Convert(ir.U64, low), l.Do(ir.Shl, l.Convert(ir.U64, high), half)))
		default:
			return l.Convert(t, word(x))
		}
	}
	moved := l.allocate(v.shape, "this value", pos)
	l.pieces([]value{moved, v}, pos, func(vs []value) {
		piece := value{shape: vs[1].shape}
		for _, x := range l.scalars(vs[1], pos) {
			piece.parts = append(piece.parts, scalar(x))
		}
		l.write(vs[0], piece, pos)
	})
	return l.read(moved, pos)
}
