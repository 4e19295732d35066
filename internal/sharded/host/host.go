// Package host is a node's side of sharded rings: the registry, the engines that run
// the node's shards, and their checkpoints. Package sharded has the rules.
package host

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/mesh"
	"github.com/granary/granary/internal/cluster/placement"
	"github.com/granary/granary/internal/remote/code"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/messages"
)

// forgetTerms is how long a node remembers the terms of a ring that it has not read again.
const forgetTerms = 10 * time.Minute

// A Host is the mesh.Lodger that runs a node's share of all rings.
type Host struct {
	store     store.Store
	catalogue *code.Catalogue
	devices   map[string]*actors.Device
	log       *slog.Logger
	working   sync.WaitGroup
	requests  atomic.Int32

	// mu is taken before a cell's lock.
	mu       sync.Mutex
	cells    map[cellID]*cell
	shards   map[store.ShardID]*shard
	known    map[string]knowledge // by kind
	draining bool
}

type cellID struct {
	kind, device string
	lease        *mesh.Lease
}

type knowledge struct {
	terms *placement.Terms
	read  time.Time
}

// New returns a host. The devices and the catalogue stay the caller's to close.
func New(s store.Store, catalogue *code.Catalogue, devices []*actors.Device, log *slog.Logger) *Host {
	h := &Host{
		store: s, catalogue: catalogue, log: log, devices: map[string]*actors.Device{},
		cells: map[cellID]*cell{}, shards: map[store.ShardID]*shard{}, known: map[string]knowledge{},
	}
	for _, d := range devices {
		h.devices[d.Info().ID] = d
	}
	return h
}

// Kind is what a node with a Host declares.
func (*Host) Kind() *messages.Kind { return &messages.Kind{Name: sharded.RegistryKind, Shards: 1} }

// Keeps implements mesh.Lodger.
func (*Host) Keeps(kind string) bool {
	return kind == sharded.RegistryKind || strings.HasPrefix(kind, sharded.RingPrefix)
}

// Learn implements mesh.Lodger.
func (h *Host) Learn(ctx context.Context, kind string, shards uint32) *fault.Error {
	if kind == sharded.RegistryKind {
		return nil
	}
	switch d, err := h.learn(ctx, kind); {
	case errors.Is(err, messages.ErrBadState):
		return fault.Refused(err)
	case err != nil:
		return fault.Moved(err)
	case d == nil:
		return fault.Refused(sharded.ErrGone(sharded.NameIn(kind)))
	case d.Shards != int(shards):
		return fault.Refused(fmt.Errorf("%w: ring %q has %d shards, not %d", messages.ErrBadMessage, d.Name, d.Shards, shards))
	}
	return nil
}

// A refusal is a device's record of why it does not take a ring. It has a time.
type refusal struct {
	Seat    placement.Seat
	Version uint64
	Reason  string
}

// maxRefusals bounds the refusals that are read.
const maxRefusals = 4096

func refusalID(s placement.Seat) store.RecordID {
	return store.RecordID{Key: "refusals", Class: store.Receipt, Name: s.Instance + s.Device}
}

func termsOf(d *sharded.Definition) *placement.Terms {
	return &placement.Terms{
		Kind: &messages.Kind{Name: d.Kind(), Shards: uint32(d.Shards), Needs: uint64(d.Needs), Labels: d.Labels},
		Host: sharded.RegistryKind, Device: d.Device, Refusals: map[placement.Seat]string{},
	}
}

// learn reads the definition and the terms of a kind. It returns nil if the ring is gone.
func (h *Host) learn(ctx context.Context, kind string) (*sharded.Definition, error) {
	began := time.Now()
	d, err := readDefinition(ctx, h.store, sharded.NameIn(kind))
	if err != nil {
		return nil, err
	}
	if d == nil || d.Deleted || d.Kind() != kind {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.known, kind)
		return nil, nil
	}
	terms := termsOf(d)
	found, err := h.store.List(ctx, kind, refusalID(placement.Seat{}), maxRefusals)
	for i := 0; i < len(found) && err == nil; i++ {
		var r refusal
		if found[i].Left <= 0 {
			_, err = h.store.Expire(ctx, kind, maxRefusals)
		} else if err = unsealJSON(found[i], &r); r.Version >= d.Pardon {
			terms.Refusals[r.Seat] = r.Reason
		}
	}
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	old, known := h.known[kind]
	if !known {
		maps.DeleteFunc(h.known, func(_ string, k knowledge) bool { return began.Sub(k.read) > forgetTerms })
	}
	if old.read.Before(began) {
		h.known[kind] = knowledge{terms, began}
	}
	return d, nil
}

// Terms implements mesh.Lodger.
func (h *Host) Terms(kind string) *placement.Terms {
	if kind == sharded.RegistryKind {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if k, known := h.known[kind]; known {
		return k.terms
	}
	return new(placement.Terms)
}

// Open implements mesh.Lodger.
func (h *Host) Open(s mesh.Shard) mesh.Resident {
	if s.ID.Kind == sharded.RegistryKind {
		g := &registry{Shard: s, host: h, tickets: map[sharded.Ticket]time.Time{}}
		h.working.Go(g.tend)
		return g
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	id := cellID{s.ID.Kind, s.Device, s.Lease}
	c := h.cells[id]
	if c == nil {
		c = newCell(h, id, s.Node)
		h.cells[id] = c
		h.working.Go(c.live)
	}
	opened := &shard{Shard: s, cell: c, leaving: h.draining}
	opened.number, _ = strconv.Atoi(s.ID.Name) // the node has checked it
	h.shards[s.ID] = opened
	c.Lock()
	defer c.Unlock()
	c.shards[opened] = true
	wait.Wake(c.news)
	context.AfterFunc(s.Context(), func() { h.forget(opened) })
	return opened
}

// forget removes a shard that is no longer the node's, and with the last its cell.
func (h *Host) forget(s *shard) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.shards[s.ID] == s {
		delete(h.shards, s.ID)
	}
	c := s.cell
	c.Lock()
	defer c.Unlock()
	if s.state != nil {
		// The others here may hold what it sent since their last checkpoint, and it has gone back to that.
		s.state.run.end(errors.New("a shard left without its last checkpoint"))
	}
	if delete(c.shards, s); len(c.shards) == 0 {
		delete(h.cells, c.id)
		c.end()
	}
}

// Drain implements mesh.Lodger: it has every shard write its last checkpoint.
func (h *Host) Drain(ctx context.Context) (err error) {
	h.mu.Lock()
	h.draining = true
	all := slices.Collect(maps.Values(h.shards))
	h.mu.Unlock()
	for _, s := range all {
		s.startLeaving()
	}
	for _, s := range all {
		if failed := s.Retire(ctx); err == nil {
			err = failed
		}
	}
	return err
}

// Close waits for the rings to let go of the devices. The node's lease has ended.
func (h *Host) Close(ctx context.Context) error {
	if err := wait.Group(ctx, &h.working); err != nil {
		return fmt.Errorf("a ring is still closing: %w", err)
	}
	return nil
}
