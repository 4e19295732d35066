package std_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kerneltest"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
)

func lent[T any](elements ...T) memory.Slice[T] { return memory.Host(elements) }

func TestBadArgumentsAreRefusedAndNothingIsWritten(t *testing.T) {
	d := deviceNamed(t, "go")
	floats, ints := []float32{3, 1, 2, 5}, []int{9, 8, 7, 6, 5}
	f := func(from, to int) memory.Slice[float32] { return memory.Host(floats[from:to]) }
	i := func(from, to int) memory.Slice[int] { return memory.Host(ints[from:to]) }
	x, three := lent[float32](1, 1, 2), lent(0, 1, 2)
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	for _, c := range []struct {
		m    kernels.Message
		want string
	}{
		{std.Sort[float32](nil), "std.Sort: bad launch message: keys is not set"},
		{std.Sum(f(0, 1), (*memory.Buffer[float32])(nil)), "x is not set"},
		{std.Sum(f(0, 2), x), "dst has 2 elements; give it one"},
		{std.ArgMax(i(0, 0), x), "dst has 0 elements; give it one"},
		{std.Sum(f(0, 1), f(0, 4)), "dst and x share memory"},
		{std.Dot(f(0, 1), x, f(1, 3)), "x has 3 elements and y has 2"},
		{std.Add(f(0, 4), x, x), "dst has 4 elements and x has 3"},
		{std.Add(f(0, 3), x, f(1, 4)), "dst and y share memory; give each its own, or both the very same"},
		{std.Scale(f(0, 2), x, 2), "dst has 2 elements and x has 3"},
		{std.Scan(f(1, 4), f(0, 3)), "dst and x share memory"},
		{std.Filter(f(0, 3), i(0, 1), x, lent(true)), "x has 3 elements and keep has 1"},
		{std.Filter(f(0, 3), i(0, 1), f(0, 3), lent(true, true, true)), "dst and x share memory"},
		{std.Filter(f(0, 1), i(0, 1), x, lent(true, false, true)), "there are 2 results and dst has 1 elements"},
		{std.SortByKey(f(0, 4), i(0, 3)), "keys has 4 elements and values has 3"},
		{std.SortByKey(f(0, 4), f(0, 4)), "keys and values share memory"},
		{std.TopK(f(0, 4), i(0, 4), x), "values has 4 elements and x only 3"},
		{std.BottomK(f(0, 2), i(0, 1), x), "values has 2 elements and indexes has 1"},
		{std.Histogram(i(0, 0), x, 0, 1), "counts has 0 elements"},
		{std.Histogram(i(0, 2), x, 2, 1), "the range is 2 to 1"},
		{std.Histogram(i(0, 2), x, nan, 1), "the range is NaN to 1"},
		{std.Histogram(i(0, 2), x, 0, inf), "the range is 0 to +Inf"},
		{std.Gather(f(0, 2), x, three), "dst has 2 elements and indexes has 3"},
		{std.Gather(f(0, 3), f(0, 3), three), "dst and x share memory"},
		{std.Scatter(f(0, 4), x, lent(0)), "x has 3 elements and indexes has 1"},
		{std.SumByKey(f(0, 2), i(0, 3), i(4, 5), x, three), "groups has 2 elements and results has 3"},
		{std.MinByKey(f(0, 3), i(0, 3), i(4, 5), x, lent(1)), "keys has 3 elements and values has 1"},
		{std.CountByKey(f(0, 1), i(0, 1), i(4, 5), x), "there are 2 results and groups has 1 elements"},
		{std.Join(i(0, 2), i(2, 4), i(4, 5), x, x), "there are 5 results and leftRows has 2 elements"},
		{std.Join(i(0, 2), i(0, 2), i(4, 5), x, x), "leftRows and rightRows share memory"},
	} {
		if err := d.Run(t.Context(), c.m); !errors.Is(err, kernels.ErrMessage) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
		if got := fmt.Sprint(floats, ints); got != "[3 1 2 5] [9 8 7 6 5]" {
			t.Fatalf("after %q the slices are %s", c.want, got)
		}
	}
}

func TestBadDataFaults(t *testing.T) {
	for name, r := range map[string]kernels.Runner{"go": deviceNamed(t, "go"), "cpu": deviceNamed(t, "cpu"), "a GPU's kernels": kerneltest.Runner{}} {
		type pair [2]float32
		dst := make([]pair, 2)
		for _, bad := range []int{2, -1, 1 << 62, math.MinInt} {
			x := lent(pair{1, 2}, pair{3, 4})
			for _, m := range []kernels.Message{std.Gather(lent(pair{}, pair{}), x, lent(0, bad)), std.Scatter(memory.Host(dst), x, lent(0, bad))} {
				f, ok := errors.AsType[*kernels.Fault](r.Run(t.Context(), m))
				if !ok || f.Kind != kernels.FaultIndex || f.Index != bad || dst[0] != (pair{}) {
					t.Errorf("%s, index %d: got %v, and Scatter left %v", name, bad, f, dst)
				}
			}
		}
		f, ok := errors.AsType[*kernels.Fault](r.Run(t.Context(), std.Div(lent(0, 0), lent(1, 1), lent(1, 0))))
		if !ok || f.Kind != kernels.FaultDivide || f.Item[0] != 1 {
			t.Errorf("%s: a division by zero gives %v", name, f)
		}
	}
}

func TestStatedResults(t *testing.T) {
	d := deviceNamed(t, "go")
	nan, inf, minusZero := math.NaN(), math.Inf(1), math.Copysign(0, -1)
	check := func(m kernels.Message, want string, results ...any) {
		t.Helper()
		if err := d.Run(t.Context(), m); err != nil || fmt.Sprint(results...) != want {
			t.Errorf("got %v and %v, want %s", results, err, want)
		}
	}
	one, small, at, counts := []float64{1}, []int8{1}, []int{7}, make([]int, 4)
	check(std.Sum(lent(one...), lent[float64]()), "[0]", one)
	check(std.Sum(lent(one...), lent(minusZero)), "[0]", one)
	check(std.Sum(lent(one...), lent(inf, -inf)), "[NaN]", one)
	check(std.Sum(lent(small...), lent[int8](100, 100)), "[-56]", small)
	check(std.Min(lent(one...), lent[float64]()), "[+Inf]", one)
	check(std.Max(lent(small...), lent[int8]()), "[-128]", small)
	check(std.Min(lent(one...), lent(0, minusZero)), "[-0]", one)
	check(std.ArgMax(lent(at...), lent(inf, nan, nan)), "[1]", at)
	check(std.ArgMax(lent(at...), lent(minusZero, 0, 0)), "[1]", at)
	keys := []float64{0, inf, nan, minusZero, -inf, 0}
	check(std.Sort(lent(keys...)), "[NaN -Inf 0 -0 0 +Inf]", keys)
	check(std.SortDescending(lent(keys...)), "[+Inf 0 -0 0 -Inf NaN]", keys)
	check(std.JoinCount(lent(at...), lent(nan, 0), lent(minusZero, nan)), "[1]", at)
	check(std.Histogram(lent(counts...), lent(0, minusZero, 0.25, 1, 1.5, nan, -inf), 0, 1), "[2 1 0 1]", counts)
	check(std.Histogram(lent(counts...), lent(3, 4, 4, 6, 7), 3, 6), "[1 2 0 1]", counts)
	check(std.Histogram(lent(counts...), lent(5, 5, 6), 5, 5), "[0 0 0 2]", counts)
	check(std.Histogram(lent(counts...), lent(-math.MaxFloat64, -1, 0, math.MaxFloat64), -math.MaxFloat64, math.MaxFloat64), "[1 1 1 1]", counts)
	check(std.SortByKey(lent(keys[:2]...), lent(struct{}{}, struct{}{})), "[0 +Inf]", keys[:2])
}

// Buffers and views stay on the device from one operation to the next.
func TestOnViewsOfBuffers(t *testing.T) {
	type cents int32
	for _, name := range []string{"go", "cpu"} {
		d := deviceNamed(t, name)
		b, err := memory.From(t.Context(), d, []cents{99, 5, -3, 4, 99, 99})
		if err != nil {
			t.Fatal(err)
		}
		middle, middleErr := b.View(1, 4)
		next, nextErr := b.View(4, 5)
		got := make([]cents, b.Len())
		err = errors.Join(middleErr, nextErr, d.Run(t.Context(), std.Sort(middle)), d.Run(t.Context(), std.Scan(middle, middle)),
			d.Run(t.Context(), std.Sum(next, middle)), b.Read(t.Context(), got), b.Free())
		if want := []cents{99, -3, 1, 6, 4, 99}; err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v and %v, want %v", name, got, err, want)
		}
		if err := d.Run(t.Context(), std.Sort(b)); !errors.Is(err, memory.ErrFreed) {
			t.Errorf("%s: a freed buffer gives %v", name, err)
		}
	}
}
