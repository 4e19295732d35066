package linked

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/launch/workitem"
	"github.com/granary/granary/internal/ring/layout"
)

const (
	// MaxAbandoned bounds the handlers that a kernel has given up and that still
	// run, since each keeps a core busy. One more ends its rings.
	MaxAbandoned = 4
	// A handler gets stepTime for each step of its budget, and at least minPatience.
	stepTime    = 100 * time.Nanosecond
	minPatience = time.Second
	// The watchdog counts ticks and not time, so that a process that was suspended
	// blames no handler.
	ticks = 10
)

// A Ring is a handler, with the handles that the compiler found in it.
type Ring struct {
	Handler Handler
	Handles []ir.Handle
}

// A Kernel runs some rings.
type Kernel struct {
	shape     *layout.Shape
	rings     []Ring
	calls     sync.Pool
	abandoned atomic.Int32

	// A Reply has no room for a panic's text, so its Site numbers one of these.
	faults   sync.Map
	lastSite atomic.Uint32
}

// New returns the kernel of rings that have that shape.
func New(shape *layout.Shape, rings []Ring) *Kernel {
	k := &Kernel{shape: shape, rings: rings}
	k.calls.New = func() any {
		buffer := func(bytes int) []uint64 { return make([]uint64, bytes/8+1) }
		return &Call{kernel: k, state: buffer(shape.TransferBytes), message: buffer(shape.RecordBytes), reply: buffer(shape.ReplyBytes)}
	}
	return k
}

// Fault hands over the panic behind a Reply's Site, or nil if there was none.
func (k *Kernel) Fault(site uint32) *workitem.Fault {
	kept, _ := k.faults.LoadAndDelete(site)
	f, _ := kept.(*workitem.Fault)
	return f
}

// Run is one worker of a launch.
func (k *Kernel) Run(memory [][]byte, task layout.Task, worker int) error {
	t := &turn{Kernel: k, memory: memory, mapped: memory[layout.MappedArg], work: memory[layout.WorkArg]}
	t.g = layout.At[layout.Geometry](t.work, 0)
	t.common = layout.At[layout.Common](t.work, t.g.Common)
	t.number = uint32(worker)
	patience := max(minPatience, time.Duration(min(t.g.Budget, int64(time.Hour/stepTime)))*stepTime)
	watchdog := time.NewTicker(patience / ticks)
	defer watchdog.Stop()
	for !t.watch(watchdog.C, task, uint32(worker)) {
		if k.abandoned.Add(1) > MaxAbandoned {
			return fmt.Errorf("more than %d handlers have not returned, and device go cannot stop them; mend the loop, or use device cpu", MaxAbandoned)
		}
		// The loop starts again at the same message, and fails it.
		t.timedOut = true
	}
	return nil
}

// watch runs the loop on a goroutine of its own, and reports whether it ended.
func (t *turn) watch(tick <-chan time.Time, task layout.Task, worker uint32) bool {
	k, c, done := t.Kernel, t.calls.Get().(*Call), make(chan struct{})
	c.memory, t.call = t.memory, c
	go func() {
		defer func() {
			if c.phase.Load() == abandoned {
				k.abandoned.Add(-1)
			}
		}()
		debug.SetPanicOnFault(true) // an abandoned handler may outlive the buffers that it reads
		t.loop(task, worker)
		close(done)
	}()
	for last, stuck := int64(0), 0; ; stuck++ {
		select {
		case <-done:
			c.memory = nil
			k.calls.Put(c)
			return true
		case <-tick:
			t.late.Store(true)
		}
		if phase := c.phase.Load(); phase != last || phase%2 == 0 {
			last, stuck = phase, 0
		} else if stuck >= ticks && c.phase.CompareAndSwap(phase, abandoned) {
			return false
		}
	}
}

// invoke runs the handler on the call's copies. It does not return once the
// watchdog has given it up, since the turn is then another goroutine's.
func (c *Call) invoke() (failure refusal, site uint32) {
	k, phase := c.kernel, c.phase.Add(1)
	defer func() {
		reason := recover()
		if !c.phase.CompareAndSwap(phase, phase+1) {
			runtime.Goexit()
		}
		if reason == nil {
			return
		}
		if failure, _ = reason.(refusal); failure.status == layout.StatusOK {
			failure.status = layout.StatusFault
		}
		for site == 0 {
			site = k.lastSite.Add(1)
		}
		k.faults.Store(site, workitem.Explain(reason))
	}()
	k.rings[c.ring].Handler(c, unsafe.Pointer(&c.state[0]), unsafe.Pointer(&c.message[0]), unsafe.Pointer(&c.reply[0]))
	return refusal{}, 0
}
