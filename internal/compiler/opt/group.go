package opt

import (
	"math"
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
)

// maxSpelt bounds the size of an expression that Spelt accepts.
const maxSpelt = 24

// Spelt reports whether an integer is a short sum of the work-item's indexes times uniform
// values, which a group's loops spell out at each use. A C compiler can turn an access at such an offset into
// vector loads or stores, provided that it sees the whole sum.
func (v *Variance) Spelt(in *ir.Instr) bool {
	budget := maxSpelt
	var spelt func(*ir.Instr) bool
	spelt = func(in *ir.Instr) bool {
		if budget--; !v.Varies(in) || in.Op.IsLeaf() {
			return budget >= 0
		}
		if budget < 0 || !in.Type.IsInt() || in.Type.Size() != 8 {
			return false
		}
		switch in.Op {
		case ir.Add, ir.Sub:
			return spelt(in.Args[0]) && spelt(in.Args[1])
		case ir.Neg, ir.Convert:
			return spelt(in.Args[0])
		case ir.Mul, ir.Shl:
			return !v.Varies(in.Args[1]) && spelt(in.Args[0]) || in.Op == ir.Mul && !v.Varies(in.Args[0]) && spelt(in.Args[1])
		}
		return false
	}
	return spelt(in)
}

// Scalar reports whether an instruction that varies may have no vector form.
// One such keeps a C compiler from vectorising the whole loop that it is in.
func (v *Variance) Scalar(in *ir.Instr) bool {
	switch in.Op {
	case ir.Atomic, ir.Check, ir.MulHigh, ir.OnesCount, ir.LeadingZeros:
		return true
	case ir.Div, ir.Rem:
		return in.Type.IsInt() && (in.Args[1].Op != ir.Const || in.Type.Size() == 8)
	case ir.Load, ir.Store:
		offset := in.Args[0]
		if in.Region.Space == ir.Private { // lanes lie side by side
			return v.Varies(offset)
		}
		return !v.Spelt(offset) || !v.Varies(offset) && v.Varies(in) || v.Varies(offset) && isWideElement(in) || v.stride(offset) > maxStride
	}
	return false
}

// maxStride is the most bytes between neighbours' accesses that a vector loop may
// have as a constant. gcc plans shuffles for all that lies between, which takes it
// minutes where each work-item has a block of thousands.
const maxStride = 256

// stride bounds the constant part of how far apart an Spelt value is for neighbours.
func (v *Variance) stride(in *ir.Instr) (sum float64) {
	if !v.Varies(in) {
		return 0
	}
	if in.Op.IsLeaf() {
		return 1
	}
	for _, a := range in.Args {
		sum += v.stride(a)
	}
	switch by := in.Args[len(in.Args)-1]; {
	case in.Op != ir.Mul && in.Op != ir.Shl:
		return sum
	case by.Op != ir.Const:
		return 0
	case in.Op == ir.Shl:
		return math.Ldexp(sum, int(by.Bits))
	default:
		return sum * math.Abs(by.Type.Float(by.Bits))
	}
}

// isWideElement reports whether an access is to a field of a slice's element that
// is too large to be sorted into vectors by a few shuffles.
func isWideElement(access *ir.Instr) bool {
	const maxFields = 8
	t := access.Type
	if access.Op == ir.Store {
		t = access.Args[1].Type
	}
	return access.Region.Space == ir.Param && access.Region.Size > maxFields*t.Size()
}

// Answer returns p with true in the place of the questions in yes, and false in that of the others.
// The questions are InTurn and HasSubgroups.
func Answer(p *ir.Program, yes ...ir.Op) *ir.Program {
	isQuestion := func(in *ir.Instr) bool { return in.Op == ir.InTurn || in.Op == ir.HasSubgroups }
	if !ir.Contains(p.Body, isQuestion) {
		return p
	}
	return ir.Rewritten(p, func(c *ir.Copier, in *ir.Instr) *ir.Instr {
		if isQuestion(in) {
			return c.Bool(slices.Contains(yes, in.Op))
		}
		return c.Copy(in)
	})
}
