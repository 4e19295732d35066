package main

import (
	"cmp"
	"math"
	"math/big"
	"slices"
)

// A Neighbour is a row of the base, and the exact square of its distance from a query.
type Neighbour struct {
	Row     int
	Squared *big.Float
}

// nearest returns the first k by distance and then by row. No two are equal in that
// order, so the result does not depend on how the rows were sharded.
func nearest(k int, all []Neighbour) []Neighbour {
	slices.SortFunc(all, func(a, b Neighbour) int { return cmp.Or(a.Squared.Cmp(b.Squared), a.Row-b.Row) })
	return all[:min(k, len(all))]
}

// exactBits holds any sum of squares of differences of float64s, whose bits lie
// between 2^1024 and 2^-1074. Only the bits that a number has cost time.
const exactBits = 2*(1025+1074) + 64

func squaredDistance(a, b []float64) *big.Float {
	exact := func() *big.Float { return new(big.Float).SetPrec(exactBits) }
	sum, next, gap, square := exact(), exact(), exact(), exact()
	var x, y big.Float
	for i := range a {
		if a[i] != b[i] {
			gap.Sub(x.SetFloat64(a[i]), y.SetFloat64(b[i]))
			sum, next = next.Add(sum, square.Mul(gap, gap)), sum
		}
	}
	return sum
}

func magnitude(values []float64) (largest float64) {
	for _, v := range values {
		largest = max(largest, math.Abs(v))
	}
	return largest
}

// scaleFor returns a power of two that brings a magnitude near 2^480. No sum of
// squares overflows from there, and as few squares as may be underflow.
func scaleFor(largest float64) float64 {
	_, exponent := math.Frexp(largest)
	return math.Ldexp(1, min(480-exponent, 1023))
}

// widen returns a bound on the estimate of every row that is truly no farther than
// one with this estimate. Either may be off by width+2 roundings, and by what
// underflows in each coordinate; the bound allows twice that.
func widen(estimate float64, width int) float64 {
	return estimate*(1+float64(width+4)*0x1p-51) + float64(width)*0x1p-1070
}
