package sharded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/messages"
)

// This file moves all of a ring's actors through a caller, under a hold: out for a
// snapshot, in for a restore, and both for a migration. What comes in is written as a
// new generation, which one change of the definition then puts in place of the old.

const (
	// pageBytes leaves room in a chunk for the rest of a segment.
	pageBytes = chunkBytes - 1024
	// maxMoving is how many shards pass through the caller at once.
	maxMoving = 4

	exportCall method[exportRequest, exportReply] = "export"
	stageCall  method[stageRequest, struct{}]     = "stage"
)

// A Migration turns the states of a ring's old handler into those of its new one.
type Migration struct {
	// From spells the old state. Apply is nil if there is no migration.
	From  string
	Apply func(from, to []byte)
}

// A hold names the hold under which a call is made.
type hold struct {
	Holder  string
	Version uint64
}

func (s *shard) held(ctx context.Context, h hold) (*state, *Definition, error) {
	s.cell.Lock()
	defer s.cell.Unlock()
	state, err := s.await(ctx, h.Version, nil)
	if err == nil && (h.Holder == "" || s.cell.definition.Holder != h.Holder) {
		err = errHoldLost
	}
	return state, s.cell.definition, err
}

// An export is a ring's actors in one shard, kept between the pages of one reading.
type export struct {
	name   string
	actors ring.Actors
}

type exportRequest struct {
	hold
	Ring, Offset int
	// Reading is that of the earlier pages.
	Reading string
}

type exportReply struct {
	// Reading differs from the request's if the pages start again.
	Reading string
	Actors  []byte
	More    bool
}

func (s *shard) export(ctx context.Context, r exportRequest) (reply exportReply, err error) {
	state, d, err := s.held(ctx, r.hold)
	if err != nil {
		return reply, err
	} else if r.Ring < 0 || r.Ring >= len(d.Forms) || r.Offset < 0 {
		return reply, fmt.Errorf("%w: there is no such ring or page", messages.ErrBadMessage)
	}
	s.cell.Lock()
	e := state.exported
	s.cell.Unlock()
	if e == nil || e.name != r.Reading || r.Offset > len(e.actors) {
		saved, err := readShard(ctx, s.cell.host.store, d, s.number)
		if errors.Is(err, messages.ErrBadState) { // a checkpoint may have replaced the chain between two pages
			saved, err = readShard(ctx, s.cell.host.store, d, s.number)
		}
		if err != nil {
			return reply, passing(err)
		}
		e, r.Offset = &export{fmt.Sprint(state.load, time.Now().UnixNano()), saved.actors(r.Ring, d.Forms[r.Ring].shape())}, 0
	}
	end := min(r.Offset+pageBytes, len(e.actors))
	s.cell.Lock()
	defer s.cell.Unlock()
	if state.exported = e; end == len(e.actors) {
		state.exported = nil
	}
	if s.cell.definition.Holder != r.Holder { // so messages may have run
		return reply, errHoldLost
	}
	return exportReply{e.name, e.actors[r.Offset:end], end < len(e.actors)}, nil
}

func exportShard(ctx context.Context, r *route.Router, d *Definition, shard, of int) (actors ring.Actors, err error) {
	for request := (exportRequest{hold: hold{d.Holder, d.Version}, Ring: of}); ; request.Offset = len(actors) {
		reply, err := exportCall.shard(ctx, r, d, shard, request)
		if reply.Reading != request.Reading {
			actors, request.Reading = nil, reply.Reading
		}
		if actors = append(actors, reply.Actors...); err != nil || !reply.More {
			return actors, err
		}
	}
}

type stageRequest struct {
	hold
	// Actors, of a ring, go in the chunk of that number. With Last the shard adds its
	// marks and its head instead.
	Chunk  uint64
	Ring   int
	Actors []byte
	Last   bool
	Bytes  int
}

func (s *shard) stage(ctx context.Context, r stageRequest) (none struct{}, err error) {
	state, d, err := s.held(ctx, r.hold)
	if err != nil {
		return none, err
	} else if r.Ring < 0 || r.Ring >= len(d.Forms) || len(r.Actors) > pageBytes {
		return none, fmt.Errorf("%w: there is no such ring, or the page is too large", messages.ErrBadMessage)
	}
	seg, last := segment{taken: time.Now(), actors: append(make([]ring.Actors, r.Ring), r.Actors)}, head{}
	if r.Last {
		err = state.run.errand(ctx, func() error {
			if run := state.run; run.writing || !run.dirtySince.IsZero() || run.states[s.number].Load() != state {
				run.hurry.Store(true)
				return fault.Busy(errors.New("the shard is writing a checkpoint"))
			}
			if state.owes() { // a failover has brought back sends, whose layout may be about to change
				return fault.Busy(errors.New("the shard is emptying its outbox"))
			}
			state.describe(&seg, true)
			s.cell.Lock()
			defer s.cell.Unlock()
			last.tally = state.tally
			return nil
		})
		if err != nil {
			return none, err
		}
	}
	var w writer
	w.segment(&seg)
	all := sealChunks(w, func(i int) store.RecordID { return chunkID(s.number, d.Hold, r.Chunk+uint64(i)) })
	if r.Last {
		last.chain, last.Saved = chain{Next: r.Chunk + uint64(len(all)), Whole: r.Bytes + len(w)}, seg.taken
		all = append(all, seal(headID(s.number, d.Hold), toJSON(last)))
	}
	// The run ends before the new generation is read, so a try that is late cannot overwrite its head.
	return none, passing(put(state.run.life, s.Shard, all...))
}

func eachShard(ctx context.Context, d *Definition, f func(ctx context.Context, shard int) error) error {
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(maxMoving)
	for shard := range d.Shards {
		all.Go(func() error { return f(ctx, shard) })
	}
	return all.Wait()
}

// rewrite writes a new generation, in which each ring of each shard has the actors
// that next gives, in a form of plan's.
func rewrite(ctx context.Context, r *route.Router, d *Definition, plan Plan, next func(ctx context.Context, shard, of int) (ring.Actors, error)) error {
	return eachShard(ctx, d, func(ctx context.Context, shard int) error {
		request := stageRequest{hold: hold{d.Holder, d.Version}}
		for of, form := range plan.Forms {
			actors, err := next(ctx, shard, of)
			if err != nil {
				return err
			}
			size := form.shape().SlotBytes
			for page := range slices.Chunk(actors, pageBytes/size*size) {
				request.Ring, request.Actors = of, page
				if _, err := stageCall.shard(ctx, r, d, shard, request); err != nil {
					return err
				}
				request.Chunk, request.Bytes = request.Chunk+1, request.Bytes+len(page)
			}
		}
		request.Actors, request.Last = nil, true
		_, err := stageCall.shard(ctx, r, d, shard, request)
		return err
	})
}

// migrate gives a ring a program whose values are laid out otherwise.
func migrate(ctx context.Context, r *route.Router, old *Definition, c Config, plan Plan, request openRequest, program []byte) (reply openReply, err error) {
	migrations := append(slices.Clone(c.Migrations), make([]Migration, len(plan.Forms))...)
	if err := checkMigrations(old, plan, migrations); err != nil {
		return reply, err
	}
	err = holding(ctx, r, old.named(), func(ctx context.Context, d *Definition) error {
		if d.signature() == plan.signature() { // another caller has just done it
			reply, err = request.send(ctx, r, program)
			return err
		} else if err := checkMigrations(d, plan, migrations); err != nil {
			return err
		}
		turn := make(chan struct{}, 1) // the user's function runs on one goroutine at a time
		err := rewrite(ctx, r, d, plan, func(ctx context.Context, shard, of int) (ring.Actors, error) {
			actors, err := exportShard(ctx, r, d, shard, of)
			if err != nil || d.Forms[of].State == plan.Forms[of].State {
				return actors, err
			}
			turn <- struct{}{}
			defer func() { <-turn }()
			return migrations[of].all(actors, d.Forms[of].shape(), plan.Forms[of].shape())
		})
		if err == nil {
			request.Holder, request.Hold = d.Holder, d.Hold
			reply, err = request.send(ctx, r, program)
		}
		return err
	})
	return reply, err
}

func checkMigrations(d *Definition, plan Plan, migrations []Migration) error {
	if len(d.Forms) != len(plan.Forms) {
		return fmt.Errorf("%w: it is %d rings opened together, not %d; open them all, in the same order, or delete it", ring.ErrOptions, len(d.Forms), len(plan.Forms))
	}
	for i, old := range d.Forms {
		switch next, m := plan.Forms[i], migrations[i]; {
		case old.MaxKeyLen != next.MaxKeyLen:
			return fmt.Errorf("%w: its keys have MaxKeyLen %d, not %d (0 is uint64); keep that, or restore a snapshot of it under another name", ring.ErrOptions, old.MaxKeyLen, next.MaxKeyLen)
		case old.State != next.State && (m.Apply == nil || m.From != old.State):
			return fmt.Errorf("%w: its actors have the state %s, and %s takes %s; give Options.Migration from the first, or delete the ring", ErrLayout, old.State, next.Handler, next.State)
		}
	}
	return nil
}

// ErrLayout means that a ring's actors have another state than the handler's.
var ErrLayout = errors.New("the state is laid out otherwise")

func (m Migration) all(old ring.Actors, from, to *layout.Ring) (next ring.Actors, err error) {
	defer func() {
		if reason := recover(); reason != nil {
			err = fmt.Errorf("%w in the migration, so the ring is as before: %v", messages.ErrPanic, reason)
		}
	}()
	next = make(ring.Actors, len(old)/from.SlotBytes*to.SlotBytes)
	rest := next
	for actor := range slices.Chunk(old, from.SlotBytes) {
		copy(rest, actor[:from.StateAt()])
		m.Apply(actor[from.StateAt():][:from.State], rest[to.StateAt():][:to.State])
		rest = rest[to.SlotBytes:]
	}
	return next, nil
}

// held runs f under a hold, once the producer's own messages are in.
func (h *Handle) held(ctx context.Context, f func(context.Context, *Definition) error) error {
	if err := h.checkpoint(ctx); err != nil {
		return err
	}
	return holding(ctx, h.router, h.definition.named(), func(ctx context.Context, d *Definition) error {
		if d.signature() != h.signature {
			return errChanged
		}
		return f(ctx, d)
	})
}

// Snapshot writes all actors of one of the rings, as they are at one moment.
func (h *Handle) Snapshot(ctx context.Context, of int, w io.Writer) error {
	return h.with(func() error {
		byShard := make([]ring.Actors, h.definition.Shards)
		err := h.held(ctx, func(ctx context.Context, d *Definition) error {
			err := eachShard(ctx, d, func(ctx context.Context, shard int) (err error) {
				byShard[shard], err = exportShard(ctx, h.router, d, shard, of)
				return err
			})
			if err != nil {
				return err
			}
			// A shard may not have heard that the hold ran out, and yet have had sends from those that did.
			if stands, err := renewCall.registry(ctx, h.router, ticket{d.named(), d.Holder}); err != nil || !stands {
				return cmp.Or(err, errHoldLost)
			}
			return nil
		})
		if err != nil {
			return err
		}
		return h.specs[of].WriteSnapshot(ctx, slices.Concat(byShard...), w)
	})
}

// Restore replaces all actors of one of the rings by those of a snapshot.
func (h *Handle) Restore(ctx context.Context, of int, snapshot io.Reader) error {
	return h.with(func() error {
		byShard, err := h.readSnapshot(ctx, of, snapshot)
		if err != nil {
			return err
		}
		return h.held(ctx, func(ctx context.Context, d *Definition) error {
			if err := h.fits(ctx, d, of, byShard); err != nil {
				return err
			}
			err := rewrite(ctx, h.router, d, d.Plan, func(ctx context.Context, shard, member int) (ring.Actors, error) {
				if member == of {
					return byShard[shard], nil
				}
				return exportShard(ctx, h.router, d, shard, member)
			})
			if err != nil {
				return err
			}
			reply, err := openRequest{Name: d.Name, Hash: d.Program, Holder: d.Holder, Hold: d.Hold}.send(ctx, h.router, nil)
			if err == nil { // no read may see the old actors after this
				_, err = statusCall.everyShard(ctx, h.router, d, statusRequest{Version: reply.Definition.Version})
			}
			return err
		})
	})
}

func (h *Handle) readSnapshot(ctx context.Context, of int, snapshot io.Reader) ([]ring.Actors, error) {
	actors, err := h.specs[of].ReadSnapshot(ctx, snapshot, ring.MaxKeys)
	if err != nil {
		return nil, err
	}
	shape, byShard, seen := &h.shapes[of], make([]ring.Actors, h.definition.Shards), map[string]bool{}
	for actor := range slices.Chunk(actors, shape.SlotBytes) {
		shard := shape.ShardOfSlot(actor, uint32(len(byShard)))
		byShard[shard] = append(byShard[shard], actor...)
	}
	for _, some := range byShard {
		clear(seen)
		for actor := range slices.Chunk(some, shape.SlotBytes) {
			key := string(actor[layout.Header:shape.StateAt()])
			if seen[key] {
				return nil, fmt.Errorf("%w: it has a key twice", ring.ErrSnapshot)
			}
			seen[key] = true
		}
	}
	return byShard, nil
}

// fits refuses actors that are too many for a device that has their shards now.
func (h *Handle) fits(ctx context.Context, d *Definition, of int, byShard []ring.Actors) error {
	all, err := statusCall.everyShard(ctx, h.router, d, statusRequest{})
	keys, most := map[string]int{}, cmp.Or(h.specs[of].MaxKeys, h.specs[of].DefaultKeys())
	for shard := 0; shard < len(all) && err == nil; shard++ {
		st := all[shard]
		if keys[st.Run] += len(byShard[shard]) / h.shapes[of].SlotBytes; keys[st.Run] > most {
			err = fmt.Errorf("%w: the snapshot has over %d actors for device %s of node %s; raise MaxKeys, or add nodes", ring.ErrTableFull, most, st.Device, st.Node)
		}
	}
	return err
}
