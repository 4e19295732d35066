package jobs_test

import "github.com/granary/granary/kernels"

// Harmonic adds 1/i to each element, so a run that counted twice would show.
//
//granary:kernel
func Harmonic(t kernels.Thread, first int, terms []float64) {
	terms[t.X()] += 1 / float64(first+t.X()+1)
}

// Spin runs until it is stopped, given an odd number.
//
//granary:kernel
func Spin(t kernels.Thread, odd []uint64) {
	x := odd[t.X()]
	for x != 0 {
		x = x*x*3 + x*2
	}
	odd[t.X()] = x
}

//granary:func
func Twice(x float64) float64 { return 2 * x }

//granary:func
func Exceeds(x, limit float64) bool { return x > limit }
