package device

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/internal/launch/tuning"
	"github.com/granary/granary/kernels"
)

// A run is the storage of one launch, kept for the next.
type run struct {
	message launch.Sealed
	launch  gpu.Launch
	held    []*pool.Block
	in      *generation // that the buffers are held in
	// movable is set if a failure of the device sends the launch to another.
	movable bool
	undo    undo
	// within is the script that the launch is a step of, or nil.
	within *sequence
}

var runs = sync.Pool{New: func() any { return new(run) }}

// Run launches a kernel and waits for it; the first launch of a kernel compiles
// it. When ctx ends the kernel is stopped. When Run returns, with or without an
// error, no work-item is running.
//
// A work-item's mistake is a *kernels.Fault. An error that matches
// gpu.ErrDeviceLost means that the device failed under the launch, or that a
// buffer is from before a restart. Run waits while the device restarts.
//
// On a device that "auto" chose, a launch with no buffers goes to the next healthy
// device instead, with its host slices as they were.
func (d *Device) Run(ctx context.Context, m kernels.Message) error {
	r, err := bindRun(m)
	if err == nil {
		err = d.dispatch(ctx, r)
	}
	return r.end(err)
}

// bindRun reads a message. With or without an error, the run must be ended.
func bindRun(m kernels.Message) (*run, error) {
	r := runs.Get().(*run)
	if m == nil {
		return r, fmt.Errorf("%w: it is nil", kernels.ErrMessage)
	}
	call := r.message.Call()
	m.BindLaunch((*kernels.Launch)(&r.message))
	if call.Err == nil && call.Kernel == nil {
		return r, fmt.Errorf("%w: %T names no kernel; use a message that kernelgen wrote", kernels.ErrMessage, m)
	}
	return r, call.Err
}

// end gives the run's storage back, and returns its error as the caller sees it.
func (r *run) end(err error) error {
	call := r.message.Call()
	err = script.Named(call, err)
	r.release()
	r.undo.forget()
	r.movable, r.within = false, nil
	call.Reset()
	runs.Put(r)
	return err
}

func (r *run) onHost() bool {
	return !slices.ContainsFunc(r.message.Call().Args, func(a pool.Region) bool { return a.Block != nil })
}

func (d *Device) run(ctx context.Context, r *run) (err error) {
	call, g := r.message.Call(), r.in
	if r.within != nil {
		g = r.within.g
	} else if g == nil {
		if g, err = d.ready(ctx); err != nil {
			return err
		}
	}
	if s, several := call.Kernel.(*launch.Script); several {
		return d.runScript(ctx, g, r, s)
	}
	defer r.release()
	m, err := r.prepare(ctx, g)
	if err != nil {
		return err
	}
	defer g.giveBack(m)
	if r.empty() {
		return nil
	}
	if err := d.admit(ctx, g); err != nil {
		return err
	}
	sample := m.meter.Begin()
	defer func() {
		d.measure(r, m, sample, err != nil)
		<-d.places
	}()
	if r.launch.Busy = 0; call.Busy != nil {
		defer func() { *call.Busy = r.launch.Busy }()
	}
	if call.Alone != nil {
		cpu, isCPU := m.loaded.(interface{ RunsAlone(items int) bool })
		defer func() { *call.Alone = isCPU && cpu.RunsAlone(call.Size[0]*call.Size[1]*call.Size[2]) }()
	}
	if r.movable {
		r.undo.save(call.Args, m.program.Access, d.info.Features.Has(gpu.HostMemory))
	}
	execute := func() error { return r.execute(ctx, m) }
	// A GPU needs room for the host slices, which the pool may be holding idle.
	if err = guard(execute); errors.Is(err, gpu.ErrOutOfMemory) && g.pool.Trim() == nil {
		err = guard(execute)
	}
	if err == nil {
		return g.check(d.injections.strike(ctx, g.life, OnLaunch))
	}
	return d.explain(g, m, err)
}

// prepare borrows the launch's module, holds its buffers and fills in r.launch.
func (r *run) prepare(ctx context.Context, g *generation) (*module, error) {
	call := r.message.Call()
	m, err := g.borrow(ctx, moduleKey{call.Kernel, call.Lanes, tuning.Epoch()})
	if err != nil {
		return nil, err
	}
	if logged, ok := m.loaded.(gpu.Logged); ok && call.Log != nil {
		*call.Log = logged.Log()
	}
	if err = m.program.Check(call.Args); err == nil && !call.Sent {
		err = m.program.Variables.Check()
	}
	if err != nil {
		g.giveBack(m)
		return nil, err
	}
	if i, err := r.acquire(g); err != nil {
		g.giveBack(m)
		return nil, fmt.Errorf("argument %s: %w", m.program.Param(i), err)
	}
	r.launch.Size, r.launch.Overlap, r.launch.Timed = call.Size, m.program.Overlap(call.Args), false
	r.launch.Group, r.launch.SharedBytes = call.Group, call.SharedBytes
	return m, nil
}

func (r *run) empty() bool { return slices.Min(r.launch.Size[:]) == 0 }

// explain takes the error of a launch of m.
func (d *Device) explain(g *generation, m *module, err error) error {
	if err = m.program.Explain(err); errors.Is(err, kernels.ErrFault) {
		d.faults.Add(1)
	}
	return g.check(err)
}

func (r *run) execute(ctx context.Context, m *module) error {
	elapsed := r.message.Call().Elapsed
	if r.launch.Timed, r.launch.Elapsed = elapsed != nil, 0; elapsed != nil {
		defer func(start time.Time) { *elapsed = cmp.Or(r.launch.Elapsed, time.Since(start)) }(time.Now())
	}
	if m.program.Prints() {
		return r.launchPrinting(ctx, m)
	}
	return m.loaded.Launch(ctx, &r.launch)
}

// admit takes a place among the running launches. Callers get them in turn.
func (d *Device) admit(ctx context.Context, g *generation) error {
	select {
	case d.places <- struct{}{}:
		return nil
	default:
	}
	d.waiting.Add(1)
	defer d.waiting.Add(-1)
	select {
	case d.places <- struct{}{}:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("waiting behind %d running launches: %w", cap(d.places), ctx.Err())
	case <-g.life.Done():
		return g.err()
	}
}

// acquire resolves the arguments, unless it has already, and keeps their buffers
// until release. With an error it returns the index of the argument.
func (r *run) acquire(g *generation) (bad int, err error) {
	if r.in != nil {
		return 0, nil
	}
	r.in = g
	var outer pool.Hold
	if r.within != nil {
		outer = r.within.held
	}
	for i, region := range r.message.Call().Args {
		arg := gpu.Arg{Host: region.Host, Offset: region.Offset, Len: region.Len}
		if region.Block != nil {
			if arg.Memory, err = outer.Acquire(region.Block, g.pool); err != nil {
				return i, err
			}
			r.held = append(r.held, region.Block)
		}
		r.launch.Args = append(r.launch.Args, arg)
	}
	return 0, nil
}

func (r *run) release() {
	for _, block := range r.held {
		block.Release()
	}
	clear(r.held)
	clear(r.launch.Args)
	r.in, r.held, r.launch.Args = nil, r.held[:0], r.launch.Args[:0]
}
