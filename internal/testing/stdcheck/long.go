package stdcheck

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
)

// Long checks a sum, a scan, a filter and a sort of n elements, in time linear in n.
func Long(t *testing.T, runner kernels.Runner, n int) {
	c := &trial{T: t, runner: runner, n: n, kind: ordinary, random: rand.New(rand.NewPCG(8, 8))}
	x, sum := draw[float32](c, n), soiled[float32](1)
	c.run(std.Sum(memory.Host(sum), memory.Host(x)))
	identical(c, "Sum", sum, []float32{orderedSum(x)})
	checkScan(c, slices.Clone(x))
	checkMoves(c, x)

	for _, c.kind = range []kind{ordinary, tied} { // one spreads over a CPU's buckets, and one does not
		checkLongSort(c, draw[float32](c, n))
	}
}

func checkLongSort(c *trial, x []float32) {
	keys, rows := slices.Clone(x), indexes(c.n)
	c.run(std.SortByKey(memory.Host(keys), memory.Host(rows)))
	identical(c, "SortByKey's keys", keys, picked(x, rows))
	for i := 1; i < c.n; i++ { // so no row is there twice
		if cmp.Or(cmp.Compare(keys[i-1], keys[i]), rows[i-1]-rows[i]) >= 0 {
			c.Fatalf("SortByKey of %d elements puts %v of row %d before %v of row %d", c.n, keys[i-1], rows[i-1], keys[i], rows[i])
		}
	}
}
