package std

import (
	"github.com/granary/granary/internal/launch/script"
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
