package device

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/gpu"
)

// An Operation is a kind of call to a driver.
type Operation int

// The operations that an Injection can fail.
const (
	// OnLaunch strikes after the kernel has run and written its results, which
	// is the worst moment for whoever repeats the work.
	OnLaunch Operation = iota
	// OnLoad is the loading of a kernel that the device does not have yet.
	OnLoad
	// OnAlloc is a new buffer that the pool cannot serve from its cache.
	OnAlloc
	// OnTransfer is a read, write, fill or copy of a buffer.
	OnTransfer
	// OnRestart is an attempt to open the driver again.
	OnRestart
	// OnSelfTest is a self-test, periodic or after a restart.
	OnSelfTest
)

// An Injection is a failure that a test plants in a device. The zero value makes
// the driver fail under the next launch.
type Injection struct {
	On Operation
	// Skip calls pass before the first is struck.
	Skip int
	// Times is the number of calls to strike; 0 means one, and less means all.
	Times int
	// Err is what the driver answers. gpu.ErrFailed restarts the device,
	// gpu.ErrDeviceLost loses it, and any other fails that call alone. Nil means
	// gpu.ErrFailed, unless there is a Delay.
	Err error
	// Delay holds the call up first, or until it is cancelled or the device fails.
	Delay time.Duration
}

// Inject plants a failure, which the device then takes for its driver's. It
// lasts through restarts, until it is spent or remove is called.
func (d *Device) Inject(i Injection) (remove func()) {
	i.Times = cmp.Or(i.Times, 1)
	if i.Err == nil && i.Delay <= 0 {
		i.Err = gpu.ErrFailed
	}
	s := &d.injections
	s.mu.Lock()
	defer s.mu.Unlock()
	s.list = append(s.list, &i)
	s.armed.Store(true)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.remove(&i)
	}
}

type injections struct {
	armed atomic.Bool // spares a device with none the lock
	mu    sync.Mutex
	list  []*Injection
}

func (s *injections) remove(i *Injection) {
	s.list = slices.DeleteFunc(s.list, func(other *Injection) bool { return other == i })
	s.armed.Store(len(s.list) > 0)
}

// due counts a call against every injection, and returns the first that strikes it.
func (s *injections) due(op Operation) (struck *Injection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, i := range s.list {
		if i.On == op && i.Skip > 0 {
			i.Skip--
		} else if i.On == op && struck == nil {
			struck = i
		}
	}
	if struck != nil && struck.Times > 0 {
		if struck.Times--; struck.Times == 0 {
			s.remove(struck)
		}
	}
	return struck
}

// strike returns the planted answer to a call, or nil. A delay ends with ctx or
// with life, as a driver's call ends with its context or with Halt.
func (s *injections) strike(ctx, life context.Context, op Operation) error {
	if !s.armed.Load() {
		return nil
	}
	i := s.due(op)
	if i == nil {
		return nil
	}
	if i.Delay > 0 {
		select {
		case <-time.After(i.Delay):
		case <-life.Done():
			return gpu.ErrHalted
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if i.Err == nil {
		return nil
	}
	return fmt.Errorf("injected: %w", i.Err)
}
