// Package matrix has the kernels that transpose, multiply by a sparse matrix and
// take a softmax.
package matrix

//go:generate go tool kernelgen
