//nolint:unconvert // T(a*b) rounds the product, which stops Go from fusing it
package kmath

import (
	"math"
	"math/bits"
	"unsafe"
)

// halfPiLow is what rounding π/2 to T loses.
func halfPiLow[T Float]() T { return byWidth[T](-4.371139e-08, 6.123233995736766e-17) }

// Sin returns the sine of x radians, within 1 ulp for every x.
//
//granary:derivative sinSlope
func Sin[T Float](x T) T {
	sin, _ := Sincos(x)
	return sin
}

// Cos returns the cosine of x radians, within 1 ulp for every x.
//
//granary:derivative cosSlope
func Cos[T Float](x T) T {
	_, cos := Sincos(x)
	return cos
}

// Sincos returns Sin(x) and Cos(x), for the price of one.
//
//granary:derivative sincosSlope
func Sincos[T Float](x T) (sin, cos T) {
	sin, cos = sincosReduced(reduceHalfPi(Abs(x)))
	if negative(x) {
		sin = -sin
	}
	return sin, cos
}

func sincosReduced[T Float](r, rLow, shifted T) (sin, cos T) {
	s, sLow, c, cLow := sincosWide(r, rLow)
	sin, cos = s+sLow, c+cLow
	if hasBit(shifted, 1) {
		sin, cos = cos, -sin
	}
	if !hasBit(shifted, 2) { // the shifter has this bit set
		sin, cos = -sin, -cos
	}
	return sin, cos
}

// Tan returns the tangent of x radians, within 1 ulp for every x.
//
//granary:derivative tanSlope
func Tan[T Float](x T) T {
	r, rLow, shifted := reduceHalfPi(Abs(x))
	n, nLow, d, dLow := sincosWide(r, rLow)
	if hasBit(shifted, 1) {
		n, nLow, d, dLow = -d, -dLow, n, nLow
	}
	inverse := 1 / (d + dLow)
	q := T((n + nLow) * inverse)
	q = FMA(FMA(-q, dLow, FMA(-q, d, n)+nLow), inverse, q)
	if negative(x) {
		q = -q
	}
	return q
}

// sincosWide returns the sine and cosine of a reduced r+rLow, each as a sum yet to be rounded.
func sincosWide[T Float](r, rLow T) (sin, sinLow, cos, cosLow T) {
	v, vLow := exactProduct(r, r)
	cos = FMA(v, -0.5, 1)
	lost := FMA(vLow, -0.5, FMA(v, -0.5, 1-cos))
	cosLow = FMA(T(v*v), cosCurve(v), FMA(-r, rLow, lost))
	cube := FMA(v, r, T(vLow*r))
	return r, FMA(cube, sinCurve(v), T(rLow*cos)), cos, cosLow
}

// hasBit tests one of the low bits of a shifted integer.
func hasBit[T Float](shifted T, bit uint32) bool {
	if unsafe.Sizeof(shifted) == 4 {
		return math.Float32bits(float32(shifted))&bit != 0
	}
	return math.Float64bits(float64(shifted))&uint64(bit) != 0
}

// reduceHalfPi writes a ≥ 0 as k·π/2 + r + rLow with |r| about π/4 at most, and
// returns k (or k mod 4) shifted.
func reduceHalfPi[T Float](a T) (r, rLow, shifted T) {
	r, rLow, shifted = reduceModerate(a)
	if a > byWidth[T](0x1p16, 0x1p36) && a < inf[T]() {
		r, rLow, shifted = reduceHuge(a)
	}
	return r, rLow, shifted
}

// reduceModerate takes π/2 in three words.
func reduceModerate[T Float](a T) (r, rLow, shifted T) {
	shifted = FMA(a, 2/math.Pi, shifter[T]())
	k := shifted - shifter[T]()
	p, pLow := exactProduct(-k, halfPiLow[T]())
	r, rLow = orderedSum(FMA(-k, math.Pi/2, a), p)
	return r, rLow + FMA(-k, byWidth[T](-1.7151245e-15, -1.4973849048591698e-33), pLow), shifted
}

// twoOverPi is 2/π in binary, with the point after the first word.
var twoOverPi = [20]uint64{
	0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041,
	0xfe5163abdebbc561, 0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e,
	0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b,
	0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
	0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab,
}

// reduceHuge is Payne and Hanek's method. With a = m·2^e, the bits of 2/π above
// 2^(1-e) add only whole turns, and the next 192 give a·2/π mod 4 well enough
// even for the float that is closest to a multiple of π/2, about 2^-61 away.
func reduceHuge[T Float](a T) (r, rLow, shifted T) {
	var m, first uint64 // first is e+62, the index in the table of the first bit that counts
	if unsafe.Sizeof(a) == 4 {
		b := uint64(math.Float32bits(float32(a)))
		m, first = b&(1<<23-1)|1<<23, b>>23-(127+23-62)
	} else {
		b := math.Float64bits(float64(a))
		m, first = b&(1<<52-1)|1<<52, b>>52-(1023+52-62)
	}
	word, offset := min(first>>6, 16), first&63
	w0, w1, w2, w3 := twoOverPi[word], twoOverPi[word+1], twoOverPi[word+2], twoOverPi[word+3]
	carried, _ := bits.Mul64(m, funnel(w2, w3, offset))
	hi, lo := bits.Mul64(m, funnel(w1, w2, offset))
	lo, carry := bits.Add64(lo, carried, 0)
	hi += m*funnel(w0, w1, offset) + carry

	// hi:lo has the point after its second bit. Round it, and keep the size of the rest.
	quadrant := (hi + 1<<61) >> 62
	hi, lo = funnel(hi, lo, 2), lo<<2
	sign := T(1)
	if hi>>63 != 0 {
		hi, lo, sign = ^hi, ^lo, -1
	}
	zeros := uint64(bits.LeadingZeros64(hi))
	const quarterPi = 0xc90fdaa22168c235 // times 2^64
	radians, _ := bits.Mul64(funnel(hi, lo, zeros), quarterPi)

	// radians counts units of 2^-(63+zeros). Its top 24 bits are exact in either width.
	unit := T(math.Float32frombits(uint32(127-23-zeros)<<23)) * sign
	r, rLow = orderedSum(T(int64(radians>>40)), T(T(int64(radians&(1<<40-1)))*0x1p-40))
	return T(r * unit), T(rLow * unit), shifter[T]() + T(int32(quadrant))
}

// funnel returns the top word of hi:lo shifted left by n ≤ 64.
func funnel(hi, lo, n uint64) uint64 { return hi<<n | lo>>(64-n) }
