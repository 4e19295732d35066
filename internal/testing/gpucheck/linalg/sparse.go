package linalg

import (
	"math"

	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
)

func sparseProducts[T kernels.Number, I int32 | uint16](c check) {
	for _, s := range []struct{ rows, columns, longest int }{{0, 0, 0}, {3, 0, 0}, {1, 1, 1}, {128, 50, 4}, {301, 77, 40}, {9, 500, 3000}} {
		starts, indexes := []I{0}, []I{}
		for range s.rows {
			for range c.IntN(s.longest + 1) {
				indexes = append(indexes, I(c.IntN(s.columns)))
			}
			starts = append(starts, I(len(indexes)))
		}
		values, x, got, want := random[T](c, len(indexes)), random[T](c, s.columns), random[T](c, s.rows), make([]T, s.rows)
		if isFloat[T]() && s.longest == 4 {
			x[1], x[2] = T(math.NaN()), T(math.Inf(1)) // only the rows that name them see them
		}
		for row := range want {
			for i := starts[row]; i < starts[row+1]; i++ {
				want[row] += T(values[i] * x[indexes[i]]) //nolint:unconvert // it keeps Go from fusing
			}
		}
		a := std.CSR[T, I]{Rows: s.rows, Columns: s.columns, Starts: memory.Host(starts), Indexes: memory.Host(indexes), Values: memory.Host(values)}
		c.run(std.SparseMatVec(memory.Host(got), a, memory.Host(x)))
		same(c, s, got, want)
	}
}

func badIndexes(c check) {
	const disorder = "Starts must go from 0"
	for _, bad := range []struct {
		starts, indexes []int32
		words           string
	}{
		{[]int32{0, 1, 3}, []int32{0, 4, 1}, "index 4 out of range"},
		{[]int32{0, 1, 3}, []int32{0, 1, -1}, "index -1 out of range"},
		{[]int32{1, 1, 3}, []int32{0, 1, 2}, disorder},
		{[]int32{0, 1, 2}, []int32{0, 1, 2}, disorder},
		{[]int32{0, 2, 1, 3}, []int32{0, 1, 2}, disorder},
		{[]int32{0, math.MaxInt32, 3}, []int32{0, 1, 2}, disorder},
		{[]int32{math.MinInt32, 1, math.MaxInt32}, []int32{0, 1, 2}, disorder},
	} {
		rows := len(bad.starts) - 1
		a := std.CSR[float32, int32]{Rows: rows, Columns: 4, Starts: memory.Host(bad.starts), Indexes: memory.Host(bad.indexes), Values: memory.Host(make([]float32, 3))}
		c.fails(std.SparseMatVec(memory.Host(make([]float32, rows)), a, memory.Host(make([]float32, 4))), kernels.ErrFault, bad.words)
	}
}
