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
	// eagerPolls is how often a sender looks at the line between giving way, which may take as
	// long as the reply.
	eagerPolls = 64
)

// runners launch the kernel while its lanes have work, and leave it parked otherwise.
// They share no lock, so those on the host run side by side.
type runners struct {
	*plan
	life    *life
	kernel  *kernel
	queues  *queues
	all     []*runner // by group
	courier *courier  // nil on the host
	// held keeps the kernel parked for an edit.
	held  atomic.Bool
	parks atomic.Int64
}

// A runner launches the workers of one group of lanes: one on the host, and all of
// them elsewhere. Its goroutine does so when the group is kicked.
type runner struct {
	*laneGroup
	// mu is held during a launch, and guards the fields below.
	mu     sync.Mutex
	launch gpu.RingLaunch
}

func newRunners(p *plan, l *life, k *kernel, q *queues) *runners {
	rs := &runners{plan: p, life: l, kernel: k, queues: q}
	if p.shape.Mail {
		rs.courier = &courier{plan: p, life: l, kernel: k, queues: q}
	}
	for _, g := range q.groups {
		rs.all = append(rs.all, &runner{laneGroup: g, launch: gpu.RingLaunch{Memory: k.args, Task: layout.TaskTurns, First: g.index, Count: 1}})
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
			busy = moved || rs.courier == nil && spin(func() bool { return received(r.kicks) })
		}
		rs.parks.Add(1)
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
	case l == nil || rs.mustPark():
		return false
	case rs.courier != nil:
		return !all && rs.kernel.line != nil && spin(func() bool {
			for i := 0; i < eagerPolls && !ready(); i++ {
				rs.queues.pollLine()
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
	case rs.courier != nil:
		received(r.kicks) // this launch answers it
		more, watch := rs.courier.launch(layout.TaskTurns)
		return more || watch && rs.courier.watch(r.kicks, rs.mustPark())
	}
	rs.kernel.launch(&r.launch)
	return rs.queues.collectTurn(r.laneGroup)
}

// perform gives every lane a task, during an edit.
func (rs *runners) perform(task layout.Task) error {
	if rs.courier != nil {
		rs.courier.launch(task)
	} else {
		rs.kernel.launch(&gpu.RingLaunch{Memory: rs.kernel.args, Task: task, Count: int(rs.geometry.Workers)})
	}
	return rs.life.Err()
}

// awaitParked returns when no launch is running. None starts after, while mustPark holds.
func (rs *runners) awaitParked() {
	if rs.courier != nil {
		rs.queues.kickAll() // to end a watch
	}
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
