// Package gemm has the kernels of matrix multiply.
//
// Each element of the product is one chain of fused multiply-adds, from zero and
// by rising k. Tilings differ only in which chains run side by side, so all give
// the same bits. Only the kernel for tensor cores has its own.
package gemm

//go:generate go tool kernelgen
