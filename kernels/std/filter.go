package std

import (
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std/internal/element"
	"github.com/granary/granary/kernels/std/internal/tile"
	"github.com/granary/granary/memory"
)

// Filter copies to dst, in order, each x[i] for which keep[i] is true, and sets
// count[0] to their number. dst may be shorter than x, if they fit.
func Filter[T any](dst memory.Slice[T], count memory.Slice[int], x memory.Slice[T], keep memory.Slice[bool]) kernels.Message {
	return operation{"Filter", func(s *signature) func(*script.Run) {
		dst, count, x, keep := updates(s, "dst", dst), result(s, "count", count), reads(s, "x", x), reads(s, "keep", keep)
		s.sameLength(x, keep)
		return func(r *script.Run) {
			marks := script.Cast[uint8, bool](keep.On(r))
			starts, total := tally(r, marks, anyMark)
			if dst.Len() < x.Len() { // only then need the host wait for the count
				fits(r, total, dst)
			}
			compact(r, dst.On(r), x.On(r), marks, starts)
			script.Copy[int](r, count.On(r), total)
		}
	}}
}

const anyMark = 0xff

// tally returns the place of each tile's first element that has a bit of a mask, and
// the number of them all. With several masks, each one's come after the last one's.
func tally(r *script.Run, marks script.Slice[uint8], masks ...uint8) (starts, total script.Slice[int]) {
	n := parts(marks.Len(), tile.Size)
	end := n * len(masks)
	counts := script.Zeros[int](r, end+1)
	for i, mask := range masks {
		m := element.TallyMsg{Over: tiles(r, n), Mask: mask, Marks: marks, Counts: counts.Sub(i*n, (i+1)*n)}
		launchEither(r, m, element.TallyAloneMsg(m))
	}
	scan(r, false, counts, counts)
	return counts.Sub(0, end), counts.Sub(end, end+1)
}

func compact[T any](r *script.Run, dst, x script.Slice[T], marks script.Slice[uint8], starts script.Slice[int]) {
	byWord[T](compactWords[uint8, T], compactWords[uint16, T], compactWords[uint32, T], compactWords[uint64, T])(r, dst, x, marks, starts)
}

func compactWords[W word, T any](r *script.Run, dst, x script.Slice[T], marks script.Slice[uint8], starts script.Slice[int]) {
	m := element.CompactMsg[W]{Over: tiles(r, starts.Len()), Width: wordsOf[T](), Marks: marks, Starts: starts, Dst: inWords[W](dst), X: inWords[W](x)}
	launchEither(r, m, element.CompactAloneMsg[W](m))
}
