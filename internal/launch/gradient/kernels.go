package gradient

import (
	"math"
	"unsafe"

	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
)

//go:generate go tool kernelgen

// These kernels see a slice as floats of one width. mine says which of those in an element really are such.

// narrow adds up each row of from, whose length is stride, into a shorter row of to.
//
//granary:kernel
func narrow[T kmath.Float](t kernels.Thread, stride int, to, from []T) {
	var sum T
	for k := range (stride + t.SizeX() - 1) / t.SizeX() {
		if i := k*t.SizeX() + t.X(); i < stride {
			sum += from[t.Y()*stride+i]
		}
	}
	to[t.Y()*t.SizeX()+t.X()] = sum
}

// total adds each row of from to a float of to.
//
//granary:kernel
func total[T kmath.Float](t kernels.Thread, stride int, mine []bool, to, from []T) {
	var sum T
	for k := range stride {
		sum += from[t.X()*stride+k]
	}
	if len(mine) == 1 || mine[t.X()%len(mine)] {
		to[t.X()] += sum
	}
}

// settle rounds the exact sums that derive.Peaks and derive.Limbs describe, and adds them to to.
//
//granary:kernel
func settle[T kmath.Float](t kernels.Thread, cellsEach int, mine []bool, to []T, peaks []int32, limbs [][3]int64) {
	peak, limb := int(peaks[t.X()*cellsEach]), limbs[t.X()*cellsEach]
	if peak == 0 || !mine[t.X()%len(mine)] {
		return
	}
	bias := 1023
	if unsafe.Sizeof(to[0]) == 4 {
		bias = 127
	}
	const mask = 1<<24 - 1
	middle := limb[1] + limb[2]>>24
	high, low := limb[0]+middle>>24, (middle&mask)<<24|limb[2]&mask
	sum := kmath.FMA(T(high), 0x1p48, T(low))
	if -1<<14 < high && high < 1<<14 { // the two may nearly cancel
		sum = T(high<<48 + low)
	}
	if sum = kmath.Ldexp(sum, peak-bias-71); peak == 2*bias+1 {
		sum = 0
		if limb[0] != 0 {
			sum += T(math.Inf(1))
		}
		if limb[1] != 0 {
			sum -= T(math.Inf(1))
		}
	}
	to[t.X()] += sum
}
