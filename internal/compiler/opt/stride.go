package opt

import (
	"math"
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
)

// maxAffine bounds the size of an expression that Affine accepts.
const maxAffine = 24

// Affine reports whether an integer is a short sum of the work-item's indexes
// times uniform values. A C compiler can turn an access at such an offset into
// vector loads or stores, provided that it sees the whole sum.
func (v *Variance) Affine(in *ir.Instr) bool {
	budget := maxAffine
	var affine func(*ir.Instr) bool
	affine = func(in *ir.Instr) bool {
		if budget--; !v.Varies(in) || in.Op.IsLeaf() {
			return budget >= 0
		}
		if budget < 0 || !in.Type.IsInt() || in.Type.Size() != 8 {
			return false
		}
		switch in.Op {
		case ir.Add, ir.Sub:
			return affine(in.Args[0]) && affine(in.Args[1])
		case ir.Neg, ir.Convert:
			return affine(in.Args[0])
		case ir.Mul, ir.Shl:
			return !v.Varies(in.Args[1]) && affine(in.Args[0]) || in.Op == ir.Mul && !v.Varies(in.Args[0]) && affine(in.Args[1])
		}
		return false
	}
	return affine(in)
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
		return !v.Affine(offset) || !v.Varies(offset) && v.Varies(in) || v.Varies(offset) && isWideElement(in) || v.stride(offset) > maxStride
	}
	return false
}

// maxStride is the most bytes between neighbours' accesses that a vector loop may
// have as a constant. gcc plans shuffles for all that lies between, which takes it
// minutes where each work-item has a block of thousands.
const maxStride = 256

// stride bounds the constant part of how far apart an Affine value is for neighbours.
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

// LockStepSafe reports whether p can run in lanes. A loop around an atomic may
// be waiting for a lane that is masked off.
func LockStepSafe(p *ir.Program) bool {
	return !ir.Contains(p.Body, func(loop *ir.Instr) bool {
		return loop.Op == ir.Loop && ir.Contains(loop.Body, func(in *ir.Instr) bool { return in.Op == ir.Atomic })
	})
}

// LanesPay reports whether p has enough vector work to outweigh what must be
// done a lane at a time. An inner loop is taken to run loopWeight times.
func LanesPay(p *ir.Program) bool {
	const loopWeight, scalarPenalty = 16, 6
	v := AnalyseVariance(p, InLanes)
	var gain func(body []*ir.Instr) float64
	gain = func(body []*ir.Instr) (sum float64) {
		for _, in := range body {
			switch {
			case in.Op == ir.Loop:
				sum += loopWeight * gain(in.Body)
			case in.Op.IsConstruct():
				sum += gain(slices.Concat(in.Body, in.Else))
			case !v.Varies(in), in.Op.IsArithmetic() && v.Affine(in):
			case v.Scalar(in):
				sum -= scalarPenalty
			default:
				sum += float64(cost(in))
			}
		}
		return sum
	}
	return gain(p.Body) > 0
}

// MostlyWide reports whether more of p's vector work is on 64-bit values than
// on narrower ones.
func MostlyWide(p *ir.Program) bool {
	v, balance := AnalyseVariance(p, InLanes), 0
	for in := range ir.All(p.Body) {
		switch {
		case !in.Op.IsArithmetic() || !v.Varies(in) || v.Affine(in) || in.Type == ir.Bool:
		case in.Type.Size() == 8:
			balance++
		default:
			balance--
		}
	}
	return balance > 0
}
