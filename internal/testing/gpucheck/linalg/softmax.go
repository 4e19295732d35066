package linalg

import (
	"math"
	"slices"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/kernels/kmath"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
)

// orderedSum adds as std.Softmax does: every width-th element, where width leaves
// each partial sum 32 at most, and then those sums in the same way.
func orderedSum[T kmath.Float](line []T) T {
	width := (len(line) + 31) / 32
	sums := slices.Clone(line[:width])
	for i, v := range line[width:] {
		sums[i%width] += v
	}
	if width == 1 {
		return sums[0]
	}
	return orderedSum(sums)
}

// checkLine compares with float64 and package math, and on an exact device with
// the bits of the stated order.
func checkLine[T kmath.Float](c check, what any, got, line []T, tolerance float64) {
	peak, exponentials, total := slices.Max(line), make([]T, len(line)), 0.0
	for i, v := range line {
		exponentials[i] = kmath.Exp(v - peak)
		total += math.Exp(float64(v - peak))
	}
	sum := orderedSum(exponentials)
	for i, v := range line {
		exponentials[i] /= sum
		if want := math.Exp(float64(v-peak)) / total; !(math.Abs(float64(got[i])-want) <= tolerance*want) {
			c.Fatalf("%v: element %d of a line is %v, want %v", what, i, got[i], want)
		}
	}
	if c.device.Info().Features.Has(gpu.Exact) {
		same(c, what, got, exponentials)
	}
}

func softmaxes[T kmath.Float](c check, tolerance float64) {
	for _, shape := range [][]int{{0}, {3, 0, 2}, {1}, {1, 1}, {33}, {1100}, {7, 10}, {65, 129}, {3, 40, 5}, {2, 1, 70, 3}} {
		n := 1
		for _, side := range shape {
			n *= side
		}
		inner := n
		for axis, length := range shape {
			src, got := make([]T, n), make([]T, n)
			for i := range src {
				src[i] = T(5000 + 4*c.NormFloat64()) // the exponentials themselves would overflow
			}
			c.run(std.Softmax(memory.Host(got), memory.Host(src), shape, axis))
			inner /= max(1, length)
			for l := range n / max(1, length) {
				along := func(values []T) (line []T) {
					for i := range length {
						line = append(line, values[(l/inner*length+i)*inner+l%inner])
					}
					return line
				}
				checkLine(c, []any{shape, axis}, along(got), along(src), tolerance)
			}
			c.run(std.Softmax(memory.Host(src), memory.Host(src), shape, axis))
			same(c, "in place", src, got)
		}
	}
	inf, nan := T(math.Inf(1)), T(math.NaN())
	odd := []T{-inf, 2, 2, 1, nan, 1, 1, inf, 1, -inf, -inf, -inf, 3e38, -3e38, 0}
	c.run(std.Softmax(memory.Host(odd), memory.Host(odd), []int{5, 3}, 1))
	same(c, "odd values", odd, []T{0, 0.5, 0.5, nan, nan, nan, nan, nan, nan, nan, nan, nan, 1, 0, 0})
}
