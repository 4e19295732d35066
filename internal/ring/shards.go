package ring

import (
	"context"
	"fmt"
	"slices"

	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/ring/layout"
)

// A Border takes what leaves an engine that has only some of a ring's shards. Its
// methods are called on one goroutine, must not block, and are lent their bytes.
type Border interface {
	// Send takes a send from an actor of a shard to one of a shard that is away.
	Send(from, ring int, to *Key, message []byte)
	// Fault takes the place of the fault queue.
	Fault(ring int, key *Key, f *Fault)
}

// SetBorder must be called before any shard is away.
func (e *Engine) SetBorder(b Border) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.border = b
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

// editShards changes the device's table of shards, once nothing is in flight.
func (e *Engine) editShards(ctx context.Context, change func([]layout.Shard) error) error {
	if e.sizes.Shards == 0 {
		return fmt.Errorf("%w: ring %s has no shards; open it with some", ErrOptions, e.name())
	}
	return e.settled(ctx, func() error {
		shards := make([]layout.Shard, e.sizes.Shards)
		if err := e.read(layout.WorkArg, e.geometry.ShardTable, pool.Bytes(shards)); err != nil {
			return err
		}
		if err := change(shards); err != nil {
			return err
		}
		return e.write(layout.WorkArg, e.geometry.ShardTable, pool.Bytes(shards))
	})
}

// Checkpoint returns, by shard and ring, what has changed since the last one, or
// all of a shard for which whole says so. All is taken at one moment, with no
// message in flight, and the border has heard all that was sent until then. room
// gives a buffer to which a part's actors are appended.
func (e *Engine) Checkpoint(ctx context.Context, whole func(shard int) bool, room func(shard, ring int) Actors) (parts [][]Part, err error) {
	err = e.editShards(ctx, func(shards []layout.Shard) (err error) {
		for i := range shards {
			parts = append(parts, slices.Repeat([]Part{{Whole: shards[i].Thinned != 0 || whole(i)}}, len(e.specs)))
			shards[i].Thinned = 0
		}
		for ring := range e.specs {
			shape, now := &e.shape.Rings[ring], e.now()
			for s, bytes := range e.each(ring, &err) {
				shard := int(shape.ShardOfSlot(bytes, e.geometry.Shards))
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
func (e *Engine) Assign(ctx context.Context, changes map[int][]Actors) error {
	for shard, given := range changes {
		if shard < 0 || shard >= e.sizes.Shards || given != nil && len(given) != len(e.specs) {
			return fmt.Errorf("%w: shard %d with %d parts is not one of %d with %d", ErrOptions, shard, len(given), e.sizes.Shards, len(e.specs))
		}
		for ring, actors := range given {
			if !actors.AreOf(&e.shape.Rings[ring], shard, e.sizes.Shards) {
				return fmt.Errorf("%w: the actors given for shard %d are not that shard's", ErrSnapshot, shard)
			}
		}
	}
	return e.editShards(ctx, func(shards []layout.Shard) error {
		changed := make([]bool, len(shards))
		for shard := range changes {
			changed[shard], shards[shard].Thinned = true, 0
		}
		for ring := range e.specs {
			shape, before := &e.shape.Rings[ring], 0
			actors, err := e.export(ring, func(s *layout.Slot, key []uint64) bool {
				shard := shape.Shard(key, e.geometry.Shards)
				if before += shape.SlotBytes; s.Deadline != 0 && s.Mark&layout.Dirty != 0 && !changed[shard] {
					shards[shard].Thinned = 1 // it may have expired, and so be left behind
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
				err = e.replace(ring, actors)
			}
			if err != nil {
				return err
			}
		}
		return nil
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

// Route keeps sends to the shards that are near on the device, and gives the
// others to the border. At first all are near.
func (e *Engine) Route(ctx context.Context, near func(shard int) bool) error {
	return e.editShards(ctx, func(shards []layout.Shard) error {
		for i := range shards {
			if shards[i].Away = 1; near(i) {
				shards[i].Away = 0
			}
		}
		return nil
	})
}

// BroadcastTo is Broadcast for the actors of some shards. It waits for quiet, and
// then does for each lane what a lane does at the start of a broadcast.
func (e *Engine) BroadcastTo(ctx context.Context, ring int, message []byte, chosen func(shard int) bool) error {
	return e.editShards(ctx, func([]layout.Shard) (err error) {
		g, shape, lanes := &e.geometry, &e.shape.Rings[ring], make([]layout.Lane, len(e.lanes))
		if err := e.read(layout.WorkArg, g.LaneStates, pool.Bytes(lanes)); err != nil {
			return err
		}
		for i := range lanes {
			lanes[i].Casting, lanes[i].Owed, lanes[i].Cursor = 1, 0, 0
		}
		for s, bytes := range e.each(ring, &err) {
			if chosen(int(shape.ShardOfSlot(bytes, g.Shards))) {
				s.Mark |= layout.Owed
				lanes[layout.Scale(uint32(shape.Hash(g.Seed, layout.Words(bytes[layout.Header:]))>>32), g.Lanes)].Owed++
			}
		}
		if err == nil {
			err = e.write(layout.WorkArg, g.LaneStates, pool.Bytes(lanes))
		}
		if err == nil {
			err = e.until(ctx, func() (bool, error) { return e.offerToAll(&Call{Ring: ring, op: layout.OpBroadcast}, message, nil) })
		}
		if err != nil {
			e.end(fmt.Errorf("%w: a broadcast was begun in part: %w", ErrClosed, err))
		}
		return err
	})
}

// Done is closed when the engine has ended, and Err then says why.
func (e *Engine) Done() <-chan struct{} { return e.life.Done() }

// Err is nil while the engine runs.
func (e *Engine) Err() error { return e.err() }

// Abandon ends the engine at once, and drops what is in flight.
func (e *Engine) Abandon() {
	e.end(ErrClosed)
	<-e.gone
}
