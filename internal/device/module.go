package device

import (
	"context"
	"fmt"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/base/meter"
	"github.com/granary/granary/internal/device/vitals"
	"github.com/granary/granary/internal/launch/program"
)

// MaxModules bounds the kernels that stay loaded on a device, apart from those
// in use. Each costs the process several of its limited memory mappings.
var MaxModules = 1024

type moduleKey struct {
	kernel any // launch.Call.Kernel
	lanes  int
	epoch  int64 // of tuning
}

// A module is a kernel that is loaded in one generation.
type module struct {
	program *program.Program
	loaded  gpu.Module
	meter   *vitals.Kernel
	pace    meter.Pace

	users int // guarded by generation.mu
}

// borrow returns a module, which stays loaded until giveBack. If the kernel is
// new it asks the actor to load it.
func (g *generation) borrow(ctx context.Context, key moduleKey) (*module, error) {
	for {
		if m, err := g.lookup(key); m != nil || err != nil {
			return m, err
		}
		reply := make(chan *load, 1)
		if !g.device.mailbox.Send(loadWanted{g, key, reply}) {
			return nil, g.device.errClosed()
		}
		l, err := await(ctx, g, reply)
		if err == nil {
			_, err = await(ctx, g, l.Done())
		}
		if err == nil {
			_, err = l.Result()
		}
		if err != nil {
			return nil, err
		}
	}
}

func await[T any](ctx context.Context, g *generation, c <-chan T) (v T, err error) {
	select {
	case v = <-c:
		return v, nil
	case <-ctx.Done():
		return v, fmt.Errorf("waiting for the compiler: %w", ctx.Err())
	case <-g.life.Done():
		return v, g.err()
	}
}

func (g *generation) lookup(key moduleKey) (*module, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.err(); err != nil {
		return nil, err
	}
	m, loaded := g.modules.Get(key)
	if loaded {
		m.users++
		g.users.Add(1)
	}
	return m, nil
}

func (g *generation) giveBack(m *module) {
	g.mu.Lock()
	m.users--
	g.mu.Unlock()
	g.users.Done()
}

// wants reports whether a kernel has yet to be loaded. If so, the load counts as
// a user from now on.
func (g *generation) wants(key moduleKey) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	wanted := g.err() == nil && !g.modules.Contains(key)
	if wanted {
		g.users.Add(1)
	}
	return wanted
}

// load compiles and installs a kernel that the generation wants. It belongs to
// no caller, so it goes on when the one who asked gives up.
func (g *generation) load(key moduleKey, turns chan struct{}) (err error) {
	defer g.users.Done()
	defer func() {
		// The drivers are guarded, so this is the compiler's: the device is sound.
		if reason := recover(); reason != nil {
			err = fmt.Errorf("the compiler crashed, which is a bug in Granary: %v", reason)
		}
	}()
	select {
	case turns <- struct{}{}:
		defer func() { <-turns }()
	case <-g.life.Done():
		return g.err()
	}
	p, code, err := program.PrepareTuned(key.kernel, g.device.info, key.lanes)
	if err != nil {
		return err
	}
	m := &module{program: p, meter: vitals.Of(g.device).Kernels.Row(code.Name)}
	err = guard(func() (err error) {
		if err := g.device.injections.strike(g.life, g.life, OnLoad); err != nil {
			return err
		}
		m.loaded, err = g.driver.Load(g.life, code)
		return err
	})
	if err != nil {
		if g.err() != nil {
			return g.err()
		}
		return g.check(err)
	}
	g.device.loads.Add(1)
	if evicted := g.install(key, m); evicted != nil {
		return g.check(guard(evicted.loaded.Close))
	}
	return nil
}

// install makes room by taking out the module that was used longest ago and is not in use.
func (g *generation) install(key moduleKey, m *module) (evicted *module) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.modules.Len() >= MaxModules {
		for _, old := range g.modules.Keys() {
			if other, _ := g.modules.Peek(old); other.users == 0 {
				g.modules.Remove(old)
				evicted = other
				break
			}
		}
	}
	g.modules.Add(key, m)
	return evicted
}
