package element

import "github.com/granary/granary/kernels"

// Add adds two slices.
//
//granary:kernel
func Add[T kernels.Number](t kernels.Thread, dst, x, y []T) { dst[t.X()] = x[t.X()] + y[t.X()] }

// Sub takes y from x.
//
//granary:kernel
func Sub[T kernels.Number](t kernels.Thread, dst, x, y []T) { dst[t.X()] = x[t.X()] - y[t.X()] }

// Mul multiplies two slices.
//
//granary:kernel
func Mul[T kernels.Number](t kernels.Thread, dst, x, y []T) { dst[t.X()] = x[t.X()] * y[t.X()] }

// Div divides x by y.
//
//granary:kernel
func Div[T kernels.Number](t kernels.Thread, dst, x, y []T) { dst[t.X()] = x[t.X()] / y[t.X()] }

// Scale multiplies a slice by a number.
//
//granary:kernel
func Scale[T kernels.Number](t kernels.Thread, dst, x []T, factor T) { dst[t.X()] = x[t.X()] * factor }

// Sequence counts from first in steps.
//
//granary:kernel
func Sequence[T kernels.Number](t kernels.Thread, dst []T, first, step T) {
	dst[t.X()] = first + T(T(t.X())*step) //nolint:unconvert // it rounds, which keeps Go from fusing
}
