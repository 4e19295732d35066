//nolint:unconvert // T(a*b) rounds the product, which stops Go from fusing it
package kmath

import "math"

// Gamma returns Γ(x), within 1 ulp. A factorial that T can hold is exact.
//
//granary:derivative gammaSlope
func Gamma[T Float](x T) T {
	hi, lo, sign := logGammaWide(x)
	if Abs(hi) > expLimit[T]() || IsNaN(hi) { // NaN if it overflowed on the way
		hi, lo = Copysign(expLimit[T](), x), 0
	}
	r, rLow, shifted := reduceLn2Wide(hi, lo)
	y := scale(expm1Plus(r, rLow, 1), shifted) * sign
	if x == 0 {
		y = Copysign(inf[T](), x)
	}
	if x < 0 && Floor(x) == x || IsNaN(x) {
		y = nan[T]()
	}
	return y
}

// Lgamma returns log |Γ(x)|, within 2.5 ulps, and the sign of Γ(x). Below x = -2, where it
// crosses zero again and again, a result under 1 is within 2 ulps of 1.
//
//granary:derivative lgammaSlope
func Lgamma[T Float](x T) (lgamma T, sign int) {
	y, _, signed := logGammaWide(x)
	if signed < 0 {
		sign = -2
	}
	if x <= 0 && Floor(x) == x || IsNaN(y) {
		y, sign = inf[T](), 0
	}
	if !finite(x) {
		y = x
	}
	return y, sign + 1
}

// logGammaWide returns log |Γ(x)| as two words, and the sign of Γ(x), for a finite x that is no pole.
func logGammaWide[T Float](x T) (hi, lo, sign T) {
	reflected, a := x < -0.5, x
	if reflected {
		a = -x
	}
	hi, lo = logGammaRight(a)
	if reflected { // Γ(-a)·Γ(a) = -π / (a·sin πa)
		sin, sinLow := sinPiWide(a)
		w, wLow := exactProduct(a, sin)
		l, lLow := logOfWide(w, FMA(a, sinLow, wLow))
		hi, lo = wideSum(-hi, -lo, -l, -lLow)
		hi, lo = wideSum(hi, lo, 1.14472988584940017414342735135, byWidth[T](3.317301e-08, 1.0265951162707826e-17)) // log π
	}
	sign = 1
	if half := T(Floor(x) * 0.5); x < 0 && Floor(half) != half {
		sign = -1
	}
	return hi, lo, sign
}

// logGammaRight returns log |Γ(a)| as two words, for a ≥ -½. Both of its formulas have the
// form times·log(of) + rest, so that SIMD lanes pay for one logarithm.
func logGammaRight[T Float](a T) (hi, lo T) {
	// Γ(a) = Γ(2+v)·(a-1)·(a-2)·…·(2+v) for a = n+v, and below n = 2 it divides.
	n := RoundToEven(a)
	v := a - n
	of, ofLow, times := T(1), T(0), T(1)
	of, ofLow = timesFrom(3, n, of, ofLow, a-1)
	of, ofLow = timesFrom(4, n, of, ofLow, a-2)
	of, ofLow = timesFrom(5, n, of, ofLow, a-3)
	of, ofLow = timesFrom(6, n, of, ofLow, a-4)
	if n < 2 {
		of, times = a, -1
	}
	if n < 1 {
		of = FMA(a, a, a)
		of, ofLow = Abs(of), T(FMA(a, a, a-of)*Copysign(1, a))
	}
	const slope = 0.422784335098467139393487909918 // 1-γ
	rest, restLow := exactProduct(v, slope)
	restLow = FMA(v, FMA(v, logGammaCurve(v), byWidth[T](6.637774e-09, 4.942915152430645e-18)), restLow)

	// Stirling: log Γ(a) = (a-½)·(log a - 1) + log √2π - ½ + curve/a.
	less := T(0)
	if a > 6.5 {
		inverse := 1 / a
		of, ofLow, times, less = a, 0, a-0.5, 1
		rest = 0.418938533204672741780329736406
		restLow = FMA(inverse, stirlingCurve(T(inverse*inverse)), byWidth[T](-1.4168145e-08, 1.6728209650585413e-17))
	}
	l, lLow := logOfWide(of, ofLow)
	hi, lo = exactProduct(times, l-less)
	return wideSum(hi, FMA(times, lLow, lo), rest, restLow)
}

// timesFrom multiplies hi+lo by a factor if n is at least first.
func timesFrom[T Float](first, n, hi, lo, factor T) (T, T) {
	if n < first {
		factor = 1
	}
	hi, lost := exactProduct(hi, factor)
	return hi, FMA(lo, factor, lost)
}

// logOfWide returns log(x+xLow) as two words.
func logOfWide[T Float](x, xLow T) (hi, lo T) {
	hi, lo = logWide(x)
	return hi, lo + xLow/x
}

// wideSum adds two numbers of two words each, whichever is the larger.
func wideSum[T Float](a, aLow, b, bLow T) (hi, lo T) {
	hi = a + b
	bPart := hi - a
	return orderedSum(hi, ((a-(hi-bPart))+(b-bPart)+aLow)+bLow)
}

// sinPiWide returns |sin πa| as two words.
func sinPiWide[T Float](a T) (hi, lo T) {
	turn := Abs(a - RoundToEven(a))
	steep := turn <= 0.25
	if !steep {
		turn = 0.5 - turn
	}
	r, rLow := exactProduct(turn, math.Pi)
	hi, lo, cos, cosLow := sincosWide(r, FMA(turn+turn, halfPiLow[T](), rLow))
	if !steep {
		hi, lo = cos, cosLow
	}
	return orderedSum(hi, lo)
}
