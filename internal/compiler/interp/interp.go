// Package interp runs a kernel's IR on the host, with no C compiler, and can
// watch it for races.
//
// It shares the front end with the compiled devices and nothing after it: no
// hoisted checks, lanes or emitted C. Groups run one after another in index
// order, and so do a group's work-items from one barrier to the next.
package interp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/printing"
	"github.com/granary/granary/internal/launch/workitem"
)

// MaxItems bounds the work-items of a launch, so that an access names its own in 32 bits.
const MaxItems = math.MaxInt32

// ErrTooLarge means that a launch is past Options.MaxSteps or a limit of the
// interpreter.
var ErrTooLarge = errors.New("launch too large to interpret")

// Options say what to watch.
type Options struct {
	// Races ends the run with a *Race at the first one.
	Races bool
	// Traffic counts the bytes touched.
	Traffic bool
	// Flush takes denormal operands and results of arithmetic for zero, as some devices do.
	Flush bool
	// MaxSteps, unless 0, bounds the instructions of all work-items together.
	MaxSteps int64
	// Output takes what the kernel prints; nil means the standard error.
	Output io.Writer
}

// Traffic counts the bytes of the slices that a launch touched, each byte once.
type Traffic struct {
	OnlyRead, OnlyWritten, Updated int64
}

// A machine is one launch.
type machine struct {
	*listing
	ctx      context.Context
	size     [3]int
	memories []memory // by Region.ID
	shared   []*memory
	arenas   []*arena
	log      []byte // of a kernel that prints
	relaxed  bool   // if its atomics order nothing
	eval     func(op ir.Op, t, from ir.Type, a, b, c uint64) uint64
	order    *order // nil unless races are watched

	steps, nextLook, maxSteps int64
}

// Run runs k over a range. args holds, for each of k.Params, the value or the
// slice's elements in Go's layout; slices are written in place and may overlap.
// A failed check is a *gpu.Fault, as from a driver.
func Run(ctx context.Context, k *compiler.Kernel, size [3]int, args [][]byte, o Options) (Traffic, error) {
	if err := ctx.Err(); err != nil || min(size[0], size[1], size[2]) == 0 {
		return Traffic{}, err
	}
	limit := int64(MaxItems)
	if o.MaxSteps > 0 {
		limit = min(limit, o.MaxSteps)
	}
	if items := int64(size[0] * size[1] * size[2]); items > limit {
		return Traffic{}, fmt.Errorf("%w: it has %d work-items and the limit is %d; use a smaller range", ErrTooLarge, items, limit)
	}
	block := argumentBlock(k, args)
	l, err := assemble(k.Program(), size, block)
	if err != nil {
		return Traffic{}, err
	}
	m := &machine{listing: l, ctx: ctx, size: size, maxSteps: o.MaxSteps, eval: ir.Eval}
	if o.Flush {
		m.eval = ir.EvalFlushed
	}
	if o.Races {
		m.order = newOrder(l.atomics)
	}
	if k.Prints != nil {
		m.log = make([]byte, printing.Words*printing.Word)
		defer printing.Write(o.Output, k.Name, k.Prints, m.log)
	}
	m.mapMemory(k, block, args, o)
	shape := [3]int{1, 1, 1}
	if k.UsesGroups {
		shape = k.Group
	}
	if err := m.runGroups(shape); err != nil {
		if r, ok := errors.AsType[*Race](err); ok {
			r.Kernel = k.Name
		}
		return Traffic{}, err
	}
	return m.traffic(), nil
}

func argumentBlock(k *compiler.Kernel, args [][]byte) []byte {
	block := make([]byte, k.ArgBytes)
	for i, p := range k.Params {
		if p.Slice {
			ir.I64.Write(block[p.Offset+8:], uint64(len(args[i])/max(1, p.Size)))
		} else {
			copy(block[p.Offset:], args[i])
		}
	}
	return block
}

func (m *machine) runGroups(shape [3]int) error {
	items := make([]item, min(shape[0], m.size[0])*min(shape[1], m.size[1])*min(shape[2], m.size[2]))
	for i := range items {
		items[i].registers = append([]uint64(nil), m.registers...)
		items[i].private = make([]byte, m.privateBytes)
	}
	groups := workitem.Groups(m.size, shape)
	var g [3]int
	for g[2] = range groups[2] {
		for g[1] = range groups[1] {
			for g[0] = range groups[0] {
				if err := m.runGroup(m.form(items, g, shape)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// form readies the work-items of a group, which is smaller at the range's edge.
func (m *machine) form(items []item, group, shape [3]int) []item {
	var extent, local [3]int
	for d := range extent {
		extent[d] = min(shape[d], m.size[d]-group[d]*shape[d])
	}
	items = items[:extent[0]*extent[1]*extent[2]]
	for i := range items {
		it := &items[i]
		if local = [3]int{i, 0, 0}; i >= extent[0] {
			local = workitem.Unflatten(i, extent)
		}
		for d := range local {
			it.global[d] = group[d]*shape[d] + local[d]
		}
		it.next, it.clock = 0, clock{}
		it.id = uint32((it.global[2]*m.size[1]+it.global[1])*m.size[0] + it.global[0])
		for _, q := range m.queries {
			value := len(items)
			switch q.op {
			case ir.Global:
				value = it.global[q.dimension]
			case ir.Local:
				value = local[q.dimension]
			case ir.Group:
				value = group[q.dimension]
			case ir.LocalIndex:
				value = i
			}
			it.registers[q.register] = uint64(value)
		}
	}
	return items
}

func (m *machine) runGroup(items []item) error {
	if m.order != nil {
		m.order.startGroup()
		for _, mem := range m.shared { // each group has its own
			mem.clear()
		}
	}
	for {
		for i := range items {
			if err := m.resume(&items[i]); err != nil {
				return err
			}
			if items[i].next != items[0].next {
				return fmt.Errorf("work-items %v and %v parted at a barrier, which is a bug in Granary's compiler", items[0].global, items[i].global)
			}
		}
		last := &m.code[items[0].next-1]
		switch last.op {
		case opEnd:
			return nil
		case ir.Shuffle, ir.Ballot:
			for subgroup := range slices.Chunk(items, ir.SubgroupSize) {
				exchange(subgroup, last)
			}
			continue
		case ir.Clear:
			m.memories[last.in.Region.ID].clear()
		}
		if m.order != nil {
			m.order.barrier(items)
		}
	}
}

// exchange makes a Shuffle or a Ballot.
func exchange(subgroup []item, s *step) {
	var votes uint64
	for i := range subgroup {
		votes |= subgroup[i].registers[s.args[0]] & 1 << i
	}
	for i := range subgroup {
		switch r := subgroup[i].registers; {
		case s.op == ir.Ballot:
			r[s.result] = votes
		case r[s.args[1]]%ir.SubgroupSize < uint64(len(subgroup)):
			r[s.result] = subgroup[r[s.args[1]]%ir.SubgroupSize].registers[s.args[0]]
		default:
			r[s.result] = 0xa5a5a5a5 // it would show if it were used
		}
	}
}

// look runs every lookEvery steps.
func (m *machine) look() error {
	const lookEvery = 1 << 14
	m.nextLook = m.steps + lookEvery
	if m.maxSteps > 0 && m.steps > m.maxSteps {
		return fmt.Errorf("%w: it takes more than %d steps", ErrTooLarge, m.maxSteps)
	}
	if m.order != nil && m.order.full() {
		return fmt.Errorf("%w: it has too many atomic operations or barriers to check for races; use a smaller range", ErrTooLarge)
	}
	return m.ctx.Err()
}
