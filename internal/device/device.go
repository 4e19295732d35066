// Package device is a supervised device: its launches, its generations of a driver, and
// the behaviour of its actor. Package actors gives its types their public names, and adds
// the back ends and the actor system. They are apart so that a program that only mentions
// a device, as every caller of a grain does, links neither.
package device

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/device/selftest"
	"github.com/granary/granary/internal/device/vitals"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/memory"
)

// ErrClosed is the error of using a device, or its buffers, after Close.
var ErrClosed = errors.New("device is closed")

// A State is a stage in a device's life.
type State string

// A device goes from Starting to Ready. When its driver fails it passes through
// Suspect and Restarting, to Ready again or to Lost.
const (
	Starting   State = "starting"
	Ready      State = "ready"
	Suspect    State = "suspect"
	Restarting State = "restarting"
	Lost       State = "lost"
	Closed     State = "closed"
)

// Stats counts what a device has done since Open.
type Stats struct {
	// Generation starts at 1 and rises with each restart.
	Generation int64 `json:"generation"`
	// Launches have ended, Faults of them in a kernel's fault.
	Launches int64 `json:"launches"`
	Faults   int64 `json:"faults"`
	// Running launches hold one of Options.MaxLaunches places; Waiting ones do not yet.
	Running int64 `json:"running"`
	Waiting int64 `json:"waiting"`
	// Loads counts the kernels compiled or read from the disk cache.
	Loads int64 `json:"loads"`
	// Failures of the driver, failed restarts included, and SelfTests passed.
	Failures  int64 `json:"failures"`
	SelfTests int64 `json:"self_tests"`
	// Moved counts the launches that "auto" sent to another device.
	Moved int64 `json:"moved"`
	// Memory is of this generation alone.
	Memory memory.Stats `json:"memory"`
}

// A Device is the address of a device's actor. Any goroutine may use it.
//
// The actor owns the driver, the memory pool and the loaded kernels, and decides
// when each comes and goes. It lends them to launches, which run on their
// callers' goroutines: so no kernel holds up the mailbox, and a small one costs
// no change of thread.
type Device struct {
	*core
	owner *pool.Owner // of the buffers made here, if this is a Scope
}

// A core is what all scopes of a device share.
type core struct {
	vitalsHolder
	info     gpu.Info
	backend  gpu.Backend
	opts     Options
	standbys []*standby
	spawn    Spawner
	mailbox  Mailbox
	status   atomic.Pointer[status] // written by the actor alone
	places   chan struct{}          // one for each running launch
	started  chan struct{}          // one for each Start that has not ended
	// life ends when the device closes.
	life context.Context
	stop context.CancelCauseFunc

	injections injections

	faults, waiting, loads, failed, selfTests, moved atomic.Int64
}

// A status never changes; the actor replaces it.
type status struct {
	state      State
	current    *generation // the latest, which has ended unless the state is Ready
	err        error       // why the device is Lost or Closed
	unreliable error       // why the breaker is open
	replaced   chan struct{}
}

func (s *status) observed() State {
	if s.state == Ready && s.current.err() != nil {
		return Suspect // the actor has the news in its mailbox
	}
	return s.state
}

func openDriver(ctx context.Context, backend gpu.Backend, id string, opts Options) (driver gpu.Driver, err error) {
	err = guard(func() (err error) {
		driver, err = backend.Open(ctx, id, gpu.Options{Threads: opts.Threads})
		return err
	})
	return driver, err
}

// prove compares a driver's bits with the CPU's, if its back end has not run on the hardware
// that it is for and it claims to give them all. It closes a driver that fails.
func prove(ctx context.Context, backend gpu.Backend, driver gpu.Driver) error {
	if b, ok := backend.(interface{ Unproven() bool }); !ok || !b.Unproven() || !driver.Info().Features.Has(gpu.Exact|gpu.Float64|gpu.Atomics64) {
		return nil
	}
	if err := guard(func() error { return selftest.Bits(ctx, driver) }); err != nil {
		return errors.Join(fmt.Errorf("it is not used, as it fails the self-test: %w", err), guard(driver.Close))
	}
	return nil
}

// A Candidate is a device that could be opened.
type Candidate struct {
	Backend gpu.Backend
	Info    gpu.Info
	Note    string // replaces the driver's own
}

// Start opens a device, with options from Complete. The others are its standbys.
func Start(ctx context.Context, spawn Spawner, c Candidate, others []Candidate, opts Options) (*Device, error) {
	driver, err := openDriver(ctx, c.Backend, c.Info.ID, opts)
	if err == nil {
		err = prove(ctx, c.Backend, driver)
	}
	if err != nil {
		return nil, fmt.Errorf("device %s: %w", c.Info.ID, err)
	}
	d := &Device{core: &core{
		info: driver.Info(), backend: c.Backend, opts: opts, standbys: newStandbys(others),
		spawn: spawn, places: make(chan struct{}, opts.MaxLaunches), started: make(chan struct{}, MaxStarted),
	}}
	vitals.Of(&d.vitalsHolder).Unfreed = d.unfreed
	d.info.Note = cmp.Or(c.Note, d.info.Note)
	d.life, d.stop = context.WithCancelCause(context.Background())
	d.status.Store(&status{state: Starting, current: d.newGeneration(driver, 1), replaced: make(chan struct{})})
	if d.mailbox, err = spawn(newSupervisor(d), opts.Logger); err != nil {
		return nil, errors.Join(err, driver.Close())
	}
	if _, err := d.ready(ctx); err != nil {
		return nil, errors.Join(err, d.Close(context.WithoutCancel(ctx)))
	}
	return d, nil
}

// ready returns the living generation, and waits while there is none.
func (d *Device) ready(ctx context.Context) (*generation, error) {
	for {
		s := d.status.Load()
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case s.err != nil:
			return nil, s.err
		case s.state == Ready && s.current.err() == nil:
			return s.current, nil
		}
		select {
		case <-s.replaced:
		case <-ctx.Done():
		}
	}
}

// Info describes the device.
func (d *Device) Info() gpu.Info { return d.info }

// State returns the device's present state.
func (d *Device) State() State { return d.status.Load().observed() }

// Stats returns the current counts.
func (d *Device) Stats() Stats {
	g := d.status.Load().current
	return Stats{
		Generation: g.number, Launches: vitals.Of(d).Launches(), Faults: d.faults.Load(),
		Running: int64(len(d.places)), Waiting: d.waiting.Load(), Loads: d.loads.Load(),
		Failures: d.failed.Load(), SelfTests: d.selfTests.Load(), Moved: d.moved.Load(),
		Memory: (*memory.Pool)(g.pool.For(nil)).Stats(),
	}
}

// Pool returns the device's memory, which makes the device a memory.Device.
func (d *Device) Pool(ctx context.Context) (*memory.Pool, error) {
	g, err := d.ready(ctx)
	if err != nil {
		return nil, err
	}
	return (*memory.Pool)(g.pool.For(d.owner)), nil
}

// Scope returns the same device under a new handle, which owns the buffers that
// are made through it. Its Close frees those, and leaves the device open. Scopes
// do not nest: each lasts until its own Close or the device's.
func (d *Device) Scope() *Device { return &Device{core: d.core, owner: new(pool.Owner)} }

// reportLeaks logs the buffers that nobody freed, by where they were made.
func (d *Device) reportLeaks(g *generation) {
	for _, o := range (*memory.Pool)(g.pool.For(nil)).Unfreed() {
		d.opts.Logger.Warn("buffers were never freed", "device", d.info.ID, "made", fmt.Sprintf("%s:%d", o.File, o.Line), "buffers", o.Buffers, "bytes", o.Bytes)
	}
}

// Close stops the running launches, which return ErrClosed, waits for them, and
// frees all buffers, logging where each was made. If ctx ends first, that goes on
// in the background. Close may be called again. On a Scope it does less.
func (d *Device) Close(ctx context.Context) error {
	if d.owner != nil {
		d.owner.Close(fmt.Errorf("this scope of %w", d.errClosed()))
		return nil
	}
	if err := d.mailbox.Close(ctx); err != nil {
		return fmt.Errorf("device %s is still closing: %w", d.info.ID, err)
	}
	return nil
}
