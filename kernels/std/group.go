package std

import (
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std/internal/fold"
	"github.com/granary/granary/kernels/std/internal/radix"
	"github.com/granary/granary/memory"
)

// SumByKey groups values by their keys. It sets groups to the different keys in
// rising order, results to the sum of each one's values, and count[0] to their
// number. groups and results have one length, which may be less than that of keys
// if the groups fit.
//
// All NaNs are one group, and so are -0 and +0; the first such key stands for it. The
// order of the additions depends only on the keys, however many values one has.
func SumByKey[K, V kernels.Number](groups memory.Slice[K], results memory.Slice[V], count memory.Slice[int], keys memory.Slice[K], values memory.Slice[V]) kernels.Message {
	return aggregation("SumByKey", fold.OpSum, groups, results, count, keys, values)
}

// MinByKey is SumByKey for each group's Min.
func MinByKey[K, V kernels.Number](groups memory.Slice[K], results memory.Slice[V], count memory.Slice[int], keys memory.Slice[K], values memory.Slice[V]) kernels.Message {
	return aggregation("MinByKey", fold.OpMin, groups, results, count, keys, values)
}

// MaxByKey is SumByKey for each group's Max.
func MaxByKey[K, V kernels.Number](groups memory.Slice[K], results memory.Slice[V], count memory.Slice[int], keys memory.Slice[K], values memory.Slice[V]) kernels.Message {
	return aggregation("MaxByKey", fold.OpMax, groups, results, count, keys, values)
}

// CountByKey is SumByKey for the number of times that each key occurs.
func CountByKey[K kernels.Number](groups memory.Slice[K], results, count memory.Slice[int], keys memory.Slice[K]) kernels.Message {
	return operation{"CountByKey", func(s *signature) func(*script.Run) {
		g := declareGrouping(s, groups, results, count, keys)
		return func(r *script.Run) {
			sorted := duplicate(r, g.keys.On(r))
			sortWords(r, rising, sorted, script.Slice[uint8]{})
			ones := script.Scratch[int](r, sorted.Len())
			script.Fill(r, ones, 1)
			g.combine(r, fold.OpSum, sorted, ones)
		}
	}}
}

func aggregation[K, V kernels.Number](name string, op int, groups memory.Slice[K], results memory.Slice[V], count memory.Slice[int], keys memory.Slice[K], values memory.Slice[V]) kernels.Message {
	return operation{name, func(s *signature) func(*script.Run) {
		g := declareGrouping(s, groups, results, count, keys)
		values := reads(s, "values", values)
		s.sameLength(g.keys, values)
		return func(r *script.Run) {
			sorted, values := duplicate(r, g.keys.On(r)), duplicate(r, values.On(r))
			sortPairs(r, rising, sorted, values)
			g.combine(r, op, sorted, values)
		}
	}}
}

type grouping[K, V kernels.Number] struct {
	groups, keys argument[K]
	results      argument[V]
	count        argument[int]
}

func declareGrouping[K, V kernels.Number](s *signature, groups memory.Slice[K], results memory.Slice[V], count memory.Slice[int], keys memory.Slice[K]) grouping[K, V] {
	g := grouping[K, V]{groups: updates(s, "groups", groups), results: updates(s, "results", results), count: result(s, "count", count), keys: reads(s, "keys", keys)}
	s.sameLength(g.groups, g.results)
	s.countable(g.keys)
	return g
}

// combine makes one result of each run of equal keys.
func (g grouping[K, V]) combine(r *script.Run, op int, sorted script.Slice[K], values script.Slice[V]) {
	n := sorted.Len()
	marks, ids := script.Scratch[uint8](r, n), script.Scratch[uint32](r, n)
	r.Launch(radix.HeadsMsg[K]{Over: kernels.Range(n), Keys: sorted, Marks: marks, Ones: ids})
	starts, total := tally(r, marks, anyMark)
	if g.groups.Len() < n {
		fits(r, total, g.groups)
	}
	compact(r, g.groups.On(r), sorted, marks, starts)
	script.Copy[int](r, g.count.On(r), total)
	scan(r, true, ids, ids)
	for ids.Len() > 0 {
		stretches, rest := parts(ids.Len(), fold.Stretch), 0
		if stretches > 1 {
			rest = 2 * stretches
		}
		restIDs, restValues := script.Scratch[uint32](r, rest), script.Scratch[V](r, rest)
		r.Launch(fold.SegmentsMsg[V]{
			Over: kernels.Range(stretches), Op: op, Identity: identity[V](op),
			Ids: ids, Values: values, RestIDs: restIDs, Rest: restValues, Results: g.results.On(r),
		})
		ids, values = restIDs, restValues
	}
}
