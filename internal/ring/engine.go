package ring

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/ring/linked"
)

// firstPosition is just short of where queue positions wrap, so that every ring
// goes through that at once and not after hours.
const firstPosition uint32 = 1<<32 - 100

// An Engine is one resident kernel with the rings that it serves. Any goroutine
// may use it.
//
// Locks are taken in this order: the chains' turn, editing, a runner's, mu.
type Engine struct {
	*plan
	site   *Site
	module gpu.RingModule
	linked *linked.Kernel // on device go
	born   time.Time
	// life ends when the engine is closed or fails, and gone when it has let go.
	life context.Context
	end  context.CancelCauseFunc
	gone chan struct{}

	runners []*runner
	// holds counts those who keep the kernel parked.
	holds atomic.Int32
	parks atomic.Int64
	// editing is held by whoever reads or changes device-only memory. It guards
	// memory, the blocks and the geometry's tables, which runners read too.
	editing chan struct{}
	memory  []gpu.Memory
	blocks  [layout.Args]*pool.Block
	// transferring is held from the start of a read or a write until its reply.
	transferring chan struct{}
	chains       chains
	// These wake the goroutines that grow tables and that deliver events.
	crowded, eventful chan struct{}
	tasks             sync.WaitGroup

	// mu makes the host the one writer of its words in mapped memory.
	mu      sync.Mutex
	mapped  []byte // nil once it is freed
	control *layout.Control
	lanes   []lane
	touched []*lane
	// changed is closed when a lane gets anywhere. It is nil if nobody waits.
	changed chan struct{}
	// gate keeps senders waiting.
	gate, paused, closing bool
	tableBytes            int
	final                 []Stats
	clock
	audience
}

func (s *Site) start(ctx context.Context, specs []Spec) (*Engine, error) {
	p, err := s.plan(specs)
	if err != nil {
		return nil, err
	}
	signal := func() chan struct{} { return make(chan struct{}, 1) }
	e := &Engine{
		plan: p, site: s, born: time.Now(), gone: make(chan struct{}), memory: make([]gpu.Memory, layout.Args),
		editing: signal(), transferring: signal(), crowded: signal(), eventful: signal(),
		audience: newAudience(p),
	}
	e.geometry.Seed, e.chains.turn = rand.Uint64(), signal()
	e.newRunners()
	compiles, err := s.adopt(e)
	if err != nil {
		return nil, err
	}
	e.life, e.end = context.WithCancelCause(s.life)
	if err = e.load(ctx, compiles); err == nil {
		err = e.allocate()
	}
	if err != nil {
		e.end(err)
		e.release()
		return nil, fmt.Errorf("ring %s: %w", e.name(), err)
	}
	for _, r := range e.runners {
		e.tasks.Go(func() { e.serve(r) })
	}
	e.tasks.Go(e.tend)
	e.tasks.Go(e.pump)
	s.ledger.enter(e)
	context.AfterFunc(e.life, e.release)
	return e, nil
}

func (e *Engine) name() string { return e.specs[0].Code.Name }

// err says why the engine has ended, or is nil.
func (e *Engine) err() error {
	if e.life.Err() == nil {
		return nil
	}
	return context.Cause(e.life)
}

func (e *Engine) load(ctx context.Context, compiles chan struct{}) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.life, cancel)()
	select {
	case compiles <- struct{}{}:
		defer func() { <-compiles }()
	case <-ctx.Done():
		return errors.Join(e.err(), fmt.Errorf("waiting for the compiler: %w", ctx.Err()))
	}
	code := gpu.RingCode{Name: e.name(), Fast: true}
	var handlers []*compiler.Ring
	var functions []linked.Ring
	for _, s := range e.specs {
		code.Fast = code.Fast && s.Code.Fast
		handlers, functions = append(handlers, s.Code), append(functions, linked.Ring{Handler: s.Linked, Handles: s.Code.Handles})
	}
	if e.site.driver.Info().Features.Has(gpu.Compiles) {
		dialect, err := program.DialectFor(e.site.driver.Info(), slices.ContainsFunc(handlers, (*compiler.Ring).Float64), false)
		if err != nil {
			return err
		}
		code.Source = compiler.EmitRings(dialect, e.shape, handlers)
	} else if !slices.ContainsFunc(e.specs, func(s Spec) bool { return s.Linked == nil }) {
		e.linked = linked.New(e.shape, functions)
		code.Linked = e.linked.Run
	}
	return e.site.guard(func() (err error) {
		e.module, err = e.site.driver.(gpu.RingDriver).LoadRing(ctx, code)
		return err
	})
}

// take gives an argument of the kernel new memory.
func (e *Engine) take(arg, size int) error {
	kind := gpu.Device
	if arg == layout.MappedArg && e.mode == gpu.RingPerBatch {
		kind = gpu.Pinned
	} else if arg == layout.MappedArg {
		kind = gpu.Mapped
	}
	block, memory, err := e.alloc(size, kind)
	if block != nil {
		e.blocks[arg], e.memory[arg] = block, memory
	}
	return err
}

// alloc returns memory that goes back when its block is released.
func (e *Engine) alloc(size int, kind gpu.Kind) (*pool.Block, gpu.Memory, error) {
	block, err := e.site.pool.For(nil).Alloc(pool.Request{Size: size, Kind: kind, Once: true})
	if err != nil {
		return nil, nil, err
	}
	memory, err := block.Acquire(nil)
	if err != nil {
		return nil, nil, errors.Join(err, block.Free())
	}
	return block, memory, block.Free()
}

// drop releases an argument's memory. Unused arguments stand for work memory.
func (e *Engine) drop(arg int) {
	if e.blocks[arg] != nil {
		e.blocks[arg].Release()
	}
	e.blocks[arg], e.memory[arg] = nil, e.memory[layout.WorkArg]
}

func (e *Engine) write(arg int, offset uint64, data []byte) error {
	return e.site.guard(func() error { return e.memory[arg].Write(int(offset), data) })
}

func (e *Engine) read(arg int, offset uint64, data []byte) error {
	return e.site.guard(func() error { return e.memory[arg].Read(int(offset), data) })
}

func (e *Engine) writeGeometry() error {
	return e.write(layout.WorkArg, 0, layout.BytesOf(&e.geometry))
}

func (e *Engine) allocate() error {
	g := &e.geometry
	if err := e.take(layout.WorkArg, e.workBytes); err != nil {
		return err
	}
	for arg := layout.OldArg; arg < layout.Args; arg++ {
		e.drop(arg)
	}
	e.tableBytes = e.placeTables(&g.Tables)
	if err := e.take(layout.TableArg, e.tableBytes); err != nil {
		return err
	}
	for i, b := range e.buffers {
		g.Buffers[i] = layout.Buffer{Offset: uint64(b.Offset), Len: int64(b.Len)}
		if err := e.bind(layout.BoundArg+i, b); err != nil {
			return fmt.Errorf("a bound buffer: %w", err)
		}
	}
	if err := e.take(layout.MappedArg, e.mappedBytes); err != nil {
		return err
	}
	e.mapped = e.memory[layout.MappedArg].Bytes()
	e.control = layout.At[layout.Control](e.mapped, 0)
	first := layout.Lane{Tally: layout.Report{Head: firstPosition, EventTail: firstPosition}, Seen: layout.Door{Tail: firstPosition, EventHead: firstPosition}}
	for i := range e.lanes {
		e.lanes[i].attach(e, i, first.Tally)
	}
	e.timed = slices.ContainsFunc(e.specs, func(s Spec) bool { return s.IdleExpiry > 0 })
	return errors.Join(e.writeGeometry(), e.write(layout.WorkArg, g.LaneStates, slices.Repeat(layout.BytesOf(&first), len(e.lanes))))
}

// bind keeps a buffer from being freed under the kernel, or copies a host slice.
func (e *Engine) bind(arg int, b pool.Region) error {
	if b.Block == nil {
		if err := e.take(arg, b.Bytes); err != nil {
			return err
		}
		return e.write(arg, 0, b.Host)
	}
	memory, err := b.Block.Acquire(e.site.pool)
	if err == nil {
		e.blocks[arg], e.memory[arg] = b.Block, memory
	}
	return err
}

// release waits for whoever uses an ended engine's memory, and frees it.
func (e *Engine) release() {
	e.tasks.Wait()
	e.chains.turn <- struct{}{}
	e.editing <- struct{}{}
	e.awaitParked()
	e.mu.Lock()
	for i := range e.specs {
		e.final = append(e.final, e.count(i))
	}
	if e.sweeper != nil {
		e.sweeper.Stop()
	}
	e.mapped = nil
	e.mu.Unlock()
	e.dropChains()
	for arg := range e.blocks {
		e.drop(arg)
	}
	if e.module != nil {
		if err := e.site.guard(e.module.Close); err != nil {
			e.site.log.Warn("ring did not close cleanly", "ring", e.name(), "error", err)
		}
	}
	e.site.forget(e)
	close(e.gone)
}
