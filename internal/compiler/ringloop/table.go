package ringloop

import "github.com/granary/granary/internal/ring/layout"

// A table is one lane's part of a ring's table, which the lanes' loop and passes share.
type table struct {
	RingSizes
	ring, slots uint32
	start       *byte
	// stride is SlotBytes, except that a pass that runs no handler may be over an earlier program's table.
	stride int
}

func (r RingSizes) usedWords(key *words) int {
	return int(key[0]&255)/8*min(r.MaxKeyLen, 1) + 1
}

func (r RingSizes) hash(seed uint64, key *words) uint64 {
	if r.MaxKeyLen == 0 {
		return layout.Mix(seed, key[0])
	}
	for i := range r.usedWords(key) {
		seed = layout.Mix(seed, key[i])
	}
	return seed
}

func (r RingSizes) same(a, b *words) bool {
	differ := a[0] ^ b[0]
	if r.MaxKeyLen > 0 {
		for i, n := 1, r.usedWords(b); i < n; i++ {
			differ |= a[i] ^ b[i]
		}
	}
	return differ == 0
}

func (r RingSizes) stateOf(s *layout.Slot) *words { return at[words](s, layout.Header+8*r.KeyWords) }

func (t table) slot(i uint32) *layout.Slot { return nth[layout.Slot](t.start, 0, i, t.stride) }

func (t table) home(hash uint32) uint32 { return layout.Scale(hash&^layout.Flags, t.slots) }

func (t table) next(i uint32) uint32 {
	if i+1 == t.slots {
		return 0
	}
	return i + 1
}

// fetch asks the cache for the first few slots in which a key may be. Most probes end within four.
func (t table) fetch(hash uint32) {
	first := t.slot(t.home(hash))
	for offset := 0; offset < min(4*t.SlotBytes, 6*layout.Line); offset += layout.Line {
		prefetch(at[byte](first, offset))
	}
}

// find returns the key's slot, or the free one that it would take. One is always free.
func (t table) find(hash uint32, key *words) uint32 {
	i := t.home(hash)
	for {
		s := t.slot(i)
		mark := s.Mark
		if mark == 0 {
			break
		}
		if (mark^hash)&^layout.Flags == 0 {
			if t.same(keyOf(s), key) {
				break
			}
		}
		i = t.next(i)
	}
	return i
}

// occupy gives a free slot to a key.
func (t table) occupy(s *layout.Slot, hash uint32, key *words) {
	copyWords(keyOf(s), key, t.KeyWords)
	s.Mark = hash&^layout.Flags | layout.Live
}

// vacate empties a slot and moves its followers back, so there are no tombstones.
func (t table) vacate(hole uint32) {
	for i := t.next(hole); t.slot(i).Mark != 0; i = t.next(i) {
		wanted := t.home(t.slot(i).Mark)
		if hole < i && wanted > hole && wanted <= i || hole >= i && (wanted > hole || wanted <= i) {
			continue
		}
		copyWords(t.slot(hole), t.slot(i), t.stride/8)
		hole = i
	}
	*at[uint64](t.slot(hole), 0) = 0
}

// fix sets a deadline by hand or, with 0, lets messages move it again.
func fix(s *layout.Slot, deadline uint32) {
	s.Deadline = deadline
	s.Mark = s.Mark&^layout.Fixed | min(deadline, 1)*layout.Fixed
}
