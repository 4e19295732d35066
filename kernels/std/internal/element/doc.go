// Package element has the kernels that make, combine, move and count single elements.
// Those that move an element of any type take it as a number of words.
package element

//go:generate go tool kernelgen
