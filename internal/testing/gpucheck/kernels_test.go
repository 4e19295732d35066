package gpucheck_test

import "github.com/granary/granary/kernels"

//go:generate go tool kernelgen

//granary:kernel
func mark(t kernels.Thread, out []int32) { out[t.Y()*t.SizeX()+t.X()] += int32(1 + t.X()) }

// With a table of 64, readMasked's index is in range for the first and last of a
// thread's four work-items, and not for the two between.
//
//granary:kernel
func readMasked(t kernels.Thread, table, out []int32) { out[t.X()] = table[(t.X()+32)&64] }
