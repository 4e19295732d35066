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

// Pairs combines every other row of left with the same row of right. Rows of one number run along X.
//
//granary:kernel
func Pairs[T Number](t kernels.Thread, how int32, width int, to, left, right []T) {
	if width == 1 {
		to[t.X()] = combine(how, left[2*t.X()], right[2*t.X()])
		return
	}
	row := t.Y() * width
	to[row+t.X()] = combine(how, left[2*row+t.X()], right[2*row+t.X()])
}

func combine[T Number](how int32, a, b T) T {
	switch how {
	case Sum:
		return a + b
	case Min:
		return min(a, b)
	}
	return max(a, b)
}
