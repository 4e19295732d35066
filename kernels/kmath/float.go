//nolint:unconvert // T(a*b) rounds the product, which stops Go from fusing it
package kmath

import (
	"math"
	"unsafe"
)

// Float is the types that the functions take. Each width has its own
// approximations, picked by a test of unsafe.Sizeof that compilers fold away,
// and float32 needs no float64 arithmetic on a device.
type Float interface{ ~float32 | ~float64 }

// FMA returns x*y + z with one rounding.
func FMA[T Float](x, y, z T) T {
	if unsafe.Sizeof(x) == 4 {
		return T(fma32(float32(x), float32(y), float32(z)))
	}
	return T(math.FMA(float64(x), float64(y), float64(z)))
}

// fma32 is one instruction in a compiled kernel; this body serves plain Go.
// The product is exact in float64. The sum is rounded to odd there, which keeps
// the second rounding, to float32, from mistaking a near tie for a tie.
func fma32(a, b, c float32) float32 {
	p, q := float64(float64(a)*float64(b)), float64(c)
	s := p + q
	b64 := math.Float64bits(s)
	if b64&(1<<28-1) != 0 { // no tie, whether the result is normal or subnormal
		return float32(s)
	}
	qPart := s - p
	lost := (p - (s - qPart)) + (q - qPart)
	if lost > 0 || lost < 0 { // not NaN, as it is for an infinite sum
		if (lost > 0) == (s > 0) {
			b64++
		} else {
			b64--
		}
	}
	return float32(math.Float64frombits(b64))
}

// Sqrt returns the square root of x, correctly rounded.
func Sqrt[T Float](x T) T {
	if unsafe.Sizeof(x) == 4 {
		return T(float32(math.Sqrt(float64(float32(x)))))
	}
	return T(math.Sqrt(float64(x)))
}

// Abs returns the absolute value of x.
//
//granary:derivative absSlope
func Abs[T Float](x T) T {
	if unsafe.Sizeof(x) == 4 {
		return T(math.Float32frombits(math.Float32bits(float32(x)) &^ (1 << 31)))
	}
	return T(math.Abs(float64(x)))
}

// Copysign returns the magnitude of f with the sign of sign.
//
//granary:derivative copysignSlope
func Copysign[T Float](f, sign T) T {
	if unsafe.Sizeof(f) == 4 {
		return T(math.Float32frombits(math.Float32bits(float32(f))&^(1<<31) | math.Float32bits(float32(sign))&(1<<31)))
	}
	return T(math.Copysign(float64(f), float64(sign)))
}

// IsNaN reports whether f is not a number.
func IsNaN[T Float](f T) bool {
	return f != f //nolint:gocritic // only NaN differs from itself
}

// IsInf reports whether f is +Inf (sign > 0), -Inf (sign < 0) or either (sign 0).
func IsInf[T Float](f T, sign int) bool {
	return sign >= 0 && f == inf[T]() || sign <= 0 && f == -inf[T]()
}

// byWidth picks the constant for T.
func byWidth[T Float](for32 float32, for64 float64) T {
	var zero T
	if unsafe.Sizeof(zero) == 4 {
		return T(for32)
	}
	return T(for64)
}

func inf[T Float]() T { return byWidth[T](math.Float32frombits(inf32), math.Inf(1)) }
func nan[T Float]() T { return byWidth[T](math.Float32frombits(0x7fc00000), math.NaN()) }

// negative reports whether x has its sign bit set, as -0 does.
func negative[T Float](x T) bool { return Copysign(1, x) < 0 }

// clamp limits x to [lo, hi] and lets NaN through.
func clamp[T Float](x, lo, hi T) T {
	if x < lo {
		x = lo
	}
	if x > hi {
		x = hi
	}
	return x
}

// orderedSum returns a+b rounded, and exactly what the rounding lost. It needs
// a to be a multiple of b's ulp, as it is when a is 0 or |a| ≥ |b|.
func orderedSum[T Float](a, b T) (hi, lo T) {
	hi = a + b
	return hi, (a - hi) + b
}

// exactProduct returns a*b rounded, and exactly what the rounding lost.
func exactProduct[T Float](a, b T) (hi, lo T) {
	hi = T(a * b)
	return hi, FMA(a, b, -hi)
}

// Floats near these have an ulp of 1, so adding one rounds a small number to an
// integer k and leaves k in the low bits of the sum: a "shifted" k. It takes the
// place of a conversion, which SIMD units lack for 64 bits. The offset is twice
// the exponent bias, for scale. It is 2 modulo 4.
const (
	shifter32 = 0x1.8p23 + 2*127
	shifter64 = 0x1.8p52 + 2*1023
)

func shifter[T Float]() T { return byWidth[T](shifter32, shifter64) }

// scale returns x·2^k for x near 1 and a shifted k of up to twice the exponent
// range. It multiplies in two halves, so that only the second can round,
// overflow or underflow.
func scale[T Float](x, shifted T) T {
	if unsafe.Sizeof(x) == 4 {
		n := math.Float32bits(float32(shifted))
		half := n >> 1
		return T(float32(x) * math.Float32frombits(half<<23) * math.Float32frombits((n-half)<<23))
	}
	n := math.Float64bits(float64(shifted))
	half := n >> 1
	return T(float64(x) * math.Float64frombits(half<<52) * math.Float64frombits((n-half)<<52))
}

// split returns m in [√½, √2) and an integer k with x = m·2^k, for finite x > 0.
func split[T Float](x T) (m, k T) {
	bias := shifter[T]() + byWidth[T](127, 1023)
	if x < byWidth[T](0x1p-126, 0x1p-1022) { // subnormal
		x = T(x * 0x1p54)
		bias += 54
	}
	// Adding the distance from √½ to 1 carries into the exponent from √2 up.
	if unsafe.Sizeof(x) == 4 {
		const rootHalf, one = 0x3f3504f3, 0x3f800000
		b := math.Float32bits(float32(x)) + (one - rootHalf)
		shifted := math.Float32frombits(math.Float32bits(shifter32) + b>>23)
		return T(math.Float32frombits(b&(1<<23-1) + rootHalf)), T(shifted) - bias
	}
	const rootHalf, one = 0x3fe6a09e667f3bcd, 0x3ff0000000000000
	b := math.Float64bits(float64(x)) + (one - rootHalf)
	shifted := math.Float64frombits(math.Float64bits(shifter64) + b>>52)
	return T(math.Float64frombits(b&(1<<52-1) + rootHalf)), T(shifted) - bias
}
