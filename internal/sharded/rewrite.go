package sharded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/messages"
)

// This file moves all of a ring's actors through a caller, under a hold: out for a
// snapshot, in for a restore, and both for a migration. What comes in is written as a
// new generation, which one change of the definition then puts in place of the old.

const (
	// PageBytes leaves room in a chunk for the rest of a segment.
	PageBytes = ChunkBytes - 1024
	// maxMoving is how many shards pass through the caller at once.
	maxMoving = 4
)

// A Migration turns the states of a ring's old handler into those of its new one.
type Migration struct {
	// From spells the old state. Apply is nil if there is no migration.
	From  string
	Apply func(from, to []byte)
}

func exportShard(ctx context.Context, r *route.Router, d *Definition, shard, of int) (actors ring.Actors, err error) {
	for request := (ExportRequest{Hold: Hold{d.Holder, d.Version}, Ring: of}); ; request.Offset = len(actors) {
		reply, err := ExportCall.shard(ctx, r, d, shard, request)
		if reply.Reading != request.Reading {
			actors, request.Reading = nil, reply.Reading
		}
		if actors = append(actors, reply.Actors...); err != nil || !reply.More {
			return actors, err
		}
	}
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
		request := StageRequest{Hold: Hold{d.Holder, d.Version}}
		for of, form := range plan.Forms {
			actors, err := next(ctx, shard, of)
			if err != nil {
				return err
			}
			size := form.Shape().SlotBytes
			for page := range slices.Chunk(actors, PageBytes/size*size) {
				request.Ring, request.Actors = of, page
				if _, err := StageCall.shard(ctx, r, d, shard, request); err != nil {
					return err
				}
				request.Chunk, request.Bytes = request.Chunk+1, request.Bytes+len(page)
			}
		}
		request.Actors, request.Last = nil, true
		_, err := StageCall.shard(ctx, r, d, shard, request)
		return err
	})
}

// migrate gives a ring a program whose values are laid out otherwise.
func migrate(ctx context.Context, r *route.Router, old *Definition, c Config, plan Plan, request OpenRequest, program []byte) (reply OpenReply, err error) {
	migrations := append(slices.Clone(c.Migrations), make([]Migration, len(plan.Forms))...)
	if err := checkMigrations(old, plan, migrations); err != nil {
		return reply, err
	}
	err = holding(ctx, r, old.Named(), func(ctx context.Context, d *Definition) error {
		if d.Signature() == plan.Signature() { // another caller has just done it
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
			return migrations[of].all(actors, d.Forms[of].Shape(), plan.Forms[of].Shape())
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
	return holding(ctx, h.router, h.Definition.Named(), func(ctx context.Context, d *Definition) error {
		if d.Signature() != h.signature {
			return ErrChanged
		}
		return f(ctx, d)
	})
}

// Snapshot writes all actors of one of the rings, as they are at one moment.
func (h *Handle) Snapshot(ctx context.Context, of int, w io.Writer) error {
	return h.with(func() error {
		byShard := make([]ring.Actors, h.Definition.Shards)
		err := h.held(ctx, func(ctx context.Context, d *Definition) error {
			err := eachShard(ctx, d, func(ctx context.Context, shard int) (err error) {
				byShard[shard], err = exportShard(ctx, h.router, d, shard, of)
				return err
			})
			if err != nil {
				return err
			}
			// A shard may not have heard that the hold ran out, and yet have had sends from those that did.
			if stands, err := RenewCall.Registry(ctx, h.router, Ticket{d.Named(), d.Holder}); err != nil || !stands {
				return cmp.Or(err, ErrHoldLost)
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
			reply, err := OpenRequest{Name: d.Name, Hash: d.Program, Holder: d.Holder, Hold: d.Hold}.send(ctx, h.router, nil)
			if err == nil { // no read may see the old actors after this
				_, err = StatusCall.EveryShard(ctx, h.router, d, StatusRequest{Version: reply.Definition.Version})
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
	shape, byShard, seen := &h.shapes[of], make([]ring.Actors, h.Definition.Shards), map[string]bool{}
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
	all, err := StatusCall.EveryShard(ctx, h.router, d, StatusRequest{})
	keys, most := map[string]int{}, cmp.Or(h.specs[of].MaxKeys, h.specs[of].DefaultKeys())
	for shard := 0; shard < len(all) && err == nil; shard++ {
		st := all[shard]
		if keys[st.Run] += len(byShard[shard]) / h.shapes[of].SlotBytes; keys[st.Run] > most {
			err = fmt.Errorf("%w: the snapshot has over %d actors for device %s of node %s; raise MaxKeys, or add nodes", ring.ErrTableFull, most, st.Device, st.Node)
		}
	}
	return err
}
