//nolint:unconvert // T(a*b) rounds the product, which stops Go from fusing it
package kmath

import "unsafe"

// Pow returns x^y, within 1 ulp, with the special cases of math.Pow. A power
// that T can hold, such as Pow(10, 15), is exact.
//
//granary:derivative powSlope
func Pow[T Float](x, y T) T {
	a := Abs(x)
	l, lLow := logWide(a)
	e, eLow := exactProduct(y, logEdges(a, l))
	eLow = FMA(y, lLow, eLow)
	if Abs(e) > expLimit[T]() {
		e, eLow = Copysign(expLimit[T](), e), 0
	}
	r, rLow, shifted := reduceLn2Wide(e, eLow)
	p := scale(expm1Plus(r, rLow, 1), shifted)

	if a == 1 && !IsNaN(y) { // even for an infinite y
		p = 1
	}
	whole, half := Trunc(y) == y, T(y*0.5)
	if whole && Trunc(half) != half {
		p = Copysign(p, x)
	}
	if !whole && x < 0 && finite(x) {
		p = nan[T]()
	}
	if y == 0 || x == 1 {
		p = 1
	}
	return p
}

// Rsqrt returns 1/√x, within 1.5 ulps. It is a square root and a division,
// because the estimates in hardware differ from one device to the next.
func Rsqrt[T Float](x T) T { return 1 / Sqrt(x) }

// Cbrt returns the cube root of x, within 1 ulp, and exactly for a perfect cube.
//
//granary:derivative cbrtSlope
func Cbrt[T Float](x T) T {
	m, k := split(Abs(x))
	shifted := FMA(k, 1.0/3, shifter[T]())
	left := FMA(shifted-shifter[T](), -3, k) // -1, 0 or 1
	y := cbrtGuess(m)
	if left > 0 {
		m, y = m+m, T(y*1.2599210498948732)
	}
	if left < 0 {
		m, y = T(m*0.5), T(y*0.7937005259840998)
	}
	y = cbrtStep(y, m)
	if unsafe.Sizeof(x) == 8 {
		y = cbrtStep(y, m)
	}
	y = Copysign(scale(y, shifted), x)
	if x == 0 || !finite(x) {
		y = x
	}
	return y
}

// cbrtStep doubles the right bits in y, the cube root of m, by Newton's method.
func cbrtStep[T Float](y, m T) T {
	square, squareLow := exactProduct(y, y)
	return y + FMA(-squareLow, y, FMA(-square, y, m))/(3*square)
}

// Hypot returns √(p² + q²), within 1.5 ulps, with no needless overflow or underflow.
//
//granary:derivative hypotSlope
func Hypot[T Float](p, q T) T {
	small, large := ordered(Abs(p), Abs(q))
	in, out := T(1), T(1)
	if large > byWidth[T](0x1p50, 0x1p500) {
		in, out = byWidth[T](0x1p-70, 0x1p-600), byWidth[T](0x1p70, 0x1p600)
	}
	if large < byWidth[T](0x1p-50, 0x1p-500) {
		in, out = byWidth[T](0x1p100, 0x1p600), byWidth[T](0x1p-100, 0x1p-600)
	}
	small, large = T(small*in), T(large*in)
	h := T(Sqrt(FMA(large, large, T(small*small))) * out)
	if Abs(p) == inf[T]() || Abs(q) == inf[T]() { // even beside NaN
		h = inf[T]()
	}
	return h
}

// ordered returns a and b, the lesser first. It keeps a NaN, in either place.
func ordered[T Float](a, b T) (lesser, greater T) {
	if a > b {
		a, b = b, a
	}
	return a, b
}
