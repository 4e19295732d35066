package std

import (
	"github.com/granary/granary/internal/pool"
	"github.com/granary/granary/internal/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std/internal/element"
	"github.com/granary/granary/kernels/std/internal/radix"
	"github.com/granary/granary/memory"
)

// Sort puts keys in rising order, as slices.SortStableFunc does with cmp.Compare.
// NaNs come first, and equal keys such as -0 and +0 keep their order and their bits.
//
// It is a radix sort, whose time is linear in the keys' bytes, and it takes
// scratch memory for one copy of them.
func Sort[K kernels.Number](keys memory.Slice[K]) kernels.Message {
	return sorting("Sort", rising, keys)
}

// SortDescending puts keys in falling order, with NaNs last. It is stable too.
func SortDescending[K kernels.Number](keys memory.Slice[K]) kernels.Message {
	return sorting("SortDescending", falling, keys)
}

// SortByKey is Sort, with each value following its key. For the order itself, give it
// a Sequence as the values.
func SortByKey[K kernels.Number, V any](keys memory.Slice[K], values memory.Slice[V]) kernels.Message {
	return sortingByKey("SortByKey", rising, keys, values)
}

// SortByKeyDescending is SortDescending, with each value following its key.
func SortByKeyDescending[K kernels.Number, V any](keys memory.Slice[K], values memory.Slice[V]) kernels.Message {
	return sortingByKey("SortByKeyDescending", falling, keys, values)
}

// A direction is the Flip of a radix.Pass.
type direction = uint32

const (
	rising  direction = 0
	falling direction = radix.Digits - 1
)

func sorting[K kernels.Number](name string, d direction, keys memory.Slice[K]) kernels.Message {
	return operation{name, func(s *signature) func(*script.Run) {
		keys := updates(s, "keys", keys)
		s.countable(keys)
		return func(r *script.Run) { sortWords(r, d, keys.On(r), script.Slice[uint8]{}) }
	}}
}

func sortingByKey[K kernels.Number, V any](name string, d direction, keys memory.Slice[K], values memory.Slice[V]) kernels.Message {
	return operation{name, func(s *signature) func(*script.Run) {
		keys, values := updates(s, "keys", keys), updates(s, "values", values)
		s.sameLength(keys, values)
		s.countable(keys)
		return func(r *script.Run) { sortPairs(r, d, keys.On(r), values.On(r)) }
	}}
}

func sortPairs[K kernels.Number, V any](r *script.Run, d direction, keys script.Slice[K], values script.Slice[V]) {
	if wordsOf[V]() <= 1 {
		byWord[V](sortAs[uint8, K, V], sortAs[uint16, K, V], sortAs[uint32, K, V], sortAs[uint64, K, V])(r, d, keys, values)
		return
	}
	// A larger value moves once, when its place is known.
	unsorted := duplicate(r, values)
	gather(r, values, unsorted, sortRows(r, d, keys))
}

func sortAs[W word, K kernels.Number, V any](r *script.Run, d direction, keys script.Slice[K], values script.Slice[V]) {
	sortWords(r, d, keys, inWords[W](values))
}

// sortRows sorts keys, and returns the index that each had.
func sortRows[K kernels.Number](r *script.Run, d direction, keys script.Slice[K]) script.Slice[uint32] {
	rows := script.Scratch[uint32](r, keys.Len())
	r.Launch(element.SequenceMsg[uint32]{Over: kernels.Range(rows.Len()), Dst: rows, Step: 1})
	sortWords(r, d, keys, rows)
	return rows
}

func duplicate[T any](r *script.Run, x script.Slice[T]) script.Slice[T] {
	c := script.Scratch[T](r, x.Len())
	script.Copy[T](r, c, x)
	return c
}

// columns are keys with their values, of which there may be none.
type columns[K kernels.Number, W word] struct {
	keys   script.Slice[K]
	values script.Slice[W]
}

// sortWords makes a stable pass for each byte of the keys, from the lowest.
func sortWords[K kernels.Number, W word](r *script.Run, d direction, keys script.Slice[K], values script.Slice[W]) {
	if keys.Len() < 2 {
		return
	}
	spare := columns[K, W]{script.Scratch[K](r, keys.Len()), script.Scratch[W](r, values.Len())}
	pass := passAlone[K, W]
	if inGroups(r) {
		pass = passInGroups[K, W]
	}
	from, to, bytes := columns[K, W]{keys, values}, spare, pool.SizeOf[K]()
	for i := range uint32(bytes) {
		pass(r, radix.Pass{Shift: 8 * i, Flip: d}, to, from)
		from, to = to, from
	}
	if bytes%2 == 1 {
		script.Copy[K](r, keys, spare.keys)
		script.Copy[W](r, values, spare.values)
	}
	script.Free(r, spare.values)
	script.Free(r, spare.keys)
}

func passAlone[K kernels.Number, W word](r *script.Run, pass radix.Pass, to, from columns[K, W]) {
	// A few blocks for each thread keep all busy to the end. A small one would cost
	// more in counters than in keys, and device "go" cannot stop inside a large one.
	block := min(max(parts(from.keys.Len(), 4*max(1, r.Info().Units)), 1<<14), 1<<20)
	blocks := parts(from.keys.Len(), block)
	over, places := kernels.Range(blocks), script.Scratch[uint32](r, radix.Digits*blocks)
	r.Launch(radix.CountAloneMsg[K]{Over: over, Pass: pass, Block: block, Keys: from.keys, Counts: places})
	scan(r, false, places, places)
	r.Launch(radix.MoveAloneMsg[K]{Over: over, Pass: pass, Block: block, Places: places, Keys: from.keys, To: to.keys})
	if from.values.Len() > 0 {
		r.Launch(radix.FollowAloneMsg[K, W]{Over: over, Pass: pass, Block: block, Places: places, Keys: from.keys, Values: from.values, To: to.values})
	}
	script.Free(r, places)
}

func passInGroups[K kernels.Number, W word](r *script.Run, pass radix.Pass, to, from columns[K, W]) {
	// Enough blocks to fill the device a few times over, and no more, since one group
	// scans a digit's counts for all of them.
	n := parts(from.keys.Len(), radix.Tile)
	block := min(parts(n, 16*max(1, r.Info().Units)), radix.MaxBlock)
	blocks := parts(n, block)
	all := script.Scratch[uint32](r, radix.Digits*(1+blocks+n))
	sums, totals, counts := all.Sub(0, radix.Digits), all.Sub(radix.Digits, radix.Digits*(1+blocks)), all.Sub(radix.Digits*(1+blocks), all.Len())
	r.Launch(radix.CountMsg[K]{Over: tiles(r, blocks), Pass: pass, Block: block, Keys: from.keys, Counts: counts, Totals: totals})
	r.Launch(radix.PlacesMsg{Over: tiles(r, radix.Digits), Totals: totals, Sums: sums})
	if from.values.Len() == 0 {
		r.Launch(radix.MoveMsg[K]{Over: tiles(r, n), Pass: pass, Block: block, Counts: counts, Totals: totals, Sums: sums, Keys: from.keys, To: to.keys})
	} else {
		r.Launch(radix.MovePairsMsg[K, W]{
			Over: tiles(r, n), Pass: pass, Block: block, Counts: counts, Totals: totals, Sums: sums,
			Keys: from.keys, To: to.keys, Values: from.values, ValuesTo: to.values,
		})
	}
	script.Free(r, all)
}
