package lower

import (
	"cmp"
	"go/token"
	"go/types"
	"strings"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/source"
)

// instructions are the functions that are one operation on their arguments.
var instructions = map[string]ir.Op{
	"math.Sqrt": ir.Sqrt, "math.Abs": ir.Abs, "math.Floor": ir.Floor, "math.Ceil": ir.Ceil,
	"math.Trunc": ir.Trunc, "math.RoundToEven": ir.RoundEven, "math.FMA": ir.FMA, "kmath.fma32": ir.FMA,
	"math.Float32bits": ir.Bitcast, "math.Float32frombits": ir.Bitcast,
	"math.Float64bits": ir.Bitcast, "math.Float64frombits": ir.Bitcast,
	"bits.OnesCount32": ir.OnesCount, "bits.OnesCount64": ir.OnesCount,
	"bits.LeadingZeros32": ir.LeadingZeros, "bits.LeadingZeros64": ir.LeadingZeros, "bits.mulHigh": ir.MulHigh,
}

// queries are the methods of Thread, less a last letter that is a dimension.
var queries = map[string]ir.Op{"": ir.Global, "Size": ir.Size, "Local": ir.Local, "Group": ir.Group}

// atomics are named as in sync/atomic, less the type, and as in package
// kernels, less "Atomic".
var atomics = map[string]ir.AtomicKind{
	"Load": ir.AtomicLoad, "Store": ir.AtomicStore, "Add": ir.AtomicAdd, "Min": ir.AtomicMin, "Max": ir.AtomicMax,
	"And": ir.AtomicAnd, "Or": ir.AtomicOr, "Swap": ir.AtomicSwap, "CompareAndSwap": ir.AtomicCompareSwap,
}

// isReplaced reports whether fn's body is there only for plain Go. A bundle brings
// its own kmath, so the name alone says nothing of the types.
func isReplaced(fn *types.Func) bool {
	if fn.Name() != "fma32" || fn.Pkg().Path() != source.KmathPath || fn.Pkg().Name() != "kmath" || fn.Signature().Recv() != nil {
		return false
	}
	x := types.NewParam(token.NoPos, nil, "", types.Typ[types.Float32])
	return types.Identical(fn.Type(), types.NewSignatureType(nil, nil, nil, types.NewTuple(x, x, x), types.NewTuple(x), false))
}

// intrinsic lowers a function of ours that has no body.
func (l *lowerer) intrinsic(fn *types.Func, args []value, pos token.Pos) []value {
	if fn.Pkg().Path() == source.RingPath {
		return l.ringIntrinsic(fn, args, pos)
	}
	var s *shape
	if results := fn.Signature().Results(); results.Len() > 0 {
		s = l.shape(results.At(0).Type())
	}
	name := fn.Pkg().Name() + "." + fn.Name()
	var x *ir.Instr
	switch op, isInstruction := instructions[name]; {
	case isInstruction && op == ir.Bitcast:
		x = l.bitcast(s.scalar, args[0].one(), pos)
	case isInstruction:
		x = l.Convert(s.scalar, l.Do(op, scalarsOf(args)...))
	case name == "math.Copysign":
		x = l.copysign(args[0].one(), args[1].one())
	case name == "binary.first":
		l.checkIndex(l.Int(s.elem().length-1), args[0].len(), fn.Signature().Params().At(0), pos)
		return []value{pointerValue(s, args[0].target())}
	case name == "kernels.within":
		l.checkIndex(args[0].one(), l.Do(ir.Max, args[1].one(), l.Int(0)), fn.Signature().Params().At(1), pos)
	case name == "kernels.Barrier":
		l.Emit(ir.Instr{Op: ir.Barrier, Site: l.site(pos)})
	case name == "kernels.inTurn":
		x = l.Emit(ir.Instr{Op: ir.InTurn, Type: ir.Bool})
	case name == "kernels.hasSubgroups":
		x = l.Emit(ir.Instr{Op: ir.HasSubgroups, Type: ir.Bool})
	case name == "kernels.shuffle":
		return []value{l.shuffle(l.as(s, args[0], pos), args[1].one(), pos)}
	case name == "kernels.ballot":
		x = l.Emit(ir.Instr{Op: ir.Ballot, Type: ir.U32, Args: scalarsOf(args), Site: l.site(pos)})
	case name == "kernels.addInTurn":
		if args[1].one().Type.Size() >= 4 { // the call is never reached with less
			l.atomic("Add", args, pos)
		}
	case name == "kernels.Shared":
		at := l.share(s.elem().size, s.elem(), pos)
		l.Emit(ir.Instr{Op: ir.Clear, Region: l.RegionOf(at.ref), Site: l.site(pos)})
		return []value{pointerValue(s, at)}
	case name == "kernels.slots", name == "kernels.exchange":
		return []value{l.slots(s, name == "kernels.exchange", pos)}
	case fn.Signature().Recv() != nil:
		x = l.query(fn.Name())
	case strings.HasPrefix(name, "kernels.Atomic"), strings.HasPrefix(name, "atomic."):
		x = l.atomic(fn.Name(), args, pos)
	default:
		l.refuse(pos, "%s is missing from the kmath that came with this kernel", name)
	}
	if s == nil {
		return nil
	}
	return []value{scalarValue(s, x)}
}

// checkIndex faults unless 0 <= i < n, in the caller's words for a parameter of an intrinsic.
func (l *lowerer) checkIndex(i, n *ir.Instr, about *types.Var, pos token.Pos) {
	site := ir.Site{Kind: ir.FaultIndex, Pos: l.position(pos), Text: cmp.Or(l.frame.spelled[about], about.Name())}
	l.Check(l.Do(ir.Lt, l.Convert(ir.U64, i), l.Convert(ir.U64, n)), site, i, n)
}

func scalarsOf(vs []value) []*ir.Instr {
	xs := make([]*ir.Instr, len(vs))
	for i, v := range vs {
		xs[i] = v.one()
	}
	return xs
}

func (l *lowerer) copysign(x, sign *ir.Instr) *ir.Instr {
	word, top := x.Type.Unsigned(), uint64(1)<<(x.Type.Width()-1)
	bits := func(f *ir.Instr, mask uint64) *ir.Instr {
		return l.Do(ir.And, l.Typed(ir.Bitcast, word, f), l.Const(word, mask))
	}
	signed := func(size *ir.Instr) *ir.Instr { return l.Typed(ir.Bitcast, x.Type, size) }
	y := signed(l.Do(ir.Or, bits(x, top-1), bits(sign, top)))
	if !l.annotating {
		return y
	}
	return l.slope(y, x, signed(l.Do(ir.Or, bits(l.Float(x.Type, 1), top-1), l.Do(ir.Xor, bits(x, top), bits(sign, top)))))
}

func (l *lowerer) query(name string) *ir.Instr {
	switch last := len(name) - 1; name {
	case "Local":
		return l.Leaf(ir.LocalIndex, ir.I64, 0)
	case "GroupLen":
		return l.Leaf(ir.GroupLen, ir.I64, 0)
	default:
		return l.Leaf(queries[name[:last]], ir.I64, uint64(name[last]-'X'))
	}
}

func (l *lowerer) atomic(name string, args []value, pos token.Pos) *ir.Instr {
	name = strings.TrimRight(strings.TrimPrefix(name, "Atomic"), "2346")
	kind := atomics[strings.TrimSuffix(strings.TrimSuffix(name, "Uint"), "Int")]
	cell, operands := l.deref(args[0], pos), scalarsOf(args[1:])
	old := l.Emit(ir.Instr{
		Op: ir.Atomic, Type: cell.scalar, Bits: kind, Site: l.site(pos),
		Args: append(append([]*ir.Instr{cell.at.offset}, operands...), cell.at.ref),
	})
	switch kind {
	case ir.AtomicAdd:
		return l.Do(ir.Add, old, operands[0])
	case ir.AtomicCompareSwap:
		return l.Do(ir.Eq, old, operands[0])
	}
	return old
}
