package telemetry_test

import (
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/ringkernel"
)

//go:generate go tool kernelgen

//granary:kernel
func Double(t kernels.Thread, x []float32) { x[t.X()] *= 2 }

//granary:ring
func Tally(_ ringkernel.Context, sum *int64, n int64) int64 {
	*sum += 1000 / n
	return *sum
}

var echoes = ringkernel.NewOutput[int64]("echoes")

//granary:ring
func Echo(c ringkernel.Context, sum *int64, n int64) int64 {
	*sum += 1000 / n
	echoes.Publish(c, n)
	return *sum
}
