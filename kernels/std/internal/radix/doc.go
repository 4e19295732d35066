// Package radix has the kernels that order keys: the passes of a radix sort, and
// what selects, groups and joins by that order.
package radix

//go:generate go tool kernelgen
