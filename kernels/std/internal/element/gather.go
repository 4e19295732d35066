package element

import "github.com/granary/granary/kernels"

// Integer is any integer type that kernels have.
type Integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// assign copies element i of x to element j of dst.
func assign[W kernels.Number](dst []W, j int, x []W, i, width int) {
	if width == 1 {
		dst[j] = x[i]
		return
	}
	for w := range width {
		dst[j*width+w] = x[i*width+w]
	}
}

// Gather sets element i of dst to element indexes[i] of the n in x.
//
//granary:kernel
func Gather[W kernels.Number, I Integer](t kernels.Thread, width, n int, dst, x []W, indexes []I) {
	i := indexes[t.X()]
	_ = x[:n][i] // a fault gives the index and length in elements, not words
	assign(dst, t.X(), x, int(i), width)
}

// Claim leaves in dst, for each element, the last position that names it, plus 1.
//
//granary:kernel
func Claim[I Integer](t kernels.Thread, dst []uint32, indexes []I) {
	kernels.AtomicMax(&dst[indexes[t.X()]], uint32(t.X()+1))
}

// Scatter copies the elements that own their places.
//
//granary:kernel
func Scatter[W kernels.Number, I Integer](t kernels.Thread, width int, dst, x []W, indexes []I, owners []uint32) {
	if j := indexes[t.X()]; owners[j] == uint32(t.X()+1) {
		assign(dst, int(j), x, t.X(), width)
	}
}

// ScatterAlone is one work-item that copies all in order. On a CPU that beats an
// atomic for each. It looks at every index before it writes.
//
//granary:kernel group=1
func ScatterAlone[W kernels.Number, I Integer](_ kernels.Thread, width, n int, dst, x []W, indexes []I) {
	for _, j := range indexes {
		_ = dst[:n][j]
	}
	for i, j := range indexes {
		assign(dst, int(j), x, i, width)
	}
}
