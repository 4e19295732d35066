package spirv

import (
	"math"

	"github.com/granary/granary/internal/compiler/ir"
)

// A rounder makes quotients and roots that are correctly rounded from a device's own, which Vulkan lets be
// some ulps off, and anything for a divisor that is very large or small. It needs a fused multiply-add.
type rounder struct {
	*shader
	t ir.Type
	// fraction counts the bits below the exponent.
	fraction, bias int64
}

// mended returns Div or Sqrt of floats: the device's own, unless the switch Mend is on.
func (s *shader) mended(op ir.Op, args ...*ir.Instr) *ir.Instr {
	result := &ir.Var{Type: args[0].Type}
	s.If(s.switched(Mend), func() { s.Set(result, s.rounded(op, args...)) }, func() { s.Set(result, s.Do(op, args...)) })
	return s.Get(result)
}

func (s *shader) rounded(op ir.Op, args ...*ir.Instr) *ir.Instr {
	r := rounder{s, ir.F32, 23, 127}
	if args[0].Type == ir.F64 {
		r = rounder{s, ir.F64, 52, 1023}
	}
	if op == ir.Sqrt {
		return r.root(args[0])
	}
	return r.quotient(args[0], args[1])
}

func (r rounder) whole(n int64) *ir.Instr        { return r.Const(ir.I32, uint64(n)) }
func (r rounder) number(f float64) *ir.Instr     { return r.Float(r.t, f) }
func (r rounder) pattern(n int64) *ir.Instr      { return r.Const(r.t.Unsigned(), uint64(n)) }
func (r rounder) positive(x *ir.Instr) *ir.Instr { return r.Do(ir.Lt, r.number(0), x) }

// power returns 2 to an exponent of the normal numbers.
func (r rounder) power(e *ir.Instr) *ir.Instr {
	return r.fromBits(r.t, r.Do(ir.Shl, r.Convert(r.t.Unsigned(), r.Do(ir.Add, e, r.whole(r.bias))), r.pattern(r.fraction)))
}

// next returns the neighbour of x, which is not negative.
func (r rounder) next(x, upward *ir.Instr) *ir.Instr {
	return r.fromBits(r.t, r.Do(ir.Add, r.bits(x), r.Do(ir.Select, upward, r.pattern(1), r.pattern(-1))))
}

// rest returns x - a×b, rounded once.
func (r rounder) rest(x, a, b *ir.Instr) *ir.Instr { return r.Do(ir.FMA, r.Do(ir.Neg, a), b, x) }

func (r rounder) ordinary(x *ir.Instr) *ir.Instr {
	size := r.Do(ir.Abs, x)
	return r.Do(ir.And, r.positive(size), r.Do(ir.Lt, size, r.number(math.Inf(1))))
}

// split returns x as m×2^e, where m is from 1 up to 2 in size unless x is zero, infinite or NaN.
func (r rounder) split(x *ir.Instr) (m, e *ir.Instr) {
	small, field := r.Do(ir.Lt, r.Do(ir.Abs, x), r.power(r.whole(1-r.bias))), r.bits(r.number(math.Inf(1)))
	x = r.Do(ir.Select, small, r.Do(ir.Mul, x, r.number(0x1p64)), x)
	m = r.fromBits(r.t, r.Do(ir.Or, r.Do(ir.And, r.bits(x), r.Do(ir.Not, field)), r.bits(r.number(1))))
	e = r.Convert(ir.I32, r.Do(ir.Shr, r.Do(ir.And, r.bits(x), field), r.pattern(r.fraction)))
	return r.Do(ir.Select, r.ordinary(x), m, x), r.Do(ir.Sub, e, r.Do(ir.Select, small, r.whole(r.bias+64), r.whole(r.bias)))
}

func (r rounder) quotient(x, y *ir.Instr) *ir.Instr {
	a, up := r.split(x)
	b, down := r.split(y)
	rough := r.Do(ir.Div, a, b)
	a, b = r.Do(ir.Abs, a), r.Do(ir.Abs, b)
	// A step of Newton's leaves two candidates, and the exact remainders choose.
	q := r.Do(ir.Abs, rough)
	q = r.Do(ir.Add, q, r.Do(ir.Div, r.rest(a, q, b), b))
	other := r.next(q, r.positive(r.rest(a, q, b)))
	q = r.Do(ir.Select, r.Do(ir.Lt, r.Do(ir.Abs, r.rest(a, other, b)), r.Do(ir.Abs, r.rest(a, q, b))), other, q)
	rest := r.rest(a, q, b)

	e := r.Do(ir.Max, r.whole(-r.bias-r.fraction-3), r.Do(ir.Min, r.Do(ir.Sub, up, down), r.whole(r.bias+2)))
	half := r.Do(ir.Shr, e, r.whole(1))
	q, e = r.Do(ir.Mul, q, r.power(half)), r.Do(ir.Sub, e, half)
	result := r.Do(ir.Mul, q, r.power(e))
	// That rounds a denormal a second time, which goes wrong only from what looks like a tie and is none.
	lost := r.Do(ir.Sub, q, r.Do(ir.Mul, result, r.power(r.Do(ir.Neg, e))))
	tie := r.Do(ir.Eq, r.Do(ir.Abs, lost), r.power(r.Do(ir.Max, r.whole(1-r.bias), r.Do(ir.Sub, r.whole(-r.bias-r.fraction), e))))
	beyond := r.Do(ir.And, r.Do(ir.Ne, rest, r.number(0)), r.Do(ir.Eq, r.positive(rest), r.positive(lost)))
	result = r.Do(ir.Select, r.Do(ir.And, tie, beyond), r.next(result, r.positive(lost)), result)
	return r.Do(ir.Select, r.ordinary(rough), r.withSign(result, rough), rough)
}

func (r rounder) root(x *ir.Instr) *ir.Instr {
	m, e := r.split(x)
	m = r.Do(ir.Mul, m, r.power(r.Do(ir.And, e, r.whole(1))))
	s := r.Do(ir.Sqrt, m)
	s = r.Do(ir.Add, s, r.Do(ir.Div, r.rest(m, s, s), r.Do(ir.Add, s, s)))
	// Tuckerman's test: s is right if m is above s times the number before it, and not above s times the one after.
	before, after := r.next(s, r.Bool(false)), r.next(s, r.Bool(true))
	s = r.Do(ir.Select, r.positive(r.rest(m, s, after)), after, r.Do(ir.Select, r.positive(r.rest(m, s, before)), s, before))
	s = r.Do(ir.Select, r.ordinary(m), r.Do(ir.Mul, s, r.power(r.Do(ir.Shr, e, r.whole(1)))), m)
	return r.Do(ir.Select, r.Do(ir.Lt, x, r.number(0)), r.number(math.NaN()), s)
}

// withSign gives size, which is not negative, the sign of x.
func (s *shader) withSign(size, x *ir.Instr) *ir.Instr {
	return s.fromBits(x.Type, s.Do(ir.Or, s.bits(size), s.Do(ir.And, s.bits(x), s.Const(x.Type.Unsigned(), 1<<(x.Type.Width()-1)))))
}
