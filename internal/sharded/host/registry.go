package host

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/mesh"
	"github.com/granary/granary/internal/cluster/naming"
	"github.com/granary/granary/internal/cluster/placement"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/messages"
)

var registryMethods = map[string]handler[*registry]{}

func init() {
	handle(registryMethods, sharded.OpenCall, (*registry).open)
	handle(registryMethods, sharded.DeleteCall, (*registry).remove)
	handle(registryMethods, sharded.ListCall, (*registry).list)
	handle(registryMethods, sharded.ChangeCall, (*registry).change)
	handle(registryMethods, sharded.RenewCall, (*registry).renew)
	handle(registryMethods, sharded.EnrolCall, (*registry).enrol)
	handle(registryMethods, sharded.AdvanceCall, (*registry).advance)
}

// The registry is the one writer of definitions. It keeps none in memory, so it can
// move at any time.
type registry struct {
	mesh.Shard
	host *Host
	// One of locks, by the ring's name, is held from a read of its definition to the write.
	locks [64]sync.Mutex

	mu      sync.Mutex
	tickets map[sharded.Ticket]time.Time // when each runs out
	// unreadable has the rings that the last listing left out, so that each is logged once.
	unreadable map[string]bool
}

func (g *registry) Serve(r *transport.Request, to transport.Replier) *fault.Error {
	if err := checkProtocol(r); err != nil {
		return err
	}
	return serve(g.host, g.Shard, registryMethods, g, r, to)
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

// find returns the definition of a ring that must exist.
func (g *registry) find(ctx context.Context, n sharded.RingName) (*sharded.Definition, error) {
	d, err := readDefinition(ctx, g.Node.Store(), n.Name)
	if err == nil && (d == nil || d.Deleted || d.ID != n.ID) {
		return nil, sharded.ErrGone(n.Name)
	}
	return d, retryable(err)
}

func (g *registry) save(ctx context.Context, d *sharded.Definition) error {
	d.Version++
	return retryable(put(ctx, g.Shard, seal(definitionID(d.Name), sharded.ToJSON(d))))
}

func (g *registry) open(ctx context.Context, r sharded.OpenRequest) (reply sharded.OpenReply, err error) {
	if err := sharded.CheckName("ring", r.Name); err != nil {
		return reply, err
	}
	plan, err := g.check(ctx, r)
	if err != nil {
		return reply, err
	}
	defer g.lock(r.Name)()
	d, err := readDefinition(ctx, g.Node.Store(), r.Name)
	if err == nil && d != nil && d.Deleted {
		d, err = nil, g.purge(ctx, d)
	}
	switch {
	case err != nil:
		return reply, retryable(err)
	case r.Holder != "" && d != nil && d.Generation == r.Hold:
		return sharded.OpenReply{Definition: d}, nil // the reply to the first try was lost
	case r.Holder != "" && (d == nil || d.Holder != r.Holder):
		return reply, sharded.ErrHoldLost
	case d == nil:
		d = &sharded.Definition{Name: r.Name, ID: rand.Text(), Shards: cmp.Or(r.Shards, sharded.DefaultShards), Plan: plan, Keeper: r.Keeper}
	case r.Shards != 0 && r.Shards != d.Shards:
		return reply, fmt.Errorf("%w: it has %d shards, not %d; leave Shards out, or restore a snapshot of it under another name", ring.ErrOptions, d.Shards, r.Shards)
	case r.Holder == "" && d.Program == r.Hash:
		return sharded.OpenReply{Definition: d}, nil
	}
	if d.Program != r.Hash || d.Version == 0 {
		switch {
		case r.Program == nil:
			return sharded.OpenReply{SendProgram: true}, nil
		case r.Holder == "" && plan.Signature() != d.Signature():
			return sharded.OpenReply{Definition: d, Differs: true}, nil
		}
		if err := g.canPlace(ctx, d, plan); err != nil {
			return reply, err
		}
		plan.Sends = plan.Sends || d.Sends && r.Holder == "" // the outboxes may still have the old handler's
		d.Plan, d.Pardon = plan, d.Version+1
		if err := put(ctx, g.Shard, sealChunks(r.Program, func(i int) store.RecordID { return programID(d.Name, d.Program, i) })...); err != nil {
			return reply, retryable(err)
		}
	}
	if r.Holder != "" {
		d.Generation, d.Hold, d.Holder = d.Hold, 0, ""
	}
	g.admit(d)
	if err := g.save(ctx, d); err != nil {
		return reply, err
	}
	return sharded.OpenReply{Definition: d, Changed: true}, retryable(g.sweep(ctx, programID(d.Name, "", 0).Key, d.Program))
}

func (g *registry) check(ctx context.Context, r sharded.OpenRequest) (sharded.Plan, error) {
	if r.Shards < 0 || r.Shards > sharded.MaxShards {
		return sharded.Plan{}, fmt.Errorf("%w: Shards is %d; give 1 to %d, or 0 for the default", ring.ErrOptions, r.Shards, sharded.MaxShards)
	}
	if r.Program == nil {
		return sharded.Plan{}, nil
	}
	p, _, specs, err := compile(ctx, g.host.catalogue, r.Program)
	if err != nil {
		return sharded.Plan{}, err
	}
	if err := naming.CheckLabels(p.Labels); err != nil {
		return sharded.Plan{}, fmt.Errorf("%w: %w", ring.ErrOptions, err)
	}
	return sharded.PlanOf(&p, r.Program, specs), nil
}

// canPlace refuses a plan whose needs no device meets, while the ring is as it was.
func (g *registry) canPlace(ctx context.Context, d *sharded.Definition, plan sharded.Plan) error {
	view, err := g.Node.Store().Read(ctx, store.ShardID{})
	if err != nil {
		return retryable(err)
	}
	planned := *d
	planned.Plan = plan
	return placement.Unmet(view, dynamicKindOf(&planned))
}

// sweep deletes the records of a key whose names do not start with keep, or with "" all.
func (g *registry) sweep(ctx context.Context, key, keep string) (err error) {
	var stale []store.RecordID
	for r := range records(ctx, g.Node.Store(), sharded.RegistryKind, key, &err) {
		if keep == "" || !strings.HasPrefix(r.Name, keep) {
			stale = append(stale, r.RecordID)
		}
	}
	return cmp.Or(err, discard(ctx, g.Shard, stale))
}

// remove returns the ring that it has deleted, if there was one.
func (g *registry) remove(ctx context.Context, n sharded.RingName) (*sharded.Definition, error) {
	defer g.lock(n.Name)()
	d, err := readDefinition(ctx, g.Node.Store(), n.Name)
	if errors.Is(err, messages.ErrBadState) && n.ID == "" {
		d, err = g.salvage(ctx, n.Name)
	}
	if err != nil || d == nil || n.ID != "" && d.ID != n.ID {
		return nil, retryable(err)
	}
	if !d.Deleted {
		d.Deleted = true
		if err := g.save(ctx, d); err != nil {
			return nil, err
		}
	}
	return d, retryable(g.purge(g.Context(), d)) // whether or not the caller waits
}

var storedID = regexp.MustCompile(`"ID":"(\w{1,64})"`)

// salvage returns enough of a damaged definition to delete its ring. The id may be
// wrong, but a kind has the name too, so no other ring's checkpoints can go with it.
func (g *registry) salvage(ctx context.Context, name string) (*sharded.Definition, error) {
	record, found, err := g.Node.Store().Get(ctx, sharded.RegistryKind, definitionID(name))
	if !found {
		return nil, err
	}
	if _, err := unseal(record); err != nil && intact(record) { // a newer build's
		return nil, err
	}
	d := &sharded.Definition{Name: name}
	if id := storedID.FindSubmatch(record.Value); id != nil {
		d.ID = string(id[1])
	}
	g.host.log.Warn("deleting a ring whose definition is damaged; if that has cost it its id, its checkpoints may stay in the store", "ring", name, "id", d.ID)
	return d, nil
}

// purge removes the definition last, so that whoever finds it can finish the job.
func (g *registry) purge(ctx context.Context, d *sharded.Definition) error {
	err := g.Node.Store().Purge(ctx, d.Kind())
	for _, key := range []string{programID(d.Name, "", 0).Key, positionID(d.Name, "").Key} {
		if err == nil {
			err = g.sweep(ctx, key, "")
		}
	}
	if err != nil {
		return err
	}
	return discard(ctx, g.Shard, []store.RecordID{definitionID(d.Name)})
}

// definitions leaves out those that it cannot read, so that they cost the other rings nothing.
func (g *registry) definitions(ctx context.Context) (all []sharded.Definition, err error) {
	g.mu.Lock()
	logged, unreadable := g.unreadable, map[string]bool{}
	g.mu.Unlock()
	for r := range records(ctx, g.Node.Store(), sharded.RegistryKind, "", &err) {
		var d sharded.Definition
		if err := unsealJSON(r, &d); err == nil {
			all = append(all, d)
		} else if unreadable[r.Name] = true; !logged[r.Name] {
			g.host.log.Error("a ring is passed by, since its definition cannot be read; if that is damaged, restore it or delete the ring", "ring", r.Name, "error", err)
		}
	}
	if err == nil {
		g.mu.Lock()
		g.unreadable = unreadable
		g.mu.Unlock()
	}
	return all, retryable(err)
}

func (g *registry) list(ctx context.Context, _ struct{}) ([]sharded.Definition, error) {
	all, err := g.definitions(ctx)
	return slices.DeleteFunc(all, func(d sharded.Definition) bool { return d.Deleted }), err
}

func positionID(name, producer string) store.RecordID {
	return store.RecordID{Key: "producers " + name, Class: store.Ring, Name: producer}
}

func errReplaced(producer string) error {
	return fmt.Errorf("%w: producer %q has opened the ring again elsewhere; give each producer its own name", ring.ErrClosed, producer)
}

// editPosition has f change a producer's record, which it first makes if need be.
func (g *registry) editPosition(ctx context.Context, r sharded.Position, f func(*sharded.Position) error) (sharded.Position, error) {
	defer g.lock(r.Ring.Name)()
	d, err := g.find(ctx, r.Ring)
	if err = cmp.Or(err, sharded.CheckName("producer", r.Producer)); err != nil {
		return r, err
	}
	id, p := positionID(d.Name, r.Producer), sharded.Position{Ring: r.Ring, Producer: r.Producer, Counts: make([]uint64, d.Shards)}
	record, found, err := g.Node.Store().Get(ctx, sharded.RegistryKind, id)
	if found {
		err = unsealJSON(record, &p)
	}
	if err != nil {
		return p, retryable(err)
	}
	if err := f(&p); err != nil {
		return p, err
	}
	return p, retryable(put(ctx, g.Shard, seal(id, sharded.ToJSON(p))))
}

func (g *registry) enrol(ctx context.Context, r sharded.Position) (sharded.Position, error) {
	return g.editPosition(ctx, r, func(p *sharded.Position) error {
		p.Incarnation++
		return nil
	})
}

func (g *registry) advance(ctx context.Context, r sharded.Position) (struct{}, error) {
	_, err := g.editPosition(ctx, r, func(p *sharded.Position) error {
		switch {
		case r.Incarnation != p.Incarnation:
			return errReplaced(r.Producer)
		case len(r.Counts) != len(p.Counts):
			return fmt.Errorf("%w: a position has %d counts for %d shards", messages.ErrBadMessage, len(r.Counts), len(p.Counts))
		case r.Position >= p.Position: // or else it is a try that was given up, and has come late
			*p = r
		}
		return nil
	})
	return struct{}{}, err
}
