package ring

import (
	"fmt"
	"slices"

	"github.com/granary/granary/internal/ring/layout"
)

// transferBytes bounds one read of a table.
const transferBytes = 4 << 20

// Actors are some of a ring's actors on the host, each as a slot with nothing
// between. Of a slot's mark only the flags count, and its deadline is in ticks
// from now. In a checkpoint, one that is not live has been deleted.
type Actors []byte

// export copies the actors that have not expired, during an edit.
func (t *table) export(ring int) (actors Actors, err error) {
	sized, size, now := t.current()[ring], t.shape.Rings[ring].SlotBytes, t.queues.clock.now()
	left := t.sizes.Lanes * int(sized.Slots) * size
	chunk := make([]byte, min(left, layout.RoundUp(transferBytes, size)))
	for at := sized.Offset; left > 0; at, left = at+uint64(len(chunk)), left-len(chunk) {
		chunk = chunk[:min(left, len(chunk))]
		if err := t.kernel.read(layout.TableArg, at, chunk); err != nil {
			return nil, err
		}
		for slot := range slices.Chunk(chunk, size) {
			actors = actors.Add(slot, now)
		}
	}
	return actors, nil
}

// Add appends a table's slot, unless it is free or has expired by that tick.
func (a Actors) Add(slot []byte, now uint32) Actors {
	if s := layout.At[layout.Slot](slot, 0); s.Mark == 0 || s.Expired(now) {
		return a
	}
	a = append(a, slot...)
	copied := layout.At[layout.Slot](a, len(a)-len(slot))
	if copied.Mark &= layout.Live | layout.Fixed; copied.Deadline != 0 {
		copied.Deadline -= now
	}
	return a
}

// LimitIdle gives actors a ring's rule of how many ticks one may be idle, whatever the
// ring that they came from. It leaves alone those whose deadline was set by hand.
func (a Actors) LimitIdle(slotBytes int, idle uint32) {
	for slot := range slices.Chunk(a, slotBytes) {
		if s := layout.At[layout.Slot](slot, 0); s.Mark&layout.Fixed == 0 {
			s.Deadline = (min(s.Deadline-1, idle-1) + 1) * min(idle, 1)
		}
	}
}

// replace makes these a ring's only actors, during an edit with nothing in flight. If
// they do not fit, the ring is as before.
func (t *table) replace(ring int, actors Actors) error {
	g, shape := &t.geometry, &t.shape.Rings[ring]
	size := shape.SlotBytes
	place := func(bytes []byte) (key []uint64, lane, hash uint32) {
		key = shape.KeyOf(bytes)
		h := shape.Hash(g.Seed, key)
		return key, layout.Scale(uint32(h>>32), g.Lanes), uint32(h) &^ layout.Flags
	}
	counts, tables := make([]int, g.Lanes), t.current()
	for bytes := range slices.Chunk(actors, size) {
		_, lane, _ := place(bytes)
		counts[lane]++
	}
	if fullest := slices.Max(counts); fullest > int(tables[ring].Room) {
		t.resize(&tables[ring], fullest+fullest/8)
	}
	keys := uint32(len(actors) / size)
	if keys > tables[ring].MaxKeys || slices.Max(counts) > int(tables[ring].Room) {
		return fmt.Errorf("%w: %d actors are more than the limit of %d; raise MaxKeys", ErrTableFull, keys, tables[ring].MaxKeys)
	}
	slots, now, timed := tables[ring].Slots, t.queues.clock.now(), false
	actors.LimitIdle(size, tables[ring].Idle)
	image := make([]byte, t.sizes.Lanes*int(slots)*size)
	for bytes := range slices.Chunk(actors, size) {
		key, lane, hash := place(bytes)
		for i := layout.Scale(hash, slots); ; i = (i + 1) % slots {
			to := image[(int(lane)*int(slots)+int(i))*size:][:size]
			s := layout.At[layout.Slot](to, 0)
			if s.Mark&^layout.Flags == hash && s.Mark != 0 && slices.Equal(shape.KeyOf(to), key) {
				twice := t.keyOf(ring, bytes)
				return fmt.Errorf("%w: it has key %q twice", ErrSnapshot, twice.String())
			}
			if s.Mark != 0 {
				continue
			}
			copy(to, bytes)
			s.Mark = hash | layout.Live | s.Mark&layout.Fixed
			if s.Deadline != 0 {
				s.Deadline, timed = now+min(s.Deadline, TicksAfter(MaxExpiry)), true
			}
			break
		}
	}
	if err := t.moveTo(tables); err != nil {
		return err
	}
	err := t.kernel.write(layout.TableArg, t.current()[ring].Offset, image)
	if err == nil {
		common := layout.Common{}
		if err = t.kernel.read(layout.WorkArg, g.Common, layout.BytesOf(&common)); err == nil {
			common.Keys[ring] = keys
			err = t.kernel.write(layout.WorkArg, g.Common, layout.BytesOf(&common))
		}
	}
	if err != nil {
		t.life.end(fmt.Errorf("%w: its table was written in part: %w", ErrClosed, err))
	} else if err = t.runners.perform(layout.TaskCount); err == nil {
		if timed {
			t.queues.expectDeadlines()
		}
		t.queues.sweep()
	}
	return err
}
