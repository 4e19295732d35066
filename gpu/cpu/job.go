package cpu

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler/abi"
	"github.com/granary/granary/internal/launch/workitem"
)

const (
	// chunkTime is the aim for one chunk: a thousand times the cost of the call,
	// and short enough to notice a context or another launch.
	chunkTime = 250 * time.Microsecond
	// shareTime is the remaining work above which waking a thread pays.
	shareTime = 100 * time.Microsecond
	// vectorItems is the multiple at which chunks of work-items end, so that
	// vectors are full and two threads do not write one cache line.
	vectorItems = 64
	// maxGrowth bounds a chunk by the worker's last, in case that was cheap by luck.
	maxGrowth = 8
	// maxInstructions bounds a chunk that nothing can interrupt. Those before it may have cost nothing:
	// their work-items returned at once, or ran another way, whose loop the C compiler removed.
	maxInstructions = 1 << 29
)

// A job is a launch in progress. Workers claim chunks of its units in rising
// order, each sized by how long the worker's last one took.
type job struct {
	plan
	args []uint64 // the argument block of compiled code

	mu      sync.Mutex
	workers []*worker
	extras  sync.WaitGroup
}

// A plan is the part of a job that is reset for each launch.
type plan struct {
	ctx     context.Context
	module  *module
	size    [3]int
	overlap bool
	units   int
	threads int
	body    workitem.Body

	// The rest is guarded by job.mu.
	next    int // the first unit not claimed
	done    int // units finished
	running int // extra workers at work
	shared  bool
	spent   time.Duration
	fault   error
	faultAt int
}

// A worker is one thread's part in a job. Each has a stop flag of its own, so
// that a fault can stop the chunks above it and let those below finish.
type worker struct {
	launch     abi.Launch
	fault      abi.Fault
	scratch    []byte
	call       [5]uintptr
	begin, end int
	pace       float64 // nanoseconds a unit
	// alone is set if the chunk runs without lanes, and trial if that is being tried.
	alone, trial bool
}

var epoch = time.Now()

func (j *job) run() error {
	m := j.module
	m.team.busy.Add(1)
	j.work(math.Float64frombits(m.pace.Load()), false)
	j.extras.Wait()
	switch {
	case j.fault != nil:
		return j.fault
	case j.done == j.units:
		m.pace.Store(math.Float64bits(float64(j.spent) / float64(j.units)))
		return nil
	case j.ctx.Err() != nil:
		return j.ctx.Err()
	default:
		return gpu.ErrHalted
	}
}

// work runs chunks on a thread that the team already counts as busy.
func (j *job) work(pace float64, extra bool) {
	m := j.module
	w := m.workers.Get().(*worker)
	w.launch, w.begin, w.end, w.pace = abi.Launch{}, 0, 0, pace
	released := false
	j.mu.Lock()
	j.workers = append(j.workers, w)
	for !released && j.claim(w) {
		j.mu.Unlock()
		start := time.Since(epoch)
		status, fault := m.run(j, w)
		took := max(1, time.Since(epoch)-start)
		w.pace = float64(took) / float64(w.end-w.begin)
		if m.choice != nil && status == abi.Done && (w.trial || j.units >= m.lanes) {
			m.choice.record(w.alone, w.trial, took, w.pace/float64(min(j.threads, j.grains(w, j.units))))
		}
		released = extra && m.team.releaseThread()
		j.mu.Lock()
		j.spent += took
		j.finish(w, status, fault)
	}
	i := slices.Index(j.workers, w)
	j.workers = slices.Delete(j.workers, i, i+1)
	if extra {
		j.running--
	}
	j.mu.Unlock()
	if !released {
		m.team.busy.Add(-1)
	}
	m.workers.Put(w)
}

// claim gives the worker its next chunk, and starts others if the rest is worth it.
func (j *job) claim(w *worker) bool {
	m := j.module
	left := j.units - j.next
	if left == 0 || j.fault != nil || m.team.halted.Load() || j.ctx.Err() != nil {
		return false
	}
	if w.alone, w.trial = left < m.lanes, false; m.choice != nil && !w.alone {
		w.alone, w.trial = m.choice.next()
	}
	size := min(float64(chunkTime)/w.pace, m.mostUnits)
	if last := w.end - w.begin; last > 0 {
		size = min(size, maxGrowth*float64(last))
	}
	share := j.threads > 1 && float64(left)*w.pace > float64(shareTime)
	j.shared = j.shared || share
	if j.shared { // shrink towards the end, so that all finish together
		size = min(size, float64(left/(2*j.threads)))
	}
	if m.unbounded && j.threads > 1 { // the pace may be wrong by any factor
		size = min(size, float64(j.units/(4*j.threads)))
	}
	w.begin, w.end = j.next, j.units
	if size < float64(left) {
		n := max(1, int(size)/j.grain(w)) * j.grain(w)
		w.end = min(j.units, w.begin+n)
		if n > vectorItems && w.end < j.units {
			w.end -= w.end % vectorItems
		}
	}
	j.next = w.end
	if share {
		j.addWorkers(w)
	}
	return true
}

// grain returns the fewest units worth a call, the way that the worker runs them.
func (j *job) grain(w *worker) int {
	if w.alone && j.module.unbounded {
		return 1
	}
	return j.module.grain
}

// grains returns among how many threads some units can be shared.
func (j *job) grains(w *worker, units int) int { return (units + j.grain(w) - 1) / j.grain(w) }

func (j *job) addWorkers(w *worker) {
	want, pace := min(j.threads-1, j.grains(w, j.units-j.next)), w.pace
	for j.running < want && j.module.team.takeThread() {
		j.running++
		j.extras.Go(func() { j.work(pace, true) })
	}
}

// finish keeps the fault of the lowest chunk. All chunks below one that faults
// have been claimed and run to their end, so timing does not choose the fault.
func (j *job) finish(w *worker, status abi.Status, fault error) {
	switch {
	case status == abi.Done:
		j.done += w.end - w.begin
	case status == abi.Faulted && (j.fault == nil || w.begin < j.faultAt):
		j.fault, j.faultAt = fault, w.begin
		j.stopAbove(w.begin)
	}
}

// interrupt stops the running chunks. The context has ended or the team is
// halted, so none will be claimed after them.
func (j *job) interrupt() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.stopAbove(-1)
}

func (j *job) stopAbove(unit int) {
	for _, w := range j.workers {
		if w.begin > unit {
			atomic.StoreInt32(&w.launch.Stop, 1)
		}
	}
}
