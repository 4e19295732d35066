//nolint:unconvert // T(a*b) rounds the product, which stops Go from fusing it
package kmath

import (
	"math"
	"unsafe"
)

// Log returns the natural logarithm of x, within 1 ulp.
//
//granary:derivative logSlope
func Log[T Float](x T) T {
	m, k := split(x)
	return logEdges(x, logSum(k, m-1, T(k*ln2Low[T]())))
}

// logSum returns k·T(ln 2) + log(1+f) + small, for 1+f in [√½, √2].
func logSum[T Float](k, f, small T) T {
	return FMA(k, math.Ln2, f+logTail(f, small))
}

// logTail returns log(1+f) - f + small, for 1+f in [√½, √2].
func logTail[T Float](f, small T) T {
	if unsafe.Sizeof(f) == 4 {
		return FMA(T(f*f), T(logCurve32(float32(f))), small)
	}
	// A polynomial in f would be too long for float64. With s = f/(2+f),
	// log(1+f) = 2·atanh(s), and 2s = f - f²/2 + s·f²/2 keeps the error of the
	// division out of the two largest terms.
	s := f / (2 + f)
	v := T(s * s)
	half := T(0.5 * f)
	return FMA(-half, f, FMA(s, FMA(v, T(logCurve64(float64(v))), T(half*f)), small))
}

// logEdges returns y for a positive finite x, and otherwise any logarithm of x.
func logEdges[T Float](x, y T) T {
	if x == inf[T]() {
		y = x
	}
	if x < 0 || IsNaN(x) {
		y = nan[T]()
	}
	if x == 0 {
		y = -inf[T]()
	}
	return y
}

// Log2 returns the binary logarithm of x, within 1 ulp, and exactly for a power of two.
//
//granary:derivative log2Slope
func Log2[T Float](x T) T {
	return logBase(x, 1, 0, math.Log2E, byWidth[T](1.925963e-08, 2.0355273740931033e-17))
}

// Log10 returns the decimal logarithm of x, within 1 ulp, and exactly for a power of ten.
//
//granary:derivative log10Slope
func Log10[T Float](x T) T {
	return logBase(x,
		math.Ln2/math.Ln10, byWidth[T](-1.4320989e-08, -2.8037281277851704e-18),
		math.Log10E, byWidth[T](-1.010305e-08, 1.098319650216765e-17))
}

// logBase returns the logarithm of x, given those of 2 and e as two words each.
func logBase[T Float](x, of2, of2Low, ofE, ofELow T) T {
	m, k := split(x)
	f := m - 1
	l, lLow := orderedSum(f, logTail(f, 0))
	a, aLow := exactProduct(k, of2)
	b, bLow := exactProduct(l, ofE)
	hi, lo := orderedSum(a, b)
	lo += FMA(k, of2Low, aLow) + FMA(lLow, ofE, FMA(l, ofELow, bLow))
	return logEdges(x, hi+lo)
}

// Log1p returns log(1+x), within 1 ulp even when x is near zero.
//
//granary:derivative log1pSlope
func Log1p[T Float](x T) T {
	return Copysign(log1pScaled(x, 0), x)
}

// log1pScaled returns log((1+x)·2^n).
func log1pScaled[T Float](x, n T) T {
	u := 1 + x
	m, k := split(u)
	f, lost := m-1, (x-(u-1))/u // what rounding 1+x took from the logarithm
	if k == 0 {
		f, lost = x, 0
	}
	k += n
	return logEdges(u, logSum(k, f, FMA(k, ln2Low[T](), lost)))
}

// logWide returns log(x) as two words, about ten bits better than one, for finite x > 0.
func logWide[T Float](x T) (hi, lo T) {
	m, k := split(x)
	// log(m) = 2s + 2s³/3 + s⁵·curve, with s = f/(2+f). The first two terms need two words.
	f := m - 1
	d, dLow := orderedSum(2, f)
	inverse := 1 / d
	s := T(f * inverse)
	sLow := T(FMA(-s, dLow, FMA(-s, d, f)) * inverse)
	v, vLow := exactProduct(s, s)
	cube, cubeLow := exactProduct(v, s)
	cubeLow = FMA(vLow, s, cubeLow)
	third, thirdLow := exactProduct(cube, 2.0/3)
	thirdLow = FMA(cubeLow, 2.0/3, FMA(cube, byWidth[T](-1.9868216e-08, 3.700743415417188e-17), thirdLow))
	slope := FMA(v+v, 1+v, 2) // of 2·atanh at s
	rest := FMA(T(cube*v), atanhCurve(v), FMA(sLow, slope, thirdLow))
	l, lLow := orderedSum(s+s, third)

	a, aLow := exactProduct(k, math.Ln2)
	hi, lo = orderedSum(a, l)
	return orderedSum(hi, (lo+lLow+FMA(k, ln2Low[T](), aLow))+rest)
}
