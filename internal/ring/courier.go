package ring

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/ring/layout"
)

const (
	// firstRead is how much comes down with the tally. Longer letters take a second copy.
	firstRead = 4 << 10
	// watchers is the size of a warp.
	watchers = 32
)

// A courier launches the kernel on a device that has its own copy of the queues, and carries
// the mail. Its user is the one runner, or an edit. An error of the driver ends the engine.
type courier struct {
	*plan
	life   *life
	kernel *kernel
	queues *queues

	patches           []layout.Patch
	letters, transfer []byte
	posted            uint32
}

// launch gives every lane a task. It reports whether another launch would get further, or else
// the line is open and must be watched.
func (c *courier) launch(task layout.Task) (more, watch bool) {
	k, g := c.kernel, &c.geometry
	patches, turns, reading := c.queues.pack(c.patches[:0])
	var err error
	for some := range slices.Chunk(patches, layout.MaxPatches) {
		if err = k.write(layout.WorkArg, g.Patches, pool.Bytes(some)); err != nil {
			break
		}
		k.launch(&gpu.RingLaunch{Memory: k.args, Task: layout.TaskWith(layout.TaskUnpack, 0, uint32(len(some))), Count: min(len(some), int(g.Workers))})
	}
	if c.patches = patches; err == nil && c.life.Err() == nil {
		start := time.Now()
		k.launch(&gpu.RingLaunch{Memory: k.args, Task: layout.TaskWith(task, turns, c.posted), Count: int(g.Workers)})
		if k.steps.handlers.since(start); c.life.Err() == nil {
			err = c.fetch(reading)
		}
	}
	if k.fail(err); c.life.Err() != nil {
		return false, false
	}
	return c.queues.unpack(layout.At[layout.Tally](c.letters, 0), c.letters[layout.SizeOf[layout.Tally]():], c.transfer, task == layout.TaskTurns)
}

func (c *courier) fetch(reading bool) error {
	k, g := c.kernel, &c.geometry
	first := min(firstRead, c.workBytes-int(g.Tally))
	c.letters, c.transfer = slices.Grow(c.letters[:0], first)[:first], c.transfer[:0]
	if err := k.read(layout.WorkArg, g.Tally, c.letters); err != nil {
		return err
	}
	posted := layout.At[layout.Tally](c.letters, 0).Posted
	size := layout.SizeOf[layout.Tally]() + 8*int(posted-c.posted)
	if c.posted, c.letters = posted, slices.Grow(c.letters, max(size-first, 0))[:size]; size > first {
		if err := k.read(layout.WorkArg, g.Tally+uint64(first), c.letters[first:]); err != nil {
			return err
		}
	}
	if !reading {
		return nil
	}
	c.transfer = slices.Grow(c.transfer, c.shape.TransferBytes)[:c.shape.TransferBytes]
	return k.read(layout.QueuesArg, g.Transfer, c.transfer)
}

// watch keeps a kernel on the open line until that is idle or there is a kick, or with brief not at
// all. The askers poll for themselves, so this only sleeps. It reports whether there is more to do.
func (c *courier) watch(kicks <-chan struct{}, brief bool) (more bool) {
	k, line := c.kernel, c.kernel.line.Bytes()
	launch := gpu.RingLaunch{Memory: slices.Clone(k.args), Task: layout.TaskWatch, Count: 1}
	launch.Memory[layout.LineArg] = k.line
	launch.Stop, launch.Yield = layout.At[uint32](line, 8*c.shape.AskWords()), layout.At[uint32](line, 8*c.shape.AskWords()+4)
	if d := k.driver.Info().Dialect; d == gpu.CUDAC || d == gpu.HIPC {
		launch.Count = watchers
	}
	atomic.StoreUint32(launch.Stop, 0)
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		// The kernel also returns to make way, or when it has given its host up.
		for atomic.LoadUint32(launch.Stop) == 0 && c.life.Err() == nil {
			k.launch(&launch)
		}
	}()
	idle := time.NewTicker(c.sizes.ParkAfter)
	defer idle.Stop()
	for last, watching := c.queues.pollLine(), !brief; watching; {
		select {
		case <-idle.C:
			tag := c.queues.pollLine()
			last, watching = tag, tag != last
		case <-kicks:
			more, watching = true, false
		case <-c.life.Done():
			watching = false
		}
	}
	c.queues.shutLine()
	atomic.StoreUint32(launch.Stop, 1)
	<-returned
	return c.queues.clearLine() || more
}
