package fold

import (
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std/internal/tile"
)

// A scan adds up each run, scans those totals in the same way, and then goes through
// each run again from the sum of all before it. A tile holds three such levels.

type staging[T kernels.Number] struct {
	elements [tile.Size + tile.Group]T
	sums     tile.Sums[T]
}

// load brings the group's tile into shared memory, with neighbours loading
// neighbouring elements, and returns the total of this work-item's run.
func (s *staging[T]) load(t kernels.Thread, x []T) (total T) {
	me, first := t.LocalX()&(tile.Group-1), t.GroupX()*tile.Size
	var loaded [tile.Run]T
	if first+tile.Size <= len(x) {
		whole := (*[tile.Size]T)(x[first:])
		for j := range tile.Run {
			loaded[j] = whole[j*tile.Group+me]
		}
	} else {
		for j := range tile.Run {
			if i := first + j*tile.Group + me; i < len(x) {
				loaded[j] = x[i]
			}
		}
	}
	for j := range tile.Run {
		s.elements[tile.Padded(j*tile.Group+me)] = loaded[j]
	}
	t.Barrier()
	for j := range tile.Run {
		total += s.elements[me*(tile.Run+1)+j]
	}
	return total
}

// Totals adds up each tile.
//
//granary:kernel group=256
func Totals[T kernels.Number](t kernels.Thread, x, totals []T) {
	s := kernels.Shared[staging[T]](t)
	if _, total := tile.Before(t, &s.sums, s.load(t, x), 0); t.LocalX() == 0 {
		totals[t.GroupX()] = total
	}
}

// Scan scans each tile from its carry, or from 0 if there are no carries.
//
//granary:kernel group=256
func Scan[T kernels.Number](t kernels.Thread, inclusive bool, carries, x, dst []T) {
	s, me, first := kernels.Shared[staging[T]](t), t.LocalX()&(tile.Group-1), t.GroupX()*tile.Size
	sum, _ := tile.Before(t, &s.sums, s.load(t, x), carryOf(carries, t.GroupX()))
	for j := range tile.Run {
		sum = step(&s.elements[me*(tile.Run+1)+j], s.elements[me*(tile.Run+1)+j], sum, inclusive)
	}
	t.Barrier()
	for j := range tile.Run {
		if i := j*tile.Group + me; first+i < len(dst) {
			dst[first+i] = s.elements[tile.Padded(i)]
		}
	}
}

// ScanInPlace is Scan with one slice, since a launch whose slices overlap runs its
// groups one at a time.
//
//granary:kernel group=256
func ScanInPlace[T kernels.Number](t kernels.Thread, inclusive bool, carries, x []T) {
	Scan(t, inclusive, carries, x, x)
}

func carryOf[T kernels.Number](carries []T, number int) T {
	if len(carries) == 0 {
		return 0
	}
	return carries[number]
}

// step stores one result, and returns the sum with v.
func step[T kernels.Number](dst *T, v, sum T, inclusive bool) T {
	after := sum + v
	if inclusive {
		sum = after
	}
	*dst = sum
	return after
}

// levels are the totals of a tile's runs, and of their runs.
type levels[T kernels.Number] struct {
	lower [tile.Group]T
	upper [tile.Run]T
}

// add fills the levels from the elements of a tile, and returns their total.
func (l *levels[T]) add(x []T) (total T) {
	for run := range (len(x) + tile.Run - 1) / tile.Run {
		var sum T
		if rest := x[run*tile.Run:]; len(rest) >= tile.Run {
			for _, v := range (*[tile.Run]T)(rest) {
				sum += v
			}
		} else {
			for _, v := range rest {
				sum += v
			}
		}
		l.lower[run] = sum
		l.upper[run/tile.Run] += sum
	}
	for j := range tile.Run {
		total += l.upper[j]
	}
	return total
}

func tileOf[T kernels.Number](x []T, number int) []T {
	return x[number*tile.Size : min(len(x), (number+1)*tile.Size)]
}

// TotalsAlone is Totals for a CPU.
//
//granary:kernel group=1
func TotalsAlone[T kernels.Number](t kernels.Thread, x, totals []T) {
	var l levels[T]
	totals[t.X()] = l.add(tileOf(x, t.X()))
}

// ScanAlone is Scan for a CPU.
//
//granary:kernel group=1
func ScanAlone[T kernels.Number](t kernels.Thread, inclusive bool, carries, x, dst []T) {
	var l levels[T]
	x, dst = tileOf(x, t.X()), tileOf(dst, t.X())
	l.add(x)
	upper, lower := carryOf(carries, t.X()), T(0)
	for run := range (len(x) + tile.Run - 1) / tile.Run {
		if run%tile.Run == 0 {
			lower = upper
			upper += l.upper[run/tile.Run]
		}
		sum, first := lower, run*tile.Run
		lower += l.lower[run]
		if first+tile.Run <= len(x) {
			from, to := (*[tile.Run]T)(x[first:]), (*[tile.Run]T)(dst[first:])
			for j := range tile.Run {
				sum = step(&to[j], from[j], sum, inclusive)
			}
			continue
		}
		for i := first; i < len(x); i++ {
			sum = step(&dst[i], x[i], sum, inclusive)
		}
	}
}

// ScanInPlaceAlone is ScanInPlace for a CPU.
//
//granary:kernel group=1
func ScanInPlaceAlone[T kernels.Number](t kernels.Thread, inclusive bool, carries, x []T) {
	ScanAlone(t, inclusive, carries, x, x)
}
