package ring

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/granary/granary/internal/ring/layout"
)

// transferBytes bounds one read of a table.
const transferBytes = 4 << 20

// Actors are some of a ring's actors on the host, each as a slot with nothing
// between. Of a slot's mark only the flags count, and its deadline is in ticks
// from now.
type Actors []byte

// each yields the actors of a ring, expired or not, during an edit. The
// flags that the caller changes are written back.
func (e *Engine) each(ring int, failed *error) iter.Seq2[*layout.Slot, []byte] {
	return func(yield func(*layout.Slot, []byte) bool) {
		table, size := e.geometry.Tables[ring], e.shape.Rings[ring].SlotBytes
		left := len(e.lanes) * int(table.Slots) * size
		chunk := make([]byte, min(left, layout.RoundUp(transferBytes, size)))
		for at := table.Offset; left > 0 && *failed == nil; at, left = at+uint64(len(chunk)), left-len(chunk) {
			chunk = chunk[:min(left, len(chunk))]
			if *failed = e.read(layout.TableArg, at, chunk); *failed != nil {
				return
			}
			changed := false
			for bytes := range slices.Chunk(chunk, size) {
				s := layout.At[layout.Slot](bytes, 0)
				if mark := s.Mark; mark != 0 {
					if !yield(s, bytes) {
						return
					}
					changed = changed || s.Mark != mark
				}
			}
			if changed {
				*failed = e.write(layout.TableArg, at, chunk)
			}
		}
	}
}

func expired(s *layout.Slot, now uint32) bool { return s.Deadline != 0 && s.Deadline <= now }

// export copies the actors that pick chooses and that have not expired.
func (e *Engine) export(ring int, pick func(s *layout.Slot, key []uint64) bool) (actors Actors, err error) {
	shape, now := &e.shape.Rings[ring], e.now()
	for s, bytes := range e.each(ring, &err) {
		if pick(s, layout.Words(bytes[layout.Header:shape.StateAt()])) && !expired(s, now) {
			actors = actors.add(bytes, now)
		}
	}
	return actors, err
}

// add appends a table's slot. One that has expired keeps its key, and is not live.
func (a Actors) add(slot []byte, now uint32) Actors {
	a = append(a, slot...)
	copied := layout.At[layout.Slot](a, len(a)-len(slot))
	if copied.Mark &= layout.Live | layout.Fixed | layout.Dirty; expired(copied, now) {
		*copied = layout.Slot{}
	} else if copied.Deadline != 0 {
		copied.Deadline -= now
	}
	return a
}

// Export returns all of a ring's actors, as they are once nothing is in flight.
func (e *Engine) Export(ctx context.Context, ring int) (actors Actors, err error) {
	err = e.settled(ctx, func() error {
		actors, err = e.export(ring, func(*layout.Slot, []uint64) bool { return true })
		return err
	})
	return actors, err
}

// Replace makes these a ring's only actors, once nothing is in flight. If they do
// not fit, the ring is as before.
func (e *Engine) Replace(ctx context.Context, ring int, actors Actors) error {
	if e.sizes.Shards == 0 {
		return e.settled(ctx, func() error { return e.replace(ring, actors) })
	}
	return e.editShards(ctx, func(shards []layout.Shard) error {
		for i := range shards {
			shards[i].Thinned = 1 // no dirty bit shows which actors have gone
		}
		return e.replace(ring, actors)
	})
}

func (e *Engine) replace(ring int, actors Actors) error {
	g, shape := &e.geometry, &e.shape.Rings[ring]
	size := shape.SlotBytes
	place := func(bytes []byte) (key []uint64, lane, hash uint32) {
		key = layout.Words(bytes[layout.Header:shape.StateAt()])
		h := shape.Hash(g.Seed, key)
		return key, layout.Scale(uint32(h>>32), g.Lanes), uint32(h) &^ layout.Flags
	}
	counts, tables := make([]int, g.Lanes), g.Tables
	for bytes := range slices.Chunk(actors, size) {
		_, lane, _ := place(bytes)
		counts[lane]++
	}
	if fullest := slices.Max(counts); fullest > int(tables[ring].Room) {
		e.resize(&tables[ring], fullest+fullest/8)
	}
	keys := uint32(len(actors) / size)
	if keys > tables[ring].MaxKeys || slices.Max(counts) > int(tables[ring].Room) {
		return fmt.Errorf("%w: %d actors are more than the limit of %d; raise MaxKeys", ErrTableFull, keys, tables[ring].MaxKeys)
	}
	slots, now, timed := tables[ring].Slots, e.now(), false
	image := make([]byte, len(e.lanes)*int(slots)*size)
	for bytes := range slices.Chunk(actors, size) {
		key, lane, hash := place(bytes)
		for i := layout.Scale(hash, slots); ; i = (i + 1) % slots {
			to := image[(int(lane)*int(slots)+int(i))*size:][:size]
			s := layout.At[layout.Slot](to, 0)
			if s.Mark&^layout.Flags == hash && s.Mark != 0 && slices.Equal(layout.Words(to[layout.Header:shape.StateAt()]), key) {
				twice := e.keyOf(ring, bytes)
				return fmt.Errorf("%w: it has key %q twice", ErrSnapshot, twice.String())
			}
			if s.Mark != 0 {
				continue
			}
			copy(to, bytes)
			if s.Mark = hash | layout.Live | s.Mark&(layout.Fixed|layout.Dirty); s.Mark&layout.Fixed == 0 {
				// An idle actor takes this ring's rule, whatever the one that it came from.
				s.Deadline = min(s.Deadline-1, tables[ring].Idle-1) + 1
				s.Deadline *= min(tables[ring].Idle, 1)
			}
			if s.Deadline != 0 {
				s.Deadline, timed = now+min(s.Deadline, ticksAfter(MaxExpiry)), true
			}
			break
		}
	}
	if err := e.moveTo(tables); err != nil {
		return err
	}
	err := e.write(layout.TableArg, g.Tables[ring].Offset, image)
	if err == nil {
		common := layout.Common{}
		if err = e.read(layout.WorkArg, g.Common, layout.BytesOf(&common)); err == nil {
			common.Keys[ring] = keys
			err = e.write(layout.WorkArg, g.Common, layout.BytesOf(&common))
		}
	}
	if err != nil {
		e.end(fmt.Errorf("%w: its table was written in part: %w", ErrClosed, err))
	} else if err = e.perform(layout.TaskCount); err == nil {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.timed = e.timed || timed
		e.sweep()
	}
	return err
}
