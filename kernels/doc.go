// Package kernels is the Go face of the kernel language.
//
// A kernel is a function that runs once for each index of a range:
//
//	//go:generate go tool kernelgen
//
//	//granary:kernel
//	func Saxpy(t kernels.Thread, a float32, x, y []float32) {
//		i := t.X()
//		y[i] += a * x[i]
//	}
//
// kernelgen checks it and writes a [Message] type, which any [Runner] takes:
//
//	err := device.Run(ctx, SaxpyMsg{Over: kernels.Range(n), A: 2, X: memory.Host(x), Y: y})
//
// A kernel stays ordinary Go, which a test may call with a [Thread] from [At].
package kernels

import (
	"embed"

	"github.com/granary/granary/internal/compiler/library"
)

// The compiler knows the rest of this package by name.
//
//go:embed collective.go gradient.go matrix.go subgroup.go
var source embed.FS

func init() { library.Register("github.com/granary/granary/kernels", source) }
