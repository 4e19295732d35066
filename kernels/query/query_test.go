package query_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/internal/testing/testdevice"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/pipeline"
	"github.com/granary/granary/kernels/query"
	"github.com/granary/granary/memory"
)

var everyStep = flag.Bool("every-step", false, "check every step on every device, which takes a minute of compiling")

//granary:func
func raise(s Sale, by float32) Sale { return Sale{s.Shop, s.Price + by} }

//granary:func
func odd(s Sale) bool { return s.Shop&1 == 1 }

//granary:func
func difference(a, b Sale) Sale { return Sale{a.Shop, a.Price - b.Price} }

//granary:func
func extremes(a, b Sale) Sale { return Sale{a.Shop + b.Shop, max(a.Price, b.Price)} }

//granary:func
func share(s Sale) int32 { return 100 / s.Shop }

// sales has whole prices, whose sums do not depend on their order.
func sales(n int) []Sale {
	random := rand.New(rand.NewPCG(uint64(n), 8))
	rows := make([]Sale, n)
	for i := range rows {
		rows[i] = Sale{random.Int32N(40) - 5, float32(random.IntN(100))}
		if random.IntN(50) == 0 {
			rows[i].Price = float32([]float64{math.NaN(), math.Inf(1), math.Inf(-1)}[random.IntN(3)])
		}
	}
	return rows
}

func each[T, U any](rows []T, f func(T) U) (out []U) {
	for _, row := range rows {
		out = append(out, f(row))
	}
	return out
}

func fold[T any](rows []T, start T, f func(a, b T) T) []T {
	for _, row := range rows {
		start = f(start, row)
	}
	return []T{start}
}

func byShop[V kernels.Number](rows []Sale, value func(Sale) V, f func(a, b V) V) []query.Group[int32, V] {
	groups := map[int32]V{}
	for _, s := range rows {
		if v, seen := groups[s.Shop]; seen {
			groups[s.Shop] = f(v, value(s))
		} else {
			groups[s.Shop] = value(s)
		}
	}
	return each(slices.Sorted(maps.Keys(groups)), func(k int32) query.Group[int32, V] { return query.Group[int32, V]{Key: k, Value: groups[k]} })
}

func add[T kernels.Number](a, b T) T { return a + b }
func least(a, b float32) float32     { return min(a, b) }
func most(a, b float32) float32      { return max(a, b) }

// agree compares as text, in which NaN equals NaN.
func agree[T any](t *testing.T, d *actors.Device, what string, q query.Query[T], want []T) {
	t.Helper()
	if got, err := q.Collect(t.Context(), d); err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s gave %.200s and %v, want %.200s", what, fmt.Sprint(got), err, fmt.Sprint(want))
	}
}

func TestQueriesAgreeWithPlainGo(t *testing.T) {
	devices := []string{"go", "cpu", "opencl"}
	if *everyStep {
		devices = append(devices, "vulkan", testdevice.StandIn)
	}
	testdevice.Each(t, devices, func(t *testing.T, d *actors.Device) {
		for _, n := range []int{0, 1, 2, 67, 1001} {
			rows := sales(n)
			q := query.From(memory.Host(rows))
			raised := each(rows, func(s Sale) Sale { return raise(s, 3) })
			agree(t, d, "Reduce", query.Reduce(q, extremesFunc), fold(rows, Sale{0, float32(math.Inf(-1))}, extremes)[:min(n, 1)])
			agree(t, d, "Take", query.Take(query.MapWith(q, raiseFunc, 3), 66), raised[:min(n, 66)])
			if d.Info().Backend == "opencl" && !*everyStep {
				continue
			}
			kept := slices.DeleteFunc(slices.Clone(raised), func(s Sale) bool { return !odd(s) })
			chain := query.Filter(query.MapWith(q, raiseFunc, 3), oddFunc)
			agree(t, d, "Filter", chain, kept)
			agree(t, d, "Count", query.Count(chain), []int{len(kept)})
			agree(t, d, "Sum", query.Sum(query.Map(q, PriceFunc)), fold(each(rows, Price), 0, add))
			agree(t, d, "SumBy", query.SumBy(q, ShopFunc, PriceFunc), byShop(rows, Price, add))

			sorted := slices.SortedStableFunc(slices.Values(rows), func(a, b Sale) int { return cmp.Compare(a.Shop, b.Shop) })
			agree(t, d, "OrderBy", query.OrderBy(q, ShopFunc), sorted)

			var pairs []Sale
			for _, l := range rows {
				for _, r := range rows[:min(n, 20)] {
					if l.Shop == r.Shop {
						pairs = append(pairs, difference(l, r))
					}
				}
			}
			agree(t, d, "Join", query.Join(q, ShopFunc, query.Take(q, 20), ShopFunc, differenceFunc), pairs)
			if fmt.Sprint(rows) != fmt.Sprint(sales(n)) {
				t.Fatal("a query changed its source")
			}
			if d.Info().ID != "go" && !*everyStep {
				continue // the rest differ from those above only in kernels of package std
			}
			slices.SortStableFunc(raised, func(a, b Sale) int { return cmp.Compare(b.Price, a.Price) })
			agree(t, d, "OrderByDescending", query.OrderByDescending(query.MapWith(q, raiseFunc, 3), PriceFunc), raised)
			agree(t, d, "Min", query.Min(query.Map(q, PriceFunc)), fold(each(rows, Price), float32(math.Inf(1)), least))
			agree(t, d, "Max", query.Max(query.Map(q, PriceFunc)), fold(each(rows, Price), float32(math.Inf(-1)), most))
			agree(t, d, "MinBy", query.MinBy(q, ShopFunc, PriceFunc), byShop(rows, Price, least))
			agree(t, d, "MaxBy", query.MaxBy(q, ShopFunc, PriceFunc), byShop(rows, Price, most))
			agree(t, d, "CountBy", query.CountBy(q, ShopFunc), byShop(rows, func(Sale) int { return 1 }, add))
		}
	})
}

func TestAQueryIsAStage(t *testing.T) {
	d := testdevice.Open(t, "go", actors.Options{})
	b := pipeline.New("odd shops")
	raised, out, count := pipeline.NewArray[Sale](b, "raised", 3), make([]Sale, 3), []int{0}
	b.Stage("filter", query.Filter(query.From[Sale](raised), oddFunc).Into(memory.Host(out), memory.Host(count)))
	b.Stage("raise", pipeline.Map2(raised, raiseFunc, memory.Host([]Sale{{1, 1}, {2, 2}, {3, 3}}), pipeline.Const[float32](1)))
	p, err := b.Build()
	if err == nil {
		err = d.Run(t.Context(), p)
	}
	if err != nil || !slices.Equal(out[:count[0]], []Sale{{1, 2}, {3, 4}}) {
		t.Errorf("got %v, %v and %v", out, count, err)
	}
}

func TestBadQueries(t *testing.T) {
	d := testdevice.Open(t, "go", actors.Options{})
	q, one := query.From(memory.Host([]Sale{{1, 1}, {0, 2}})), memory.Host([]int{0})
	for name, m := range map[string]kernels.Message{
		"no query":    query.Query[int]{}.Into(one, one),
		"no rows":     query.From[int](nil).Into(one, one),
		"no function": query.Count(query.Filter(q, kernels.Func[Sale, bool]{})).Into(one, one),
		"negative":    query.Count(query.Take(q, -1)).Into(one, one),
		"no room":     q.Into(memory.Host(make([]Sale, 1)), one),
		"no count":    query.Count(q).Into(one, memory.Host[int](nil)),
	} {
		if err := d.Run(t.Context(), m); !errors.Is(err, kernels.ErrMessage) {
			t.Errorf("%s gave %v", name, err)
		}
	}
	rows, err := query.CountBy(query.OrderBy(q, shareFunc), ShopFunc).Collect(t.Context(), d)
	if fault, ok := errors.AsType[*kernels.Fault](err); !ok || fault.Kernel != "share" || fault.Item[0] != 1 || rows != nil {
		t.Errorf("a division by zero gave %v and %v", rows, err)
	}
}

// An overtaken runs each message twice, as a job may, and the second run fails.
type overtaken struct{ *actors.Device }

func (d overtaken) Run(ctx context.Context, m kernels.Message) error {
	err := d.Device.Run(ctx, m)
	d.Inject(actors.Injection{On: actors.OnLaunch, Err: context.Canceled})
	if d.Device.Run(ctx, m) == nil {
		return errors.New("the second run did not fail")
	}
	return err
}

func TestARunThatLosesLeavesTheRows(t *testing.T) {
	d := overtaken{testdevice.Open(t, "go", actors.Options{})}
	rows, err := query.Map(query.From(memory.Host([]Sale{{1, 2}})), PriceFunc).Collect(t.Context(), d)
	if err != nil || !slices.Equal(rows, []float32{2}) {
		t.Errorf("got %v and %v", rows, err)
	}
}
