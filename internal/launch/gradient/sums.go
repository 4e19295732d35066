package gradient

import (
	"slices"

	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
	"github.com/granary/granary/memory"
)

// A layout says where the floats are in an element: for each four bytes if they are a float32, and for each eight if a float64.
type layout struct{ singles, doubles []bool }

func newLayout(size int) layout { return layout{make([]bool, size/4), make([]bool, size/8)} }

// mark adds the floats of a parameter that lies at an offset.
func (l layout) mark(p compiler.Param, offset int) layout {
	compiler.Floats(p.Type, offset, func(at, size int) bool {
		if size == 4 {
			l.singles[at/4] = true
		} else {
			l.doubles[at/8] = true
		}
		return true
	})
	return l
}

// layoutOf returns that of a parameter or, past the last, of the argument block.
func layoutOf(k *compiler.Kernel, param int) layout {
	if param < len(k.Params) {
		return newLayout(k.Params[param].Size).mark(k.Params[param], 0)
	}
	l := newLayout(k.ArgBytes)
	for _, p := range k.Params {
		if !p.Slice {
			l.mark(p, p.Offset)
		}
	}
	return l
}

func as[T any](r pool.Region) script.Slice[T] { return script.Cast[T, byte](script.Of[byte](r)) }

// addRows adds to each float of dst the stride floats that src has for it, in an order that follows from stride alone.
func (l layout) addRows(r *script.Run, dst, src pool.Region, stride int) {
	addRows[float32](r, l.singles, dst, src, stride)
	addRows[float64](r, l.doubles, dst, src, stride)
}

// strand is the most floats that one work-item adds up, and lanes the fewest work-items that share a row.
const strand, lanes = 64, 32

func addRows[T kmath.Float](r *script.Run, mine []bool, dst, src pool.Region, stride int) {
	if !slices.Contains(mine, true) {
		return
	}
	to, from := as[T](dst), as[T](src)
	for stride > strand {
		width := ((stride-1)/(strand*lanes) + 1) * lanes
		shorter := script.Scratch[T](r, width*to.Len())
		defer script.Free(r, shorter)
		r.Launch(narrowMsg[T]{Over: kernels.Range(width, to.Len()), Stride: stride, To: shorter, From: from})
		from, stride = shorter, width
	}
	r.Launch(totalMsg[T]{Over: kernels.Range(to.Len()), Stride: stride, Mine: memory.Host(mine), To: to, From: from})
}

// addExact adds exact sums to the floats of dst.
func (l layout) addExact(r *script.Run, dst, peaks, limbs pool.Region) {
	addExact[float32](r, l.singles, dst, peaks, limbs)
	addExact[float64](r, l.doubles, dst, peaks, limbs)
}

func addExact[T kmath.Float](r *script.Run, mine []bool, dst, peaks, limbs pool.Region) {
	if to := as[T](dst); slices.Contains(mine, true) && to.Len() > 0 {
		r.Launch(settleMsg[T]{
			Over: kernels.Range(to.Len()), CellsEach: peaks.Len / to.Len(), Mine: memory.Host(mine),
			To: to, Peaks: as[int32](peaks), Limbs: as[[3]int64](limbs),
		})
	}
}
