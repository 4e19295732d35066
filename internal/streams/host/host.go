// Package host runs a node's share of the sources and sinks that package streams describes.
package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/mesh"
	"github.com/granary/granary/internal/cluster/placement"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/format1"
	"github.com/granary/granary/internal/sharded/journal"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/internal/sharded/serve"
	"github.com/granary/granary/internal/streams"
	"github.com/granary/granary/internal/streams/broker"
	"github.com/granary/granary/messages"
)

const (
	// pingEvery is how often each supervisor and task is called, and pingWait how long it has to answer.
	pingEvery, pingWait = time.Second, 2 * time.Second
	// brokerWait bounds a question to a broker.
	brokerWait = 8 * time.Second
	// atOnce bounds the calls of one supervisor or node.
	atOnce = 64
)

// A Host is a mesh.DynamicHost. It passes on the kinds that are not its own to that of rings.
type Host struct {
	mesh.DynamicHost
	store   store.Store
	drivers map[string]broker.Driver
	secrets string
	log     *slog.Logger
	server  serve.Server

	mu       sync.Mutex
	shards   map[*shard]*task // nil for one that is not a task
	draining bool
}

// New returns a host with the drivers that the program has. secrets is a directory, or empty.
func New(rings mesh.DynamicHost, s store.Store, secrets string, log *slog.Logger) *Host {
	return &Host{DynamicHost: rings, store: s, drivers: maps.Clone(broker.Drivers), secrets: secrets, log: log, shards: map[*shard]*task{}}
}

// Kinds are what the node declares.
func (h *Host) Kinds() (all []*messages.Kind) {
	if len(h.drivers) == 0 {
		return nil
	}
	for _, name := range append([]string{""}, slices.Sorted(maps.Keys(h.drivers))...) {
		all = append(all, &messages.Kind{Name: streams.DriverKind(name), Shards: 1})
	}
	return all
}

// parseKind undoes StreamsKind. The ring is nil for any other kind.
func parseKind(kind string) (ring *schema.Ticket, broker string) {
	rest, is := strings.CutPrefix(kind, schema.StreamsPrefix)
	if !is {
		return nil, ""
	}
	ring = new(schema.Ticket)
	ring.Ring, rest, _ = strings.Cut(rest, " ")
	ring.Id, broker, _ = strings.Cut(rest, " ")
	return ring, broker
}

func isDriverKind(kind string) bool {
	return slices.ContainsFunc(schema.Brokers, func(name string) bool { return kind == streams.DriverKind(name) })
}

// Hosts implements mesh.DynamicHost.
func (h *Host) Hosts(kind string) bool {
	return strings.HasPrefix(kind, schema.StreamsPrefix) || isDriverKind(kind) || h.DynamicHost.Hosts(kind)
}

// Learn implements mesh.DynamicHost.
func (h *Host) Learn(ctx context.Context, kind string, shards uint32) *fault.Error {
	if h.DynamicHost.Hosts(kind) {
		return h.DynamicHost.Learn(ctx, kind, shards)
	} else if ring, _ := parseKind(kind); ring == nil {
		return nil
	} else if err := h.exists(ctx, ring); errors.Is(err, errGone) {
		return fault.Refused(sharded.ErrGone(ring.Ring))
	} else if err != nil {
		return fault.Moved(err)
	}
	return nil
}

var errGone = errors.New("the ring has been deleted")

func (h *Host) exists(ctx context.Context, ring *schema.Ticket) error {
	d, err := format1.ReadDefinition(ctx, h.store, ring.Ring)
	if err == nil && (d == nil || d.Deleted || d.Id != ring.Id) {
		return errGone
	}
	return err
}

// DynamicKind implements mesh.DynamicHost.
func (h *Host) DynamicKind(kind string) *placement.DynamicKind {
	if ring, name := parseKind(kind); ring != nil {
		return &placement.DynamicKind{Kind: &messages.Kind{Name: kind}, Host: streams.DriverKind(name)}
	} else if isDriverKind(kind) {
		return &placement.DynamicKind{Kind: &messages.Kind{Name: kind, Shards: 1}, Host: kind}
	}
	return h.DynamicHost.DynamicKind(kind)
}

// Open implements mesh.DynamicHost.
func (h *Host) Open(owned mesh.Shard) mesh.ShardHandler {
	if h.DynamicHost.Hosts(owned.ID.Kind) {
		return h.DynamicHost.Open(owned)
	}
	ring, name := parseKind(owned.ID.Kind)
	s := &shard{Shard: owned, host: h, ring: ring, done: make(chan struct{})}
	s.life, s.end = context.WithCancel(owned.Context())
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.shards[s] = nil; h.draining {
		s.end()
	}
	context.AfterFunc(owned.Context(), func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.shards, s)
	})
	switch {
	case ring == nil:
		close(s.done)
		return prober{s}
	case name == "":
		v := &supervisor{shard: s, turn: make(chan struct{}, 1), recovered: make(chan struct{})}
		s.run(v.live)
		return v
	}
	t := &task{shard: s, news: make(chan struct{}, 1)}
	h.shards[s] = t
	s.run(t.live)
	return t
}

// Drain implements mesh.DynamicHost. Tasks end first, while the node's rings still serve them.
func (h *Host) Drain(ctx context.Context) (err error) {
	h.mu.Lock()
	h.draining = true
	all := slices.Collect(maps.Keys(h.shards))
	h.mu.Unlock()
	for _, s := range all {
		s.end()
	}
	for i := 0; i < len(all) && err == nil; i++ {
		err = all[i].Retire(ctx)
	}
	return errors.Join(err, h.DynamicHost.Drain(ctx))
}

// Close waits for the host's goroutines. The node's lease has ended.
func (h *Host) Close(ctx context.Context) error {
	if err := wait.Group(ctx, &h.server.Working); err != nil {
		return fmt.Errorf("a source or a sink is still closing: %w", err)
	}
	return nil
}

// Rouse calls every ring's supervisor until ctx ends, so that each is placed again after any failure.
func (h *Host) Rouse(ctx context.Context, node *mesh.Node) {
	if len(h.drivers) == 0 {
		return
	}
	wait.Every(ctx, pingEvery, nil, func() {
		var rings []*schema.Ticket
		for _, s := range h.Stored(ctx) {
			if !node.Draining() {
				rings = append(rings, s.Ring)
			}
		}
		_ = each(rings, func(_ int, ring *schema.Ticket) error {
			ctx, cancel := context.WithTimeout(ctx, pingWait)
			defer cancel()
			_, err := streams.PingCall.Call(ctx, node.Router, streams.Supervisor(ring), 0, new(schema.Nothing))
			return err // the look-up is all that is wanted
		})
	})
}

// Stored returns the sources and sinks of those rings that have any, as far as the store can be read.
func (h *Host) Stored(ctx context.Context) (all []*schema.Streams) {
	for r, err := range journal.Records(ctx, h.store, sharded.RegistryKind, journal.StreamsID("")) {
		if s := new(schema.Streams); err == nil && journal.Unseal(r, s) == nil {
			all = append(all, s)
		}
	}
	return all
}

// A Report is how one of a ring's tasks is.
type Report struct {
	Ring string
	*schema.Task
}

// Reports returns those of the tasks that are to run on this node.
func (h *Host) Reports() (all []Report) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, t := range h.shards {
		if t == nil {
			continue
		} else if status := t.snapshot(); status.Url != "" {
			all = append(all, Report{t.ring.Ring, status})
		}
	}
	slices.SortFunc(all, func(a, b Report) int {
		return cmp.Or(cmp.Compare(a.Ring, b.Ring), cmp.Compare(a.Output, b.Output), cmp.Compare(a.Url, b.Url), cmp.Compare(a.Partition, b.Partition))
	})
	return all
}
