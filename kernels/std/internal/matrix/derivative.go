package matrix

import (
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
)

// Spread fills each row of dst, or else each column, with its element of src.
//
//granary:kernel
func Spread[T kernels.Number](t kernels.Thread, rows bool, dst, src []T) {
	if i := t.Y()*t.SizeX() + t.X(); rows {
		dst[i] = src[t.Y()]
	} else {
		dst[i] = src[t.X()]
	}
}

// SoftmaxSlope takes the results y of a softmax, and the sum of y·d along each line.
//
//granary:kernel
func SoftmaxSlope[T kmath.Float](t kernels.Thread, last bool, dst, y, d, sums []T) {
	i, sum := locate(t, last, sums)
	dst[i] = y[i] * (d[i] - sum)
}
