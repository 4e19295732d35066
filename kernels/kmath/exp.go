//nolint:unconvert // T(a*b) rounds the product, which stops Go from fusing it
package kmath

import "math"

// ln2Low is what rounding math.Ln2 to T loses.
func ln2Low[T Float]() T { return byWidth[T](-1.9046542e-09, 2.3190468138462996e-17) }

// expLimit is past where e^x overflows and e^-x underflows to zero.
func expLimit[T Float]() T { return byWidth[T](105, 750) }

// Exp returns e^x, within 1 ulp.
//
//granary:derivative expSlope
func Exp[T Float](x T) T {
	r, k, shifted := reduceLn2(clamp(x, -expLimit[T](), expLimit[T]()))
	return scale(expNearZero(FMA(-k, ln2Low[T](), r)), shifted)
}

// reduceLn2 returns the integer k nearest to x/ln 2, also shifted, and exactly
// x - k·T(ln 2).
func reduceLn2[T Float](x T) (r, k, shifted T) {
	shifted = FMA(x, math.Log2E, shifter[T]())
	k = shifted - shifter[T]()
	return FMA(-k, math.Ln2, x), k, shifted
}

func expNearZero[T Float](r T) T {
	return FMA(FMA(expCurve(r), r, 1), r, 1)
}

// reduceLn2Wide writes hi+lo as k·ln 2 + r + rLow, and returns k shifted.
func reduceLn2Wide[T Float](hi, lo T) (r, rLow, shifted T) {
	r, k, shifted := reduceLn2(hi)
	r, rLow = orderedSum(r, FMA(-k, ln2Low[T](), lo))
	return r, rLow, shifted
}

// expm1Plus returns e^(r+rLow) - 1 + a with little more than one rounding, for
// a reduced r, and a = 0 or |a| ≥ |r|.
func expm1Plus[T Float](r, rLow, a T) T {
	hi, lo := orderedSum(a, r)
	return hi + FMA(T(r*r), expCurve(r), FMA(rLow, r, rLow)+lo)
}

// Exp2 returns 2^x, within 1 ulp, and exactly for an integer x.
//
//granary:derivative exp2Slope
func Exp2[T Float](x T) T {
	limit := byWidth[T](160, 1100)
	x = clamp(x, -limit, limit)
	shifted := x + shifter[T]()
	f := x - (shifted - shifter[T]())
	r, rLow := exactProduct(f, math.Ln2)
	return scale(expm1Plus(r, FMA(f, ln2Low[T](), rLow), 1), shifted)
}

// Expm1 returns e^x - 1, within 1.5 ulps even when x is near zero.
//
//granary:derivative expm1Slope
func Expm1[T Float](x T) T {
	// Below the lower limit the result rounds to -1.
	r, rLow, shifted := reduceLn2Wide(clamp(x, byWidth[T](-18, -38), expLimit[T]()), 0)
	// e^x - 1 = 2^k·(e^r - 2^-k). Past k = 100, 2^-k is lost anyway.
	k := clamp(shifted-shifter[T](), -100, 100)
	y := scale(expm1Plus(r, rLow, 1-scale(1, shifter[T]()-k)), shifted)
	return Copysign(y, x)
}
