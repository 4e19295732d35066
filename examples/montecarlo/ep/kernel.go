// Package ep is the kernel EP of NASA's NAS Parallel Benchmarks (Frederickson,
// Bailey and Woo). It turns pairs of uniform random numbers into normal ones by
// the polar method, sums them, and counts them by size.
package ep

import (
	"math"

	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
)

//go:generate go tool kernelgen

const (
	// The generator is x = multiplier * x mod 2^46. With x in the top 46 bits of
	// a uint64, the modulus costs nothing.
	multiplier = 1220703125 // 5^13
	seed       = 271828183 << 18

	// pairsPerItem repays the jump to an item's first pair, and leaves a GPU enough items.
	pairsPerItem = 512
	groupLen     = 64
	// countBits holds any count of one item.
	countBits = 12
)

// A Tally sums some accepted pairs. Counts[k] is the number whose greater magnitude is in [k, k+1).
type Tally struct {
	SumX, SumY float64
	Counts     [10]int64
}

// Add returns the tally of a's pairs and b's.
func Add(a, b Tally) Tally {
	a.SumX += b.SumX
	a.SumY += b.SumY
	for k := range a.Counts {
		a.Counts[k] += b.Counts[k]
	}
	return a
}

// skip returns the generator's state after some pairs.
func skip(pairs int) uint64 {
	x, power := uint64(seed), uint64(multiplier*multiplier)
	for ; pairs > 0; pairs >>= 1 {
		if pairs&1 != 0 {
			x *= power
		}
		power *= power
	}
	return x
}

// centred maps a state to (-1, 1), exactly. It builds a float in [2, 4) from the
// bits, since most processors have no vector conversion from 64-bit integers.
func centred(x uint64) float64 { return math.Float64frombits(0x400<<52|x>>12) - 3 }

// Gaussians draws the pairs from first on, and writes a tally for each group.
//
//granary:kernel group=64
func Gaussians(t kernels.Thread, first int, tallies []Tally) {
	x := skip(first + t.X()*pairsPerItem)
	var sumX, sumY float64
	// Five counts are packed in each word. An array indexed by data would take
	// the loop out of SIMD lanes, and out of a GPU's registers.
	var low, high uint64
	for range pairsPerItem {
		u, v := centred(x*multiplier), centred(x*(multiplier*multiplier))
		x *= multiplier * multiplier
		// A rejected pair adds zeros, so that all lanes take one path.
		s := u*u + v*v
		f, one := math.Sqrt(-2*kmath.Log(s)/s), uint64(1)
		if s > 1 {
			f, one = 0, 0
		}
		u, v = u*f, v*f
		sumX, sumY = sumX+u, sumY+v
		size := max(math.Float64bits(math.Abs(u)), math.Float64bits(math.Abs(v)))
		k := math.Float64bits(math.Floor(math.Float64frombits(size))+0x1p52) & 15
		low += one << (k * countBits) // a shift past the word adds nothing
		high += one << ((k - 5) * countBits)
	}
	sumX, sumY = kernels.GroupSum(t, sumX), kernels.GroupSum(t, sumY)
	tally := &tallies[t.GroupX()]
	if t.Local() == 0 {
		tally.SumX, tally.SumY = sumX, sumY
	}
	for k := range uint64(5) {
		const mask = 1<<countBits - 1
		both := kernels.GroupSum(t, low>>(k*countBits)&mask|high>>(k*countBits)&mask<<32)
		if t.Local() == 0 {
			tally.Counts[k], tally.Counts[k+5] = int64(uint32(both)), int64(both>>32)
		}
	}
}
