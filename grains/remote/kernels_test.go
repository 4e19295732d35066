package remote_test

import "github.com/granary/granary/kernels"

//granary:kernel
func Spin(_ kernels.Thread, n []int) {
	for {
		kernels.AtomicAdd(&n[0], 1)
	}
}

//granary:kernel
func Shift(t kernels.Thread, from, to []int32) { to[t.X()] = from[t.X()] + 1 }

//granary:func
func Square(x int64) int64 { return x * x }
