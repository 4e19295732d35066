package stdcheck

import (
	"math"
	"math/big"
	"slices"
	"sort"

	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
)

func checkArithmetic[T kernels.Number](c *trial, x []T) {
	y, got := draw[T](c, c.n), soiled[T](c.n)
	for i := range y {
		if y[i] == 0 && !isFloat[T]() {
			y[i] = 7
		}
	}
	dst, hx, hy := memory.Host(got), memory.Host(x), memory.Host(y)
	check := func(what string, m kernels.Message, want func(i int) T) {
		c.run(m)
		equal(c, what, got, mapped(indexes(c.n), want))
	}
	check("Fill", std.Fill(dst, 9), func(int) T { return 9 })
	check("Sequence", std.Sequence(dst, 5, 3), func(i int) T { return 5 + T(T(i)*3) }) //nolint:unconvert // it keeps Go from fusing
	check("Add", std.Add(dst, hx, hy), func(i int) T { return x[i] + y[i] })
	check("Sub", std.Sub(dst, hx, hy), func(i int) T { return x[i] - y[i] })
	check("Mul", std.Mul(dst, hx, hy), func(i int) T { return x[i] * y[i] })
	check("Div", std.Div(dst, hx, hy), func(i int) T { return x[i] / y[i] })
	check("Scale", std.Scale(dst, hx, 3), func(i int) T { return x[i] * 3 })
	check("Add in place", std.Add(dst, hy, dst), func(i int) T { return y[i] + T(x[i]*3) }) //nolint:unconvert // likewise
}

func checkRandom(c *trial) {
	const seed, first = 0x0123456789abcdef, math.MaxUint32 - 5
	narrow, wide, bits := soiled[float32](c.n), soiled[float64](c.n), soiled[int64](c.n)
	counters := mapped(indexes(c.n), func(i int) uint64 { return first + uint64(i) })
	c.run(std.Uniform(memory.Host(narrow), seed, first))
	identical(c, "Uniform", narrow, mapped(counters, func(i uint64) float32 { return kmath.Uniform[float32](seed, i) }))
	c.run(std.Normal(memory.Host(wide), seed, first))
	identical(c, "Normal", wide, mapped(counters, func(i uint64) float64 { return kmath.Normal[float64](seed, i) }))
	c.run(std.RandomBits(memory.Host(bits), seed, first))
	identical(c, "RandomBits", bits, mapped(counters, func(i uint64) int64 {
		w := kmath.Philox([4]uint32{uint32(i), uint32(i >> 32)}, [2]uint32{0x89abcdef, 0x01234567})
		return int64(w[1])<<32 | int64(w[0])
	}))
}

// orderedSum adds in the order that docs/std.md states.
func orderedSum[T kernels.Number](x []T) T {
	const columns, sheet = 256, 16384
	if len(x) > sheet {
		return orderedSum(mapped(slices.Collect(slices.Chunk(x, sheet)), orderedSum))
	}
	var column [columns]T
	for i, v := range x {
		column[i%columns] += v
	}
	for half := columns / 2; half > 0; half /= 2 {
		for i := range half {
			column[i] += column[i+half]
		}
	}
	return column[0]
}

func checkReduce[T kernels.Number](c *trial, x []T) {
	y, got, at := draw[T](c, c.n), soiled[T](1), soiled[int](1)
	dst, hx := memory.Host(got), memory.Host(x)
	c.run(std.Sum(dst, hx))
	equal(c, "Sum", got, []T{orderedSum(x)})
	c.run(std.Dot(dst, hx, memory.Host(y)))
	equal(c, "Dot", got, []T{orderedSum(mapped(indexes(c.n), func(i int) T { return x[i] * y[i] }))})
	extreme := func(what string, value, index kernels.Message, op func(a, b T) T) {
		c.run(value)
		c.run(index)
		if c.n == 0 { // the result must give way to any value
			c.kind = wild
			some := draw[T](c, 500)
			equal(c, what, mapped(some, func(v T) T { return op(got[0], v) }), some)
			identical(c, "Arg"+what, at, []int{-1})
			return
		}
		want := x[0]
		for _, v := range x {
			want = op(want, v)
		}
		equal(c, what, got, []T{want})
		identical(c, "Arg"+what, at, []int{slices.IndexFunc(x, func(v T) bool {
			return math.IsNaN(float64(v)) || v == want && math.Signbit(float64(v)) == math.Signbit(float64(want))
		})})
	}
	extreme("Min", std.Min(dst, hx), std.ArgMin(memory.Host(at), hx), func(a, b T) T { return min(a, b) })
	extreme("Max", std.Max(dst, hx), std.ArgMax(memory.Host(at), hx), func(a, b T) T { return max(a, b) })
}

// before is the exclusive scan, in the order that docs/std.md states.
func before[T kernels.Number](x []T) []T {
	const run = 16
	carries, out := []T{0}, make([]T, len(x))
	if len(x) > run {
		totals := make([]T, (len(x)+run-1)/run)
		for i, v := range x {
			totals[i/run] += v
		}
		carries = before(totals)
	}
	for i, v := range x {
		out[i] = carries[i/run]
		carries[i/run] += v
	}
	return out
}

func checkScan[T kernels.Number](c *trial, x []T) {
	got, want := soiled[T](c.n), before(x)
	c.run(std.Scan(memory.Host(got), memory.Host(x)))
	equal(c, "Scan", got, mapped(indexes(c.n), func(i int) T { return want[i] + x[i] }))
	c.run(std.ExclusiveScan(memory.Host(x), memory.Host(x)))
	equal(c, "ExclusiveScan in place", x, want)
}

func checkHistogram[T kernels.Number](c *trial, x []T) {
	finite := slices.DeleteFunc(slices.Clone(x), func(v T) bool { return !(math.Abs(float64(v)) < 1e300) })
	low, high := T(1), T(100)
	if len(finite) > 0 && c.n%3 > 0 {
		low, high = slices.Min(finite), slices.Max(finite)
	}
	for _, bins := range []int{1, 100, 5000} {
		edges := mapped(indexes(bins), func(i int) T { return edge(low, high, i, bins) })
		got, want := soiled[int](bins), make([]int, bins)
		for _, v := range x {
			if low <= v && v <= high {
				want[sort.Search(bins, func(i int) bool { return edges[i] > v })-1]++
			}
		}
		c.run(std.Histogram(memory.Host(got), memory.Host(x), low, high))
		identical(c, "Histogram", got, want)
	}
}

func edge[T kernels.Number](low, high T, i, bins int) T {
	if isFloat[T]() {
		return min(high, T(float64(low)+(float64(high)-float64(low))*float64(i)/float64(bins)))
	}
	offset := new(big.Int).SetUint64(uint64(high) - uint64(low))
	offset.Mul(offset, big.NewInt(int64(i))).Add(offset, big.NewInt(int64(bins-1))).Div(offset, big.NewInt(int64(bins)))
	return low + T(offset.Uint64())
}
