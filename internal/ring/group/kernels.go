package group

import "github.com/granary/granary/kernels"

// mixer is that of layout.Mix, which a kernel cannot import.
const mixer = 0x9e6c63d0676a9a99

// ringLanes finds each key's lane, as layout.Ring.Hash and layout.Scale do.
//
//granary:kernel
func ringLanes(t kernels.Thread, seed, count uint64, words int, strings bool, keys []uint64, lanes []uint16, order []uint32) {
	i, h, used := t.X(), seed, 1
	if strings {
		used += int(uint8(keys[i*words])) / 8
	}
	for w := range used {
		h ^= keys[i*words+w]
		h = (h ^ h>>32) * mixer
		h = (h ^ h>>32) * mixer
		h ^= h >> 32
	}
	lanes[i], order[i] = uint16(h>>32*count>>32), uint32(i)
}

// ringStarts finds where a lane starts among sorted ones.
//
//granary:kernel
func ringStarts(t kernels.Thread, lanes []uint16, starts []uint32) {
	low, high := 0, len(lanes)
	for low < high {
		if middle := (low + high) >> 1; int(lanes[middle]) < t.X() {
			low = middle + 1
		} else {
			high = middle
		}
	}
	starts[t.X()] = uint32(low)
}
