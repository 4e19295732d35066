package status

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/mesh"
	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/cluster/rpc"
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/grains/contract"
	"github.com/granary/granary/internal/grains/host"
	ringhost "github.com/granary/granary/internal/sharded/host"
	streamhost "github.com/granary/granary/internal/streams/host"
	"github.com/granary/granary/internal/version"
	"github.com/granary/granary/messages"
)

// senseWait bounds the reading of all sensors. A sick card's driver may never return.
const senseWait = 500 * time.Millisecond

// Parts are what a node is made of.
type Parts struct {
	Mesh       *mesh.Node
	Host       *host.Host
	Devices    []*actors.Device
	RingHost   *ringhost.Host
	StreamHost *streamhost.Host
}

// A Reporter makes the snapshots of one node.
type Reporter struct {
	Parts
	// Warnings has those that stand, once the node has been looked at.
	Warnings atomic.Pointer[[]Warning]

	started  time.Time
	lines    lines
	gathered gathered

	mu      sync.Mutex
	sensing []*wait.Future[gpu.Readings] // the latest of each device
	own     record
	wards   wards
	// recent and since are replaced at each step, and never changed.
	recent sample
	since  map[string]time.Time
}

// NewReporter returns the reporter of a node that is starting.
func NewReporter(p Parts) *Reporter {
	return &Reporter{
		Parts: p, started: time.Now(), sensing: make([]*wait.Future[gpu.Readings], len(p.Devices)),
		lines: lines{dial: p.Mesh.Direct, open: make(map[string]*line)}, own: record{Instance: p.Mesh.Instance(), Name: p.Mesh.Name()}, wards: wards{},
	}
}

// Of returns the reporter of a *granary.Node, and nil for any other caller.
func Of(node contract.Caller) *Reporter {
	if router, err := contract.RouterOf(node); err == nil && mesh.Of(router) != nil {
		if s, ok := mesh.Of(router).Service(&wire.Reporter_ServiceDesc).(service); ok {
			return s.reporter
		}
	}
	return nil
}

// Node describes this node. It asks neither the store nor a peer, and waits for
// nothing but sensors.
func (r *Reporter) Node(ctx context.Context) Node {
	n, grains := r.vitals(), r.Host.Work()
	n.Latency = grains.Buckets[:]
	for _, h := range r.Mesh.Holdings() {
		n.Shards = append(n.Shards, Holding(h))
	}
	ctx, cancel := context.WithTimeout(ctx, senseWait)
	defer cancel()
	for i := range n.Devices {
		if n.Devices[i].State == actors.Ready {
			r.sense(ctx, i, &n.Devices[i])
		}
	}
	return n
}

// Rings lists the sharded rings that have shards here, in order. It does not wait for a device.
func (r *Reporter) Rings() []Ring {
	all := []Ring{}
	for _, share := range r.RingHost.Shares() {
		all = append(all, Ring(share))
	}
	slices.SortFunc(all, func(a, b Ring) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Device, b.Device)) })
	return all
}

// Streams lists those that are to run here, in order.
func (r *Reporter) Streams() []Stream {
	all := []Stream{}
	for _, s := range r.StreamHost.Reports() {
		all = append(all, Stream{Ring: s.Ring, URL: s.Url, Output: s.Output, Partition: int(s.Partition), Error: s.Error, Offset: s.Offset, Lag: s.Lag, Records: s.Records})
	}
	return all
}

// vitals is the part of Node that takes no longer for many shards, and asks no sensor.
func (r *Reporter) vitals() Node {
	standing := r.Mesh.Status()
	n := r.describe(standing.Self)
	n.Version, n.Time, n.UptimeSeconds = version.String(), time.Now().UTC(), time.Since(r.started).Seconds()
	n.Lease, n.StoreError = Lease{int64(standing.Lease), standing.Term.Seconds(), standing.Left.Seconds()}, text(standing.StoreErr)
	n.Backlog, n.QueuedBytes, n.Process = r.Host.Backlog(), r.Host.Queued(), ReadProcess()
	n.Activations, n.Messages, n.Failures = r.Host.Counts()
	n.Rings, n.Streams, n.RingErrors = r.Rings(), r.Streams(), r.RingHost.Troubles()
	if standing := r.Warnings.Load(); standing != nil {
		n.Warnings = append(n.Warnings, *standing...)
	}
	r.mu.Lock()
	n.Since, n.Work = r.since, paces(r.recent)
	r.mu.Unlock()

	var lost error
	for i, d := range r.Devices {
		health := d.Health()
		if n.Devices[i] = (Device{Info: d.Info(), State: health.State, Reason: text(health.Err), Stats: d.Stats()}); health.State == actors.Lost {
			lost = cmp.Or(lost, health.Err)
		}
	}
	unready := r.Mesh.Ready()
	switch draining := r.Mesh.Draining(); {
	case draining && standing.Ended:
		n.State = Drained
	case draining:
		n.State = Draining
	case unready != nil:
		n.State = Paused
	case lost != nil:
		n.State = Degraded
	default:
		n.State, n.Ready = Serving, true
	}
	n.Reason = text(cmp.Or(unready, lost))
	return n
}

// describe fills in what a node wrote in its lease.
func (r *Reporter) describe(self *messages.Node) Node {
	member := route.MemberOf(&rpc.Member{Node: self})
	n := Node{
		Name: member.Name, Instance: self.Instance, Cluster: r.Mesh.Store().ID(), Address: member.Address, GossipAddress: member.GossipAddress,
		Labels: member.Labels, Kinds: member.Kinds, Devices: []Device{}, Shards: []Holding{}, Rings: []Ring{}, Streams: []Stream{}, Warnings: []Warning{}, Work: []Pace{},
	}
	for _, info := range member.Devices {
		n.Devices = append(n.Devices, Device{Info: info})
	}
	return n
}

// sense shares one reading among all who ask, so that a driver that hangs holds one
// goroutine and not one for each snapshot. A singleflight.Group would keep a channel for each.
func (r *Reporter) sense(ctx context.Context, i int, into *Device) {
	r.mu.Lock()
	reading := r.sensing[i]
	if reading == nil || reading.Ready() {
		reading = wait.Go(func() (gpu.Readings, error) {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), senseWait)
			defer cancel()
			return r.Devices[i].Sense(ctx)
		})
		r.sensing[i] = reading
	}
	r.mu.Unlock()
	if _, err := wait.For(ctx, reading.Done()); err != nil {
		into.SensorError = "the sensors did not answer in time"
	} else if readings, err := reading.Result(); err == nil {
		into.Sensors = &readings
	} else if !errors.Is(err, errors.ErrUnsupported) {
		into.SensorError = err.Error()
	}
}

func text(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
