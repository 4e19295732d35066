package interp

import (
	"fmt"

	"github.com/granary/granary/internal/compiler/ir"
)

// Steps that stand for the IR's nesting. An If jumps when its condition is false.
const (
	opJump ir.Op = 255 - iota
	opEnd
)

// A listing is a program laid flat, so that a work-item is a coroutine with no
// stack: a place in the code, and its registers.
type listing struct {
	code []step
	// registers has the values that are the same for the whole launch.
	registers []uint64
	queries   []query
	// privateAt places the private regions in a work-item's privateBytes.
	privateAt    map[*ir.Region]int
	privateBytes int
	// grains has the size of the smallest access to each region.
	grains  map[*ir.Region]int
	atomics bool
}

type step struct {
	op      ir.Op
	t, from ir.Type
	// result and args are registers; register 0 stands for those not used.
	result int32
	args   [3]int32
	target int32
	in     *ir.Instr
}

// A query is a leaf whose value depends on the work-item.
type query struct {
	op        ir.Op
	dimension uint64
	register  int32
}

type assembler struct {
	listing
	size   [3]int
	block  []byte
	places map[any]int32 // the register of each *ir.Instr and *ir.Var
	breaks map[*ir.Label][]int
	err    error
}

func assemble(p *ir.Program, size [3]int, block []byte) (*listing, error) {
	a := &assembler{
		listing: listing{registers: []uint64{0}, privateAt: map[*ir.Region]int{}, grains: map[*ir.Region]int{}},
		size:    size, block: block, places: map[any]int32{}, breaks: map[*ir.Label][]int{},
	}
	a.body(p.Body)
	a.add(step{op: opEnd})
	return &a.listing, a.err
}

func (a *assembler) add(s step) int {
	a.code = append(a.code, s)
	return len(a.code) - 1
}

// land makes a jump go to the next step that is added.
func (a *assembler) land(jump int) { a.code[jump].target = int32(len(a.code)) }

func (a *assembler) register(thing any) int32 {
	r, ok := a.places[thing]
	if !ok {
		r = int32(len(a.registers))
		a.places[thing], a.registers = r, append(a.registers, 0)
		if in, ok := thing.(*ir.Instr); ok && in.Op.IsLeaf() {
			a.leaf(in, r)
		}
	}
	return r
}

func (a *assembler) leaf(in *ir.Instr, r int32) {
	switch in.Op {
	case ir.Const:
		a.registers[r] = in.Bits
	case ir.Arg:
		a.registers[r] = in.Type.Read(a.block[in.Bits:])
	case ir.Size:
		a.registers[r] = uint64(a.size[in.Bits])
	case ir.Global, ir.Local, ir.Group, ir.LocalIndex, ir.GroupLen:
		a.queries = append(a.queries, query{in.Op, in.Bits, r})
	default:
		a.refuse(in)
	}
}

func (a *assembler) refuse(in *ir.Instr) {
	a.err = fmt.Errorf("the interpreter has no operation %s, which is a bug in Granary", in.Op)
}

func (a *assembler) body(body []*ir.Instr) {
	for _, in := range body {
		s := step{op: in.Op, t: in.Type, result: a.register(in), in: in}
		for i, arg := range in.Args[:min(len(in.Args), len(s.args))] {
			s.args[i], s.from = a.register(arg), in.Args[0].Type
		}
		switch in.Op {
		case ir.If:
			skip := a.add(s)
			a.body(in.Body)
			if len(in.Else) > 0 {
				over := a.add(step{op: opJump})
				a.land(skip)
				a.body(in.Else)
				skip = over
			}
			a.land(skip)
		case ir.Block, ir.Loop:
			a.labelled(in)
		case ir.Break:
			a.breaks[in.Label] = append(a.breaks[in.Label], a.add(step{op: opJump}))
		case ir.Get:
			s.op, s.args[0] = ir.Set, a.register(in.Var)
			a.add(s)
		case ir.Set:
			s.result = a.register(in.Var)
			a.add(s)
		case ir.Counter:
			s.op = ir.Set
			a.add(s)
		case ir.Load, ir.Store, ir.Atomic:
			a.access(s)
		case ir.Check, ir.Barrier, ir.Clear, ir.Shuffle, ir.Ballot:
			a.add(s)
		case ir.Poll: // every jump polls
		default:
			if !in.Op.IsArithmetic() {
				a.refuse(in)
			}
			a.add(s)
		}
	}
}

func (a *assembler) labelled(in *ir.Instr) {
	top := len(a.code)
	a.body(in.Body)
	if in.Op == ir.Loop {
		a.add(step{op: opJump, target: int32(top)})
	}
	for _, jump := range a.breaks[in.Label] {
		a.land(jump)
	}
	delete(a.breaks, in.Label)
}

func (a *assembler) access(s step) {
	r := s.in.Region
	if s.op == ir.Store {
		s.t = s.in.Args[1].Type
	}
	if _, placed := a.privateAt[r]; r.Space == ir.Private && !placed {
		a.privateAt[r] = a.privateBytes
		a.privateBytes += int(r.Size)
	}
	if size := int(s.t.Size()); a.grains[r] == 0 || size < a.grains[r] {
		a.grains[r] = size
	}
	a.atomics = a.atomics || s.op == ir.Atomic
	a.add(s)
}
