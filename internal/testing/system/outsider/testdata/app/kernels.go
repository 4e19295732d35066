package main

import (
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/ringkernel"
)

//go:generate go tool kernelgen

func collatz(n uint64) (steps int32) {
	for ; n > 1; steps++ {
		if n%2 == 0 {
			n /= 2
		} else {
			n = 3*n + 1
		}
	}
	return steps
}

//granary:kernel
func Steps(t kernels.Thread, first int, steps []int32) {
	steps[t.X()] = collatz(uint64(first + t.X()))
}

// Walked sums the steps of the numbers that a key has been sent.
//
//granary:ring
func Walked(_ ringkernel.Context, total *int64, n uint64) int64 {
	*total += int64(collatz(n))
	return *total
}
