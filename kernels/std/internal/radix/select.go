package radix

import (
	"unsafe"

	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std/internal/tile"
)

// A Threshold is the code of the kth key, which is found a digit at a time from the
// top. Codes are flipped for a descending order.
type Threshold struct {
	// Prefix has the digits found so far, and Rank is k less the keys known to lie below.
	Prefix uint64
	Rank   int
}

// The marks of Classify.
const (
	Below = 1
	Level = 2
)

func flipped[K kernels.Number](p Pass, k K) uint64 {
	return code(k) ^ uint64(p.Flip)*0x0101010101010101>>(64-8*unsafe.Sizeof(k))
}

// within reports whether the digits above the pass's are those of the prefix.
func within[K kernels.Number](p Pass, k K, prefix uint64) bool {
	return (flipped(p, k)^prefix)>>(p.Shift&63) < Digits
}

// Sheet is the number of keys that a group of Narrow, or a work-item of NarrowAlone, counts.
const Sheet = 8 * Tile

// Narrow adds to counts the digits of the keys that agree with the threshold so far.
//
//granary:kernel group=256
func Narrow[K kernels.Number](t kernels.Thread, pass Pass, threshold []Threshold, keys []K, counts []uint32) {
	me, seen, prefix := t.LocalX()&(Digits-1), kernels.Shared[[Digits]uint32](t), threshold[0].Prefix
	for b := range Sheet / Tile {
		first := t.GroupX()*Sheet + b*Tile
		loaded := load(keys, first, me, tile.Group)
		for j := range share {
			if first+j*tile.Group+me < len(keys) && within(pass, loaded[j], prefix) {
				kernels.AtomicAdd(&seen[digit(pass, loaded[j])], 1)
			}
		}
	}
	t.Barrier()
	if seen[me] > 0 {
		kernels.AtomicAdd(&counts[me], seen[me])
	}
}

// NarrowAlone is Narrow for a CPU.
//
//granary:kernel group=1
func NarrowAlone[K kernels.Number](t kernels.Thread, pass Pass, threshold []Threshold, keys []K, counts []uint32) {
	var seen [Digits]uint32
	prefix := threshold[0].Prefix
	for _, k := range blockOf(t, keys, Sheet) {
		if within(pass, k, prefix) {
			seen[digit(pass, k)]++
		}
	}
	for d := range Digits {
		if seen[d] > 0 {
			kernels.AtomicAdd(&counts[d], seen[d])
		}
	}
}

// Pick adds to the threshold the digit under which the kth key was counted. It is
// one work-item.
//
//granary:kernel
func Pick(_ kernels.Thread, pass Pass, counts []uint32, threshold []Threshold) {
	d, rank := 0, threshold[0].Rank
	for ; int(counts[d]) < rank; d++ {
		rank -= int(counts[d])
	}
	threshold[0] = Threshold{threshold[0].Prefix | uint64(d)<<pass.Shift, rank}
}

// Classify marks each key as Below the threshold, Level with it, or neither.
//
//granary:kernel
func Classify[K kernels.Number](t kernels.Thread, pass Pass, threshold []Threshold, keys []K, marks []uint8) {
	var mark uint8
	if c, bar := flipped(pass, keys[t.X()]), threshold[0].Prefix; c < bar {
		mark = Below
	} else if c == bar {
		mark = Level
	}
	marks[t.X()] = mark
}
