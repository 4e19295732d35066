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

// A worker is what the lanes' loop and a pass need to run handlers.
type worker struct {
	*Kernel
	memory  [][]byte
	buffers *[layout.MaxBuffers]layout.Buffer
	// mostOutgoing bounds one handler's sends and publications.
	mostOutgoing int
	call         *Call
	// timedOut is set when the watchdog has given up the message in hand.
	timedOut bool
	// late cuts a turn of slow handlers short, as spent fuel does elsewhere.
	late    atomic.Bool
	failure refusal
	site    uint32
}

// Run is one worker of a launch.
func (k *Kernel) Run(memory [][]byte, task layout.Task, number int) error {
	work := memory[layout.WorkArg]
	if k.shape.Passes {
		g := layout.At[layout.Pass](work, 0)
		p := &pass{worker: worker{Kernel: k, memory: memory, buffers: &g.Buffers, mostOutgoing: int(g.Outgoing)}, Pass: g, work: work, lane: uint32(number)}
		return p.supervise(g.Budget, p.run)
	}
	g := layout.At[layout.Geometry](work, 0)
	t := &turn{
		worker: worker{Kernel: k, memory: memory, buffers: &g.Buffers, mostOutgoing: int(g.Queue + g.Spill)},
		queues: memory[layout.QueuesArg], work: work, g: g, common: layout.At[layout.Common](work, g.Common), number: uint32(number),
	}
	return t.supervise(g.Budget, func() { t.loop(task) })
}

// supervise runs a loop to its end, and starts it again after each handler that it gives up.
func (t *worker) supervise(budget int64, loop func()) error {
	patience := max(minPatience, time.Duration(min(budget, int64(time.Hour/stepTime)))*stepTime)
	watchdog := time.NewTicker(patience / ticks)
	defer watchdog.Stop()
	for !t.watch(watchdog.C, loop) {
		if t.abandoned.Add(1) > MaxAbandoned {
			return fmt.Errorf("more than %d handlers have not returned, and device go cannot stop them; mend the loop, or use device cpu", MaxAbandoned)
		}
		// The loop starts again at the same message, and fails it.
		t.timedOut = true
	}
	return nil
}

// watch runs the loop on a goroutine of its own, and reports whether it ended.
func (t *worker) watch(tick <-chan time.Time, loop func()) bool {
	k, c, done := t.Kernel, t.calls.Get().(*Call), make(chan struct{})
	c.memory, c.buffers, c.mostOutgoing, t.call = t.memory, t.buffers, t.mostOutgoing, c
	go func() {
		defer func() {
			if c.phase.Load() == abandoned {
				k.abandoned.Add(-1)
			}
		}()
		debug.SetPanicOnFault(true) // an abandoned handler may outlive the buffers that it reads
		loop()
		close(done)
	}()
	for last, stuck := int64(0), 0; ; stuck++ {
		select {
		case <-done:
			c.memory, c.buffers = nil, nil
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

// handle runs a handler on the call's copy of the state, and sets the failure.
func (t *worker) handle(ring int, key []uint64, state, message []byte) {
	c, shape := t.call, &t.shape.Rings[ring]
	if t.timedOut {
		t.timedOut, t.failure.status = false, layout.StatusBudget
		return
	}
	c.ring, c.Key = ring, [layout.KeyWords]uint64{layout.NumberTag}
	copy(c.Key[shape.FirstWord():], key)
	copy(layout.Bytes(c.state)[:8*shape.StateWords], state)
	copy(layout.Bytes(c.message), message[:min(shape.Message, len(message))]) // a timer has none
	failure, site := c.invoke()
	t.failure, t.site = failure, site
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
