package radix

import (
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std/internal/tile"
)

// On a GPU a pass is three launches, since no group may wait for another. Count
// counts the digits of each tile, Places adds those up, and Move orders each tile
// in shared memory, so that keys with one digit leave it side by side. A group has
// a work-item for each digit.
const (
	// share is the number of keys that a work-item ranks. A count of up to 15 fits
	// four bits, and an odd stride has no conflicts among banks.
	share = 15
	// Tile is the number of keys that a group moves.
	Tile = share * tile.Group
	// indexBits hold an index in a tile, or a count of its keys.
	indexBits = 12
	indexMask = 1<<indexBits - 1
	// MaxBlock is the most tiles in a block, whose counts fill the other 20 bits.
	MaxBlock = 256
)

// load returns every 256th key of a tile, from this work-item's on.
func load[K kernels.Number](keys []K, first, me int) (loaded [share]K) {
	if first+Tile <= len(keys) {
		whole := (*[Tile]K)(keys[first:])
		for j := range share {
			loaded[j] = whole[j*tile.Group+me]
		}
		return loaded
	}
	for j := range share {
		if i := first + j*tile.Group + me; i < len(keys) {
			loaded[j] = keys[i]
		}
	}
	return loaded
}

// Count gives each group a block of tiles. For each tile and digit, counts takes the
// number of such keys in the tile, and above that the number before it in the block.
// totals has a row for each digit and a column for each block.
//
//granary:kernel group=256
func Count[K kernels.Number](t kernels.Thread, pass Pass, block int, keys []K, counts, totals []uint32) {
	me, seen, before := t.LocalX()&(Digits-1), kernels.Shared[[Digits]uint32](t), uint32(0)
	for b := range MaxBlock {
		number := t.GroupX()*block + b
		if b >= block || number*Tile >= len(keys) {
			break
		}
		loaded, present := load(keys, number*Tile, me), int32(min(Tile, len(keys)-number*Tile)-me)
		for j := range share {
			if int32(j*tile.Group) < present {
				kernels.AtomicAdd(&seen[digit(pass, loaded[j])], 1)
			}
		}
		t.Barrier()
		now := seen[me]
		counts[number*Digits+me], before = before<<indexBits|(now-before), now
		t.Barrier()
	}
	totals[me*(t.SizeX()/Digits)+t.GroupX()] = before
}

// Places gives each group a row of totals, and replaces it by its exclusive scan.
// sums takes each row's sum.
//
//granary:kernel group=256
func Places(t kernels.Thread, totals, sums []uint32) {
	blocks := len(totals) / Digits
	each := (blocks + tile.Group - 1) / tile.Group
	first := t.GroupX()*blocks + t.LocalX()*each
	end := min(first+each, (t.GroupX()+1)*blocks)
	var mine uint32
	for i := first; i < end; i++ {
		mine += totals[i]
	}
	before, sum := tile.Before(t, kernels.Shared[tile.Sums[uint32]](t), mine, 0)
	for i := first; i < end; i++ {
		totals[i], before = before, before+totals[i]
	}
	if t.LocalX() == 0 {
		sums[t.GroupX()] = sum
	}
}

// A ranking orders a tile by four bits at a time.
type ranking struct {
	// order has an index in the tile for each place, and above it the four bits that
	// are still to be ranked.
	order [Tile]uint16
	// counters has a row for each two of the 16 values, which share words, and a
	// column for each work-item. There is a gap after every 32.
	counters [8 * (tile.Group + 8)]uint32
	sums     tile.Sums[uint32]
}

// rank puts the low 16 bits of each entry into order, stably by the four above them.
// Each work-item brings entries that are neighbours.
func (r *ranking) rank(t kernels.Thread, entries *[share]uint32) {
	const row = tile.Group + 8
	me := t.LocalX() & (tile.Group - 1)
	column, raked := me+me>>5, 8*me+me>>2
	var counts uint64 // of each value, in four bits
	for j := range share {
		counts += 1 << (entries[j] >> 14 & 60)
	}
	for v := range 8 {
		r.counters[v*row+column] = uint32(counts)>>(4*v)&15 | uint32(counts>>32)>>(4*v)&15<<16
	}
	t.Barrier()
	var words [8]uint32
	var mine uint32
	for j := range 8 {
		words[j] = r.counters[raked+j]
		mine += words[j]
	}
	before, total := tile.Before(t, &r.sums, mine, 0)
	before += total << 16 // the upper eight values come after all of the lower
	for j := range 8 {
		r.counters[raked+j] = before
		before += words[j]
	}
	t.Barrier()
	for j := range share {
		e := entries[j]
		counter, half := &r.counters[int(e>>16&7)*row+column], e>>15&16
		word := *counter
		*counter = word + 1<<half
		r.order[min(word>>half&0xffff, Tile-1)] = uint16(e)
	}
	t.Barrier()
}

type workspace[K kernels.Number] struct {
	keys [Tile]K
	ranking
}

// moveTile orders the group's tile, and calls put with this work-item's jth key, its
// index in the tile and its place.
func moveTile[K kernels.Number](t kernels.Thread, pass Pass, block int, counts, totals, sums []uint32, keys []K, put func(j int, k K, index, place uint32)) {
	w, me, first := kernels.Shared[workspace[K]](t), t.LocalX()&(tile.Group-1), t.GroupX()*Tile
	present, loaded := int32(min(Tile, len(keys)-first)), load(keys, first, me)
	count, blockStart := counts[t.GroupX()*Digits+me], totals[me*(len(totals)/Digits)+int(uint32(t.GroupX())/uint32(block))]
	for j := range share {
		w.keys[j*tile.Group+me] = loaded[j]
	}
	// A key goes to its digit's place for this tile, plus its own place in the
	// ordered tile, less that of the digit's first key there.
	offset, _ := tile.Before(t, &w.sums, sums[me]-count&indexMask, 0)
	offset += blockStart + count>>indexBits

	var entries [share]uint32
	for j := range share {
		i := me*share + j
		d := digit(pass, w.keys[i])
		if int32(i) >= present {
			d = Digits - 1 // what pads the last tile stays at its end
		}
		entries[j] = d&15<<16 | d>>4<<indexBits | uint32(i)
	}
	w.rank(t, &entries)
	for j := range share {
		e := uint32(w.order[me*share+j])
		entries[j] = e>>indexBits<<16 | e&indexMask
	}
	w.rank(t, &entries)

	offsets := (*[Digits]uint32)(w.counters[:])
	offsets[me] = offset
	t.Barrier()
	var places [share]uint32
	for j := range share {
		i := j*tile.Group + me
		entries[j] = min(uint32(w.order[i]), Tile-1)
		loaded[j] = w.keys[entries[j]]
		places[j] = offsets[digit(pass, loaded[j])] + uint32(i)
	}
	for j := range share {
		if int32(j*tile.Group+me) < present {
			put(j, loaded[j], entries[j], places[j])
		}
	}
}

// Move moves each tile's keys to their places.
//
//granary:kernel group=256
func Move[K kernels.Number](t kernels.Thread, pass Pass, block int, counts, totals, sums []uint32, keys, to []K) {
	moveTile(t, pass, block, counts, totals, sums, keys, func(_ int, k K, _, place uint32) { to[place] = k })
}

// MovePairs is Move for keys with values.
//
//granary:kernel group=256
func MovePairs[K, V kernels.Number](t kernels.Thread, pass Pass, block int, counts, totals, sums []uint32, keys, to []K, values, valuesTo []V) {
	// The values are all loaded before any is stored, to have many loads in flight.
	var (
		places [share]uint32
		moved  [share]V
	)
	first := t.GroupX() * Tile
	moveTile(t, pass, block, counts, totals, sums, keys, func(j int, k K, index, place uint32) {
		to[place], places[j], moved[j] = k, place, values[first+int(index)]
	})
	for j := range share {
		if first+j*tile.Group+t.LocalX() < len(keys) {
			valuesTo[places[j]] = moved[j]
		}
	}
}
