// Package remote uses the devices of other nodes as if they were here.
//
// A [Device] is a kernels.Runner and a memory.Device. So generated messages run on
// it unchanged, and package memory makes buffers on it, which stay there from one
// launch to the next. A kernel travels as source, once to each node, so the node
// need not have been built with it. An [Array] is one slice spread over several devices,
// and a [Step] is launches and exchanges on arrays, which the nodes repeat by themselves.
//
// When a node dies, its devices and their buffers say so with messages.ErrNodeLost.
// For work that carries on, see [Loop] and package jobs.
package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/grains"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/device"
	"github.com/granary/granary/internal/grains/contract"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/messages"
)

// localOnly are the features that do not reach across a network.
const localOnly = gpu.HostMemory | gpu.MappedMemory | gpu.UnifiedMemory | gpu.PeerMemory

// A Device is a device of some node, lent to this process. Any goroutine may use it.
//
// The node frees its buffers at Close, and when this process dies or falls silent.
// Nobody else can reach them, not even through another Device on the same hardware.
type Device struct {
	channel *transport.Channel
	stub    wire.DevicesClient
	session string
	node    string
	member  string // its address in the cluster, which need not be the one that was dialled
	info    gpu.Info
	pool    *pool.Pool
	heap    heap

	// life ends with the session, and its cause is the error of every later use.
	life    context.Context
	end     context.CancelCauseFunc
	release func() // tells the node, once
	gone    chan struct{}
}

// Open borrows a device of the node that listens at an address, which is that of a
// cluster.Member. The device is an id, a back end's name, or "auto" for the node's
// first healthy one; if the node has none such, the error matches
// messages.ErrUnmetNeed. ctx bounds only the opening.
func Open(ctx context.Context, from grains.Caller, address, device string) (*Device, error) {
	router, err := contract.RouterOf(from)
	if err != nil {
		return nil, err
	}
	channel, err := router.Channel(ctx, address)
	if err != nil {
		return nil, err
	}
	return open(ctx, channel, device)
}

func open(ctx context.Context, channel *transport.Channel, device string) (*Device, error) {
	d := &Device{channel: channel, stub: wire.NewDevicesClient(channel), gone: make(chan struct{})}
	if err := d.attach(ctx, device); err != nil {
		return nil, fmt.Errorf("device %.80s at %s: %w", device, channel.Address(), err)
	}
	return d, nil
}

// OpenAll borrows each device that has all of some features, on every member that
// is not draining, oldest member first. If there is none, the error matches
// messages.ErrUnmetNeed.
func OpenAll(ctx context.Context, from grains.Caller, needs gpu.Feature) ([]*Device, error) {
	router, err := contract.RouterOf(from)
	if err != nil {
		return nil, err
	}
	members, err := router.Members(ctx)
	if err != nil {
		return nil, err
	}
	var devices []*Device
	for _, m := range members {
		for _, info := range m.Devices {
			if m.Draining || !info.Features.Has(needs) {
				continue
			}
			switch d, err := Open(ctx, from, m.Address, info.ID); {
			case err == nil:
				devices = append(devices, d)
			case !errors.Is(err, messages.ErrNodeLost): // or else it is no member any more
				for _, d := range devices {
					_ = d.Close(ctx) // the node frees it anyway
				}
				return nil, err
			}
		}
	}
	if devices == nil {
		return nil, fmt.Errorf("%w: none of %d members has a device with the features %q", messages.ErrUnmetNeed, len(members), needs)
	}
	return devices, nil
}

func (d *Device) attach(ctx context.Context, device string) error {
	attached, detach := context.WithCancel(context.Background())
	unwatch := context.AfterFunc(ctx, detach)
	var response *wire.AttachResponse
	stream, err := d.stub.Attach(attached)
	if err == nil {
		_ = stream.Send(&wire.AttachRequest{Device: device}) // a failure shows, with its cause, in Recv
		response, err = stream.Recv()
	}
	if !unwatch() {
		err = ctx.Err()
	}
	if err == nil {
		err = json.Unmarshal(response.Info, &d.info)
	}
	if err != nil {
		detach()
		return err
	}
	d.session, d.node, d.member, d.info.Features = response.Session, response.Node, response.Address, d.info.Features&^localOnly
	d.life, d.end = context.WithCancelCause(context.Background())
	d.pool = pool.New(driver{d: d}, response.Limit, pool.Hooks{Check: func(err error) error { return err }})
	d.release = sync.OnceFunc(func() { _ = stream.CloseSend() }) // it never fails
	go func() {
		defer close(d.gone)
		defer detach()
		_, err := stream.Recv()
		if !errors.Is(err, messages.ErrNodeLost) {
			err = transport.Lost(fmt.Errorf("it ended the session: %v", err)) //nolint:errorlint // io.EOF must not show through
		}
		d.fail(err)
	}()
	return nil
}

// fail ends the device, unless it has ended.
func (d *Device) fail(err error) {
	d.end(fmt.Errorf("%v: %w", d, err))
	d.pool.Close(d.Err())
}

// during returns a context for a call to the node. It ends with the device too,
// since a node that is compiling or frozen would not end the call.
func (d *Device) during(ctx context.Context) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancel(ctx)
	unwatch := context.AfterFunc(d.life, cancel)
	return ctx, func() {
		unwatch()
		cancel()
	}
}

// explain returns the reason for the device's end, if that is behind an error.
func (d *Device) explain(err error) error {
	if errors.Is(err, messages.ErrNodeLost) {
		d.fail(err)
		d.release()
	}
	if ended := d.Err(); err != nil && ended != nil {
		return ended
	}
	return err
}

// Info describes the device. It lacks the features that concern the host's memory.
func (d *Device) Info() gpu.Info { return d.info }

// Node returns the name of the device's node.
func (d *Device) Node() string { return d.node }

// Address returns where the device's node listens.
func (d *Device) Address() string { return d.channel.Address() }

// String names the device and its node.
func (d *Device) String() string { return fmt.Sprintf("device %s of node %s", d.info.ID, d.node) }

// Err returns nil while the device can be used. After that it matches
// gpu.ErrDeviceLost, and also messages.ErrNodeLost or actors.ErrClosed. A node that
// starts again is a new one, whose devices must be opened afresh.
func (d *Device) Err() error { return context.Cause(d.life) }

// Pool returns this Device's share of the memory, which makes it a memory.Device.
// Buffers are of kind gpu.Device. Freed memory is cached by the node, not here.
func (d *Device) Pool(ctx context.Context) (*memory.Pool, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := d.Err(); err != nil {
		return nil, err
	}
	return (*memory.Pool)(d.pool.For(nil)), nil
}

// Close stops this Device's launches and frees its buffers; the node's device stays
// open. Calls in progress return at once. If ctx ends first, the rest goes on in the
// background. Close may be called again, and does not fail because the node is lost.
func (d *Device) Close(ctx context.Context) error {
	d.fail(fmt.Errorf("%w: %w", device.ErrClosed, gpu.ErrDeviceLost))
	d.release()
	if _, err := wait.For(ctx, d.gone); err != nil {
		return fmt.Errorf("%v is still closing: %w", d, err)
	}
	return nil
}
