// Package blas binds the matrix products of OpenBLAS and cuBLAS at run time.
//
// A product reaches a driver as a raw kernel in Dialect, so that its buffers are
// held and its failures supervised as those of any launch.
package blas

import (
	"fmt"
	"math"

	"github.com/granary/granary/gpu"
)

// Dialect marks a gpu.Code that has no source, and stands for the library's product.
const Dialect gpu.Dialect = "blas"

// MaxSide bounds each side of a matrix: the libraries take C ints.
const MaxSide = math.MaxInt32

// Shape says that a has M rows of K, b has K rows of N, and c has M rows of N.
// None is 0.
type Shape struct{ M, N, K int32 }

// Code describes c = a b for floats of that many bytes. It runs over one
// work-item, and its arguments are a Shape, a, b and c.
func Code(size int) gpu.Code {
	operand := gpu.Param{Slice: true, Size: size, Read: true}
	return gpu.Code{
		Name: Name(size), Raw: &gpu.Raw{Dialect: Dialect},
		Params: []gpu.Param{{Size: 12}, operand, operand, {Slice: true, Size: size, Written: true}},
	}
}

// Name is that of the Code for floats of that many bytes.
func Name(size int) string { return fmt.Sprint("gemm", 8*size) }

// Is reports whether a Code is one that this package made.
func Is(code *gpu.Code) bool { return code.Raw != nil && code.Raw.Dialect == Dialect }

// scalars returns the factors of the product and of c's old value, 1 and 0, in the
// low bytes of a word. With 0 the libraries do not read c.
func scalars(size int) *[2]uint64 {
	if size == 4 {
		return &[2]uint64{uint64(math.Float32bits(1))}
	}
	return &[2]uint64{math.Float64bits(1)}
}
