// Package linalg checks the linear algebra of package std against plain Go, on any
// device. The tests of std run it, and so does the GPU bundle.
package linalg

import (
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
)

// Run checks everything but the vendor's library.
func Run(t *testing.T, d *actors.Device) {
	t.Run("transpose", on(d, func(c check) { transposes[float32](c); transposes[int8](c) }))
	t.Run("product float32", on(d, func(c check) { products[float32](c, true); oddProducts(c) }))
	t.Run("product float64", on(d, func(c check) { products[float64](c, c.onGPU()) }))
	t.Run("product int16", on(d, func(c check) { products[int16](c, c.onGPU()) }))
	t.Run("sparse", on(d, func(c check) { sparseProducts[float32, int32](c); sparseProducts[int64, uint16](c); badIndexes(c) }))
	t.Run("softmax", on(d, func(c check) { softmaxes[float32](c, 4e-6); softmaxes[float64](c, 1e-14) }))
	t.Run("lines", on(d, func(c check) { lines[float32](c); lines[int8](c); oddLines(c) }))
	t.Run("fourier", on(d, func(c check) { transforms[complex64](c, 0x1p-24); transforms[complex128](c, 0x1p-53) }))
	t.Run("tensor cores", func(t *testing.T) { RunTensor(t, d) })
	t.Run("refusals", on(d, refusals))
}

// A check is one test on one device, with its own seeded numbers.
type check struct {
	*testing.T
	*rand.Rand
	device *actors.Device
}

func on(d *actors.Device, test func(check)) func(*testing.T) {
	return func(t *testing.T) { test(check{t, rand.New(rand.NewPCG(8, 1)), d}) }
}

func (c check) run(m kernels.Message) {
	c.Helper()
	c.ok(c.device.Run(c.Context(), m))
}

func (c check) ok(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c check) fails(m kernels.Message, kind error, words string) {
	c.Helper()
	if err := c.device.Run(c.Context(), m); !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		c.Errorf("got %v, want %q with %q", err, kind, words)
	}
}

func isFloat[T kernels.Number]() bool { return T(1)/2 != 0 }

// random returns integers of any value, or floats whose sums depend on their order.
func random[T kernels.Number](c check, n int) []T {
	values := make([]T, n)
	for i := range values {
		if values[i] = T(c.Int64()); isFloat[T]() {
			values[i] = T(math.Ldexp(c.NormFloat64(), c.IntN(8)))
		}
	}
	return values
}

func dense[T kernels.Number](rows, columns int, values []T) std.Matrix[T] {
	return std.Matrix[T]{Rows: rows, Columns: columns, Values: memory.Host(values)}
}

// alike compares bits, but takes all NaNs as one.
func alike[T kernels.Number](a, b T) bool {
	x, y := float64(a), float64(b)
	return a == b && math.Signbit(x) == math.Signbit(y) || math.IsNaN(x) && math.IsNaN(y)
}

func same[T kernels.Number](c check, what any, got, want []T) {
	c.Helper()
	for i, g := range got {
		if !alike(g, want[i]) {
			c.Errorf("%v of %T: element %d is %v, want %v", what, g, i, g, want[i])
			return
		}
	}
}

func transposes[T kernels.Number](c check) {
	for _, shape := range [][2]int{{0, 0}, {0, 5}, {1, 1}, {1, 9}, {9, 1}, {2, 3}, {32, 64}, {33, 31}, {130, 67}, {3, 1000}, {1000, 3}} {
		rows, columns := shape[0], shape[1]
		src, got, want := random[T](c, rows*columns), random[T](c, rows*columns), make([]T, rows*columns)
		for i, v := range src {
			want[i%columns*rows+i/columns] = v
		}
		c.run(std.Transpose(dense(columns, rows, got), dense(rows, columns, src)))
		same(c, shape, got, want)
	}
}

func refusals(c check) {
	all := make([]float32, 24)
	for i := range all {
		all[i] = 7
	}
	a, b, out := dense(2, 3, all[:6]), dense(3, 2, all[6:12]), dense(2, 2, all[12:16])
	six, other := a.Values, b.Values
	sparse := func(rows int, starts, indexes []int) std.CSR[float32, int] {
		return std.CSR[float32, int]{Rows: rows, Columns: 6, Starts: memory.Host(starts), Indexes: memory.Host(indexes), Values: memory.Host(all[:1])}
	}
	y := memory.Host(all[20:21])
	halves := dense(1, 2, []kmath.Float16{0, 0})
	signal := memory.Host(make([]complex64, 6))
	for words, m := range map[string]kernels.Message{
		"a is 2×3 and b is 2×3":                           std.MatMul(out, a, a),
		"a is 3×2 and b is 3×2":                           std.MatMulBLAS(out, b, b),
		"a is 1×2 and b is 1×2":                           std.MatMulTensor(out, halves, halves),
		"c is 4×1 and the result is 2×2":                  std.MatMul(dense(4, 1, all[12:16]), a, b),
		"c has 5 elements":                                std.MatMul(dense(2, 2, all[12:17]), a, b),
		"b is not set":                                    std.MatMul(out, a, std.Matrix[float32]{Rows: 3, Columns: 2}),
		"b and c share memory":                            std.MatMul(dense(2, 2, all[11:15]), a, b),
		"no side may be negative":                         std.Transpose(b, dense(-2, -3, all[:6])),
		"src has 0 elements":                              std.Transpose(dense(1<<32, 1<<32, all[:0]), dense(1<<32, 1<<32, all[:0])),
		"src and dst share memory":                        std.Transpose(out, out),
		"dst is 2×3 and the result is 3×2":                std.Transpose(dense(2, 3, all[6:12]), a),
		"has no axis 2":                                   std.Softmax(other, six, []int{2, 3}, 2),
		"has no axis -1":                                  std.Softmax(other, six, []int{6}, -1),
		"not the product of its shape [2 2]":              std.Softmax(other, six, []int{2, 2}, 0),
		"dst and src share memory":                        std.Softmax(memory.Host(all[1:7]), six, []int{6}, 0),
		"a matrix has no axis 2":                          std.SumAlong(y, a, 2),
		"a matrix has no axis -1":                         std.ArgMinAlong(memory.Host([]int{0}), a, -1),
		"dst has 1 elements; give it one for each column": std.MaxAlong(y, a, 0),
		"y has 1 elements; give it one for each row":      std.MatVec(y, a, memory.Host(all[6:9])),
		"x has 6 elements; give it one for each row":      std.MatVecTransposed(memory.Host(all[12:15]), a, other),
		"y and x share memory":                            std.MatVec(memory.Host(all[6:8]), a, memory.Host(all[6:9])),
		"the length is 0":                                 std.FFT(signal, signal, 0),
		"the length is 67108865":                          std.FFT(signal, signal, 1<<26+1),
		"no multiple of the length, 4":                    std.InverseFFT(signal, signal, 4),
		"dst has 1 elements and src has 6":                std.FFT(memory.Host([]complex64{0}), signal, 1),
		"Starts has 1 elements for 1 rows":                std.SparseMatVec(y, sparse(1, []int{0}, []int{0}), other),
		"Indexes has 2 elements":                          std.SparseMatVec(y, sparse(1, []int{0, 1}, []int{0, 0}), other),
		"y has 1 elements and x has 4":                    std.SparseMatVec(y, sparse(1, []int{0, 1}, []int{0}), out.Values),
		"1 Values and no rows":                            std.SparseMatVec(memory.Host(all[:0]), sparse(0, []int{0}, []int{0}), other),
	} {
		c.fails(m, kernels.ErrMessage, words)
	}
	for i, v := range all {
		if v != 7 {
			c.Errorf("a refused message wrote %v to element %d", v, i)
		}
	}
}
