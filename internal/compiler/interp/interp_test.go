package interp

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/launch/pool"
	_ "github.com/granary/granary/kernels" // registers the collectives
)

// compile makes a kernel over v and w in groups of 4. Its body starts on line 1,
// and has the index in i.
func compile(t *testing.T, elem, body string) *compiler.Kernel {
	t.Helper()
	return compileFor(t, 4, elem, body)
}

func compileFor(t *testing.T, group int, elem, body string) *compiler.Kernel {
	t.Helper()
	text := fmt.Sprintf("package p; import k %q; func body(t k.Thread, i int, v, w []%s) { %s }\n"+
		"//granary:kernel group=%[4]d\nfunc K(t k.Thread, v, w []%[2]s) { body(t, t.X(), v, w) }", source.KernelsPath, elem, body, group)
	bundle, err := source.Open(source.Package{Path: "p", Files: []source.File{{Name: "dir/k.go", Text: text}}}, source.Library).Bundle("K")
	if err != nil {
		t.Fatal(err)
	}
	k, err := compiler.Compile(bundle)
	if err != nil {
		t.Fatal(err)
	}
	return k
}

func run[T any](ctx context.Context, k *compiler.Kernel, n int, v, w []T, o Options) (Traffic, error) {
	return Run(ctx, k, [3]int{n, 1, 1}, [][]byte{pool.Bytes(v), pool.Bytes(w)}, o)
}

func TestResults(t *testing.T) {
	for body, want := range map[string][]int{
		"v[i] = w[i] * w[i]": {9, 1, 16, 1, 25, 81},
		"n := w[i]; for n != 1 { if n%2 == 0 { n /= 2 } else { n = 3*n + 1 }; v[i]++ }":                          {7, 0, 2, 0, 5, 19},
		"var a [10]int; a[w[i]] = 5; a[1]++; v[i] = a[w[i]] + a[3]":                                              {10, 6, 5, 6, 5, 5},
		"o: for a := range 9 { for b := range 9 { if b > a { continue o }; if a == w[i] { break o }; v[i]++ } }": {6, 1, 10, 1, 15, 45},
		"v[i] = 100*t.GroupX() + 10*t.GroupLen() + t.Local()":                                                    {40, 41, 42, 43, 120, 121},
		"v[i] = k.GroupSum(t, w[i])": {9, 9, 9, 9, 14, 14},
		"for range 2 { s := k.Shared[int](t); k.AtomicAdd(s, w[i]); t.Barrier(); v[i] += *s }":                                                         {18, 18, 18, 18, 28, 28},
		"k.AtomicMax(&v[0], w[i]); k.AtomicMin(&v[1], -w[i]); k.AtomicOr(&v[2], w[i]); k.AtomicSwap(&v[3], i); k.AtomicCompareAndSwap(&v[4], 0, w[i])": {9, -9, 15, 5, 3, 0},
	} {
		v := make([]int, 6)
		if _, err := run(t.Context(), compile(t, "int", body), 6, v, []int{3, 1, 4, 1, 5, 9}, Options{Races: true}); err != nil || !slices.Equal(v, want) {
			t.Errorf("%s gave %v, %v; want %v", body, v, err, want)
		}
	}
	v, minusZero := []float32{0, 0, 0}, float32(math.Copysign(0, -1))
	k := compile(t, "float32", "k.AtomicAdd(&v[0], w[i]); k.AtomicMin(&v[1], w[i]); k.AtomicMax(&v[2], w[i])")
	if _, err := run(t.Context(), k, 3, v, []float32{0.5, minusZero, 2}, Options{}); err != nil || fmt.Sprint(v) != "[2.5 -0 2]" {
		t.Errorf("float atomics gave %v, %v", v, err)
	}
}

// The interpreter adds by subgroups, as CUDA does.
func TestGroupsOfAnySizeAddInPairs(t *testing.T) {
	var pairwise func(x []float32) float32
	pairwise = func(x []float32) float32 {
		if half := 1 << bits.Len(uint(len(x)-1)) / 2; half > 0 {
			return pairwise(x[:half]) + pairwise(x[half:])
		}
		return x[0]
	}
	for _, group := range []int{1, 31, 33, 96, 1000, 1024} {
		k := compileFor(t, group, "float32", "x := w[i]; v[i] = k.GroupSum(t, x); w[i] = k.GroupScan(t, x, func(a, b float32) float32 { return a + b })")
		x := make([]float32, 2*group-group/3)
		for i := range x {
			x[i] = float32(math.Sin(float64(i)))
		}
		sums, scans := make([]float32, len(x)), slices.Clone(x)
		if _, err := run(t.Context(), k, len(x), sums, scans, Options{Races: true}); err != nil {
			t.Fatal(err)
		}
		for i := range x {
			first := i / group * group
			if sum, scan := pairwise(x[first:min(len(x), first+group)]), pairwise(x[first:i+1]); sums[i] != sum || scans[i] != scan {
				t.Fatalf("in groups of %d, work-item %d has %v and %v, want %v and %v", group, i, sums[i], scans[i], sum, scan)
			}
		}
	}
}

func TestRaces(t *testing.T) {
	const lock, unlock = "for !k.AtomicCompareAndSwap(&w[0], 0, 1) {}; ", "; k.AtomicStore(&w[0], 0)"
	const tile = "s := k.Shared[[4]int](t); s[t.Local()] = i\n"
	for name, c := range map[string]struct{ body, want string }{
		"own elements":        {"v[i] += w[0] + w[i]", ""},
		"two writes":          {"v[i/2] = 1", "work-item 0 writes v[0] at k.go:1, and work-item 1 writes v[0] at k.go:1"},
		"read, then write":    {"x := v[i+1]\nv[i] = x", "work-item 0 reads v[1] at k.go:1, and work-item 1 writes v[1] at k.go:2"},
		"write, then read":    {"v[i+1] = 1\nw[i] = v[i]", "work-item 0 writes v[1] at k.go:1, and work-item 1 reads v[1] at k.go:2"},
		"the last reader":     {"w[i] = v[0]\nif i == 7 { v[0] = 1 }", "work-item 0 reads v[0] at k.go:1, and work-item 7 writes v[0] at k.go:2"},
		"barrier":             {tile + "t.Barrier(); v[i] = s[3-t.Local()]", ""},
		"no barrier":          {tile + "v[i] = s[3-t.Local()]", "work-item 1 reads element 2 of the shared memory from line 1 at k.go:2, and work-item 2 writes"},
		"a shuffle is none":   {tile + "w[i] = k.SubgroupShuffle(t, i, 0); v[i] = s[3-t.Local()]", "work-item 3 writes element 3 of the shared memory from line 1 at k.go:1, and work-item 0 reads"},
		"a sum is one":        {tile + "w[i] = k.GroupSum(t, i); v[i] = s[3-t.Local()]", ""},
		"no second barrier":   {tile + "t.Barrier(); v[i] = s[0]\ns[t.Local()] = 0", "work-item 0 writes element 0 of the shared memory from line 1 at k.go:3, and work-item 1 reads"},
		"barrier over slices": {"v[i] = 1; t.Barrier(); w[i] = v[i^1]", ""},
		"across groups":       {"v[i] = 1; t.Barrier()\nw[i] = v[i^4]", "work-item 0 reads v[4] at k.go:2, and work-item 4 writes v[4] at k.go:1"},
		"collectives":         {"v[i] = k.GroupScan(t, i, func(a, b int) int { return a + b }) + k.GroupMax(t, i)", ""},
		"atomics":             {"k.AtomicAdd(&v[0], 1); w[i] = k.AtomicLoad(&v[0])", ""},
		"atomic and plain":    {"k.AtomicAdd(&v[0], 1)\nw[i] = v[0]", "work-item 0 reads v[0] at k.go:2, and work-item 1 atomically writes v[0] at k.go:1"},
		"plain and atomic":    {"if i < 7 { k.AtomicLoad(&v[0]) } else { v[0] = 1 }", "work-item 0 atomically reads v[0]"},
		"lock":                {lock + "v[0]++" + unlock, ""},
		"after the unlock":    {lock + "v[1]++" + unlock + "; v[0]++", "work-item 0 writes v[0] at k.go:1, and work-item 1 reads v[0]"},
		"two locks":           {"for !k.AtomicCompareAndSwap(&w[i%2], 0, 1) {}; v[0]++; k.AtomicStore(&w[i%2], 0)", "work-item 0 writes v[0]"},
		"flag":                {"if i == 0 { v[0] = 1; k.AtomicStore(&w[0], 1) } else if k.AtomicLoad(&w[0]) == 1 { v[i] = v[0] }", ""},
		"stores do not order": {"k.AtomicStore(&w[0], 1); v[0] = i; k.AtomicStore(&w[0], 0)", "work-item 0 writes v[0]"},
		"loads do not order":  {"k.AtomicLoad(&w[0]); v[0] = i; k.AtomicLoad(&w[0])", "work-item 0 writes v[0]"},
		"last one sums":       {"v[i] = i; if k.AtomicAdd(&w[0], 1) == 8 { for j := range 8 { w[1] += v[j] } }", ""},
		"one does not count":  {"w[i+1] = v[0]; if i != 6 && k.AtomicAdd(&w[0], 1) == 7 && i == 7 { v[0] = 1 }", "reads v[0]"},
		"last group sums":     {"v[i] = i; t.Barrier(); s := k.Shared[int](t); if t.Local() == 1 { *s = k.AtomicAdd(&w[0], 1) }; t.Barrier(); if *s == 2 { w[i] = v[i-4] }", ""},
		"counted too early":   {"s := k.Shared[int](t); v[i] = i; if t.Local() == 1 { *s = k.AtomicAdd(&w[0], 1) }; t.Barrier(); if *s == 2 { w[i] = v[i-4] }", "work-item 0 writes v[0] at k.go:1, and work-item 4 reads v[0]"},
	} {
		_, err := run(t.Context(), compile(t, "int", c.body), 8, make([]int, 9), make([]int, 9), Options{Races: true})
		if _, race := errors.AsType[*Race](err); c.want == "" && err != nil || c.want != "" && (!race || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestRelaxedAtomicsOrderNothing(t *testing.T) {
	k := compile(t, "int", "v[i] = i; if k.AtomicAdd(&w[0], 1) == 8 { w[1] = v[0] }")
	k.Relaxed = true
	_, err := run(t.Context(), k, 8, make([]int, 9), make([]int, 9), Options{Races: true})
	if _, race := errors.AsType[*Race](err); !race {
		t.Errorf("got %v", err)
	}
}

func TestRacesAreByFieldAndByAddress(t *testing.T) {
	type pair struct {
		A int8
		B float64
	}
	const elem = "struct{ a int8; b float64 }"
	v := make([]pair, 4)
	if _, err := run(t.Context(), compile(t, elem, "v[i].a = 1; w[i].b = 1"), 3, v, v[1:], Options{Races: true}); err != nil {
		t.Errorf("different fields gave %v", err)
	}
	_, err := run(t.Context(), compile(t, elem, "v[i].b = w[i].b"), 3, v[1:], v, Options{Races: true})
	if r, ok := errors.AsType[*Race](err); !ok || r.First.Element != "v[0].b" || r.Second.Element != "w[1].b" {
		t.Errorf("overlapping slices gave %v", err)
	}
}

// These would take billions of steps if each question searched the whole graph.
func TestLongChainsOfAtomics(t *testing.T) {
	const n = 100_000
	for _, body := range []string{
		"v[i] = 1; if k.AtomicAdd(&w[0], 1) == len(v) { for _, x := range v { w[1] += x } }",
		"if i == 0 { w[1] = len(v) }; k.AtomicAdd(&w[0], 1); v[i] = w[1]",
		"if i < 3 { v[i] = 1 }; if k.AtomicAdd(&w[0], 1) > 3 { v[i] = v[0] + v[1] + v[2] }; k.AtomicAdd(&w[1], 1)",
	} {
		w := make([]int, 2)
		if _, err := run(t.Context(), compile(t, "int", body), n, make([]int, n), w, Options{Races: true, MaxSteps: 200 * n}); err != nil || w[1] != n {
			t.Errorf("%s gave %v, %v", body, w, err)
		}
	}
}

func TestTrafficCountsEachByteOnce(t *testing.T) {
	k := compile(t, "int32", "v[i] += w[i] + w[i+1]; v[50+i/5] = 1")
	got, err := run(t.Context(), k, 10, make([]int32, 100), make([]int32, 100), Options{Traffic: true})
	if want := (Traffic{OnlyRead: 44, OnlyWritten: 8, Updated: 40}); got != want || err != nil {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestARunEnds(t *testing.T) {
	v := make([]int, 2)
	_, err := run(t.Context(), compile(t, "int", "v[i] = 1; t.Barrier()"), 4, v, v, Options{})
	if f, ok := errors.AsType[*gpu.Fault](err); !ok || f.A != 2 || f.B != 2 || f.Item != [3]int{2} {
		t.Errorf("a fault before a barrier gave %v", err)
	}
	endless := compile(t, "int", "for k.AtomicLoad(&v[0]) == 0 {}")
	if _, err := run(t.Context(), endless, 1, v[:0:0], v, Options{}); err == nil {
		t.Error("an empty slice was read")
	}
	clear(v)
	if _, err := run(t.Context(), endless, 1, v, v, Options{MaxSteps: 1000}); !errors.Is(err, ErrTooLarge) {
		t.Errorf("a budget gave %v", err)
	}
	if _, err := run(t.Context(), endless, MaxItems+1, v, v, Options{}); !errors.Is(err, ErrTooLarge) {
		t.Errorf("a huge range gave %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, err := run(ctx, endless, 1, v, v, Options{Races: true}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a deadline gave %v", err)
	}
}
