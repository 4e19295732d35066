package derive

import "github.com/granary/granary/internal/compiler/ir"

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

// chain returns sum plus d times the derivative of in by its ith argument. value gives in and its arguments.
// Both modes use it. A d of zero adds nothing, even times Inf or NaN, so a value that was computed
// and then thrown away does no harm.
func chain(b *ir.Builder, in *ir.Instr, i int, d, sum *ir.Instr, value func(*ir.Instr) *ir.Instr) *ir.Instr {
	t := sum.Type
	plus := func(x *ir.Instr) *ir.Instr { return b.Do(ir.Add, sum, x) }
	unlessZero := func(x *ir.Instr) *ir.Instr { return b.Do(ir.Select, b.Do(ir.Eq, d, b.Float(t, 0)), sum, x) }
	times := func(k *ir.Instr) *ir.Instr {
		switch f := t.Float(k.Bits); {
		case k.Op != ir.Const || f-f != 0: //nolint:staticcheck,gocritic // it is not finite
			return unlessZero(b.Do(ir.FMA, d, k, sum))
		case f == 1:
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
		return unlessZero(plus(b.Do(ir.Div, d, value(in.Args[1]))))
	case op == ir.Div:
		return unlessZero(b.Do(ir.FMA, b.Do(ir.Neg, b.Do(ir.Div, d, value(in.Args[1]))), value(in), sum))
	case op == ir.Sqrt:
		return unlessZero(plus(b.Do(ir.Div, d, b.Do(ir.Add, value(in), value(in)))))
	case op == ir.Abs:
		x, zero := value(in.Args[0]), b.Float(t, 0)
		return b.Do(ir.Select, b.Do(ir.Eq, x, zero), sum, plus(b.Do(ir.Select, b.Do(ir.Lt, x, zero), b.Do(ir.Neg, d), d)))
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
