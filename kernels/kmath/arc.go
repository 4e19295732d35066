//nolint:unconvert // T(a*b) rounds the product, which stops Go from fusing it
package kmath

import "math"

// quarterTurns returns n·π/2 + a + small, for n = 0 or n·π/2 ≥ |a|.
func quarterTurns[T Float](n, a, small T) T {
	p, pLow := exactProduct(n, math.Pi/2)
	hi, lo := orderedSum(p, a)
	return hi + (FMA(n, halfPiLow[T](), pLow+lo) + small)
}

// asinReduced returns s + tail, which is asin(a) for a ≤ ½ and otherwise
// asin(√((1-a)/2)), half of acos(a).
func asinReduced[T Float](a T) (s, tail T) {
	s, v := a, T(a*a)
	if a > 0.5 {
		v = FMA(a, -0.5, 0.5)
		s = Sqrt(v)
	}
	return s, T(T(s*v) * asinCurve(v))
}

// Asin returns the arcsine of x in radians, within 1.5 ulps.
//
//granary:derivative asinSlope
func Asin[T Float](x T) T {
	a := Abs(x)
	s, tail := asinReduced(a)
	y := s + tail
	if a > 0.5 {
		y = quarterTurns(1, -(s + s), -(tail + tail))
	}
	return Copysign(y, x)
}

// Acos returns the arccosine of x in radians, within 1.5 ulps.
//
//granary:derivative acosSlope
func Acos[T Float](x T) T {
	s, tail := asinReduced(Abs(x))
	turns, factor := T(1), -Copysign(1, x)
	if x > 0.5 {
		turns, factor = 0, 2
	}
	if x < -0.5 {
		turns, factor = 2, -2
	}
	return quarterTurns(turns, T(factor*s), T(factor*tail))
}

// Atan returns the arctangent of x in radians, within 1.5 ulps.
//
//granary:derivative atanSlope
func Atan[T Float](x T) T {
	return Copysign(angle(Abs(x), 1, false), x)
}

// Atan2 returns the angle of the point (x, y) in radians, within 2 ulps, with
// the special cases of math.Atan2.
//
//granary:derivative atan2Slope
func Atan2[T Float](y, x T) T {
	up, along := Abs(y), Abs(x)
	if up == inf[T]() && along == inf[T]() {
		up, along = 1, 1
	}
	if up == 0 && along == 0 {
		along = 1
	}
	if up > 0x1p100 && along > 0x1p100 { // their sum must not overflow
		up, along = T(up*0.25), T(along*0.25)
	}
	return Copysign(angle(up, along, negative(x)), y)
}

// angle returns the angle of the point (along, up), or of its mirror image on the left.
func angle[T Float](up, along T, left bool) T {
	// The result is turns·π/2 + atan(n/d), with |n/d| ≤ ½.
	turns, n, d := T(0.5), up-along, up+along
	if up+up <= along {
		turns, n, d = 0, up, along
	}
	if along+along <= up {
		turns, n, d = 1, -along, up
	}
	if left {
		turns, n = 2-turns, -n
	}
	t := n / d
	v := T(t * t)
	return quarterTurns(turns, t, T(T(t*v)*atanCurve(v)))
}
