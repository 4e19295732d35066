package fold

import "github.com/granary/granary/kernels"

//go:generate go tool kernelgen

// The ways to combine two numbers.
const (
	Sum = iota
	Min
	Max
)

// A Number is what an all-reduce takes.
type Number interface {
	int32 | int64 | int | uint32 | uint64 | float32 | float64
}

// Pairs combines every other row of left with the same row of right.
//
//granary:kernel
func Pairs[T Number](t kernels.Thread, how int32, width int, to, left, right []T) {
	at := t.Y()*width + t.X()
	a, b := left[at+t.Y()*width], right[at+t.Y()*width]
	switch how {
	case Sum:
		to[at] = a + b
	case Min:
		to[at] = min(a, b)
	default:
		to[at] = max(a, b)
	}
}
