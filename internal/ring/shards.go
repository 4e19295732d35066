package ring

import (
	"context"
	"fmt"
	"slices"

	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/ring/layout"
)

// shards serves a ring that is spread over devices, of whose shards this engine has
// some. It has no state on the host and no lock: each method is one edit, made with
// nothing in flight.
type shards struct {
	*plan
	life   *life
	kernel *kernel
	queues *queues
	editor *editor
	table  *table
}

// A Part is a ring's share of one shard.
type Part struct {
	// Actors are all of them if Whole is set, and otherwise those that changed. One
	// that is not live has expired, perhaps by a deadline that no checkpoint has had.
	Actors Actors
	Whole  bool
	// Keys counts all of them.
	Keys int
}

// edit changes the device's table of shards, once nothing is in flight.
func (sh *shards) edit(ctx context.Context, change func([]layout.Shard) error) error {
	if sh.sizes.Shards == 0 {
		return fmt.Errorf("%w: ring %s has no shards; open it with some", ErrOptions, sh.name())
	}
	return sh.editor.editDrained(ctx, func() error {
		shards := make([]layout.Shard, sh.sizes.Shards)
		if err := sh.kernel.read(layout.WorkArg, sh.geometry.ShardTable, pool.Bytes(shards)); err != nil {
			return err
		}
		if err := change(shards); err != nil {
			return err
		}
		return sh.kernel.write(layout.WorkArg, sh.geometry.ShardTable, pool.Bytes(shards))
	})
}

// Checkpoint returns, by shard and ring, what has changed since the last one, or
// all of a shard for which whole says so. All is taken at one moment, with no
// message in flight, and the Outbox has been given all that was sent until then. room
// gives a buffer to which a part's actors are appended.
func (sh *shards) Checkpoint(ctx context.Context, whole func(shard int) bool, room func(shard, ring int) Actors) (parts [][]Part, err error) {
	err = sh.edit(ctx, func(shards []layout.Shard) (err error) {
		for i := range shards {
			parts = append(parts, slices.Repeat([]Part{{Whole: shards[i].HasDeletions != 0 || whole(i)}}, len(sh.specs)))
			shards[i].HasDeletions = 0
		}
		for ring := range sh.specs {
			shape, now := &sh.shape.Rings[ring], sh.queues.clock.now()
			for s, bytes := range sh.table.each(ring, &err) {
				shard := int(shape.ShardOfSlot(bytes, sh.geometry.Shards))
				part := &parts[shard][ring]
				if part.Keys++; !part.Whole && s.Mark&layout.Dirty == 0 {
					continue
				}
				if s.Mark &^= layout.Dirty; part.Actors == nil {
					part.Actors = room(shard, ring)
				}
				part.Actors = part.Actors.add(bytes, now)
			}
		}
		return err
	})
	return parts, err
}

// Assign replaces the actors of each shard in the map by those given, by ring, as
// from a checkpoint; nil stands for none. After an error the engine is of no more use.
func (sh *shards) Assign(ctx context.Context, changes map[int][]Actors) error {
	for shard, given := range changes {
		if shard < 0 || shard >= sh.sizes.Shards || given != nil && len(given) != len(sh.specs) {
			return fmt.Errorf("%w: shard %d with %d parts is not one of %d with %d", ErrOptions, shard, len(given), sh.sizes.Shards, len(sh.specs))
		}
		for ring, actors := range given {
			if !actors.AreOf(&sh.shape.Rings[ring], shard, sh.sizes.Shards) {
				return fmt.Errorf("%w: the actors given for shard %d are not that shard's", ErrSnapshot, shard)
			}
		}
	}
	return sh.edit(ctx, func(shards []layout.Shard) error {
		changed := make([]bool, len(shards))
		for shard := range changes {
			changed[shard], shards[shard].HasDeletions = true, 0
		}
		for ring := range sh.specs {
			shape, before := &sh.shape.Rings[ring], 0
			actors, err := sh.table.export(ring, func(s *layout.Slot, key []uint64) bool {
				shard := shape.Shard(key, sh.geometry.Shards)
				if before += shape.SlotBytes; s.Deadline != 0 && s.Mark&layout.Dirty != 0 && !changed[shard] {
					shards[shard].HasDeletions = 1 // it may have expired, and so be left behind
				}
				return !changed[shard]
			})
			kept := len(actors)
			for _, given := range changes {
				if given != nil {
					actors = append(actors, given[ring]...)
				}
			}
			if err == nil && (kept != before || kept != len(actors)) {
				err = sh.table.replace(ring, actors)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// replace is table.replace for all shards at once.
func (sh *shards) replace(ctx context.Context, ring int, actors Actors) error {
	return sh.edit(ctx, func(shards []layout.Shard) error {
		for i := range shards {
			shards[i].HasDeletions = 1 // no dirty bit shows which actors have gone
		}
		return sh.table.replace(ring, actors)
	})
}

// AreOf reports whether the actors are well formed, and all of one shard.
func (a Actors) AreOf(shape *layout.Ring, shard, shards int) bool {
	for bytes := range slices.Chunk(a, shape.SlotBytes) {
		if len(bytes) < shape.SlotBytes || shape.MaxKeyLen > 0 && int(bytes[layout.Header]) > shape.MaxKeyLen ||
			int(shape.ShardOfSlot(bytes, uint32(shards))) != shard {
			return false
		}
	}
	return true
}

// Route keeps sends to the local shards on the device, and gives the others to the
// Outbox. At first all are local.
func (sh *shards) Route(ctx context.Context, local func(shard int) bool) error {
	return sh.edit(ctx, func(shards []layout.Shard) error {
		for i := range shards {
			if shards[i].Remote = 1; local(i) {
				shards[i].Remote = 0
			}
		}
		return nil
	})
}

// BroadcastTo is Broadcast for the actors of some shards. It waits for quiet, and
// then does for each lane what a lane does at the start of a broadcast.
func (sh *shards) BroadcastTo(ctx context.Context, ring int, message []byte, chosen func(shard int) bool) error {
	return sh.edit(ctx, func([]layout.Shard) (err error) {
		g, shape, lanes := &sh.geometry, &sh.shape.Rings[ring], make([]layout.Lane, sh.sizes.Lanes)
		if err := sh.kernel.read(layout.WorkArg, g.LaneStates, pool.Bytes(lanes)); err != nil {
			return err
		}
		for i := range lanes {
			lanes[i].Broadcasting, lanes[i].Unreached, lanes[i].Cursor = 1, 0, 0
		}
		for s, bytes := range sh.table.each(ring, &err) {
			if chosen(int(shape.ShardOfSlot(bytes, g.Shards))) {
				s.Mark |= layout.Unreached
				lanes[layout.Scale(uint32(shape.Hash(g.Seed, shape.KeyOf(bytes))>>32), g.Lanes)].Unreached++
			}
		}
		if err == nil {
			err = sh.kernel.write(layout.WorkArg, g.LaneStates, pool.Bytes(lanes))
		}
		if err == nil {
			err = sh.queues.broadcast(ctx, ring, message)
		}
		if err != nil {
			sh.life.end(fmt.Errorf("%w: a broadcast was begun in part: %w", ErrClosed, err))
		}
		return err
	})
}
