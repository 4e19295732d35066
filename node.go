// Package granary is a compute grid for Go programs: actors, called grains, that
// live anywhere in a cluster and run Go kernels on its CPUs and GPUs.
//
// [Start] runs a node inside your program, and [Connect] reaches a cluster from
// outside. Package grains declares and calls grains, package kernels is the
// language of kernels, and package cli gives a node a command line.
package granary

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/grains"
	"github.com/granary/granary/internal/base/ram"
	"github.com/granary/granary/internal/cluster/mesh"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/grains/contract"
	"github.com/granary/granary/internal/grains/host"
	"github.com/granary/granary/internal/node/status"
	"github.com/granary/granary/internal/node/telemetry"
	"github.com/granary/granary/internal/remote/code"
	ringhost "github.com/granary/granary/internal/sharded/host"
	streamhost "github.com/granary/granary/internal/streams/host"
)

const (
	// drainLimit bounds Close's wait for messages, if its context has no deadline.
	drainLimit = 20 * time.Second
	// stopLimit bounds each later wait, for handlers and kernels that have been cancelled.
	stopLimit = 3 * time.Second
)

// A Node is a member of a cluster, running in this process. It is a
// grains.Caller, and is safe for concurrent use.
type Node struct {
	endpoint
	mesh    *mesh.Node
	host    *host.Host
	rings   *ringhost.Host
	streams *streamhost.Host
	devices []*actors.Device
	monitor *telemetry.Monitor
	unwatch func() // ends watchDevices

	undo     []func(context.Context) error // in the order of opening
	closing  sync.Once
	closeErr error
}

// Start runs a node that implements some kinds of grain, and returns once it is
// serving. ctx bounds only the start: the node runs until Close.
func Start(ctx context.Context, config Config, kinds ...grains.Implementation) (*Node, error) {
	n := new(Node)
	if err := n.start(ctx, config, kinds); err != nil {
		return nil, errors.Join(err, n.Close(ctx))
	}
	return n, nil
}

func (n *Node) start(ctx context.Context, config Config, implementations []grains.Implementation) error {
	c, err := config.resolve()
	if err != nil {
		return err
	}
	kinds := contract.Builtins()
	for _, i := range implementations {
		if err := kinds.Add(contract.Implementation(i)); err != nil {
			return err
		}
	}
	memory, err := ram.Start(config.MemoryLimit) // before the devices, whose pools take a share of it
	if err != nil && config.MemoryLimit == 0 {
		c.Logger.Warn("the memory limit of the process's cgroup cannot be read: set Config.MemoryLimit (--memory-limit)", "error", err)
	}
	n.undo = append(n.undo, func(context.Context) error { memory.Stop(); return nil })
	if err := n.openDevices(ctx, config.Devices, &c); err != nil {
		return err
	}
	var noRings error
	if c.Store, noRings, err = n.openStore(ctx, config, kinds, c.Logger); err != nil {
		return err
	}
	n.host = host.New(kinds, n.devices, c.Logger)
	n.host.LimitQueues(config.QueueLimit)
	n.undo = append(n.undo, n.host.Close)
	c.Host, c.Kinds, c.DevicesOut = n.host, kinds.Describe(), n.devicesOut
	catalogue := code.NewCatalogue(n.devices, config.AllowRaw, c.Logger)
	n.rings = ringhost.New(c.Store, catalogue, n.devices, noRings, c.Logger)
	n.undo = append(n.undo, catalogue.Close, n.rings.Close)
	n.streams = streamhost.New(n.rings, c.Store, config.SecretsDir, c.Logger)
	n.undo = append(n.undo, n.streams.Close)
	c.DynamicHost, c.Kinds = n.streams, append(append(c.Kinds, n.rings.Kind()), n.streams.Kinds()...)
	c.Services = func(m *mesh.Node) []transport.Registration { return n.services(m, catalogue) }
	if n.mesh, err = mesh.Start(ctx, c); err != nil {
		return err
	}
	n.host.Start(n.mesh, memory.Excess)
	n.watchDevices()
	rousing, stopRousing := context.WithCancel(context.Background())
	var rouser sync.WaitGroup
	rouser.Go(func() { n.rings.Rouse(rousing, n.mesh) })
	rouser.Go(func() { n.streams.Rouse(rousing, n.mesh) })
	n.undo = append(n.undo, func(context.Context) error { stopRousing(); rouser.Wait(); return nil })
	n.endpoint = endpoint{contract.Outside(n.mesh.Router), n.mesh.Router}
	n.monitor = telemetry.Start(status.Of(n), n.Ready, telemetry.Access{Identity: c.Identity, Insecure: config.Insecure, Listen: c.Listen.Addr()}, c.Logger)
	n.undo = append(n.undo, n.monitor.Close)
	return nil
}

func (n *Node) openDevices(ctx context.Context, names []string, c *mesh.Config) error {
	if len(names) == 0 {
		names = []string{"auto"}
	}
	if len(names) > maxDevices {
		return fmt.Errorf("a node has at most %d devices, not %d: run several nodes", maxDevices, len(names))
	}
	for _, name := range names {
		device, err := actors.Open(ctx, name, actors.Options{Logger: c.Logger})
		if err != nil {
			return err
		}
		n.undo = append(n.undo, device.Close)
		info := device.Info()
		if slices.ContainsFunc(n.devices, func(d *actors.Device) bool { return d.Info().ID == info.ID }) {
			return fmt.Errorf("the devices %q name device %s twice", names, info.ID)
		}
		n.devices, c.Devices = append(n.devices, device), append(c.Devices, info)
	}
	return nil
}

// Drain hands each of the node's shards to another node, as soon as that shard's
// messages are finished. Saved state goes along, callers see no error, and each
// sender's order is kept. State that is only in memory is lost. The node is then
// no longer a member, but can make calls until Close.
//
// Drain fails if ctx ends first, or if no other node could take some shard. The
// node then goes on serving what it has left, takes no more, and may be drained again.
// It also reports a deactivation hook or last save that failed, though that shard moves.
// If the node loses its lease meanwhile, and with it all that was only in memory,
// the error matches messages.ErrNodeLost.
func (n *Node) Drain(ctx context.Context) error { return n.mesh.Drain(ctx) }

// Close finishes the messages that the node has taken, hands its shards back and
// frees all that it opened. Callers elsewhere are served by the other nodes.
//
// If ctx ends first, or has no deadline and twenty seconds pass, the remaining
// handlers are cancelled and the error says so; the node is closed all the same.
// Later calls of Close return the same result.
func (n *Node) Close(ctx context.Context) error {
	n.closing.Do(func() {
		if n.mesh != nil {
			n.unwatch()
			limit := drainLimit
			if deadline, ok := ctx.Deadline(); ok {
				limit = time.Until(deadline)
			}
			n.closeWithin(ctx, limit, n.mesh.Close)
		}
		for _, undo := range slices.Backward(n.undo) {
			n.closeWithin(context.WithoutCancel(ctx), stopLimit, undo)
		}
	})
	return n.closeErr
}

func (n *Node) closeWithin(ctx context.Context, limit time.Duration, step func(context.Context) error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	n.closeErr = errors.Join(n.closeErr, step(ctx))
}

// Name returns the node's name.
func (n *Node) Name() string { return n.mesh.Name() }

// Address returns the address that clients give to [Connect].
func (n *Node) Address() string { return n.mesh.Address() }

// GossipAddress returns the address that other nodes put in [Config.Join].
func (n *Node) GossipAddress() string { return n.mesh.GossipAddress() }

// Devices returns the node's devices, for running kernels outside a grain. They
// are the node's to close.
func (n *Node) Devices() []*actors.Device { return slices.Clone(n.devices) }

// Ready returns nil while the node is serving, and otherwise the reason: it is
// closing, has not been able to renew its lease, or has lost a device.
func (n *Node) Ready() error { return errors.Join(n.mesh.Ready(), n.lostDevice()) }

// Stats counts a node's work.
type Stats struct {
	// Shards and Activations are those that the node is serving now.
	Shards, Activations int
	// Backlog is the number of messages that are queued or being handled.
	Backlog int
	// QueuedBytes is what those messages count for against Config.QueueLimit.
	QueuedBytes int64
	// Messages is the number that have left a mailbox since Start, and Failures
	// the number of those that ended in an error.
	Messages, Failures int64
}

// Stats returns the node's counts at this moment.
func (n *Node) Stats() Stats {
	s := Stats{Shards: n.mesh.Shards(), Backlog: n.host.Backlog(), QueuedBytes: n.host.Queued()}
	activations, messages, failures := n.host.Counts()
	s.Activations, s.Messages, s.Failures = activations, int64(messages), int64(failures)
	return s
}
