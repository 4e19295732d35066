package rounds

import (
	"bytes"
	"slices"

	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
)

// End is the cursor after a table's last actor. The first is at 0.
const End = 1 << 32

// Page returns about so many bytes of actors from a cursor, which is the top half of a
// hash, and the next cursor. So an actor that stays is in exactly one page, though the
// table changes, grows or moves to another device between them.
func (t *Table) Page(from uint64, size int) (actors ring.Actors, next uint64, err error) {
	width := max(uint64(size)<<32/uint64(max(t.count*t.Shape.SlotBytes, 1)), 1)
	next, laneWidth, lane := min(from+width, End), uint64(End)>>t.laneBits, int(from>>(32-t.laneBits))
	take := func(slot []byte) {
		if layout.At[layout.Slot](slot, 0).Mark != 0 {
			if at := t.Shape.Hash(t.seed, t.Shape.KeyOf(slot)) >> 32; at >= from && at < next {
				actors = actors.Add(slot, t.tick())
			}
		}
	}
	all := func(slots []byte) bool {
		for slot := range slices.Chunk(slots, t.Shape.SlotBytes) {
			take(slot)
		}
		return true
	}
	if width >= laneWidth {
		err = t.chunks(lane*t.slots, (int((next-1)>>(32-t.laneBits))+1-lane)*t.slots, false, all)
		return actors, next, err
	}
	next = min(next, uint64(lane+1)*laneWidth)
	home := func(hash uint64) int { return int(layout.Scale(uint32(hash)&^layout.Flags, uint32(t.slots))) }
	first, last := home(from<<t.laneBits), home(next<<t.laneBits-1)
	err = t.chunks(lane*t.slots+first, last+1-first, false, all)
	// An actor lies at or after its home, with no free slot between.
	const step = 64
	for at, left, free := last+1, t.slots-(last+1-first), false; err == nil && left > 0 && !free; {
		at %= t.slots
		n := min(step, left, t.slots-at)
		err = t.chunks(lane*t.slots+at, n, false, func(slots []byte) bool {
			for slot := range slices.Chunk(slots, t.Shape.SlotBytes) {
				free = free || layout.At[layout.Slot](slot, 0).Mark == 0
				take(slot)
			}
			return !free
		})
		at, left = at+n, left-n
	}
	return actors, next, err
}

// Keys returns, packed and in order, the keys of the actors whose points pick chooses.
func (t *Table) Keys(pick func(point uint32) bool) (keys []byte, n int, err error) {
	var numbers []uint64
	var strings [][]byte
	err = t.each(false, func(s *layout.Slot, slot []byte) {
		switch key := t.Shape.KeyOf(slot); {
		case s.Expired(t.tick()) || !pick(t.Shape.Point(key)):
		case t.Shape.MaxKeyLen == 0:
			numbers = append(numbers, key[0])
		default:
			strings = append(strings, bytes.Clone(t.Shape.Packed(key)))
		}
	})
	if t.Shape.MaxKeyLen == 0 {
		slices.Sort(numbers)
		return layout.Bytes(numbers), len(numbers), err
	}
	slices.SortFunc(strings, func(a, b []byte) int { return bytes.Compare(a[1:], b[1:]) })
	return bytes.Join(strings, nil), len(strings), err
}
