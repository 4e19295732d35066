package query

import "github.com/granary/granary/kernels"

//go:generate go tool kernelgen

// A Group is the result for all the rows that have one key.
type Group[K, V kernels.Number] struct {
	Key   K
	Value V
}

//granary:func
func group[K, V kernels.Number](key K, value V) Group[K, V] { return Group[K, V]{key, value} }
