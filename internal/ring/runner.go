package ring

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/ring/layout"
)

const (
	// spinTime is how long a thread looks for news before it sleeps. It outlasts
	// a turn, since waking a thread takes as long as one.
	spinTime = 100 * time.Microsecond
	// pollTime is how often the host then looks at a resident kernel.
	pollTime = 50 * time.Microsecond
	// eagerPolls is how often a sender looks for a GPU's reply between giving way,
	// which may take as long as the reply.
	eagerPolls = 64
	// maxResidence keeps a launch inside the watchdog of a GPU that drives a display.
	maxResidence = 500 * time.Millisecond
)

// A runner launches some of the kernel's workers: one on the host, and all of
// them elsewhere. Its goroutine does so when kicked. Whoever gives a lane work
// must kick its runner, or run it.
type runner struct {
	lanes []*lane
	kicks chan struct{}
	// mu is held during a launch.
	mu     sync.Mutex
	launch gpu.RingLaunch
	// moves, under Engine.mu, rises when one of its lanes is seen to have moved.
	moves int
	// These are scan's: by lane, its report and that report's last Moves.
	reports []*layout.Report
	seen    []uint32
	news    []*lane
}

func (e *Engine) newRunners() {
	count, runners := 1, int(e.geometry.Workers)
	if e.mode != gpu.RingOnHost {
		count, runners = runners, 1
	}
	if e.geometry.Relays != 0 {
		count = int(e.geometry.Relays) + layout.Bells
	}
	for i := range runners {
		e.runners = append(e.runners, &runner{kicks: make(chan struct{}, 1), launch: gpu.RingLaunch{Memory: e.memory, First: i, Count: count}})
	}
	e.lanes = make([]lane, e.geometry.Lanes)
	for i := range e.lanes {
		r := e.runners[i%runners]
		r.lanes, e.lanes[i].runner = append(r.lanes, &e.lanes[i]), r
	}
}

func (e *Engine) kickAll() {
	for _, r := range e.runners {
		wake(r.kicks)
	}
}

// serve is a runner's goroutine. With nothing to do it sleeps on a channel.
func (e *Engine) serve(r *runner) {
	for {
		select {
		case <-r.kicks:
		case <-e.life.Done():
			return
		}
		for busy := true; busy; {
			r.mu.Lock()
			moved := e.run(r)
			r.mu.Unlock()
			busy = moved || e.mode == gpu.RingOnHost && spin(func() bool { return kicked(r) })
		}
		if e.mode != gpu.RingResident {
			e.parks.Add(1)
		}
	}
}

func kicked(r *runner) bool { return isClosed(r.kicks) }

// spin gives way between tries: the thread that it waits for may need this core.
func spin(ready func() bool) bool {
	for start := time.Now(); !ready(); runtime.Gosched() {
		if time.Since(start) > spinTime {
			return false
		}
	}
	return true
}

// help works towards ready on the caller's thread, which is quicker than waking
// another: first on one lane's runner and then, if all is set, on any. It reports
// whether it got anywhere.
func (e *Engine) help(l *lane, all bool, ready func() bool) bool {
	switch {
	case l == nil || e.holds.Load() > 0 || e.mode == gpu.RingPerBatch:
		return false
	case e.mode == gpu.RingResident:
		return !all && spin(func() bool {
			e.poll(l.runner, l)
			for i := 0; l.bell != nil && i < eagerPolls && !ready(); i++ {
				e.poll(l.runner, l)
			}
			return ready()
		})
	}
	moved := e.tryRun(l.runner)
	for _, other := range e.runners {
		moved = moved || all && other != l.runner && e.tryRun(other)
	}
	return moved || spin(ready)
}

// tryRun leaves a runner that is busy to its goroutine, which then looks again.
func (e *Engine) tryRun(r *runner) bool {
	if !r.mu.TryLock() {
		wake(r.kicks)
		return false
	}
	defer r.mu.Unlock()
	return e.run(r)
}

// run launches the kernel for a runner whose lock is held, and reports whether a
// lane moved.
func (e *Engine) run(r *runner) bool {
	if e.holds.Load() > 0 || e.life.Err() != nil {
		return false
	}
	switch e.mode {
	case gpu.RingResident:
		return e.stay(r)
	case gpu.RingOnHost:
		e.launch(&r.launch, layout.TaskTurn)
		e.mu.Lock()
	default:
		e.mu.Lock()
		e.launch(&r.launch, layout.TaskBatch)
	}
	defer e.mu.Unlock()
	for _, l := range r.lanes {
		e.collect(l)
	}
	e.tick()
	moved := r.moves > 0
	r.moves = 0
	return moved
}

// launch ends the engine if the kernel fails, since its memory may then be anyhow.
func (e *Engine) launch(l *gpu.RingLaunch, task layout.Task) {
	if l.Task, l.Stop, l.Yield = task, nil, nil; task == layout.TaskStay {
		l.Stop, l.Yield = &e.control.Stop, &e.control.Yield
	}
	if err := e.site.guard(func() error { return e.module.Launch(l) }); err != nil {
		e.end(fmt.Errorf("%w: its kernel failed: %w", ErrClosed, err))
	}
}

// poll collects some lanes of a resident kernel, and returns its runner's moves.
func (e *Engine) poll(r *runner, lanes ...*lane) int {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.mapped == nil {
		return 0
	}
	for _, l := range lanes {
		e.collect(l)
	}
	e.tick()
	return r.moves
}

// scan is poll for all of a runner's lanes. There may be thousands, so it finds
// those with news before it takes the lock, which senders need.
func (e *Engine) scan(r *runner) int {
	r.news = r.news[:0]
	for i, report := range r.reports {
		if moves := atomic.LoadUint32(&report.Moves); moves != r.seen[i] || atomic.LoadUint32(&report.Crowded) != 0 {
			r.seen[i], r.news = moves, append(r.news, r.lanes[i])
		}
	}
	return e.poll(r, r.news...)
}

// stay keeps the kernel resident until it is idle or must make way. It reports
// whether there may be more to do.
func (e *Engine) stay(r *runner) bool {
	returned, start, moves := make(chan struct{}), time.Now(), e.scan(r)
	atomic.StoreUint32(&e.control.Stop, 0)
	go func() {
		defer close(returned)
		e.launch(&r.launch, layout.TaskStay)
	}()
	idle := time.Duration(0)
	for active := start; idle < e.sizes.ParkAfter && e.holds.Load() == 0 && e.life.Err() == nil && time.Since(start) < maxResidence; {
		if now := e.scan(r); kicked(r) || now != moves {
			active, moves = time.Now(), now
		}
		if idle = time.Since(active); idle > spinTime {
			time.Sleep(pollTime)
		} else {
			runtime.Gosched()
		}
	}
	atomic.StoreUint32(&e.control.Stop, 1)
	<-returned
	e.parks.Add(1)
	// A launch that started late has given each lane one turn, and that shows in
	// the moves. A worker that was stopped before its last look is launched again.
	return e.scan(r) != moves || idle < e.sizes.ParkAfter || e.runnable()
}

// runnable reports whether messages wait, with nothing but a launch to wait for.
func (e *Engine) runnable() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	for i := range e.lanes {
		if l := &e.lanes[i]; atomic.LoadUint32(&l.report.EventTail) != l.eventHead {
			return false // the pump kicks when it has made room
		}
	}
	return e.inFlight() > 0
}

// awaitParked returns when no launch is running. With a hold, none starts after.
func (e *Engine) awaitParked() {
	for _, r := range e.runners {
		r.mu.Lock()
		r.mu.Unlock() //nolint:staticcheck // having had the lock is all that is wanted
	}
}
