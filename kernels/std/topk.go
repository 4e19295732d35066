package std

import (
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std/internal/element"
	"github.com/granary/granary/kernels/std/internal/radix"
	"github.com/granary/granary/memory"
)

// TopK sets values to the k greatest of x, greatest first, and indexes to where they
// are in x. k is the length of both, and at most that of x. Ties go to the earlier
// index, and NaN counts as least: the result is the start of SortByKeyDescending's.
func TopK[T kernels.Number](values memory.Slice[T], indexes memory.Slice[int], x memory.Slice[T]) kernels.Message {
	return selection("TopK", falling, values, indexes, x)
}

// BottomK is TopK for the k least, least first. NaN counts as least here too.
func BottomK[T kernels.Number](values memory.Slice[T], indexes memory.Slice[int], x memory.Slice[T]) kernels.Message {
	return selection("BottomK", rising, values, indexes, x)
}

func selection[T kernels.Number](name string, d direction, values memory.Slice[T], indexes memory.Slice[int], x memory.Slice[T]) kernels.Message {
	return operation{name, func(s *signature) func(*script.Run) {
		values, indexes, x := writes(s, "values", values), writes(s, "indexes", indexes), reads(s, "x", x)
		s.sameLength(values, indexes)
		s.countable(x)
		if values.Len() > x.Len() {
			s.Refuse("values has %d elements and x only %d; ask for no more than there are", values.Len(), x.Len())
		}
		return func(r *script.Run) {
			if values.Len() > 0 {
				selectFirst(r, d, indexes.On(r), x.On(r))
				gather(r, values.On(r), x.On(r), indexes.On(r))
				sortPairs(r, d, values.On(r), indexes.On(r))
			}
		}
	}}
}

// selectFirst fills indexes with those of the keys that a sort would put first. It
// finds the last such key a byte at a time, and moves none. Equal keys stay in order.
func selectFirst[K kernels.Number](r *script.Run, d direction, indexes script.Slice[int], keys script.Slice[K]) {
	threshold, bytes := script.Scratch[radix.Threshold](r, 1), pool.SizeOf[K]()
	script.Fill(r, threshold, radix.Threshold{Rank: indexes.Len()})
	all := script.Zeros[uint32](r, bytes*radix.Digits)
	for i := bytes - 1; i >= 0; i-- {
		pass, counts := radix.Pass{Shift: uint32(8 * i), Flip: d}, all.Sub(i*radix.Digits, (i+1)*radix.Digits)
		m := radix.NarrowMsg[K]{Over: tiles(r, parts(keys.Len(), radix.Sheet)), Pass: pass, Threshold: threshold, Keys: keys, Counts: counts}
		launchEither(r, m, radix.NarrowAloneMsg[K](m))
		r.Launch(radix.PickMsg{Over: kernels.Range(1), Pass: pass, Counts: counts, Threshold: threshold})
	}
	marks := script.Scratch[uint8](r, keys.Len())
	r.Launch(radix.ClassifyMsg[K]{Over: kernels.Range(keys.Len()), Pass: radix.Pass{Flip: d}, Threshold: threshold, Keys: keys, Marks: marks})
	masks := []uint8{radix.Below, radix.Level}
	starts, _ := tally(r, marks, masks...)
	n := starts.Len() / len(masks)
	for i, mask := range masks {
		m := element.PositionsMsg{Over: tiles(r, n), Mask: mask, Marks: marks, Starts: starts.Sub(i*n, (i+1)*n), Dst: indexes}
		launchEither(r, m, element.PositionsAloneMsg(m))
	}
}
