package derive

import (
	"math"

	"github.com/granary/granary/internal/compiler/ir"
)

// inputs returns the arguments by which arithmetic on floats has a derivative that is not zero.
func inputs(in *ir.Instr) []int {
	switch in.Op {
	case ir.Neg, ir.Sqrt, ir.Abs:
		return []int{0}
	case ir.Add, ir.Sub, ir.Mul, ir.Div:
		return []int{0, 1}
	case ir.FMA:
		return []int{0, 1, 2}
	case ir.Select:
		return []int{1, 2}
	case ir.Hardware:
		return []int{2}
	case ir.Convert:
		if in.Args[0].Type.IsFloat() {
			return []int{0}
		}
	case ir.Slope:
		if !in.Args[2].Is(0) {
			return []int{1}
		}
	}
	return nil
}

// nothing returns the empty sum, -0, to which the builder adds at no cost.
func nothing(b *ir.Builder, t ir.Type) *ir.Instr { return b.Do(ir.Neg, b.Float(t, 0)) }

// isLinear reports whether the slopes of arithmetic are finite whatever its arguments.
func isLinear(in *ir.Instr) bool {
	finite := func(k *ir.Instr) bool { return k.Op == ir.Const && math.Abs(k.Type.Float(k.Bits)) <= math.MaxFloat64 }
	switch in.Op {
	case ir.Mul, ir.FMA:
		return finite(in.Args[0]) || finite(in.Args[1])
	case ir.Slope:
		return finite(in.Args[2])
	case ir.Div:
		return finite(in.Args[1]) && in.Type.Float(in.Args[1].Bits) != 0
	}
	return in.Op != ir.Sqrt
}

// unlessZero returns sum if d is zero, and otherwise more.
func unlessZero(b *ir.Builder, d, sum, more *ir.Instr) *ir.Instr {
	return b.Do(ir.Select, b.Do(ir.Eq, d, b.Float(d.Type, 0)), sum, more)
}

// chain returns sum plus d times the derivative of in by its ith argument. value gives in and its arguments.
// Both modes use it.
func chain(b *ir.Builder, in *ir.Instr, i int, d, sum *ir.Instr, value func(*ir.Instr) *ir.Instr) *ir.Instr {
	t := sum.Type
	plus := func(x *ir.Instr) *ir.Instr { return b.Do(ir.Add, sum, x) }
	times := func(k *ir.Instr) *ir.Instr {
		if k.Is(t.FloatBits(1)) {
			return plus(d)
		}
		return b.Do(ir.FMA, d, k, sum)
	}
	switch op := in.Op; {
	case op == ir.Neg, op == ir.Sub && i == 1:
		return plus(b.Do(ir.Neg, d))
	case op == ir.Mul, op == ir.FMA && i < 2:
		return times(value(in.Args[1-i]))
	case op == ir.Slope:
		return times(value(in.Args[2]))
	case op == ir.Div && i == 0:
		return plus(b.Do(ir.Div, d, value(in.Args[1])))
	case op == ir.Div:
		return b.Do(ir.FMA, b.Do(ir.Neg, b.Do(ir.Div, d, value(in.Args[1]))), value(in), sum)
	case op == ir.Sqrt:
		return plus(b.Do(ir.Div, d, b.Do(ir.Add, value(in), value(in))))
	case op == ir.Abs:
		x := value(in.Args[0])
		return unlessZero(b, x, sum, plus(b.Do(ir.Select, b.Do(ir.Lt, x, b.Float(t, 0)), b.Do(ir.Neg, d), d)))
	case op == ir.Select && i == 1:
		return b.Do(ir.Select, value(in.Args[0]), plus(d), sum)
	case op == ir.Select:
		return b.Do(ir.Select, value(in.Args[0]), sum, plus(d))
	}
	return plus(b.Convert(t, d))
}

// operands returns the values that the adjoint of an involved instruction needs.
func (a *activity) operands(in *ir.Instr) (needed []*ir.Instr) {
	if in.Op.IsAccess() {
		return in.Args[:1]
	}
	b := ir.NewBuilder(a.program)
	unknown := func(x *ir.Instr) *ir.Instr { return b.Leaf(ir.Arg, x.Type, 0) }
	for _, i := range inputs(in) {
		if a.active(in.Args[i]) {
			chain(b, in, i, unknown(in), unknown(in.Args[i]), func(x *ir.Instr) *ir.Instr {
				needed = append(needed, x)
				return unknown(x)
			})
		}
	}
	return needed
}
