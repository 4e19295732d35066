package radix

import (
	"math/bits"
	"unsafe"

	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std/internal/tile"
)

// On a GPU, Count reads the keys once and counts all their digits. After that a pass reads
// and writes each key once: a group of Move orders a tile in shared memory, so that keys with
// one digit leave it side by side, and learns from the tiles before it where they go.
// A group has a work-item for each digit.
const (
	// share is the number of keys that a work-item ranks. With more, a tile of 64-bit keys
	// would not fit in shared memory.
	share = 15
	// Tile is the number of keys that a group moves.
	Tile = share * tile.Group
)

// at points to s[i], or past the end to the last element. That needs no check but that s is not empty.
// After a check that only some work-items might fail, a GPU would test before each access whether one has.
func at[T kernels.Number](s []T, i uint32) *T { return &s[min(i, uint32(len(s)-1))] }

// load returns keys of a tile that lie a step apart, from its key i on. Past the end it repeats the last.
func load[K kernels.Number](keys []K, first, i, step int) (loaded [share]K) {
	if first+Tile <= len(keys) {
		whole := (*[Tile]K)(keys[first:])
		for j := range share {
			loaded[j] = whole[i+j*step]
		}
		return loaded
	}
	for j := range share {
		loaded[j] = *at(keys, uint32(first+i+j*step))
	}
	return loaded
}

// Count adds to totals, which has a row of Digits for each byte of a key, the digits of a block of tiles.
//
//granary:kernel group=256
func Count[K kernels.Number](t kernels.Thread, flip uint32, block int, keys []K, totals []uint32) {
	me, seen, bytes := t.LocalX()&(Digits-1), kernels.Shared[[8][Digits]uint32](t), uint32(unsafe.Sizeof(keys[0]))
	for number := t.GroupX() * block; number < (t.GroupX()+1)*block && number*Tile < len(keys); number++ {
		loaded, present := load(keys, number*Tile, me, tile.Group), int32(min(Tile, len(keys)-number*Tile)-me)
		for j := range share {
			if int32(j*tile.Group) < present {
				for b := range bytes {
					kernels.AtomicAdd(&seen[b][digit(Pass{8 * b, 0}, loaded[j])], 1)
				}
			}
		}
	}
	t.Barrier()
	for b := range bytes {
		kernels.AtomicAdd(&totals[int(b)*Digits+me], seen[b][(uint32(me)^flip)&(Digits-1)])
	}
}

// The table of a pass has a word for each digit: in one row for the start, and then in one for each
// tile. A word only rises, and says all that a reader needs, so no other access is ordered by it.
// It is 0 at first, then 1 more than the tile's count, and at last settled plus the place
// at which the next tile's keys go.
const settled = 1 << 31

// patience is how often a work-item looks at a word that is still 0. Groups take their tiles in
// the order in which they start, so that tile's group has started, but no device promises to go on running it.
const patience = 1 << 10

// Begin readies the table and the ticket of a pass, from its row of totals. It has a group for each Tile words of the table.
//
//granary:kernel group=256
func Begin(t kernels.Thread, totals, table, ticket []uint32) {
	me := t.LocalX() & (Digits - 1)
	for j := range share {
		if i := t.GroupX()*Tile + j*Digits + me; i < len(table) {
			table[i] = 0
		}
	}
	if t.GroupX() == 0 {
		start, _ := tile.Offset(t, kernels.Shared[[tile.Subgroups]uint32](t), totals[me])
		if table[me] = settled + start; me == 0 {
			ticket[0] = 0
		}
	}
}

// lookBack returns the place of a tile's first key with digit d. It adds up the tiles before it,
// as far as one that is settled, and counts for itself any that is slow to say.
func lookBack[K kernels.Number](pass Pass, d, number uint32, table []uint32, keys []K) (place uint32) {
	for row, looks := number, int32(0); ; {
		switch word := kernels.AtomicLoad(at(table, row*Digits+d)); {
		case word >= settled:
			return place + word - settled
		case word > 0:
			place += word - 1
		case looks < patience:
			looks++
			continue
		default:
			for i := range uint32(Tile) {
				if digit(pass, *at(keys, (row-1)*Tile+i)) == d {
					place++
				}
			}
		}
		row, looks = row-1, 0
	}
}

type workspace[K kernels.Number] struct {
	keys [Tile]K
	// offsets takes a key's place in the ordered tile to that in the result, by its digit.
	offsets [Digits]uint32
	sums    [tile.Subgroups]uint32
	number  uint32
}

// ordered is a work-item's part of an ordered tile: every 256th key, from its own on.
type ordered[K kernels.Number] struct {
	// first is where the tile began, and left the number of its keys from this work-item's on.
	first  int
	left   int32
	keys   [share]K
	places [share]uint32
}

// put stores a value at each key's place.
func put[K, V kernels.Number](o *ordered[K], to []V, values *[share]V) {
	for j := range share {
		if p := at(to, o.places[j]); int32(j*tile.Group) < o.left {
			*p = values[j]
		}
	}
}

// orderTile takes the next tile. It calls ranked with each key's index in the tile, before and after it is ordered.
func orderTile[K kernels.Number](t kernels.Thread, pass Pass, table, ticket []uint32, keys []K, ranked func(before int, after uint32)) ordered[K] {
	w, counts := kernels.Shared[workspace[K]](t), kernels.Shared[[tile.Subgroups][Digits]uint32](t)
	me, own, next := t.LocalX()&(tile.Group-1), &counts[t.Subgroup()], &ticket[0]
	_, _ = *at(table, 0), *at(keys, 0) // so that all fail together, if any
	if me == 0 {
		w.number = kernels.AtomicAdd(next, 1) - 1
	}
	t.Barrier()

	// Each subgroup ranks a stretch of the tile, 32 neighbours at a time, which keeps equal digits in order.
	number, local := w.number, uint32(t.SubgroupLocal())
	first, index := int(number)*Tile, t.Subgroup()*share*kernels.SubgroupSize+int(local)
	present, loaded := int32(min(Tile, len(keys)-first)), load(keys, first, index, kernels.SubgroupSize)
	var entries [share]uint32 // a digit, and later above it the number of such keys earlier in the stretch
	for j := range share {
		entries[j] = digit(pass, loaded[j])
	}
	if present < Tile {
		for j := range share {
			if int32(index+j*kernels.SubgroupSize) >= present {
				entries[j] = Digits - 1 // what pads the last tile stays at its end
			}
		}
	}
	for j := range share {
		peers := kernels.SubgroupMatch(t, uint8(entries[j]))
		last, earlier := uint32(bits.Len32(peers)-1), uint32(bits.OnesCount32(peers&(1<<local-1)))
		var before uint32
		if last == local {
			before = kernels.AtomicAdd(&own[uint8(entries[j])], earlier+1) - (earlier + 1)
		}
		entries[j] += (kernels.SubgroupShuffle(t, before, int(last)) + earlier) * Digits
	}
	t.Barrier()

	var starts [tile.Subgroups]uint32
	var count uint32
	for s := range starts {
		starts[s], count = count, count+counts[s][me]
	}
	word := at(table, (number+1)*Digits+uint32(me))
	kernels.AtomicMax(word, count+1)
	start, _ := tile.Offset(t, &w.sums, count)
	for s := range starts {
		counts[s][me] = start + starts[s]
	}
	t.Barrier()

	// Here and below all loads come before any store, so that they overlap.
	for j, e := range &entries {
		entries[j] = min(own[uint8(e)]+e/Digits, Tile-1)
	}
	for j, place := range &entries {
		w.keys[place] = loaded[j]
		ranked(index+j*kernels.SubgroupSize, place)
	}
	place := lookBack(pass, uint32(me), number, table, keys)
	kernels.AtomicMax(word, settled|(place+count))
	w.offsets[me] = place - start
	t.Barrier()

	for j := range share {
		loaded[j] = w.keys[j*tile.Group+me]
		entries[j] = w.offsets[digit(pass, loaded[j])] + uint32(j*tile.Group+me)
	}
	return ordered[K]{first, present - int32(me), loaded, entries}
}

// Move moves each tile's keys to their places. It has a group for each tile.
//
//granary:kernel group=256 relaxed
func Move[K kernels.Number](t kernels.Thread, pass Pass, table, ticket []uint32, keys, to []K) {
	_ = *at(to, 0)
	o := orderTile(t, pass, table, ticket, keys, func(int, uint32) {})
	put(&o, to, &o.keys)
}

// MovePairs is Move for keys with values.
//
//granary:kernel group=256 relaxed
func MovePairs[K, V kernels.Number](t kernels.Thread, pass Pass, table, ticket []uint32, keys, to []K, values, valuesTo []V) {
	_, _, _ = *at(to, 0), *at(values, 0), *at(valuesTo, 0)
	indexes := kernels.Shared[[Tile]uint16](t)
	o := orderTile(t, pass, table, ticket, keys, func(before int, after uint32) { indexes[after] = uint16(before) })
	put(&o, to, &o.keys)
	var moved [share]V
	for j := range share {
		moved[j] = *at(values, uint32(o.first)+uint32(indexes[j*tile.Group+t.LocalX()]))
	}
	put(&o, valuesTo, &moved)
}
