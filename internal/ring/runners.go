package ring

import (
	"context"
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

// runners launch the kernel while its lanes have work, and leave it parked otherwise.
// They share no lock, so those on the host run side by side.
type runners struct {
	*plan
	life   *life
	kernel *kernel
	queues *queues
	all    []*runner // by group
	// held keeps the kernel parked for an edit.
	held  atomic.Bool
	parks atomic.Int64
}

// A runner launches the workers of one group of lanes: one on the host, and all of
// them elsewhere. Its goroutine does so when the group is kicked.
type runner struct {
	*group
	// mu is held during a launch, and guards the fields below.
	mu     sync.Mutex
	launch gpu.RingLaunch
	// These are scan's: by lane, its report and that report's last Moves.
	reports []*layout.Report
	seen    []uint32
	news    []*lane
}

func newRunners(p *plan, l *life, k *kernel, q *queues) *runners {
	launch := gpu.RingLaunch{Memory: k.args, Task: layout.TaskBatch, Count: int(p.geometry.Workers)}
	switch p.mode {
	case gpu.RingOnHost:
		launch.Task, launch.Count = layout.TaskTurn, 1
	case gpu.RingResident:
		launch.Task, launch.Stop, launch.Yield = layout.TaskStay, &q.control.Stop, &q.control.Yield
	}
	if p.geometry.Pollers != 0 {
		launch.Count = int(p.geometry.Pollers) + layout.Doorbells
	}
	rs := &runners{plan: p, life: l, kernel: k, queues: q}
	for _, g := range q.groups {
		launch.First = g.index
		r := &runner{group: g, launch: launch, seen: make([]uint32, len(g.lanes))}
		for _, l := range g.lanes {
			r.reports = append(r.reports, l.report)
		}
		rs.all = append(rs.all, r)
	}
	return rs
}

// mustPark reports whether an edit or a pause keeps launches from starting.
func (rs *runners) mustPark() bool { return rs.held.Load() || rs.life.paused.Load() }

// serve is a runner's goroutine. With nothing to do it sleeps on a channel.
func (rs *runners) serve(r *runner) {
	for {
		select {
		case <-r.kicks:
		case <-rs.life.Done():
			return
		}
		for busy := true; busy; {
			r.mu.Lock()
			moved := rs.run(r)
			r.mu.Unlock()
			busy = moved || rs.mode == gpu.RingOnHost && spin(func() bool { return received(r.kicks) })
		}
		if rs.mode != gpu.RingResident {
			rs.parks.Add(1)
		}
	}
}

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
func (rs *runners) help(l *lane, all bool, ready func() bool) bool {
	switch {
	case l == nil || rs.mustPark() || rs.mode == gpu.RingPerBatch:
		return false
	case rs.mode == gpu.RingResident:
		return !all && spin(func() bool {
			rs.queues.poll(l.group, l)
			for i := 0; l.doorbell != nil && i < eagerPolls && !ready(); i++ {
				rs.queues.poll(l.group, l)
			}
			return ready()
		})
	}
	own := rs.all[l.group.index]
	moved := rs.tryRun(own)
	for _, other := range rs.all {
		moved = moved || all && other != own && rs.tryRun(other)
	}
	return moved || spin(ready)
}

// tryRun leaves a runner that is busy to its goroutine, which then looks again.
func (rs *runners) tryRun(r *runner) bool {
	if !r.mu.TryLock() {
		wake(r.kicks)
		return false
	}
	defer r.mu.Unlock()
	return rs.run(r)
}

// run launches the kernel for a runner whose lock is held, and reports whether a
// lane moved.
func (rs *runners) run(r *runner) bool {
	switch {
	case rs.mustPark() || rs.life.Err() != nil:
		return false
	case rs.mode == gpu.RingResident:
		return rs.stay(r)
	case rs.mode == gpu.RingPerBatch:
		return rs.queues.collectBatch(r.group, func() { rs.kernel.launch(&r.launch) })
	}
	rs.kernel.launch(&r.launch)
	return rs.queues.collectTurn(r.group)
}

// scan polls all of a runner's lanes. There may be thousands, so it finds
// those with news before it takes the queues' lock, which senders need.
func (rs *runners) scan(r *runner) int {
	r.news = r.news[:0]
	for i, report := range r.reports {
		if moves := atomic.LoadUint32(&report.Moves); moves != r.seen[i] || atomic.LoadUint32(&report.Crowded) != 0 {
			r.seen[i], r.news = moves, append(r.news, r.lanes[i])
		}
	}
	return rs.queues.poll(r.group, r.news...)
}

// stay keeps the kernel resident until it is idle or must make way. It reports
// whether there may be more to do.
func (rs *runners) stay(r *runner) bool {
	returned, start, moves := make(chan struct{}), time.Now(), rs.scan(r)
	atomic.StoreUint32(r.launch.Stop, 0)
	go func() {
		defer close(returned)
		rs.kernel.launch(&r.launch)
	}()
	idle := time.Duration(0)
	for active := start; idle < rs.sizes.ParkAfter && !rs.mustPark() && rs.life.Err() == nil && time.Since(start) < maxResidence; {
		if now := rs.scan(r); received(r.kicks) || now != moves {
			active, moves = time.Now(), now
		}
		if idle = time.Since(active); idle > spinTime {
			time.Sleep(pollTime)
		} else {
			runtime.Gosched()
		}
	}
	atomic.StoreUint32(r.launch.Stop, 1)
	<-returned
	rs.parks.Add(1)
	// A launch that started late has given each lane one turn, and that shows in
	// the moves. A worker that was stopped before its last look is launched again.
	return rs.scan(r) != moves || idle < rs.sizes.ParkAfter || rs.queues.runnable()
}

// perform gives every lane a task, during an edit.
func (rs *runners) perform(task layout.Task) error {
	launch := func() {
		rs.kernel.launch(&gpu.RingLaunch{Memory: rs.kernel.args, Task: task, Count: int(rs.geometry.Workers)})
	}
	if rs.mode == gpu.RingPerBatch {
		rs.queues.exclusively(launch)
	} else {
		launch()
	}
	return rs.life.Err()
}

// awaitParked returns when no launch is running. None starts after, while mustPark holds.
func (rs *runners) awaitParked() {
	for _, r := range rs.all {
		r.mu.Lock()
		r.mu.Unlock() //nolint:staticcheck // having had the lock is all that is wanted
	}
}

// parked is awaitParked for as long as ctx lasts.
func (rs *runners) parked(ctx context.Context) error {
	done := make(chan struct{})
	go func() {
		rs.awaitParked()
		close(done)
	}()
	select {
	case <-done:
		return rs.life.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// whileParked keeps the kernel parked during f. It has one caller at a time.
func (rs *runners) whileParked(ctx context.Context, f func() error) error {
	rs.held.Store(true)
	defer rs.queues.kickAll()
	defer rs.held.Store(false)
	if err := rs.parked(ctx); err != nil {
		return err
	}
	return f()
}
