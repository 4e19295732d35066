// Package pool keeps a device's memory: it hands out blocks by size class,
// holds them to a limit, and frees none while anything uses it. Package memory
// is its typed face.
package pool

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/granary/granary/gpu"
)

// Stats counts a pool's bytes and requests.
type Stats struct {
	Limit, InUse, Requested, Peak, Cached int64
	Blocks, Hits, Misses                  int64
}

// Hooks tie a pool to its device.
type Hooks struct {
	// Check sees each error of the driver, and returns the one to pass on.
	Check func(error) error
	// Alloc and Transfer, unless nil, may answer in the driver's place.
	Alloc, Transfer func() error
	// Traffic, unless nil, counts the transfers.
	Traffic *Traffic
}

// A Pool is the memory of one generation of one device.
type Pool struct {
	driver gpu.Driver
	device string
	hooks  Hooks
	common Handle // with no owner

	mu      sync.Mutex
	stats   Stats
	granted int64                        // the part of InUse that the driver has given
	cached  map[sizeClass][]cachedMemory // oldest first
	sweeps  int64                        // calls of TrimIdle
	blocks  map[*Block]struct{}          // those that hold memory
	closed  error
	// calls counts what may still call the driver: blocks, and the work that is
	// done outside the lock.
	calls sync.WaitGroup
}

// A sizeClass is the allocations that can stand in for each other.
type sizeClass struct {
	size int
	kind gpu.Kind
}

// cachedMemory has been freed, and is kept for another block.
type cachedMemory struct {
	memory gpu.Memory
	since  int64 // Pool.sweeps when it was freed
}

// New returns a pool that holds at most limit bytes, cached ones included.
func New(driver gpu.Driver, limit int64, hooks Hooks) *Pool {
	p := &Pool{
		driver: driver, device: driver.Info().ID, hooks: hooks, stats: Stats{Limit: limit},
		cached: map[sizeClass][]cachedMemory{}, blocks: map[*Block]struct{}{},
	}
	p.common.pool = p
	return p
}

// Driver returns what the pool allocates from.
func (p *Pool) Driver() gpu.Driver { return p.driver }

// Guard takes a panic in a driver for its failure.
func Guard(call func() error) (err error) {
	defer func() {
		if reason := recover(); reason != nil {
			err = fmt.Errorf("%w: panic: %v", gpu.ErrFailed, reason)
		}
	}()
	return call()
}

// call is the way to the driver. The device hears of any failure.
func (p *Pool) call(hook, driver func() error) (err error) {
	if hook != nil {
		err = hook()
	}
	if err == nil {
		err = Guard(driver)
	}
	if err != nil {
		return p.hooks.Check(err)
	}
	return nil
}

// evict takes the oldest of each size class out of the cache for as long as wanted says.
func (p *Pool) evict(wanted func(cachedMemory) bool) (excess []gpu.Memory) {
	for key, list := range p.cached {
		n := 0
		for ; n < len(list) && wanted(list[n]); n++ {
			excess = append(excess, list[n].memory)
			p.stats.Cached -= int64(key.size)
		}
		if p.cached[key] = slices.Delete(list, 0, n); n == len(list) {
			delete(p.cached, key)
		}
	}
	return excess
}

func everything(cachedMemory) bool { return true }

func (p *Pool) free(list []gpu.Memory) error {
	var errs []error
	for _, m := range list {
		errs = append(errs, p.call(nil, m.Free))
	}
	return errors.Join(errs...)
}

// Trim gives the cached memory back to the driver.
func (p *Pool) Trim() error {
	p.mu.Lock()
	return p.trim(everything)
}

// TrimIdle gives back what has lain in the cache since before the last call.
func (p *Pool) TrimIdle() error {
	p.mu.Lock()
	last := p.sweeps
	p.sweeps++
	return p.trim(func(s cachedMemory) bool { return s.since < last })
}

// trim unlocks the pool.
func (p *Pool) trim(wanted func(cachedMemory) bool) error {
	if p.closed != nil {
		p.mu.Unlock()
		return nil
	}
	excess := p.evict(wanted)
	p.calls.Add(1)
	p.mu.Unlock()
	defer p.calls.Done()
	return p.free(excess)
}

// Stats returns the current counts.
func (p *Pool) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stats
}

// A Tally is the blocks that one place in the program has made and not freed.
type Tally struct{ Blocks, Bytes int64 }

// Unfreed tallies the living blocks by their Request.Origin. Those with none, such
// as a ring's, are not a user's to free.
func (p *Pool) Unfreed() map[uintptr]Tally {
	p.mu.Lock()
	defer p.mu.Unlock()
	tallies := map[uintptr]Tally{}
	for b := range p.blocks {
		if t := tallies[b.request.Origin]; !b.freed && b.request.Origin != 0 {
			tallies[b.request.Origin] = Tally{t.Blocks + 1, t.Bytes + int64(b.request.Size)}
		}
	}
	return tallies
}

// Close makes every later use of the pool and its blocks fail with reason. It
// does not call the driver.
func (p *Pool) Close(reason error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed == nil {
		p.closed = reason
	}
}

// Drain frees all memory of a closed pool, and waits for the blocks in use.
func (p *Pool) Drain() error {
	p.mu.Lock()
	excess := p.evict(everything)
	blocks := slices.Collect(maps.Keys(p.blocks))
	p.mu.Unlock()
	err := p.free(excess)
	for _, b := range blocks {
		p.mu.Lock()
		b.settle()
	}
	p.calls.Wait()
	return err
}
