package linalg

import (
	"math"
	"testing"
	"unsafe"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
)

func (c check) onGPU() bool { return c.device.Info().Features.Has(gpu.Accelerator) }

// Element returns one element of the product of a, with k columns, and b, as
// std.MatMul defines it.
func Element[T kernels.Number](a, b []T, k, row, column int) (sum T) {
	for i, x := range a[row*k:][:k] {
		switch y := b[i*(len(b)/k)+column]; {
		case !isFloat[T]():
			sum += x * y
		case unsafe.Sizeof(x) == 4:
			sum = T(kmath.FMA(float32(x), float32(y), float32(sum)))
		default:
			sum = T(math.FMA(float64(x), float64(y), float64(sum)))
		}
	}
	return sum
}

type shape struct{ m, n, k int }

// shapes has the empty, the thin, the deep, and those on both sides of a tile's edge.
func shapes(c check) []shape {
	all := []shape{
		{0, 0, 0}, {0, 4, 3}, {4, 0, 3}, {4, 3, 0}, {1, 1, 1}, {1, 300, 17}, {300, 1, 17},
		{6, 64, 8}, {64, 32, 16}, {65, 33, 7}, {13, 129, 9}, {7, 66, 2100},
		{19, 3, 40}, {2, 11, 40}, {4, 33, 40}, {17, 31, 9}, {17, 66, 1100},
	}
	for range 10 {
		all = append(all, shape{1 + c.IntN(100), 1 + c.IntN(140), 1 + c.IntN(30)})
	}
	return all
}

// multiplied returns what op makes of a and b, and what it should.
func multiplied[T kernels.Number](c check, op func(c, a, b std.Matrix[T]) kernels.Message, s shape, a, b []T) (got, want []T) {
	got, want = random[T](c, s.m*s.n), make([]T, s.m*s.n)
	if isFloat[T]() && len(got) > 0 {
		got[0] = T(math.NaN()) // it would show if the old value were read
	}
	for i := range want {
		want[i] = Element(a, b, s.k, i/s.n, i%s.n)
	}
	c.run(op(dense(s.m, s.n, got), dense(s.m, s.k, a), dense(s.k, s.n, b)))
	return got, want
}

// products tries, if large is set, a shape with a GPU's large tiles for each of its units too.
func products[T kernels.Number](c check, large bool) {
	all := shapes(c)
	if side := 128 * int(math.Sqrt(float64(c.device.Info().Units))); large {
		all = append(all, shape{side + 5, side + 71, 19})
	}
	for _, s := range all {
		got, want := multiplied(c, std.MatMul[T], s, random[T](c, s.m*s.k), random[T](c, s.k*s.n))
		same(c, s, got, want)
	}
}

// oddProducts has values that padding, a skipped zero or a flushed subnormal would change.
func oddProducts(c check) {
	inf := float32(math.Inf(1))
	odd := []float32{0, float32(math.Copysign(0, -1)), 1e-30, -1e-30, 1e-20, 3e38, inf, -inf, inf - inf}
	if !c.device.Info().Features.Has(gpu.Exact) {
		odd[4] = 1 // its square is subnormal
	}
	for _, kinds := range []int{4, 5, len(odd)} {
		s := shape{67, 70, 3}
		a, b := make([]float32, s.m*s.k), make([]float32, s.k*s.n)
		for _, values := range [][]float32{a, b} {
			for i := range values {
				values[i] = odd[c.IntN(kinds)]
			}
		}
		got, want := multiplied(c, std.MatMul[float32], s, a, b)
		same(c, "odd values", got, want)
	}
	squareOfView(c, std.MatMul[float32])
}

// whole returns small whole numbers, whose products and sums are exact in any order.
func whole[T kmath.Float](c check, n int) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = T(1 + c.IntN(19))
	}
	return values
}

// squareOfView multiplies a view by itself, into an unaligned view of the same
// buffer, from several goroutines.
func squareOfView[T kmath.Float](c check, op func(c, a, b std.Matrix[T]) kernels.Message) {
	const side, n, callers = 37, 37 * 37, 3
	want := whole[T](c, (1+callers)*(1+n)+1)
	buffer, err := memory.From(c.Context(), c.device, want)
	c.ok(err)
	defer func() { c.ok(buffer.Free()) }()
	view := func(i int) std.Matrix[T] {
		v, err := buffer.View(1+i*(1+n), (i+1)*(1+n))
		c.ok(err)
		return std.Matrix[T]{Rows: side, Columns: side, Values: v}
	}
	var calls errgroup.Group
	for caller := 1; caller <= callers; caller++ {
		square := op(view(caller), view(0), view(0))
		calls.Go(func() error { return c.device.Run(c.Context(), square) })
		for i := range n {
			want[1+caller*(1+n)+i] = Element(want[1:][:n], want[1:][:n], side, i/side, i%side)
		}
	}
	c.ok(calls.Wait())
	got := make([]T, len(want))
	c.ok(buffer.Read(c.Context(), got))
	same(c, "views", got, want)
}

// RunBLAS checks the vendor's library, which must be there.
func RunBLAS(t *testing.T, d *actors.Device) {
	t.Run("float32", on(d, libraryProducts[float32]))
	t.Run("float64", on(d, libraryProducts[float64]))
}

func libraryProducts[T kmath.Float](c check) {
	for _, s := range shapes(c) {
		got, want := multiplied(c, std.MatMulBLAS[T], s, whole[T](c, s.m*s.k), whole[T](c, s.k*s.n))
		same(c, s, got, want)
	}
	// Every bit of a factor counts, as it would not in TF32.
	s := shape{256, 256, 256}
	identity := make([]T, s.k*s.n)
	for i := range s.k {
		identity[i*s.n+i] = 1
	}
	a, got := random[T](c, s.m*s.k), make([]T, s.m*s.n)
	c.run(std.MatMulBLAS(dense(s.m, s.n, got), dense(s.m, s.k, a), dense(s.k, s.n, identity)))
	same(c, "times the identity", got, a)
	squareOfView(c, std.MatMulBLAS[T])
}
