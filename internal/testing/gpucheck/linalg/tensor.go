package linalg

import (
	"errors"
	"math"
	"strconv"
	"testing"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/kernels/kmath"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
)

type half interface {
	kmath.Float16 | kmath.BFloat16
	Float32() float32
}

// RunTensor checks std.MatMulTensor, or that a device without such cores refuses it.
func RunTensor(t *testing.T, d *actors.Device) {
	if capability, _ := strconv.ParseFloat(d.Info().Capability, 64); d.Info().Backend != "cuda" || capability < 8 {
		on(d, noTensorCores)(t)
		return
	}
	// The shapes have k within a slab, at its end, and past a whole turn of the stages. Some have
	// aligned rows, and some have more tiles down than a band.
	t.Run("float16", on(d, func(c check) {
		tensorProducts(c, kmath.ToFloat16[float64], shape{0, 4, 3}, shape{4, 3, 0}, shape{1, 1, 1}, shape{130, 136, 200}, shape{1030, 130, 3}, shape{67, 33, 133})
		tensorViews(c)
	}))
	t.Run("bfloat16", on(d, func(c check) { tensorProducts(c, kmath.ToBFloat16[float64], shape{100, 72, 256}, shape{9, 8, 32}) }))
}

func noTensorCores(c check) {
	for _, k := range []int{0, 1} {
		got, ones := []float32{7}, make([]kmath.Float16, k)
		c.fails(std.MatMulTensor(dense(1, 1, got), dense(1, k, ones), dense(k, 1, ones)), errors.ErrUnsupported, "use std.MatMul")
		same(c, "a refused product", got, []float32{7})
	}
}

// TensorElement returns one element of the product of a, with k columns, and b, and how far
// from it the manual says that tensor cores may be.
func TensorElement[T half](a, b []T, k, row, column int) (sum, bound float64) {
	for i, x := range a[row*k:][:k] {
		term := float64(x.Float32()) * float64(b[i*(len(b)/k)+column].Float32())
		sum, bound = sum+term, bound+math.Abs(term)
	}
	return sum, bound * float64(k+16) * 0x1p-22
}

// tensorProducts puts an infinity at the start of a's last row, which padding must not spread to the row before.
func tensorProducts[T half](c check, narrow func(float64) T, shapes ...shape) {
	for _, s := range shapes {
		values, got := make([]T, (s.m+s.n)*s.k), random[float32](c, s.m*s.n)
		for i := range values {
			values[i] = narrow(c.NormFloat64())
		}
		a, b := values[:s.m*s.k], values[s.m*s.k:]
		if s.m > 1 && s.k > 0 {
			a[(s.m-1)*s.k] = narrow(math.Inf(1))
		}
		c.run(std.MatMulTensor(dense(s.m, s.n, got), dense(s.m, s.k, a), dense(s.k, s.n, b)))
		for i, g := range got {
			want, bound := TensorElement(a, b, s.k, i/s.n, i%s.n)
			if !alike(float64(g), want) && (math.IsInf(bound, 0) || !(math.Abs(float64(g)-want) <= bound)) {
				c.Fatalf("%v: element %d is %v, want %v within %v", s, i, g, want, bound)
			}
		}
	}
}

// tensorViews has shapes that would be aligned, in views that are not. Nothing beside the result may change.
func tensorViews(c check) {
	const side, n = 40, 40 * 40
	values, want := make([]kmath.Float16, 1+n), random[float32](c, n+2)
	for i, v := range whole[float32](c, 1+n) {
		values[i] = kmath.ToFloat16(v)
	}
	in, err := memory.From(c.Context(), c.device, values)
	c.ok(err)
	out, err := memory.From(c.Context(), c.device, want)
	c.ok(err)
	defer func() { c.ok(errors.Join(in.Free(), out.Free())) }()
	factor, err := in.View(1, 1+n)
	c.ok(err)
	square, err := out.View(1, 1+n)
	c.ok(err)
	a := std.Matrix[kmath.Float16]{Rows: side, Columns: side, Values: factor}
	c.run(std.MatMulTensor(std.Matrix[float32]{Rows: side, Columns: side, Values: square}, a, a))
	for i := range n {
		sum, _ := TensorElement(values[1:], values[1:], side, i/side, i%side)
		want[1+i] = float32(sum)
	}
	got := make([]float32, len(want))
	c.ok(out.Read(c.Context(), got))
	same(c, "views", got, want)
}
