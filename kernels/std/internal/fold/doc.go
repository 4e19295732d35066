// Package fold has the kernels that reduce and scan. Each comes in two forms that
// combine in the same order: one for a group on a GPU, and one, named Alone, in
// which a work-item has a whole tile.
package fold

//go:generate go tool kernelgen
