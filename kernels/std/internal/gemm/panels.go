package gemm

import (
	"unsafe"

	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
)

// Shape says that a has M rows of K, b has K rows of N, and c has M rows of N.
type Shape struct{ M, N, K int }

// mulAdd is one link of an element's chain. For floats it rounds once.
func mulAdd[T kernels.Number](x, y, sum T) T {
	switch half := T(1) / 2; {
	case half == 0:
		return x*y + sum
	case unsafe.Sizeof(x) == 4:
		return T(kmath.FMA(float32(x), float32(y), float32(sum)))
	}
	return T(kmath.FMA(float64(x), float64(y), float64(sum)))
}

// Plain computes one element, over the range N by M. It defines the order that
// the other kernels keep.
//
//granary:kernel
func Plain[T kernels.Number](t kernels.Thread, s Shape, a, b, c []T) {
	var sum T
	for k, x := range a[t.Y()*s.K:][:s.K] {
		sum = mulAdd(x, b[k*s.N+t.X()], sum)
	}
	c[t.Y()*s.N+t.X()] = sum
}

// PanelRows is the number of rows that a work-item of Panels computes. Six rows
// of two or four vectors, with their operands, fill 16 or 32 registers.
const PanelRows = 6

// Pack copies rows of b, from row first on, into panels that are as wide as the
// range: its axes are a panel's columns, the panels and the rows. Walking down
// a column of b itself would use a few of the cache's sets, and a page a step.
//
//granary:kernel
func Pack[T kernels.Number](t kernels.Thread, s Shape, first int, b, panels []T) {
	var v T
	if column := t.Y()*t.SizeX() + t.X(); column < s.N {
		v = b[(first+t.Z())*s.N+column]
	}
	panels[(t.Y()*t.SizeZ()+t.Z())*t.SizeX()+t.X()] = v
}

// Panels takes the chains of c through the depth rows of b that Pack has copied.
// The range's axes are a panel's columns, blocks of PanelRows rows, and the panels.
//
//granary:kernel
func Panels[T kernels.Number](t kernels.Thread, s Shape, first, depth int, a, panels, c []T) {
	column := t.Z()*t.SizeX() + t.X()
	// A block at the edge computes the last row several times.
	row := func(i int) int { return min(t.Y()*PanelRows+i, s.M-1) }
	var sums [PanelRows]T
	if first > 0 && column < s.N {
		for i := range sums {
			sums[i] = c[row(i)*s.N+column]
		}
	}
	for k := range depth {
		y := panels[(t.Z()*depth+k)*t.SizeX()+t.X()]
		for i := range sums {
			sums[i] = mulAdd(a[row(i)*s.K+first+k], y, sums[i])
		}
	}
	if column < s.N {
		for i := range sums {
			c[row(i)*s.N+column] = sums[i]
		}
	}
}
