package device

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/program"
)

// A standby is a device that takes over host data from one that "auto" chose. It
// is opened when it is first needed, and closed with that one.
type standby struct {
	Candidate
	turn   chan struct{} // held while opening or closing
	device atomic.Pointer[Device]
	err    error // guarded by turn: why it is not to be opened
}

func newStandbys(candidates []Candidate) (list []*standby) {
	for _, c := range candidates {
		list = append(list, &standby{Candidate: c, turn: make(chan struct{}, 1)})
	}
	return list
}

func (s *standby) open(ctx context.Context, first *Device) (*Device, error) {
	if d := s.device.Load(); d != nil {
		return d, nil
	}
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if d := s.device.Load(); d != nil || s.err != nil {
		return d, s.err
	}
	d, err := Start(ctx, first.spawn, s.Candidate, nil, first.opts)
	if err == nil {
		s.device.Store(d)
		first.opts.Logger.Warn("device auto moves work on host data to a standby", "from", first.info.ID, "to", d.info.ID, "features", d.info.Features)
	} else if ctx.Err() == nil {
		s.err = err
		first.opts.Logger.Warn("a standby device does not open", "error", err)
	}
	return d, err
}

func (s *standby) close(reason error) error {
	s.turn <- struct{}{}
	s.err = reason
	<-s.turn
	if d := s.device.Load(); d != nil {
		return d.Close(context.Background())
	}
	return nil
}

// takes reports whether the standby can run a kernel. One in a device's own
// language stays where it was sent: it may be what broke that device.
func (s *standby) takes(kernel any) bool {
	switch kernel.(type) {
	case *launch.Instance, *launch.Script, *program.Fusion:
		return true
	case *compiler.Kernel:
		return s.Info.Features.Has(gpu.Compiles)
	}
	return false
}

// route runs a launch on the device or, if it is free to move, on the first
// healthy one that sees it through.
func (d *Device) route(ctx context.Context, r *run) (err error) {
	kernel := r.message.Call().Kernel
	if !slices.ContainsFunc(d.standbys, func(s *standby) bool { return s.takes(kernel) }) || !r.onHost() {
		return d.run(ctx, r)
	}
	r.movable = true
	if d.healthy() {
		if err = d.run(ctx, r); !d.mayMove(err) || !r.undo.restore() {
			return err
		}
	}
	for _, s := range d.standbys {
		if !s.takes(kernel) {
			continue
		}
		next, missing := s.open(ctx, d)
		if missing != nil || !next.healthy() {
			continue
		}
		d.moved.Add(1)
		if err = next.run(ctx, r); !d.mayMove(err) || !r.undo.restore() {
			return err
		}
	}
	if err == nil { // none was healthy, so it has not run: wait for the restart
		r.movable = false
		return d.run(ctx, r)
	}
	return fmt.Errorf("no other device could take over: %w", err)
}

func (d *Device) healthy() bool {
	s := d.status.Load()
	return s.observed() == Ready && s.unreliable == nil
}

func (d *Device) mayMove(err error) bool {
	return errors.Is(err, gpu.ErrDeviceLost) && d.life.Err() == nil
}

// An undo holds what host slices held before a launch that may be run again, so
// that a half-written result is never the input of the second run.
type undo struct {
	slices [][]byte
	saved  *[]byte
	// final is set when the launch changes its own input, and there is no copy.
	final bool
}

var undoBuffers = sync.Pool{New: func() any { return new([]byte) }}

// save copies the slices that the kernel may write, since a failing copy back may
// spoil any of them. On a device that works in place a copy would cost more than
// most kernels do, so none is made: a slice that the kernel never reads needs
// none, since the second run writes the same elements, and any other is final.
func (u *undo) save(args []pool.Region, access func(arg int) (read, written bool), inPlace bool) {
	for i := range args {
		switch read, written := access(i); {
		case !written || args[i].Len == 0:
		case inPlace:
			u.final = u.final || read || shared(args, i)
		default:
			u.slices = append(u.slices, args[i].Host)
		}
	}
	if len(u.slices) == 0 {
		return
	}
	size := 0
	for _, s := range u.slices {
		size += len(s)
	}
	u.saved = undoBuffers.Get().(*[]byte)
	*u.saved = slices.Grow((*u.saved)[:0], size)
	for _, s := range u.slices {
		*u.saved = append(*u.saved, s...)
	}
}

func shared(args []pool.Region, i int) bool {
	for j := range args {
		if j != i && args[i].Overlaps(&args[j]) {
			return true
		}
	}
	return false
}

// restore reports whether the launch may run again.
func (u *undo) restore() bool {
	at, possible := 0, !u.final
	for _, s := range u.slices {
		at += copy(s, (*u.saved)[at:])
	}
	u.forget()
	return possible
}

func (u *undo) forget() {
	if u.saved != nil {
		undoBuffers.Put(u.saved)
	}
	clear(u.slices)
	*u = undo{slices: u.slices[:0]}
}
