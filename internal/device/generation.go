package device

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/base/ram"
	"github.com/granary/granary/internal/device/selftest"
	"github.com/granary/granary/internal/device/vitals"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/ring"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// defaultMemoryLimit is for a device that does not know its size.
const defaultMemoryLimit = 4 << 30

// A generation is one opening of a driver, with all that dies with it.
type generation struct {
	device *Device
	number int64
	driver gpu.Driver
	pool   *pool.Pool
	rings  *ring.Site
	probe  selftest.Probe
	// life ends with the generation, and its cause is what users are told.
	life   context.Context
	cancel context.CancelCauseFunc
	// users counts the launches and loads that may call the driver. It rises
	// only under mu, while the generation lives.
	users sync.WaitGroup

	mu      sync.Mutex
	modules *simplelru.LRU[moduleKey, *module]
}

func (d *Device) newGeneration(driver gpu.Driver, number int64) *generation {
	limit := d.opts.MemoryLimit
	if limit == 0 {
		limit = d.info.Memory / 4 * 3
	}
	if limit == 0 {
		limit = defaultMemoryLimit
	}
	g := &generation{device: d, number: number, driver: driver}
	g.modules, _ = simplelru.NewLRU[moduleKey, *module](math.MaxInt, nil) // install evicts; only a size below 1 fails
	g.life, g.cancel = context.WithCancelCause(context.Background())
	g.pool = pool.New(driver, limit, pool.Hooks{
		Check:    g.check,
		Alloc:    func() error { return d.injections.strike(g.life, g.life, OnAlloc) },
		Transfer: func() error { return d.injections.strike(g.life, g.life, OnTransfer) },
		Traffic:  &vitals.Of(d).Traffic,
	})
	if d.info.Features.Has(gpu.HostMemory) {
		context.AfterFunc(g.life, ram.WhenShort(func() { _ = g.pool.Trim() })) // check hears of a failure
	}
	g.rings = ring.NewSite(g.life, g.pool, g.check, d.groupKeys, d.opts.Logger)
	g.rings.CountIn(&vitals.Of(d).Rings)
	return g
}

// err says why the generation has ended, or is nil.
func (g *generation) err() error {
	if g.life.Err() == nil {
		return nil
	}
	return context.Cause(g.life)
}

// check takes an error of the driver. If it is the driver's own failure, the
// generation ends before the caller hears of it, so that the caller's next
// launch waits for a sound one.
func (g *generation) check(err error) error {
	switch {
	case isFailure(err):
		if g.fail(err) {
			g.device.mailbox.Send(driverFailed{err})
		}
		return g.err()
	case errors.Is(err, gpu.ErrHalted) && g.err() != nil:
		return g.err()
	default:
		return err
	}
}

func isFailure(err error) bool {
	return errors.Is(err, gpu.ErrFailed) || errors.Is(err, gpu.ErrDeviceLost)
}

// enter adds a user, unless the generation has ended.
func (g *generation) enter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	alive := g.err() == nil
	if alive {
		g.users.Add(1)
	}
	return alive
}

func (g *generation) fail(cause error) (first bool) {
	return g.end(fmt.Errorf("%w: generation %d of %s ended, and its buffers with it: %w", gpu.ErrDeviceLost, g.number, g.device.info.ID, cause))
}

// end refuses all further use and stops the running launches. It does not wait.
func (g *generation) end(reason error) (first bool) {
	g.mu.Lock()
	if first = g.life.Err() == nil; first {
		g.pool.Close(reason)
		g.cancel(reason)
		g.users.Add(1) // the driver must not be closed under Halt
	}
	g.mu.Unlock()
	if first {
		defer g.users.Done()
		g.device.closed(guard(func() error {
			g.driver.Halt()
			return nil
		}))
	}
	return first
}

// retire waits for the users of an ended generation, and then releases it.
func (g *generation) retire() error {
	g.users.Wait()
	g.rings.Wait()
	errs := []error{g.pool.Drain(), guard(g.probe.Close)}
	g.mu.Lock()
	modules := g.modules.Values()
	g.modules.Purge()
	g.mu.Unlock()
	for _, m := range modules {
		errs = append(errs, guard(m.loaded.Close))
	}
	return errors.Join(append(errs, guard(g.driver.Close))...)
}

// guard takes a panic in a driver for its failure.
func guard(call func() error) error { return pool.Guard(call) }
