// Package stdcheck compares package std with plain Go, on seeded random data. The
// package's own tests and the checks of a real GPU both run it.
package stdcheck

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/kernels"
)

// A Plan says what to check, and where.
type Plan struct {
	Runner kernels.Runner
	// Types names the element types; none means all. Each compiles some thirty kernels.
	Types []string
	// Lengths are those of the inputs.
	Lengths []int
	// Brief tries only the data with the most special values, for a slow runner.
	Brief bool
	// Flushes keeps finite floats far from the denormals, for a runner that takes those for zero.
	Flushes bool
}

// Lengths lie on both sides of each size at which an algorithm changes its ways.
var Lengths = []int{0, 1, 2, 17, 257, 3840, 4096, 4097, 16384, 16385, 70001}

// Run has a parallel subtest for each type and family of operations.
func Run(t *testing.T, p Plan) {
	known := []string{
		checkType[int8](t, p), checkType[uint8](t, p), checkType[int16](t, p), checkType[uint16](t, p),
		checkType[int32](t, p), checkType[uint32](t, p), checkType[int64](t, p), checkType[uint64](t, p),
		checkType[int](t, p), checkType[uint](t, p), checkType[float32](t, p), checkType[float64](t, p),
	}
	if len(p.Lengths) == 0 || slices.ContainsFunc(p.Types, func(name string) bool { return !slices.Contains(known, name) }) {
		t.Errorf("the plan has the lengths %v and the types %v; want some lengths, and types among %v", p.Lengths, p.Types, known)
	}
	each(t, p, "struct", checkStructs)
	each(t, p, "random", checkRandom)
}

// checkType returns the name by which a plan picks T.
func checkType[T kernels.Number](t *testing.T, p Plan) (name string) {
	name = fmt.Sprintf("%T", T(0))
	if len(p.Types) > 0 && !slices.Contains(p.Types, name) {
		return name
	}
	for family, check := range map[string]func(*trial, []T){
		"arithmetic": checkArithmetic[T], "reduce": checkReduce[T], "scan": checkScan[T], "histogram": checkHistogram[T],
		"move": checkMoves[T], "sort": checkSort[T], "topk": checkTopK[T], "group": checkGroups[T], "join": checkJoin[T],
	} {
		each(t, p, name+"-"+family, func(c *trial) {
			for _, c.kind = range []kind{ordinary, wild, tied} {
				if !p.Brief || c.kind == wild {
					check(c, draw[T](c, c.n))
				}
			}
		})
	}
	return name
}

func each(t *testing.T, p Plan, name string, check func(*trial)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		for _, n := range p.Lengths {
			check(&trial{T: t, runner: p.Runner, flushes: p.Flushes, n: n, kind: wild, random: rand.New(rand.NewPCG(8, uint64(n)))})
		}
	})
}

// A trial is one input of one length.
type trial struct {
	*testing.T
	runner  kernels.Runner
	random  *rand.Rand
	n       int
	kind    kind
	flushes bool
}

type kind string

const (
	ordinary kind = "ordinary" // finite, and such that the order of a sum shows
	wild     kind = "wild"     // any bits, and the type's extremes
	tied     kind = "tied"     // a few values, of which one is most of them
)

func draw[T kernels.Number](c *trial, n int) []T {
	x := make([]T, n)
	special := []T{0, 1, 2, 3}
	if isFloat[T]() {
		special = append(special, T(math.Copysign(0, -1)), T(math.Inf(1)), T(math.Inf(-1)), T(math.NaN()), T(math.Copysign(math.NaN(), -1)))
	} else {
		top := T(uint64(1) << (8*pool.SizeOf[T]() - 1))
		special = append(special, top, top-1, special[0]-1)
	}
	for i := range x {
		switch roll := c.random.IntN(8); {
		case c.kind == ordinary && isFloat[T]():
			x[i] = T(c.random.NormFloat64() * 1000)
		case c.kind == ordinary:
			x[i] = T(int64(c.random.IntN(2*n+1) - n))
		case c.kind == tied && roll > 1:
			x[i] = special[n%len(special)]
		case c.kind == tied:
			x[i] = special[c.random.IntN(min(len(special), 5+n%5))]
		case roll == 0:
			x[i] = special[c.random.IntN(len(special))]
		default:
			copy(pool.Bytes(x[i:i+1]), pool.Bytes([]uint64{c.random.Uint64()}))
			if c.flushes && isFloat[T]() {
				fraction, exponent := math.Frexp(float64(x[i]))
				x[i] = T(math.Ldexp(fraction, exponent%30))
			}
		}
	}
	return x
}

func isFloat[T kernels.Number]() bool {
	var one T = 1
	return one/2 != 0
}

func (c *trial) run(m kernels.Message) {
	c.Helper()
	if err := c.runner.Run(c.Context(), m); err != nil {
		c.Fatalf("%d %s elements: %v", c.n, c.kind, err)
	}
}

// identical compares bits.
func identical[T any](c *trial, what string, got, want []T) {
	c.Helper()
	if len(got) != len(want) {
		c.Fatalf("%s of %d %s elements has %d results, want %d", what, c.n, c.kind, len(got), len(want))
	}
	if string(pool.Bytes(got)) == string(pool.Bytes(want)) {
		return
	}
	for i := range got {
		if string(pool.Bytes(got[i:i+1])) != string(pool.Bytes(want[i:i+1])) {
			c.Fatalf("%s of %d %s elements: result %d is %v, want %v", what, c.n, c.kind, i, got[i], want[i])
		}
	}
}

// equal is identical for the results of arithmetic, whose NaNs are all alike.
func equal[T kernels.Number](c *trial, what string, got, want []T) {
	c.Helper()
	plain := func(v T) T {
		if math.IsNaN(float64(v)) {
			return T(math.NaN())
		}
		return v
	}
	identical(c, what, mapped(got, plain), mapped(want, plain))
}

func mapped[T, U any](x []T, f func(T) U) []U {
	out := make([]U, len(x))
	for i, v := range x {
		out[i] = f(v)
	}
	return out
}

func indexes(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

func picked[T any](x []T, rows []int) []T { return mapped(rows, func(i int) T { return x[i] }) }

// soiled returns room for results that does not start as zeros.
func soiled[T any](n int) []T {
	x := make([]T, n)
	for bytes, i := pool.Bytes(x), 0; i < len(bytes); i++ {
		bytes[i] = 0x5a
	}
	return x
}

// padded returns what a soiled slice of n holds once the results fill its start.
func padded[T any](results []T, n int) []T {
	return append(slices.Clone(results), soiled[T](n-len(results))...)
}
