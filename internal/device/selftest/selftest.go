// Package selftest checks that an open driver still copies and computes. It works
// beneath the pool and the queue of launches, so that a full or busy device can
// be tested and its statistics stay its users' own.
package selftest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

const words = 4096

// A Probe tests one driver, one run at a time. It keeps its kernel and memory
// between runs, since on a GPU loading and allocating park the resident rings.
// The zero Probe is ready.
type Probe struct {
	module gpu.Module
	memory gpu.Memory
	round  uint32

	compiling atomic.Bool
}

// Compiling reports, to any goroutine, that Run is waiting for the compiler. That
// is the host's work, so however long it takes it says nothing of the device.
func (p *Probe) Compiling() bool { return p.compiling.Load() }

// Run copies a pattern in and out, and then computes on it. A wrong answer
// matches gpu.ErrFailed; any other error is the driver's.
func (p *Probe) Run(ctx context.Context, driver gpu.Driver) error {
	if err := p.prepare(ctx, driver); err != nil {
		return err
	}
	p.round++ // so that what the last run left behind is a wrong answer
	want := make([]uint32, words)
	for i := range want {
		want[i] = mixed(uint32(i), ^p.round)
	}
	if err := p.memory.Write(0, pool.Bytes(want)); err != nil {
		return err
	}
	if err := p.expect("a copy", want); err != nil {
		return err
	}
	if err := run(ctx, p.module, words, gpu.Arg{Host: pool.Bytes([]uint32{p.round})}, gpu.Arg{Memory: p.memory, Len: words}); err != nil {
		return err
	}
	for i := range want {
		want[i] = mixed(want[i], p.round)
	}
	return p.expect("a kernel", want)
}

func (p *Probe) prepare(ctx context.Context, driver gpu.Driver) error {
	if p.module == nil {
		p.compiling.Store(true)
		defer p.compiling.Store(false)
		module, err := load(ctx, driver, mixMsg{Words: memory.Host[uint32](nil)})
		if err != nil {
			return err
		}
		p.module = module
	}
	if p.memory == nil {
		m, err := driver.Alloc(4*words, gpu.Device)
		if err != nil {
			return err
		}
		p.memory = m
	}
	return nil
}

func load(ctx context.Context, driver gpu.Driver, m kernels.Message) (gpu.Module, error) {
	var message launch.Sealed
	m.BindLaunch((*kernels.Launch)(&message))
	_, code, err := program.Prepare(message.Call().Kernel, driver.Info(), 0)
	if err != nil {
		return nil, err
	}
	return driver.Load(ctx, code)
}

func run(ctx context.Context, m gpu.Module, items int, args ...gpu.Arg) error {
	err := m.Launch(ctx, &gpu.Launch{Size: [3]int{items, 1, 1}, Args: args})
	if _, faulted := errors.AsType[*gpu.Fault](err); faulted {
		return fmt.Errorf("%w: a sound kernel faulted: %w", gpu.ErrFailed, err)
	}
	return err
}

func (p *Probe) expect(step string, want []uint32) error {
	got := make([]uint32, len(want))
	if err := p.memory.Read(0, pool.Bytes(got)); err != nil {
		return err
	}
	return compare(step, got, want)
}

func compare(step string, got, want []uint32) error {
	if slices.Equal(got, want) {
		return nil
	}
	i := 0
	for got[i] == want[i] {
		i++
	}
	return fmt.Errorf("%w: after %s, word %d is %#x and should be %#x", gpu.ErrFailed, step, i, got[i], want[i])
}

// Close gives back what the runs took.
func (p *Probe) Close() (err error) {
	if p.module != nil {
		err = p.module.Close()
	}
	if p.memory != nil {
		err = errors.Join(err, p.memory.Free())
	}
	p.module, p.memory = nil, nil
	return err
}
