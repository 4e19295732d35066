// Package registry is the one writer of rings' definitions, blobs and positions. It is
// a shard that keeps none of them in memory, so it can move at any time.
package registry

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/mesh"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/remote/code"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/format1"
	"github.com/granary/granary/internal/sharded/journal"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/internal/sharded/serve"
)

var methods = serve.Methods[*registry]{}

func init() {
	serve.Handle(methods, sharded.OpenCall, (*registry).open)
	serve.Handle(methods, sharded.DeleteCall, (*registry).remove)
	serve.Handle(methods, sharded.ListCall, (*registry).list)
	serve.Handle(methods, sharded.ChangeCall, (*registry).change)
	serve.Handle(methods, sharded.UploadCall, (*registry).upload)
	serve.Handle(methods, sharded.PositionCall, (*registry).position)
	serve.Handle(methods, sharded.StreamsCall, (*registry).streams)
}

type registry struct {
	journal.Owner
	shard     mesh.Shard
	server    *serve.Server
	catalogue *code.Catalogue
	noRings   error // why no ring may be made, or nil
	log       *slog.Logger
	// One of locks, by the ring's name, is held from a read of its definition to the write.
	locks [64]sync.Mutex
	news  chan struct{}

	mu      sync.Mutex
	tickets map[ticket]time.Time // when each runs out
	// untidy has the rings that may have something to delete.
	untidy map[string]bool
	// unreadable has the rings that the last listing left out, so that each is logged once.
	unreadable map[string]bool
}

// Open starts the registry on its shard.
func Open(s mesh.Shard, server *serve.Server, catalogue *code.Catalogue, noRings error, log *slog.Logger) mesh.ShardHandler {
	g := &registry{
		Owner: journal.Owner{Store: s.Node.Store(), ID: s.ID, Epoch: s.Epoch}, shard: s, server: server, catalogue: catalogue, noRings: noRings, log: log,
		news: make(chan struct{}, 1), tickets: map[ticket]time.Time{}, untidy: map[string]bool{},
	}
	server.Working.Go(g.watch)
	return g
}

func (g *registry) Serve(r *transport.Request, to transport.Replier) *fault.Error {
	return methods.Serve(g.server, g.shard, g, r, to)
}

func (*registry) Portable() bool                   { return true }
func (*registry) Pause(context.Context, bool) bool { return true }
func (*registry) Resume()                          {}
func (*registry) Retire(context.Context) error     { return nil }

func (g *registry) lock(name string) (unlock func()) {
	l := &g.locks[xxhash.Sum64String(name)%uint64(len(g.locks))]
	l.Lock()
	return l.Unlock
}

// read returns a definition in the present format, or nil if there is no such ring.
func (g *registry) read(ctx context.Context, name string) (*schema.Definition, error) {
	d, err := format1.ReadDefinition(ctx, g.Store, name)
	switch {
	case err != nil || d == nil:
		return nil, serve.Retryable(err)
	case d.Deleted:
		return nil, serve.Retryable(g.purge(ctx, d))
	case format1.Unconverted(d):
		return d, g.convert(ctx, d)
	}
	return d, nil
}

// find returns the definition of a ring that must exist.
func (g *registry) find(ctx context.Context, t *schema.Ticket) (*schema.Definition, error) {
	d, err := g.read(ctx, t.GetRing())
	if err == nil && (d == nil || d.Id != t.GetId()) {
		return nil, sharded.ErrGone(t.GetRing())
	}
	return d, err
}

func (g *registry) save(ctx context.Context, d *schema.Definition) error {
	d.Revision++
	g.admit(d) // first, since a write that fails may take effect
	return serve.Retryable(g.Put(ctx, journal.Seal(journal.DefinitionID(d.Name), d)))
}

// open makes a ring under a hold, so that it goes again unless that is committed.
func (g *registry) open(ctx context.Context, r *schema.OpenRequest) (*schema.Definition, error) {
	name, shards := r.Ticket.GetRing(), cmp.Or(r.Shards, sharded.DefaultShards)
	if err := cmp.Or(sharded.CheckName("ring", name), sharded.CheckShards(int(shards))); err != nil {
		return nil, err
	}
	defer g.lock(name)()
	switch d, err := g.read(ctx, name); {
	case err != nil:
		return nil, err
	case d == nil && r.Ticket.Name == "":
		return nil, sharded.ErrNoRing
	case d == nil && g.noRings != nil:
		return nil, g.noRings
	case d == nil:
		d = &schema.Definition{Name: name, Id: rand.Text(), Shardings: []uint32{shards}, Keeper: r.Keeper, Hold: &schema.Hold{Ticket: r.Ticket.Name}}
		return d, g.save(ctx, d)
	case len(d.Programs) == 0 && d.Hold.GetTicket() != r.Ticket.Name:
		return nil, fault.Busy(errors.New("another caller is making the ring"))
	default:
		return d, nil
	}
}

// remove returns the ring that it has deleted, or one with no name if there was none.
func (g *registry) remove(ctx context.Context, t *schema.Ticket) (*schema.Definition, error) {
	defer g.lock(t.Ring)()
	record, found, err := g.Store.Get(ctx, sharded.RegistryKind, journal.DefinitionID(t.Ring))
	if !found {
		return new(schema.Definition), serve.Retryable(err)
	}
	d, err := format1.DefinitionIn(record)
	if errors.Is(err, journal.ErrDamaged) && t.Id == "" {
		// The id may be wrong, but a kind has the name too, so no other ring's shards can go with it.
		d, err = &schema.Definition{Name: t.Ring, Id: format1.SalvageID(record), Shardings: []uint32{1}}, nil
		g.log.Warn("deleting a ring whose definition is damaged; its shards may stay in the store", "ring", d.Name, "id", d.Id)
	}
	if err != nil || t.Id != "" && d.Id != t.Id {
		return new(schema.Definition), err
	}
	return d, g.erase(d)
}

// erase goes on whether or not the caller waits.
func (g *registry) erase(d *schema.Definition) error {
	d.Deleted = true
	if err := g.save(g.shard.Context(), d); err != nil {
		return err
	} else if len(d.Programs) > 0 {
		g.announce(d.Name, "was deleted")
	}
	return serve.Retryable(g.purge(g.shard.Context(), d))
}

// purge removes the definition last, so that whoever finds it can finish the job.
func (g *registry) purge(ctx context.Context, d *schema.Definition) error {
	for _, generation := range append(slices.Clone(d.Retired), d.Generation, d.Hold.GetGeneration()) {
		if err := g.Store.Purge(ctx, d.KindOf(generation)); err != nil {
			return err
		}
	}
	if err := g.purgeStreams(ctx, d); err != nil {
		return err
	}
	for _, from := range []store.RecordID{format1.ProgramID(d.Name), journal.PositionID(d.Name, "", false), journal.PositionID(d.Name, "", true)} {
		if err := g.DeleteFrom(ctx, from, nil); err != nil {
			return err
		}
	}
	if err := g.DeleteBlobs(ctx, d.Name, nil); err != nil {
		return err
	}
	return g.Delete(ctx, 0, journal.DefinitionID(d.Name))
}

// definitions leaves out those that it cannot read, so that they cost the other rings nothing.
func (g *registry) definitions(ctx context.Context) (all []*schema.Definition, _ error) {
	g.mu.Lock()
	logged, unreadable := g.unreadable, map[string]bool{}
	g.mu.Unlock()
	for r, err := range journal.Records(ctx, g.Store, sharded.RegistryKind, journal.DefinitionID("")) {
		if err != nil {
			return nil, serve.Retryable(err)
		}
		if d, err := format1.DefinitionIn(r); err == nil {
			all = append(all, d)
		} else if unreadable[r.Name] = true; !logged[r.Name] {
			g.log.Error("a ring is passed by, since its definition cannot be read; if that is damaged, restore it or delete the ring", "ring", r.Name, "error", err)
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unreadable = unreadable
	return all, nil
}

func (g *registry) list(ctx context.Context, _ *schema.Nothing) (*schema.Definitions, error) {
	all, err := g.definitions(ctx)
	return &schema.Definitions{All: slices.DeleteFunc(all, func(d *schema.Definition) bool { return d.Deleted || len(d.Programs) == 0 })}, err
}

func (g *registry) upload(ctx context.Context, r *schema.Upload) (*schema.Uploaded, error) {
	defer g.lock(r.Ticket.GetRing())()
	switch d, err := g.find(ctx, r.Ticket); {
	case err != nil:
		return nil, err
	case d.Hold == nil || d.Hold.Ticket != r.Ticket.Name:
		return nil, sharded.ErrHoldLost
	case len(r.Blob.GetHash()) != 64 || r.Blob.Bytes > sharded.MaxBufferBytes || len(r.Bytes) > 2*sharded.PageBytes:
		return nil, fmt.Errorf("%w: a blob has a bad hash, or is too large", errMalformed)
	}
	u, err := g.Upload(ctx, r.Ticket.Ring, r.Blob, r.Piece, r.Bytes)
	return u, serve.Retryable(err)
}
