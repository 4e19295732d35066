package ring

import (
	"context"
	"errors"
	"fmt"
	"slices"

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

// A kernel is the rings' code on a device, with the memory of its arguments. It has
// no lock: launches read args and blocks, and they change only during an edit, as
// do the contents of device-only memory.
type kernel struct {
	*plan
	*device
	life   *life
	module gpu.RingModule
	linked *linked.Kernel // on device go
	args   []gpu.Memory
	blocks [layout.Args]*pool.Block
	// queues is the host's copy of those, or the only one.
	queues []byte
	// line is nil unless the device can see the host's writes while it runs.
	line      gpu.Memory
	lineBlock *pool.Block
}

// newKernel compiles and loads the code, and gives it its first memory.
func newKernel(ctx context.Context, p *plan, d *device, l *life) (*kernel, error) {
	k := &kernel{plan: p, device: d, life: l, args: make([]gpu.Memory, layout.Args)}
	err := k.load(ctx)
	if err == nil {
		err = k.allocate()
	}
	if err != nil {
		k.close()
		return nil, err
	}
	return k, nil
}

func (k *kernel) load(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(k.life.ctx, cancel)()
	select {
	case k.compiles <- struct{}{}:
		defer func() { <-k.compiles }()
	case <-ctx.Done():
		return errors.Join(k.life.Err(), fmt.Errorf("waiting for the compiler: %w", ctx.Err()))
	}
	code := gpu.RingCode{Name: k.name(), Fast: true}
	var handlers []*compiler.Ring
	var functions []linked.Ring
	for _, s := range k.specs {
		code.Fast = code.Fast && s.Code.Fast
		handlers, functions = append(handlers, s.Code), append(functions, linked.Ring{Handler: s.Linked, Handles: s.Code.Handles})
	}
	if k.driver.Info().Features.Has(gpu.Compiles) {
		dialect, err := program.DialectFor(k.driver.Info(), slices.ContainsFunc(handlers, (*compiler.Ring).Float64), false)
		if err != nil {
			return err
		}
		if err := VariablesOf(k.specs...).Check(); err != nil {
			return fmt.Errorf("ring %s: %w", k.name(), err)
		}
		code.Source = compiler.EmitRings(dialect, k.shape, handlers)
	} else if !slices.ContainsFunc(k.specs, func(s Spec) bool { return s.Linked == nil }) {
		k.linked = linked.New(k.shape, functions)
		code.Linked = k.linked.Run
	}
	return k.guard(func() (err error) {
		k.module, err = k.driver.(gpu.RingDriver).LoadRing(ctx, code)
		return err
	})
}

func (k *kernel) allocate() error {
	g := k.geometry
	if err := k.allocArg(layout.WorkArg, k.workBytes); err != nil {
		return err
	}
	for arg := layout.OldArg; arg < layout.Args; arg++ {
		k.freeArg(arg)
	}
	if err := k.allocArg(layout.TableArg, k.placeTables(&g.Tables)); err != nil {
		return err
	}
	for i, b := range k.buffers {
		if err := k.bind(layout.BoundArg+i, b); err != nil {
			return fmt.Errorf("a bound buffer: %w", err)
		}
	}
	if err := k.allocateQueues(); err != nil {
		return err
	}
	first := layout.Lane{Progress: firstReport}
	return errors.Join(k.writeGeometry(g), k.write(layout.WorkArg, g.LaneStates, slices.Repeat(layout.BytesOf(&first), int(g.Lanes))))
}

var firstReport = layout.Report{Head: firstPosition, EventTail: firstPosition}

func (k *kernel) allocateQueues() (err error) {
	g, s := &k.geometry, k.shape
	if err := k.allocArg(layout.QueuesArg, k.queuesBytes); err != nil {
		return err
	}
	if k.queues = k.args[layout.QueuesArg].Bytes(); s.Mail {
		k.queues = layout.Bytes(make([]uint64, k.queuesBytes/8))
	}
	for i := range int(g.Lanes) {
		*layout.At[layout.Positions](k.queues, int(g.Positions)+i*s.PositionsBytes()) = layout.Positions{Tail: firstPosition, EventHead: firstPosition}
		*layout.At[layout.Report](k.queues, int(g.Reports)+i*layout.SizeOf[layout.Report]()) = firstReport
	}
	if s.Mail {
		err = k.write(layout.QueuesArg, 0, k.queues[:g.Inputs])
	}
	if err == nil && k.mode == gpu.RingResident && s.HasLine() {
		k.lineBlock, k.line, err = k.alloc(8*(s.AnswerAt()+s.AnswerWords()), gpu.Mapped)
	}
	return err
}

// bind keeps a buffer from being freed under the kernel, or copies a host slice.
func (k *kernel) bind(arg int, b pool.Region) error {
	if b.Block == nil {
		if err := k.allocArg(arg, b.Bytes); err != nil {
			return err
		}
		return k.write(arg, 0, b.Host)
	}
	memory, err := b.Block.Acquire(k.pool)
	if err == nil {
		k.blocks[arg], k.args[arg] = b.Block, memory
	}
	return err
}

// allocArg gives an argument new memory.
func (k *kernel) allocArg(arg, size int) error {
	kind := gpu.Device
	if arg == layout.QueuesArg && !k.shape.Mail {
		kind = gpu.Mapped
	}
	block, memory, err := k.alloc(size, kind)
	if block != nil {
		k.blocks[arg], k.args[arg] = block, memory
	}
	return err
}

// allocRounds is allocArg for the rounds, which the grouping takes too.
func (k *kernel) allocRounds(size int) error {
	block, memory, err := k.allocShared(size, gpu.Device)
	if err == nil {
		k.blocks[layout.RoundsArg], k.args[layout.RoundsArg] = block, memory
	}
	return err
}

// freeArg releases an argument's memory. Unused arguments stand for work memory.
func (k *kernel) freeArg(arg int) {
	if k.blocks[arg] != nil {
		k.blocks[arg].Release()
	}
	k.blocks[arg], k.args[arg] = nil, k.args[layout.WorkArg]
}

// renewTable gives the table new memory, and makes what it had the old table, which
// the caller frees.
func (k *kernel) renewTable(size int) error {
	block, memory := k.blocks[layout.TableArg], k.args[layout.TableArg]
	err := k.allocArg(layout.TableArg, size)
	if err == nil {
		k.blocks[layout.OldArg], k.args[layout.OldArg] = block, memory
	}
	return err
}

func (k *kernel) write(arg int, offset uint64, data []byte) error {
	return k.guard(func() error { return k.args[arg].Write(int(offset), data) })
}

func (k *kernel) read(arg int, offset uint64, data []byte) error {
	return k.guard(func() error { return k.args[arg].Read(int(offset), data) })
}

func (k *kernel) writeGeometry(g layout.Geometry) error {
	return k.write(layout.WorkArg, 0, layout.BytesOf(&g))
}

func (k *kernel) launch(l *gpu.RingLaunch) {
	k.fail(k.guard(func() error { return k.module.Launch(l) }))
}

// fail ends the engine if there is an error of a launch or its mail, since its memory may then be anyhow.
func (k *kernel) fail(err error) {
	if err != nil {
		k.life.end(fmt.Errorf("%w: its kernel failed: %w", ErrClosed, err))
	}
}

func (k *kernel) close() {
	if rounds := k.blocks[layout.RoundsArg]; rounds != nil {
		_ = rounds.Free() // nobody else frees it, so this is the first time
	}
	for arg := range k.blocks {
		k.freeArg(arg)
	}
	if k.lineBlock != nil {
		k.lineBlock.Release()
	}
	if k.module == nil {
		return
	}
	if err := k.guard(k.module.Close); err != nil {
		k.log.Warn("ring did not close cleanly", "ring", k.name(), "error", err)
	}
}
