package ir

import (
	"math"
	"math/bits"
)

// Eval is the meaning of the arithmetic operations. It returns the result, of
// type t, for the arguments a, b and c, the first of which has type from.
func Eval(op Op, t, from Type, a, b, c uint64) uint64 {
	switch {
	case op == Select && a != 0:
		return b
	case op == Select, op == Hardware:
		return c
	case op == Bitcast, op == Slope:
		return t.Wrap(a)
	case op == Convert:
		return convert(t, from, a)
	case from.IsFloat():
		return evalFloat(op, from, a, b, c)
	case op == Not && t == Bool:
		return a ^ 1
	}
	return t.Wrap(evalInt(op, from, a, b))
}

// EvalFlushed is Eval on a device that takes denormal operands and results for zero.
func EvalFlushed(op Op, t, from Type, a, b, c uint64) uint64 {
	if op == Select || op == Hardware || op == Bitcast || op == Neg || op == Abs {
		return Eval(op, t, from, a, b, c)
	}
	return t.flush(Eval(op, t, from, from.flush(a), from.flush(b), from.flush(c)))
}

func truth(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

func evalInt(op Op, t Type, a, b uint64) uint64 {
	less := a < b
	if t.IsSigned() {
		less = int64(a) < int64(b)
	}
	switch op {
	case Add:
		return a + b
	case Sub:
		return a - b
	case Mul:
		return a * b
	case Div, Rem:
		return divide(op, t, a, b)
	case Neg:
		return -a
	case And:
		return a & b
	case Or:
		return a | b
	case Xor:
		return a ^ b
	case Not:
		return ^a
	case Shl:
		return a << b
	case Shr:
		if t.IsSigned() {
			return uint64(int64(a) >> b)
		}
		return a >> b
	case Min, Max:
		if less == (op == Min) {
			return a
		}
		return b
	case Eq, Ne:
		return truth((a == b) == (op == Eq))
	case Lt:
		return truth(less)
	case Le:
		return truth(less || a == b)
	case OnesCount:
		return uint64(bits.OnesCount64(a))
	case LeadingZeros:
		return t.Width() - uint64(bits.Len64(a))
	case MulHigh:
		high, _ := bits.Mul64(a, b)
		return high
	}
	panic("ir: not an integer operation")
}

func divide(op Op, t Type, a, b uint64) uint64 {
	if b == 0 {
		return 0
	}
	q := a / b
	if t.IsSigned() {
		q = uint64(int64(a) / int64(b))
	}
	if op == Rem {
		return a - q*b
	}
	return q
}

// evalFloat works in float64, which has enough spare bits that rounding again
// to float32 is exact for every operation but FMA.
func evalFloat(op Op, t Type, a, b, c uint64) uint64 {
	x, y, sign := t.Float(a), t.Float(b), uint64(1)<<(t.Width()-1)
	switch op {
	case Add:
		x += y
	case Sub:
		x -= y
	case Mul:
		x *= y
	case Div:
		x /= y
	case Neg:
		return a ^ sign
	case Abs:
		return a &^ sign
	case Eq, Ne:
		return truth((x == y) == (op == Eq))
	case Lt:
		return truth(x < y)
	case Le:
		return truth(x <= y)
	case Sqrt:
		x = math.Sqrt(x)
	case Floor:
		x = math.Floor(x)
	case Ceil:
		x = math.Ceil(x)
	case Trunc:
		x = math.Trunc(x)
	case RoundEven:
		x = math.RoundToEven(x)
	case FMA:
		if t == F32 {
			x = sumToOdd(x*y, t.Float(c))
		} else {
			x = math.FMA(x, y, t.Float(c))
		}
	default:
		panic("ir: not a float operation")
	}
	return t.FloatBits(x)
}

// sumToOdd rounds an inexact sum to the neighbour whose last bit is set, which
// a second rounding to fewer bits cannot mistake for a tie.
func sumToOdd(a, b float64) float64 {
	sum := a + b
	part := sum - a
	lost := (a - (sum - part)) + (b - part)
	if (lost < 0 || lost > 0) && math.Float64bits(sum)&1 == 0 {
		return math.Nextafter(sum, math.Copysign(math.Inf(1), lost))
	}
	return sum
}

func convert(t, from Type, a uint64) uint64 {
	f := from.Float(a)
	switch {
	case t == F32 && from.IsSigned():
		return uint64(math.Float32bits(float32(int64(a))))
	case t == F32 && from.IsInt():
		return uint64(math.Float32bits(float32(a)))
	case t.IsFloat():
		return t.FloatBits(f)
	case !from.IsFloat():
		return t.Wrap(a)
	}
	switch least, greatest := t.Limits(); {
	case math.IsNaN(f):
		return 0
	case f <= t.Float(least):
		return least
	case f >= t.Float(greatest):
		return greatest
	case t.IsSigned():
		return uint64(int64(f))
	}
	return uint64(f)
}
