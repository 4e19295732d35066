package accel

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/base/diskcache"
	"github.com/granary/granary/internal/base/trial"
	"github.com/granary/granary/internal/compiler/abi"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	// maxLaunches and maxTransfers run at once, each on a stream of its own. They
	// are counted apart so that no copy waits for long kernels to end.
	maxLaunches  = 64
	maxTransfers = 8

	// defaultSteps is some seconds of one work-item on a GPU.
	defaultSteps  = 1 << 28
	stepsVariable = "GRANARY_LOOP_STEPS"
)

// A driver does each operation on its caller's goroutine, locked to its thread
// for that long: a hop to a thread of the driver's would cost more than a launch.
type driver struct {
	context Context
	info    gpu.Info
	limits  Limits
	steps   int64
	cache   diskcache.Cache
	gate    *gate
	working *atomic.Int64
	graphs  *graphs

	launches, transfers chan struct{}
	// life ends at Halt.
	life context.Context
	halt context.CancelFunc
	// overlong has the error of each source that ran into a limit, which costs that once.
	overlong *lru.Cache[string, error]
	release  func() // of holdCompilers

	mu     sync.Mutex
	queues []*queue
	idle   []*queue

	probing sync.Mutex
	seen    *bool
}

// New makes a driver of an open context. It closes the context if it fails.
func New(c Context, info gpu.Info, limits Limits, _ gpu.Options) (gpu.Driver, error) {
	d := &driver{
		context: c, info: info, limits: limits, gate: gateOf(info.Backend), graphs: newGraphs(),
		launches: make(chan struct{}, maxLaunches), transfers: make(chan struct{}, maxTransfers),
	}
	d.working = d.gate.workOn(info.ID)
	d.life, d.halt = context.WithCancel(context.Background())
	d.release = holdCompilers()
	d.overlong, _ = lru.New[string, error](maxOverlong) // only a size below 1 fails
	if trial.Embedded() {
		d.info.Note = strings.TrimPrefix(d.info.Note+"; kernels are compiled with no limit of time or memory, as a library cannot start a process for that", "; ")
	}
	cache, note, err := diskcache.Open(info.Backend)
	if err == nil {
		d.steps, err = stepBudget()
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	if d.cache = cache; note != "" {
		d.info.Note = strings.TrimPrefix(d.info.Note+"; "+note, "; ")
	}
	return d, nil
}

// stepBudget returns a work-item's loop steps on a device that cannot be stopped.
func stepBudget() (int64, error) {
	text := os.Getenv(stepsVariable)
	if text == "" {
		return defaultSteps, nil
	}
	steps, err := strconv.ParseInt(text, 10, 64)
	if err != nil || steps < abi.PollSteps {
		return 0, fmt.Errorf("%s is %q; set it to a whole number from %d up", stepsVariable, text, abi.PollSteps)
	}
	return steps, nil
}

// bound makes a call on a thread where the context is current.
func (d *driver) bound(call func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := d.context.Bind(); err != nil {
		return err
	}
	return call()
}

// parked makes a call that may wait for the whole device, and so would never
// return while a ring's kernel runs.
func (d *driver) parked(call func() error) error {
	d.gate.shut()
	defer d.gate.open()
	return d.bound(call)
}

func (d *driver) Info() gpu.Info { return d.info }

func (d *driver) Halt() {
	d.halt()
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, q := range d.queues {
		q.stop()
	}
}

// ended says why work under ctx must not go on, or is nil.
func (d *driver) ended(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if d.life.Err() != nil {
		return gpu.ErrHalted
	}
	return nil
}

func (d *driver) Sense(ctx context.Context) (gpu.Readings, error) {
	if s, ok := d.context.(gpu.Sensor); ok {
		return s.Sense(ctx)
	}
	return gpu.Readings{}, fmt.Errorf("%w: back end %s has no sensors", errors.ErrUnsupported, d.info.Backend)
}

// Close goes on after an error, since a broken context is closed too.
func (d *driver) Close() error {
	d.Halt()
	defer d.release()
	d.mu.Lock()
	queues := d.queues
	d.queues, d.idle = nil, nil
	d.mu.Unlock()
	d.gate.shut()
	defer d.gate.open()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	errs := []error{d.context.Bind()}
	for _, q := range queues {
		errs = append(errs, q.close())
	}
	return errors.Join(append(errs, d.context.Close())...)
}

// alloc gives up the idle queues' scratch before it gives up itself.
func (d *driver) alloc(size int, kind gpu.Kind) (b *Buffer, err error) {
	try := func() (err error) {
		b, err = d.context.Alloc(max(1, size), kind)
		return err
	}
	if err = d.parked(try); !errors.Is(err, gpu.ErrOutOfMemory) {
		return b, err
	}
	d.mu.Lock()
	idle := d.idle
	d.idle = nil
	d.mu.Unlock()
	err = nil
	for _, q := range idle {
		err = errors.Join(err, q.trimScratch(0))
		d.putQueue(q)
	}
	if err == nil {
		err = d.parked(try)
	}
	return b, err
}

// free passes over nil, and parks nothing if there is nothing else.
func (d *driver) free(buffers ...*Buffer) (err error) {
	for _, b := range buffers {
		if b != nil {
			err = errors.Join(err, d.parked(func() error { return d.context.Free(b) }))
		}
	}
	return err
}
