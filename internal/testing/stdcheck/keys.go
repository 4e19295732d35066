package stdcheck

import (
	"cmp"
	"math"
	"slices"

	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
)

func checkMoves[T any](c *trial, x []T) {
	keep, density := make([]bool, c.n), []float64{0.5, 0, 1, 0.01}[c.random.IntN(4)]
	var kept []T
	for i := range keep {
		if keep[i] = c.random.Float64() < density; keep[i] {
			kept = append(kept, x[i])
		}
	}
	for _, room := range []int{c.n, len(kept)} {
		got, count := soiled[T](room), soiled[int](1)
		c.run(std.Filter(memory.Host(got), memory.Host(count), memory.Host(x), memory.Host(keep)))
		identical(c, "Filter's count", count, []int{len(kept)})
		identical(c, "Filter", got, padded(kept, room))
	}

	rows := mapped(x, func(T) int { return c.random.IntN(c.n) })
	got, want := soiled[T](c.n), soiled[T](c.n)
	c.run(std.Scatter(memory.Host(got), memory.Host(x), memory.Host(rows)))
	for i, row := range rows {
		want[row] = x[i]
	}
	identical(c, "Scatter", got, want)
	c.run(std.Gather(memory.Host(got), memory.Host(x), memory.Host(rows)))
	identical(c, "Gather", got, picked(x, rows))
}

func checkStructs(c *trial) {
	type point struct{ X, Y, Z float32 }
	keys, z := draw[float32](c, c.n), draw[float32](c, c.n)
	points := mapped(indexes(c.n), func(i int) point { return point{float32(i), keys[i], z[i]} })
	checkMoves(c, points)
	want := picked(points, order(keys, 1))
	c.run(std.SortByKey(memory.Host(keys), memory.Host(points)))
	identical(c, "SortByKey", points, want)
}

// order returns the indexes of a stable sort, rising for 1 and falling for -1.
func order[T kernels.Number](x []T, sign int) []int {
	rows := indexes(len(x))
	slices.SortFunc(rows, func(i, j int) int { return cmp.Or(sign*cmp.Compare(x[i], x[j]), i-j) })
	return rows
}

func checkSort[T kernels.Number](c *trial, x []T) {
	check := func(what string, sign int, alone func(memory.Slice[T]) kernels.Message, byKey func(memory.Slice[T], memory.Slice[int]) kernels.Message) {
		keys, values, want := slices.Clone(x), indexes(c.n), order(x, sign)
		c.run(alone(memory.Host(keys)))
		identical(c, what, keys, picked(x, want))
		copy(keys, x)
		c.run(byKey(memory.Host(keys), memory.Host(values)))
		identical(c, what+"'s keys", keys, picked(x, want))
		identical(c, what+"'s values", values, want)
	}
	check("Sort", 1, std.Sort, std.SortByKey)
	check("SortDescending", -1, std.SortDescending, std.SortByKeyDescending)
}

func checkTopK[T kernels.Number](c *trial, x []T) {
	check := func(what string, sign int, op func(memory.Slice[T], memory.Slice[int], memory.Slice[T]) kernels.Message) {
		want := order(x, sign)
		for _, k := range []int{min(c.n, 1+c.random.IntN(10)), c.random.IntN(c.n + 1)} {
			values, rows := soiled[T](k), soiled[int](k)
			c.run(op(memory.Host(values), memory.Host(rows), memory.Host(x)))
			identical(c, what+"'s indexes", rows, want[:k])
			identical(c, what, values, picked(x, want[:k]))
		}
	}
	check("TopK", -1, std.TopK)
	check("BottomK", 1, std.BottomK)
}

// An entry is a value and the number of its group.
type entry struct {
	group int
	value float32
}

// groupSums adds in the order that docs/std.md states.
func groupSums(entries []entry, sums []float32) {
	const stretch = 32
	var rest []entry
	for some := range slices.Chunk(entries, stretch) {
		var totals []entry
		for i, e := range some {
			if i == 0 || e.group != some[i-1].group {
				totals = append(totals, entry{group: e.group})
			}
			totals[len(totals)-1].value += e.value
		}
		for _, e := range totals {
			sums[e.group] = e.value
		}
		if len(totals) == 1 {
			totals = append([]entry{{group: totals[0].group}}, totals...)
		}
		rest = append(rest, totals[0], totals[len(totals)-1])
	}
	if len(entries) > stretch {
		groupSums(rest, sums)
	}
}

func checkGroups[K kernels.Number](c *trial, keys []K) {
	values := mapped(keys, func(K) float32 { return float32(c.random.NormFloat64()) })
	if c.kind == wild {
		values = draw[float32](c, c.n)
	}
	var (
		groups          []K
		sizes           []int
		least, greatest []float32
		entries         []entry
	)
	for _, i := range order(keys, 1) {
		if len(groups) == 0 || cmp.Compare(keys[i], groups[len(groups)-1]) != 0 {
			groups, sizes = append(groups, keys[i]), append(sizes, 0)
			least, greatest = append(least, values[i]), append(greatest, values[i])
		}
		g := len(groups) - 1
		sizes[g]++
		least[g], greatest[g], entries = min(least[g], values[i]), max(greatest[g], values[i]), append(entries, entry{g, values[i]})
	}
	sums := make([]float32, len(groups))
	groupSums(entries, sums)

	type aggregate = func(memory.Slice[K], memory.Slice[float32], memory.Slice[int], memory.Slice[K], memory.Slice[float32]) kernels.Message
	check := func(what string, op aggregate, room int, want []float32) {
		gotGroups, got, count := soiled[K](room), soiled[float32](room), soiled[int](1)
		c.run(op(memory.Host(gotGroups), memory.Host(got), memory.Host(count), memory.Host(keys), memory.Host(values)))
		identical(c, what+"'s count", count, []int{len(groups)})
		identical(c, what+"'s groups", gotGroups, padded(groups, room))
		equal(c, what, got, padded(want, room))
	}
	check("SumByKey", std.SumByKey, c.n, sums)
	check("MinByKey", std.MinByKey, len(groups), least)
	check("MaxByKey", std.MaxByKey, len(groups)+1, greatest)
	gotGroups, got := soiled[K](len(groups)), soiled[int](len(groups))
	c.run(std.CountByKey(memory.Host(gotGroups), memory.Host(got), memory.Host(soiled[int](1)), memory.Host(keys)))
	identical(c, "CountByKey's groups", gotGroups, groups)
	identical(c, "CountByKey", got, sizes)
}

func checkJoin[K kernels.Number](c *trial, x []K) {
	// One side is short, or ties would make too many pairs.
	few := append(draw[K](c, 3), x[:min(c.n, 3)]...)
	if c.kind == ordinary && c.n < math.MaxInt16 {
		few = append(draw[K](c, 100), x[:min(c.n, 100)]...)
	}
	for _, sides := range [][2][]K{{x, few}, {few, x}} {
		left, right := sides[0], sides[1]
		var wantLeft, wantRight []int
		for i := range left {
			for j := range right {
				if left[i] == right[j] {
					wantLeft, wantRight = append(wantLeft, i), append(wantRight, j)
				}
			}
		}
		count, room := soiled[int](1), len(wantLeft)+c.n%2
		c.run(std.JoinCount(memory.Host(count), memory.Host(left), memory.Host(right)))
		identical(c, "JoinCount", count, []int{len(wantLeft)})
		leftRows, rightRows := soiled[int](room), soiled[int](room)
		count[0] = -1
		c.run(std.Join(memory.Host(leftRows), memory.Host(rightRows), memory.Host(count), memory.Host(left), memory.Host(right)))
		identical(c, "Join's count", count, []int{len(wantLeft)})
		identical(c, "Join's left rows", leftRows, padded(wantLeft, room))
		identical(c, "Join's right rows", rightRows, padded(wantRight, room))
	}
}
