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

// forgetKinds is how long a node remembers what placement needs of a ring that it has not read again.
const forgetKinds = 10 * time.Minute

// A Host is the mesh.DynamicHost that runs a node's share of all rings.
type Host struct {
	store     store.Store
	catalogue *code.Catalogue
	devices   map[string]*actors.Device
	log       *slog.Logger
	working   sync.WaitGroup
	requests  atomic.Int32

	// mu is taken before a group's lock.
	mu       sync.Mutex
	groups   map[groupID]*group
	shards   map[store.ShardID]*shard
	known    map[string]cachedKind // by kind
	draining bool
}

type groupID struct {
	kind, device string
	lease        *mesh.Lease
}

type cachedKind struct {
	terms *placement.DynamicKind
	read  time.Time
}

// New returns a host. The devices and the catalogue stay the caller's to close.
func New(s store.Store, catalogue *code.Catalogue, devices []*actors.Device, log *slog.Logger) *Host {
	h := &Host{
		store: s, catalogue: catalogue, log: log, devices: map[string]*actors.Device{},
		groups: map[groupID]*group{}, shards: map[store.ShardID]*shard{}, known: map[string]cachedKind{},
	}
	for _, d := range devices {
		h.devices[d.Info().ID] = d
	}
	return h
}

// Kind is what a node with a Host declares.
func (*Host) Kind() *messages.Kind { return &messages.Kind{Name: sharded.RegistryKind, Shards: 1} }

// Hosts implements mesh.DynamicHost.
func (*Host) Hosts(kind string) bool {
	return kind == sharded.RegistryKind || strings.HasPrefix(kind, sharded.RingPrefix)
}

// Learn implements mesh.DynamicHost.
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
	Seat    placement.DeviceID
	Version uint64
	Reason  string
}

// maxRefusals bounds the refusals that are read.
const maxRefusals = 4096

func refusalID(s placement.DeviceID) store.RecordID {
	return store.RecordID{Key: "refusals", Class: store.Receipt, Name: s.Instance + s.Device}
}

func dynamicKindOf(d *sharded.Definition) *placement.DynamicKind {
	return &placement.DynamicKind{
		Kind: &messages.Kind{Name: d.Kind(), Shards: uint32(d.Shards), Needs: uint64(d.Needs), Labels: d.Labels},
		Host: sharded.RegistryKind, Device: d.Device, Refusals: map[placement.DeviceID]string{},
	}
}

// learn reads the definition and the needs of a kind. It returns nil if the ring is gone.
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
	terms := dynamicKindOf(d)
	found, err := h.store.List(ctx, kind, refusalID(placement.DeviceID{}), maxRefusals)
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
		maps.DeleteFunc(h.known, func(_ string, k cachedKind) bool { return began.Sub(k.read) > forgetKinds })
	}
	if old.read.Before(began) {
		h.known[kind] = cachedKind{terms, began}
	}
	return d, nil
}

// DynamicKind implements mesh.DynamicHost.
func (h *Host) DynamicKind(kind string) *placement.DynamicKind {
	if kind == sharded.RegistryKind {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if k, known := h.known[kind]; known {
		return k.terms
	}
	return new(placement.DynamicKind)
}

// Open implements mesh.DynamicHost.
func (h *Host) Open(s mesh.Shard) mesh.ShardHandler {
	if s.ID.Kind == sharded.RegistryKind {
		g := &registry{Shard: s, host: h, tickets: map[sharded.Ticket]time.Time{}}
		h.working.Go(g.expireTickets)
		return g
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	id := groupID{s.ID.Kind, s.Device, s.Lease}
	c := h.groups[id]
	if c == nil {
		c = newGroup(h, id, s.Node)
		h.groups[id] = c
		h.working.Go(c.live)
	}
	opened := &shard{Shard: s, group: c, leaving: h.draining}
	opened.number, _ = strconv.Atoi(s.ID.Name) // the node has checked it
	h.shards[s.ID] = opened
	c.Lock()
	defer c.Unlock()
	c.shards[opened] = true
	wait.Wake(c.news)
	context.AfterFunc(s.Context(), func() { h.forget(opened) })
	return opened
}

// forget removes a shard that is no longer the node's, and with the last its group.
func (h *Host) forget(s *shard) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.shards[s.ID] == s {
		delete(h.shards, s.ID)
	}
	c := s.group
	c.Lock()
	defer c.Unlock()
	if s.state != nil {
		// The others here may hold what it sent since their last checkpoint, and it has gone back to that.
		s.state.run.end(errors.New("a shard left without its last checkpoint"))
	}
	if delete(c.shards, s); len(c.shards) == 0 {
		delete(h.groups, c.id)
		c.end()
	}
}

// Drain implements mesh.DynamicHost: it has every shard write its last checkpoint.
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
