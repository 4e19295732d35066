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

//granary:kernel
func Heat(t kernels.Thread, u, next []float64) {
	i := t.X() + 1
	next[i] = u[i] + (u[i-1]+u[i+1]-2*u[i])/4
}

//granary:kernel
func Level(t kernels.Thread, total, u []float64) { u[t.X()] -= total[0] / 4096 }

// Count faults at its limit.
//
//granary:kernel
func Count(t kernels.Thread, limit float64, n []float64) {
	if n[t.X()]++; n[t.X()] == limit {
		panic("far enough")
	}
}
