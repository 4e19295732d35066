package matrix

import (
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
)

// Shorten takes the sum, or else the greatest, of every SizeX-th element in a
// block of span elements. The blocks lie along y. Neighbours so read neighbours,
// whichever axis is being shortened.
//
//granary:kernel
func Shorten[T kmath.Float](t kernels.Thread, sum bool, span int, dst, src []T) {
	first := t.Y()*span + t.X()
	v := src[first]
	for at := t.SizeX(); at < span; at += t.SizeX() {
		if at+t.X() < span {
			if x := src[first+at]; sum {
				v += x
			} else {
				v = max(v, x)
			}
		}
	}
	dst[t.Y()*t.SizeX()+t.X()] = v
}

// locate returns a work-item's element, and the value of the line that it is on.
// Lines run along x if they are the last axis, and otherwise along y.
func locate[T kmath.Float](t kernels.Thread, last bool, lines []T) (i int, v T) {
	i = (t.Z()*t.SizeY()+t.Y())*t.SizeX() + t.X()
	if last {
		return i, lines[t.Y()]
	}
	return i, lines[t.Z()*t.SizeX()+t.X()]
}

// Exponentials cannot overflow, since each is taken from its line's peak.
//
//granary:kernel
func Exponentials[T kmath.Float](t kernels.Thread, last bool, dst, src, peaks []T) {
	i, peak := locate(t, last, peaks)
	dst[i] = kmath.Exp(src[i] - peak)
}

// Normalise divides each element by its line's sum.
//
//granary:kernel
func Normalise[T kmath.Float](t kernels.Thread, last bool, dst, sums []T) {
	i, sum := locate(t, last, sums)
	dst[i] /= sum
}
