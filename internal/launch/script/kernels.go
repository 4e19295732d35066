package script

import "github.com/granary/granary/kernels"

//go:generate go tool kernelgen

//granary:kernel
func move[W uint8 | uint32](t kernels.Thread, dst, src []W) { dst[t.X()] = src[t.X()] }

//granary:kernel
func spread[W uint8 | uint32](t kernels.Thread, dst []W, pattern [2]W) {
	dst[t.X()] = pattern[0]
	if t.X()&1 == 1 {
		dst[t.X()] = pattern[1]
	}
}
