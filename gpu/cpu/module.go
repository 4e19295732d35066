package cpu

import (
	"context"
	"math"
	"sync"
	"sync/atomic"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler/abi"
	"github.com/granary/granary/internal/launch/workitem"
)

// A routine is a loaded kernel: what differs between the two back ends.
type routine interface {
	// bind prepares the job's arguments.
	bind(j *job, args []gpu.Arg)
	// run does the worker's chunk. With abi.Faulted it returns the fault.
	run(j *job, w *worker) (abi.Status, error)
	close() error
}

type module struct {
	routine
	team *team
	// shape is the extent of a unit: a group, or one work-item.
	shape [3]int
	// unbounded is set when a unit may take any time.
	unbounded bool
	// grain is the fewest units worth a call.
	grain int
	// mostUnits bounds a chunk, whatever the pace.
	mostUnits float64
	// lanes is the number of work-items that can run in lock step. choice is nil if they always do.
	lanes  int
	choice *choice
	// pace holds the float64 nanoseconds that a unit took in the last launch.
	pace    atomic.Uint64
	workers sync.Pool
}

// nsPerInstruction is a first guess at vectorised code. Launches correct it.
const nsPerInstruction = 0.05

func newModule(t *team, r routine, code gpu.Code) *module {
	m := &module{routine: r, team: t, shape: [3]int{1, 1, 1}, unbounded: code.Work == 0, grain: vectorItems, lanes: code.Lanes}
	if abi.HintsOf(code.Source).TryAlone {
		m.choice = new(choice)
	}
	switch {
	case code.UsesGroups:
		m.shape, m.grain = code.Group, 1
	case m.unbounded:
		m.grain = max(1, code.Lanes)
	}
	work := float64(code.Work * m.shape[0] * m.shape[1] * m.shape[2])
	pace := nsPerInstruction * work
	m.mostUnits = maxInstructions / work // infinite if unbounded
	if m.unbounded {
		pace = float64(chunkTime)
	}
	m.pace.Store(math.Float64bits(pace))
	scratch := code.ScratchBytes
	m.workers.New = func() any { return &worker{scratch: aligned(max(1, scratch))} }
	return m
}

var jobs = sync.Pool{New: func() any { return new(job) }}

func (m *module) Launch(ctx context.Context, l *gpu.Launch) error {
	j := jobs.Get().(*job)
	units := workitem.Groups(l.Size, m.shape)
	j.plan = plan{
		ctx: ctx, module: m, size: l.Size, overlap: l.Overlap,
		units: units[0] * units[1] * units[2], threads: m.team.threads,
	}
	if l.Overlap {
		j.threads = 1
	}
	m.bind(j, l.Args)

	// A chunk of bounded work ends soon, and whoever claims the next looks at
	// the context. Only an unbounded one has to be interrupted.
	unwatch := func() bool { return true }
	if m.unbounded {
		m.team.track(j)
		if ctx.Done() != nil {
			unwatch = context.AfterFunc(ctx, j.interrupt)
		}
	}
	err := j.run()
	l.Busy = j.spent
	if m.unbounded {
		m.team.untrack(j)
	}
	if unwatch() { // or else the interruption may still be on its way
		j.plan = plan{}
		jobs.Put(j)
	}
	return err
}

// RunsAlone reports whether a launch of so many work-items now runs them one at a time, though the kernel has lanes.
func (m *module) RunsAlone(items int) bool {
	return m.choice != nil && (m.choice.alone.Load() || items < m.lanes)
}

func (m *module) Close() error { return m.close() }
