package std

import (
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std/internal/fold"
	"github.com/granary/granary/kernels/std/internal/tile"
	"github.com/granary/granary/memory"
)

// Scan sets dst[i] to the sum of x[0] to x[i]. It works in place.
//
// The order of the additions depends only on the index. It is a tree, so with floats
// dst[i] may differ by rounding from dst[i-1] + x[i].
func Scan[T kernels.Number](dst, x memory.Slice[T]) kernels.Message {
	return scanning("Scan", true, dst, x)
}

// ExclusiveScan sets dst[i] to the sum of the elements before x[i], so dst[0] is 0.
// It works in place.
func ExclusiveScan[T kernels.Number](dst, x memory.Slice[T]) kernels.Message {
	return scanning("ExclusiveScan", false, dst, x)
}

func scanning[T kernels.Number](name string, inclusive bool, dst, x memory.Slice[T]) kernels.Message {
	return operation{name, func(s *signature) func(*script.Run) {
		dst, x := writes(s, "dst", dst), reads(s, "x", x)
		s.inPlace = true
		s.sameLength(dst, x)
		return func(r *script.Run) { scan(r, inclusive, dst.On(r), x.On(r)) }
	}}
}

func scan[T kernels.Number](r *script.Run, inclusive bool, dst, x script.Slice[T]) {
	if x.Len() == 0 || r.Err() != nil {
		return
	}
	var carries script.Slice[T]
	n := parts(x.Len(), tile.Size)
	if n > 1 {
		carries = script.Scratch[T](r, n)
		defer script.Free(r, carries)
		m := fold.TotalsMsg[T]{Over: tiles(r, n), X: x, Totals: carries}
		launchEither(r, m, fold.TotalsAloneMsg[T](m))
		scan(r, false, carries, carries)
	}
	if to, from := pool.RegionOf[T](dst), pool.RegionOf[T](x); to.Overlaps(&from) {
		m := fold.ScanInPlaceMsg[T]{Over: tiles(r, n), Inclusive: inclusive, Carries: carries, X: x}
		launchEither(r, m, fold.ScanInPlaceAloneMsg[T](m))
		return
	}
	m := fold.ScanMsg[T]{Over: tiles(r, n), Inclusive: inclusive, Carries: carries, X: x, Dst: dst}
	launchEither(r, m, fold.ScanAloneMsg[T](m))
}
