// Package status is the one account of a node and of its cluster that the
// commands, the status page and the metrics share.
//
// The JSON names are what scripts read, so they may be added to but never changed.
// A list is never null.
//
// Each node records its own history, and gives a copy to one other, its keeper. Nodes ask all
// the others only while somebody looks at the cluster through them.
package status

import (
	"time"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/cluster/events"
)

// A Cluster is every node with a lease, as one of them sees it.
type Cluster struct {
	// ID is the store's.
	ID string `json:"id"`
	// Reporter is the name of the node that made the snapshot.
	Reporter         string `json:"reporter"`
	ReporterInstance string `json:"reporter_instance"`
	// Time is on the store's clock, like all times here but a Node's own.
	Time time.Time `json:"time,omitzero"`
	// StoreError is why that node cannot read the store. Nodes are then those
	// that it last knew of.
	StoreError string `json:"store_error,omitempty"`
	// Nodes are oldest first. The reporter is among them, even with no lease.
	Nodes    []Node      `json:"nodes"`
	Departed []Departure `json:"departed"`
	Problems []Problem   `json:"problems"`
	Rings    []Outline   `json:"rings"`
	// Work is that of all nodes together.
	Work []Pace `json:"work"`
	// Events and Faults are latest first.
	Events []events.Event `json:"events"`
	Faults []Fault        `json:"faults"`
}

// A State sums a node up.
type State string

// The states of a node.
const (
	Serving State = "serving"
	// Degraded has lost a device.
	Degraded State = "degraded"
	Draining State = "draining"
	Drained  State = "drained"
	// Paused has no running lease, and is trying for one.
	Paused State = "paused"
	// Unreachable has a lease and did not answer. What is said of it comes from the
	// store: its names, addresses, kinds, backlog, shards and each device's Info.
	Unreachable State = "unreachable"
	// Dead and Exited are only for a Departure. The second left because it had lost a device.
	Dead   State = "dead"
	Exited State = "exited"
)

// A Node is one node at one moment.
type Node struct {
	Name string `json:"name"`
	// Instance is new at each start, and unlike Name is unique.
	Instance      string            `json:"instance"`
	Cluster       string            `json:"cluster"`
	Address       string            `json:"address"`
	GossipAddress string            `json:"gossip_address"`
	Labels        map[string]string `json:"labels,omitempty"`
	Kinds         []string          `json:"kinds"`
	Version       string            `json:"version"`
	// Time is the node's own clock.
	Time          time.Time `json:"time,omitzero"`
	UptimeSeconds float64   `json:"uptime_seconds"`

	State State `json:"state"`
	// Ready is what /readyz says, and Reason why not.
	Ready  bool   `json:"ready"`
	Reason string `json:"reason,omitempty"`
	Lease  Lease  `json:"lease"`
	// StoreError is set if it is for want of the store that the node has no lease.
	StoreError string `json:"store_error,omitempty"`
	// Since has the time at which the node first saw each of its problems.
	Since map[string]time.Time `json:"since,omitempty"`
	// For one that is Unreachable, Cause puts Reason in plain words, and Heard is when it last answered, if that is known.
	Cause string    `json:"cause,omitempty"`
	Heard time.Time `json:"heard,omitzero"`

	// These are as in granary.Stats.
	Activations int    `json:"activations"`
	Backlog     int    `json:"backlog"`
	QueuedBytes int64  `json:"queued_bytes"`
	Messages    uint64 `json:"messages"`
	Failures    uint64 `json:"failures"`

	// Latency counts messages by their time in the mailbox and the handler, in the
	// buckets of meter.Bounds. It is estimated from a sample.
	Latency  []uint64  `json:"latency,omitempty"`
	Work     []Pace    `json:"work"`
	Process  Process   `json:"process"`
	Warnings []Warning `json:"warnings"`

	Devices []Device  `json:"devices"`
	Shards  []Holding `json:"shards"`
	Rings   []Ring    `json:"rings"`
	Streams []Stream  `json:"streams"`
	// RingErrors says, by the ring's name, why some of its shards here cannot be loaded.
	RingErrors map[string]string `json:"ring_errors,omitempty"`
}

// A Lease is a node's right to serve.
type Lease struct {
	// ID changes when the node loses its lease and rejoins.
	ID          int64   `json:"id"`
	TermSeconds float64 `json:"term_seconds"`
	// LeftSeconds is 0 unless the lease is held.
	LeftSeconds float64 `json:"left_seconds"`
}

// A Device is one that a node has opened.
type Device struct {
	gpu.Info
	// State is empty on a node that is Unreachable.
	State actors.State `json:"state"`
	// Reason is why it gets no new shards.
	Reason string       `json:"reason,omitempty"`
	Stats  actors.Stats `json:"stats"`
	// Sensors is nil if the device has none, or if SensorError says why not.
	Sensors     *gpu.Readings `json:"sensors,omitempty"`
	SensorError string        `json:"sensor_error,omitempty"`
}

// A Holding counts a node's shards of one kind on one device. Granary's own kinds
// start with a parenthesis.
type Holding struct {
	Kind   string `json:"kind"`
	Device string `json:"device"`
	Shards int    `json:"shards"`
}

// A Ring is the part of a sharded ring that is on one device.
type Ring struct {
	Name   string `json:"name"`
	Device string `json:"device"`
	Shards int    `json:"shards"`
	// These are as in ringkernel.Stats.
	Keys     int64 `json:"keys"`
	Queued   int64 `json:"queued"`
	Messages int64 `json:"messages"`
	Faults   int64 `json:"faults"`
	Bytes    int64 `json:"bytes"`
	// CheckpointAgeSeconds is how long the oldest change has waited for the store,
	// or 0 if that has them all.
	CheckpointAgeSeconds float64 `json:"checkpoint_age_seconds"`
	// Waiting, unless empty, says why some of the shards take no messages now.
	Waiting string `json:"waiting"`
	// EventTime is set if the ring keeps that, and the rest is only for such a ring.
	EventTime bool `json:"event_time"`
	// Watermark is the least of the shards', or zero if that has not started.
	Watermark time.Time `json:"watermark,omitzero"`
	// WaitingMessages wait for the watermark. Late counts all that these shards have ever had
	// too late, and so moves with them; LateHere counts those since the ring came to the device.
	WaitingMessages int64      `json:"waiting_messages"`
	Late            int64      `json:"late"`
	LateHere        int64      `json:"-"`
	Consumers       []Consumer `json:"consumers"`
}

// A Stream is a sink of a sharded ring, or a partition of one of its sources. The rest is as in streams.Task.
type Stream struct {
	Ring      string `json:"ring"`
	URL       string `json:"url"`
	Output    string `json:"output,omitempty"`
	Partition int    `json:"partition"`
	Error     string `json:"error,omitempty"`
	Offset    int64  `json:"offset"`
	Lag       int64  `json:"lag"`
	Records   int64  `json:"records"`
}

// ShardCount adds up the node's shards.
func (n *Node) ShardCount() (count int) {
	for _, h := range n.Shards {
		count += h.Shards
	}
	return count
}
