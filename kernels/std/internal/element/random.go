package element

import (
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
)

// Uniform draws from [0, 1).
//
//granary:kernel
func Uniform[T kmath.Float](t kernels.Thread, dst []T, seed, first uint64) {
	dst[t.X()] = kmath.Uniform[T](seed, first+uint64(t.X()))
}

// Normal draws from the standard normal distribution.
//
//granary:kernel
func Normal[T kmath.Float](t kernels.Thread, dst []T, seed, first uint64) {
	dst[t.X()] = kmath.Normal[T](seed, first+uint64(t.X()))
}

// Bits draws from all values of an integer type.
//
//granary:kernel
func Bits[T Integer](t kernels.Thread, dst []T, seed, first uint64) {
	counter := first + uint64(t.X())
	w := kmath.Philox([4]uint32{uint32(counter), uint32(counter >> 32)}, [2]uint32{uint32(seed), uint32(seed >> 32)})
	dst[t.X()] = T(uint64(w[1])<<32 | uint64(w[0]))
}
