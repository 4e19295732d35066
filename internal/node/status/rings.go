package status

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/events"
	"github.com/granary/granary/internal/cluster/placement"
	ringhost "github.com/granary/granary/internal/sharded/host"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/internal/streams"
)

const (
	faultsFor = ringhost.FaultsFor
	// Shards that are being loaded within recoveryFor of their node's death are taken to be recovering from it.
	recoveryFor = 15 * time.Minute
)

// A RingState sums a sharded ring up.
type RingState string

// The states of a ring.
const (
	RingRunning RingState = "running"
	RingPaused  RingState = "paused"
	// RingHeld takes no messages for now, because of a reader that is behind or a change.
	RingHeld RingState = "held"
	// RingStored has no node until it is next used.
	RingStored RingState = "stored"
	// RingLoading has shards that are on their way to a node, and RingRecovering the same after a failure.
	RingLoading    RingState = "loading"
	RingRecovering RingState = "recovering"
	// RingStuck has shards that no device takes, or that cannot be loaded.
	RingStuck RingState = "stuck"
	// RingWaiting has shards whose nodes wait for the store.
	RingWaiting RingState = "waiting"
	// RingUnknown has shards that the reporter cannot see, since it is cut off.
	RingUnknown RingState = "unknown"
)

// An Outline is a sharded ring as a whole. It comes from the store, and so is there when no node has the ring.
type Outline struct {
	Name     string   `json:"name"`
	ID       string   `json:"id"`
	Handlers []string `json:"handlers"`
	Version  uint64   `json:"version"`
	// Served of its Shards take messages.
	Shards int       `json:"shards"`
	Served int       `json:"served"`
	State  RingState `json:"state"`
	// Unmet says why no device takes it, and Since when it began to recover, or was paused or stopped.
	Unmet string    `json:"unmet,omitempty"`
	Since time.Time `json:"since,omitzero"`
	// Topics are those of its sources and sinks, which do not run if it is Stopped.
	Topics  []Topic `json:"topics"`
	Stopped bool    `json:"stopped"`

	kind   string
	placed int
}

// A Topic is a source, or a sink if it has an Output.
type Topic struct {
	URL    string `json:"url"`
	Output string `json:"output,omitempty"`
	// Tasks counts the Streams that it should have: one for each partition of a source.
	Tasks int `json:"tasks"`
}

// A Fault is a message to a sharded ring that failed lately. Its Key and Reason are users' data;
// its Cause is one of a few phrases. Began is when the ring began to fault on that node.
type Fault = ringhost.Fault

// A Consumer is a reader of one of a ring's outputs, and Behind counts the publications that it has
// yet to finish. Subscribers have no Name, and the slowest stands for them all.
type Consumer = ringhost.Consumer

// outlines are those last known, unless the store can be read.
func (r *Reporter) outlines(ctx context.Context, view store.View, readable bool) []Outline {
	definitions, stored := r.RingHost.Known(), map[string]*schema.Streams{}
	if readable {
		definitions = r.RingHost.Definitions(ctx)
		for _, s := range r.StreamHost.Stored(ctx) {
			stored[s.Ring.GetId()] = s
		}
	}
	placed := make(map[string]int)
	for i := range view.Leases {
		for _, h := range view.Leases[i].Holdings {
			if placement.Live(view, &view.Leases[i]) {
				placed[h.Kind] += h.Shards
			}
		}
	}
	all := make([]Outline, len(definitions))
	for i, d := range definitions {
		o := Outline{
			Name: d.Name, ID: d.Id, Handlers: d.Program().Handlers(), Version: d.Program().Version, Shards: d.Shards(), State: RingRunning,
			Topics: []Topic{}, Stopped: stored[d.Id].GetStopped(), kind: d.Kind(), placed: placed[d.Kind()],
		}
		if d.Paused {
			o.State = RingPaused
		}
		if readable && o.placed < o.Shards {
			o.Unmet = text(r.RingHost.Unmet(ctx, view, d))
		}
		for _, task := range streams.Tasks(stored[d.Id], false) {
			if task.Partition == 0 {
				o.Topics = append(o.Topics, Topic{URL: task.URL.String(), Output: task.Sink.GetOutput()})
			}
			o.Topics[len(o.Topics)-1].Tasks++
		}
		all[i] = o
	}
	return all
}

// judgeRings gives each its state.
func (c *Cluster) judgeRings(rings []Outline, log []events.Event) []Outline {
	type sums struct {
		served, unreachable, paused int
		held, troubled              bool
		heard                       time.Time
	}
	of := make(map[string]*sums)
	for _, o := range rings {
		of[o.Name] = new(sums)
	}
	sum := func(name string) *sums { return cmp.Or(of[name], new(sums)) }
	silent := 0
	for _, n := range c.Nodes {
		if n.State == Unreachable {
			silent++
		}
		for _, part := range n.Rings {
			if s := sum(part.Name); n.State == Paused {
				s.paused += part.Shards
			} else {
				s.served, s.held = s.served+part.Shards, s.held || part.Waiting != ""
			}
		}
		for name := range n.RingErrors {
			sum(name).troubled = true
		}
		for _, h := range n.Shards {
			if s := sum(schema.NameIn(h.Kind)); n.State == Unreachable && h.Kind != schema.NameIn(h.Kind) {
				s.unreachable, s.heard = s.unreachable+h.Shards, n.Heard
			}
		}
	}
	for i := range rings {
		o, s := &rings[i], of[rings[i].Name]
		o.Served = min(s.served, o.Shards)
		died := c.lastDeath(o, log)
		switch {
		case o.Served == o.Shards && s.held && o.State != RingPaused:
			o.State = RingHeld
		case o.Served == o.Shards:
		case s.paused > 0:
			o.State = RingWaiting
		case silent > 1 && silent == len(c.Nodes)-1:
			o.State = RingUnknown
		case o.Unmet != "" || s.troubled:
			o.State, o.Since = RingStuck, died
		case s.unreachable > 0:
			o.State, o.Since = RingRecovering, s.heard
		case !died.IsZero():
			o.State, o.Since = RingRecovering, died
		case o.placed > 0:
			o.State = RingLoading
		case o.State != RingPaused:
			o.State = RingStored
		}
		for _, e := range log {
			if e.Ring == o.Name && e.Halts && (o.State == RingPaused || o.Stopped && o.State != RingRecovering && o.State != RingStuck) {
				o.Since = e.Time
			}
		}
	}
	return rings
}

// lastDeath returns when a ring lost shards that it may have yet to recover, or the zero time.
func (c *Cluster) lastDeath(o *Outline, log []events.Event) time.Time {
	for _, e := range slices.Backward(log) {
		held := e.Held[o.kind]
		if held > 0 && o.Served < o.Shards && !slices.ContainsFunc(c.Nodes, func(n Node) bool { return n.Lease.ID == e.Lease && n.Ready }) { // which has resumed
			if o.placed > 0 && c.Time.Sub(e.Time) < recoveryFor || moved(movesAfter(e, log), o.kind) < held {
				return e.Time
			}
			break
		}
	}
	return time.Time{}
}

// faults are those of the rings that exist, latest first.
func (c *Cluster) faults(records map[string]record) []Fault {
	exists := make(map[string]bool)
	for _, o := range c.Rings {
		exists[o.ID] = true
	}
	all := []Fault{}
	for _, instance := range slices.Sorted(maps.Keys(records)) {
		for _, f := range records[instance].Faults {
			if exists[f.RingID] && c.Time.Sub(f.Time) < faultsFor {
				all = append(all, f)
			}
		}
	}
	return newest(all)
}

// WithoutKeys returns the snapshot for one who may not read the rings. A fault's reason goes too,
// since it may quote a key or a message, as "index 7 out of range" does.
func (c Cluster) WithoutKeys() Cluster {
	c.Faults = slices.Clone(c.Faults)
	for i := range c.Faults {
		c.Faults[i].Key, c.Faults[i].Reason = "", ""
	}
	return c
}
