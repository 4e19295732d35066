package element

import (
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std/internal/tile"
)

// These kernels pick the elements whose mark has a bit of a mask. Tally counts them
// in each tile, and the exclusive scan of that says where each tile's go.

type picking struct {
	// picked first has a padded flag for each element, and then the picked ones' indexes.
	picked [tile.Size + 2*tile.Group]uint16
	sums   [tile.Subgroups]int32
}

func flag(mark, mask uint8) int32 {
	if mark&mask != 0 {
		return 1
	}
	return 0
}

// flags returns those of every 256th element of the group's tile, from this work-item's on.
func flags(t kernels.Thread, marks []uint8, mask uint8) (loaded [tile.Run]int32) {
	me, first := t.LocalX()&(tile.Group-1), t.GroupX()*tile.Size
	if first+tile.Size <= len(marks) {
		whole := (*[tile.Size]uint8)(marks[first:])
		for j := range tile.Run {
			loaded[j] = flag(whole[j*tile.Group+me], mask)
		}
		return loaded
	}
	for j := range tile.Run {
		if i := first + j*tile.Group + me; i < len(marks) {
			loaded[j] = flag(marks[i], mask)
		}
	}
	return loaded
}

// Tally counts the picked elements of each tile.
//
//granary:kernel group=256
func Tally(t kernels.Thread, mask uint8, marks []uint8, counts []int) {
	var mine int32
	for _, f := range flags(t, marks, mask) {
		mine += f
	}
	if _, total := tile.Offset(t, kernels.Shared[[tile.Subgroups]int32](t), mine); t.LocalX() == 0 {
		counts[t.GroupX()] = int(total)
	}
}

// pick calls put with the place and index of each picked element of the group's
// tile. Neighbouring work-items get neighbouring places.
func pick(t kernels.Thread, mask uint8, marks []uint8, starts []int, put func(place, i int)) {
	s, me := kernels.Shared[picking](t), t.LocalX()&(tile.Group-1)
	for j, f := range flags(t, marks, mask) {
		i := j*tile.Group + me
		s.picked[i+i>>4*2] = uint16(f)
	}
	t.Barrier()
	var run, mine int32
	for j := range tile.Run {
		f := int32(s.picked[me*(tile.Run+2)+j])
		run, mine = run|f<<j, mine+f
	}
	place, total := tile.Offset(t, &s.sums, mine)
	for j := range tile.Run {
		if run>>j&1 != 0 {
			s.picked[place&(tile.Size-1)] = uint16(me*tile.Run + j)
			place++
		}
	}
	t.Barrier()
	start := starts[t.GroupX()]
	for j := range tile.Run {
		if at := j*tile.Group + me; at < int(total) {
			put(start+at, t.GroupX()*tile.Size+int(s.picked[at]))
		}
	}
}

// Compact copies the picked elements of x to dst.
//
//granary:kernel group=256
func Compact[W kernels.Number](t kernels.Thread, width int, marks []uint8, starts []int, dst, x []W) {
	pick(t, 0xff, marks, starts, func(place, i int) { assign(dst, place, x, i, width) })
}

// Positions writes the indexes of the picked elements, as far as dst has room.
//
//granary:kernel group=256
func Positions(t kernels.Thread, mask uint8, marks []uint8, starts, dst []int) {
	pick(t, mask, marks, starts, func(place, i int) {
		if place < len(dst) {
			dst[place] = i
		}
	})
}

// TallyAlone is Tally for a CPU.
//
//granary:kernel group=1
func TallyAlone(t kernels.Thread, mask uint8, marks []uint8, counts []int) {
	const stride = 256
	var total int32
	marks = marks[t.X()*tile.Size : min(len(marks), (t.X()+1)*tile.Size)]
	for ; len(marks) >= stride; marks = marks[stride:] {
		some := (*[stride]uint8)(marks)
		for j := range stride {
			total += flag(some[j], mask)
		}
	}
	for _, mark := range marks {
		total += flag(mark, mask)
	}
	counts[t.X()] = int(total)
}

// pickAlone lists the picked elements first, with no branch for the processor to guess.
func pickAlone(t kernels.Thread, mask uint8, marks []uint8, starts []int, put func(place, i int)) {
	var picked [tile.Size]uint16
	first, start, total := t.X()*tile.Size, starts[t.X()], 0
	for i, mark := range marks[first:min(len(marks), first+tile.Size)] {
		picked[total&(tile.Size-1)] = uint16(i)
		total += int(flag(mark, mask))
	}
	for at := range total {
		put(start+at, first+int(picked[at]))
	}
}

// CompactAlone is Compact for a CPU.
//
//granary:kernel group=1
func CompactAlone[W kernels.Number](t kernels.Thread, width int, marks []uint8, starts []int, dst, x []W) {
	pickAlone(t, 0xff, marks, starts, func(place, i int) { assign(dst, place, x, i, width) })
}

// PositionsAlone is Positions for a CPU.
//
//granary:kernel group=1
func PositionsAlone(t kernels.Thread, mask uint8, marks []uint8, starts, dst []int) {
	pickAlone(t, mask, marks, starts, func(place, i int) {
		if place < len(dst) {
			dst[place] = i
		}
	})
}
