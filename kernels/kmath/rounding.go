//nolint:unconvert // T(a*b) rounds the product, which stops Go from fusing it
package kmath

import (
	"math"
	"unsafe"
)

// Floor returns the greatest integer that is not above x.
func Floor[T Float](x T) T {
	if unsafe.Sizeof(x) == 4 {
		return T(float32(math.Floor(float64(float32(x)))))
	}
	return T(math.Floor(float64(x)))
}

// Ceil returns the least integer that is not below x.
func Ceil[T Float](x T) T {
	if unsafe.Sizeof(x) == 4 {
		return T(float32(math.Ceil(float64(float32(x)))))
	}
	return T(math.Ceil(float64(x)))
}

// Trunc returns the integer part of x.
func Trunc[T Float](x T) T {
	if unsafe.Sizeof(x) == 4 {
		return T(float32(math.Trunc(float64(float32(x)))))
	}
	return T(math.Trunc(float64(x)))
}

// RoundToEven returns the nearest integer, and the even one on a tie.
func RoundToEven[T Float](x T) T {
	if unsafe.Sizeof(x) == 4 {
		return T(float32(math.RoundToEven(float64(float32(x)))))
	}
	return T(math.RoundToEven(float64(x)))
}

// Round returns the nearest integer, and the one away from zero on a tie.
func Round[T Float](x T) T {
	whole := Trunc(x)
	if Abs(x-whole) >= 0.5 {
		whole += Copysign(1, x)
	}
	return whole
}

// Modf returns the integer and fractional parts of f, both with its sign.
//
//granary:derivative modfSlope
func Modf[T Float](f T) (integer, fractional T) {
	integer = Trunc(f)
	return integer, Copysign(f-integer, f)
}

// Dim returns the greater of x-y and 0.
func Dim[T Float](x, y T) T {
	d := x - y
	if d <= 0 {
		d = 0
	}
	return d
}

// Frexp returns frac and exp with f = frac·2^exp and ½ ≤ |frac| < 1. For zero,
// an infinity or NaN it returns f and 0.
//
//granary:derivative frexpSlope
func Frexp[T Float](f T) (frac T, exp int) {
	m, k := split(Abs(f))
	if m >= 1 {
		m = T(m * 0.5)
		k++
	}
	frac = Copysign(m, f)
	if f == 0 || !finite(f) {
		frac, k = f, 0
	}
	return frac, int(int32(math.Float32bits(float32(k)+shifter32) - math.Float32bits(shifter32)))
}

// Ldexp returns frac·2^exp, correctly rounded.
//
//granary:derivative ldexpSlope
func Ldexp[T Float](frac T, exp int) T {
	m, k := Frexp(frac)
	k += min(max(exp, -4096), 4096)
	wide := math.Float32frombits(math.Float32bits(shifter32)+uint32(k)) - shifter32
	limit := byWidth[T](160, 1100) // past overflow and underflow, and within scale's reach
	return scale(m, clamp(T(wide), -limit, limit)+shifter[T]())
}

func finite[T Float](x T) bool { return Abs(x) < inf[T]() }

// Mod returns the remainder of x/y with the sign of x, exactly. It takes one
// more step for each factor of 2^20 (float32) or 2^49 (float64) in the quotient.
//
//granary:derivative modSlope
func Mod[T Float](x, y T) T {
	r, d := Abs(x), Abs(y)
	if !finite(r) || d == 0 {
		r = nan[T]()
	}
	// Take out multiples of d·2^n until the quotient is an exact integer.
	reach := byWidth[T](0x1p22, 0x1p51)
	for r >= T(d*reach) {
		_, top := Frexp(T(r * (2 / reach)))
		m, _ := Frexp(d)
		r = modStep(r, Ldexp(m, top))
	}
	if d != inf[T]() {
		r = modStep(r, d)
	}
	return Copysign(r, x)
}

// modStep is r mod d for r, d > 0 and a quotient that T holds exactly. The
// division may round up to the next integer, and never rounds down past one.
func modStep[T Float](r, d T) T {
	r = FMA(-Trunc(r/d), d, r)
	if r < 0 {
		r += d
	}
	return r
}

// Remainder returns the IEEE 754 remainder of x/y, exactly.
//
//granary:derivative modSlope
func Remainder[T Float](x, y T) T {
	d := Abs(y)
	r := Mod(Abs(x), d+d) // which keeps the quotient's parity, for ties
	if r+r > d {
		r -= d
		if r+r >= d {
			r -= d
		}
	}
	if negative(x) {
		r = -r
	}
	return r
}
