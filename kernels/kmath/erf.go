//nolint:unconvert // T(a*b) rounds the product, which stops Go from fusing it
package kmath

import "math"

// Erf returns the error function of x, within 1.5 ulps.
//
//granary:derivative erfSlope
func Erf[T Float](x T) T {
	a := Abs(x)
	y := 1 - erfcPositive(a)
	if a < 1 {
		y = FMA(a, erfCurve(T(a*a)), a)
	}
	return Copysign(y, x)
}

// Erfc returns 1 - Erf(x), within 5 ulps however small the result is.
//
//granary:derivative erfcSlope
func Erfc[T Float](x T) T {
	y := erfcPositive(Abs(x))
	if x < 0 {
		y = 2 - y
	}
	return y
}

// erfcPositive uses one formula, with one division, for every a ≥ 0: SIMD lanes
// would pay for each piece of a piecewise one.
func erfcPositive[T Float](a T) T {
	if zeroFrom := byWidth[T](10.1, 27.3); a > zeroFrom {
		a = zeroFrom
	}
	// Rounding a² would cost a² ulps in e^(-a²), so what it loses is put back.
	square, squareLow := exactProduct(a, a)
	r, k, shifted := reduceLn2(-square)
	gauss := expNearZero(r - FMA(k, ln2Low[T](), squareLow))
	d := erfcDenominator(a)
	return scale(gauss*(d/FMA(T(a*math.SqrtPi), d, erfcNumerator(a))), shifted)
}

// Erfinv returns the inverse of Erf, within 2 ulps.
//
//granary:derivative erfinvSlope
func Erfinv[T Float](x T) T { return erfInverse(x, FMA(-x, x, 1)) }

// Erfcinv returns the inverse of Erfc, within 2.5 ulps however small x is.
//
//granary:derivative erfcinvSlope
func Erfcinv[T Float](x T) T {
	x = clamp(x, -1, 3) // so that x+x is finite
	return erfInverse(1-x, FMA(-x, x, x+x))
}

// erfInverse returns erfinv(x), given rest = 1-x². The result is smooth in the logarithm of
// that (Giles, Approximating the erfinv function). Only |x| > 0.999 takes the branch.
func erfInverse[T Float](x, rest T) T {
	w := -Log(rest)
	y := FMA(x, math.SqrtPi/2, T(x*FMA(w, erfinvCurve(w-3.125), byWidth[T](-2.66232e-08, -3.8332932499128993e-17))))
	if w > 6.25 {
		root := Sqrt(w)
		y = FMA(root, erfinvTailCurve(Rsqrt(root)-0.4375), root)
	}
	if rest == 0 {
		y = inf[T]()
	}
	return Copysign(y, x)
}
