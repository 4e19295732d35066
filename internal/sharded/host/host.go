// Package host runs a node's shards of sharded rings, by the rules of package protocol.
//
// The shards of one ring on one device are a group. Its run has them in memory, takes
// what has come for them as rounds, writes those to its log, and answers once the store
// has them. A run that is in doubt ends, and the next starts from the store alone.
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
	"github.com/granary/granary/internal/cluster/mesh"
	"github.com/granary/granary/internal/remote/code"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/registry"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/internal/sharded/serve"
	"github.com/granary/granary/messages"
)

// A Host is the mesh.DynamicHost that runs a node's share of all rings.
type Host struct {
	store     store.Store
	catalogue *code.Catalogue
	devices   map[string]*actors.Device
	noRings   error
	log       *slog.Logger
	server    serve.Server

	// mu is taken before a group's lock.
	mu       sync.Mutex
	groups   map[groupID]*group
	shards   map[store.ShardID]*shard
	known    map[string]cachedKind // by kind
	tallies  map[string]*tally     // by the kind of the ring's first generation
	draining bool

	// definitions is the last whole listing of the store's.
	definitions atomic.Pointer[[]*schema.Definition]
}

type groupID struct {
	kind, device string
	lease        *mesh.Lease
}

// New returns a host. The devices and the catalogue stay the caller's to close.
// Unless noRings is nil, it is the answer to whoever would make a ring.
func New(s store.Store, catalogue *code.Catalogue, devices []*actors.Device, noRings error, log *slog.Logger) *Host {
	h := &Host{
		store: s, catalogue: catalogue, noRings: noRings, log: log, devices: map[string]*actors.Device{},
		groups: map[groupID]*group{}, shards: map[store.ShardID]*shard{}, known: map[string]cachedKind{}, tallies: map[string]*tally{},
	}
	for _, d := range devices {
		h.devices[d.Info().ID] = d
	}
	return h
}

// Kind is what a node with a Host declares.
func (*Host) Kind() *messages.Kind { return &messages.Kind{Name: registry.HostKind, Shards: 1} }

// Hosts implements mesh.DynamicHost.
func (*Host) Hosts(kind string) bool {
	return kind == sharded.RegistryKind || strings.HasPrefix(kind, schema.KindPrefix)
}

// Open implements mesh.DynamicHost.
func (h *Host) Open(s mesh.Shard) mesh.ShardHandler {
	if s.ID.Kind == sharded.RegistryKind {
		return registry.Open(s, &h.server, h.catalogue, h.noRings, h.log)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	id := groupID{s.ID.Kind, s.Device, s.Lease}
	c := h.groups[id]
	if c == nil {
		c = newGroup(h, id, s.Node)
		c.tally = h.tallyOf(id.kind)
		h.groups[id] = c
		h.server.Working.Go(c.live)
	}
	opened := &shard{Shard: s, group: c, leaving: h.draining}
	opened.number, _ = strconv.Atoi(s.ID.Name) // the node has checked it
	h.shards[s.ID] = opened
	c.Lock()
	defer c.Unlock()
	c.shards[opened] = true
	wait.Wake(c.arrived)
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
		// The log may have entries of it that can never be written, and others that follow from those.
		s.state.run.end(errors.New("a shard left without its last checkpoint"))
	}
	if delete(c.shards, s); len(c.shards) == 0 {
		delete(h.groups, c.id)
		c.tally.groups, c.tally.used = c.tally.groups-1, time.Now()
		c.end()
	}
}

// Drain implements mesh.DynamicHost: it has every shard write its last checkpoint.
func (h *Host) Drain(ctx context.Context) error {
	h.mu.Lock()
	h.draining = true
	all := slices.Collect(maps.Values(h.shards))
	h.mu.Unlock()
	for _, s := range all {
		s.startLeaving()
	}
	for _, s := range all {
		if err := s.Retire(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Close waits for the rings to let go of the devices. The node's lease has ended.
func (h *Host) Close(ctx context.Context) error {
	if err := wait.Group(ctx, &h.server.Working); err != nil {
		return fmt.Errorf("a ring is still closing: %w", err)
	}
	return nil
}
