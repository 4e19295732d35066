package spirv

import (
	"cmp"
	"unsafe"

	"github.com/granary/granary/internal/compiler/abi"
	"github.com/granary/granary/internal/compiler/emit"
	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/opt"
)

// defaultThreads is the largest work-group that every device has.
const defaultThreads = 128

// Where the parameters of abi.GPUEntry lie.
const (
	gridAt    = unsafe.Sizeof(abi.Root{})
	controlAt = gridAt + unsafe.Sizeof(abi.Grid{})
	claimAt   = controlAt + 8
	blockAt   = claimAt + 8
)

// A kernel is the shader of a launch.
type kernel struct {
	*shader
	threads int
	// thread is the index in the hardware's work-group, whether or not that has a work-item.
	thread *ir.Instr
	// alive is nil unless the program is converged. Otherwise a work-item that ends early breaks to end.
	alive *ir.Var
	end   *ir.Label
	// index has the work-item, counted from abi.Grid.First, and extent how far that goes. The thread has those before last along x.
	index  [3]*ir.Var
	extent [3]*ir.Instr
	last   *ir.Instr

	// status is not abi.Done in the work-item that has the claim. A failed check's site is in its bits from siteShift up.
	status   *ir.Var
	operands [2]*ir.Var
	// gathered has, for each Check, those that it stands for: none, or itself and some before it.
	gathered map[*ir.Instr][]*ir.Instr
	// polled is set if any work-item may wait to hear of another's fault.
	polled          bool
	alone, together counter
	verdict         *ir.Region
}

// Kernel returns a module with the calling convention of abi.GPUEntry. Unless
// the kernel uses groups, threads is the size of a work-group, or 0 for the usual one.
func Kernel(l emit.Launch, threads int) string {
	p, k := l.Program, &kernel{threads: cmp.Or(threads, defaultThreads)}
	if l.Groups {
		k.threads = p.Group[0] * p.Group[1] * p.Group[2]
	}
	if k.threads == 1 { // in which a driver would see through Spread
		k.threads = 2
	}
	if ir.Contains(p.Body, func(in *ir.Instr) bool { return in.Op.IsCollective() }) {
		k.alive = &ir.Var{Type: ir.Bool}
		p = opt.ConvergeAmong(p, k.alive)
	} else {
		p = k.gatherChecks(p)
	}
	k.shader = newShader(p)
	k.special, k.fenced = k.rewrite, l.Fenced()
	k.polled = ir.Contains(p.Body, func(in *ir.Instr) bool { return in.Op == ir.Poll })
	k.bind(l, p)
	k.status = k.variable(k.u32(uint64(abi.Done)))
	for i := range k.operands {
		k.operands[i] = k.variable(k.Int(0))
	}
	k.together = k.counter()
	present := k.locate(l)
	if k.alive != nil {
		k.Set(k.alive, present)
		k.run(p)
	} else {
		k.If(present, func() {
			k.Loop(own, func(end *ir.Label) {
				k.end = end
				if k.run(p); l.Groups {
					k.Break(end)
				} else {
					k.advance()
				}
			})
		}, nil)
	}
	k.report()
	return translate(k.shader, k.threads)
}

func (k *kernel) grid(field uintptr, axis int) *ir.Instr {
	return k.fromRoot(ir.I64, gridAt+field+8*uintptr(axis))
}

// bind finds the arguments.
func (k *kernel) bind(l emit.Launch, p *ir.Program) {
	block, next := k.at(k.root, blockAt), blockAt+uintptr(max(8, l.ArgBytes))
	if l.ArgBytes > abi.InlineArgBytes {
		block, next = k.fromRoot(ir.I64, blockAt), blockAt+8
	}
	k.readArguments(p, block)
	read, written := map[*ir.Region]bool{}, map[*ir.Region]bool{}
	for in := range ir.All(p.Body) {
		read[in.Region] = read[in.Region] || in.Op != ir.Store
		written[in.Region] = written[in.Region] || in.Op != ir.Load
	}
	for i, r := range l.Slices {
		in := k.plain
		if k.fenced || k.alive != nil && read[r] && written[r] {
			in = k.coherent
		}
		if read[r] || written[r] {
			k.put(r, in, k.Do(ir.Add, k.fromRoot(ir.I64, next+8*uintptr(i)), k.load(k.fixed, ir.I64, k.at(block, uintptr(r.Offset)))))
		}
	}
}

// locate works out the thread's work-item, and returns whether it has one. A
// thread that has none gets the group's first, so that it may follow the others.
func (k *kernel) locate(l emit.Launch) (present *ir.Instr) {
	var root abi.Root
	var grid abi.Grid
	var shape, local [3]*ir.Instr
	for axis := range shape {
		shape[axis] = k.fromRoot(ir.U32, unsafe.Offsetof(root.Group)+4*uintptr(axis))
	}
	k.thread = k.Convert(ir.U32, k.Leaf(ir.LocalIndex, ir.I64, 0))
	count := k.Do(ir.Mul, k.Do(ir.Mul, shape[0], shape[1]), shape[2])
	present = k.Do(ir.Lt, k.thread, count)
	rest := k.thread
	if k.alive != nil {
		rest = k.Do(ir.Select, present, rest, k.u32(0))
	}
	set := func(op ir.Op, axis int, v *ir.Instr) { k.leaves[leaf{op, ir.I64, uint64(axis)}] = k.Convert(ir.I64, v) }
	set(ir.LocalIndex, 0, rest)
	set(ir.GroupLen, 0, count)
	group := l.Program.Group
	for axis := range local {
		local[axis] = rest
		if axis == 2 || l.Groups && group[2] == 1 && (axis == 1 || group[1] == 1) {
			rest = k.u32(0)
		} else {
			inverse := k.fromRoot(ir.U32, unsafe.Offsetof(root.Inverse)+4*uintptr(axis))
			rest = k.Do(ir.Shr, k.Do(ir.Mul, rest, inverse), k.u32(abi.InverseShift))
			local[axis] = k.Do(ir.Sub, local[axis], k.Do(ir.Mul, rest, shape[axis]))
		}
		first := k.grid(unsafe.Offsetof(grid.First), axis)
		start := k.Do(ir.Mul, k.Convert(ir.U32, k.Leaf(ir.Group, ir.I64, uint64(axis))), shape[axis])
		index := k.Do(ir.Add, start, local[axis])
		k.extent[axis] = k.Convert(ir.U32, k.Do(ir.Sub, k.grid(unsafe.Offsetof(grid.End), axis), first))
		if axis == 0 && !l.Groups {
			each, within := k.fromRoot(ir.U32, gridAt+unsafe.Offsetof(grid.Each)), k.Do(ir.And, index, k.u32(abi.Stride-1))
			index = k.Do(ir.Add, k.Do(ir.Mul, k.Do(ir.Sub, index, within), each), within)
			k.last = k.Do(ir.Min, k.extent[0], k.Do(ir.Add, index, k.Do(ir.Mul, each, k.u32(abi.Stride))))
		}
		k.index[axis] = k.variable(index)
		set(ir.Size, axis, k.grid(unsafe.Offsetof(grid.Size), axis))
		if l.Groups {
			set(ir.Local, axis, local[axis])
			set(ir.Group, axis, k.Do(ir.Div, k.Convert(ir.U64, k.Do(ir.Add, first, k.Convert(ir.I64, start))), k.Const(ir.U64, uint64(group[axis]))))
		} else {
			present = k.Do(ir.And, present, k.Do(ir.Lt, index, k.extent[axis]))
		}
	}
	return present
}

func (k *kernel) global(axis int) *ir.Instr {
	return k.Do(ir.Add, k.grid(unsafe.Offsetof(abi.Grid{}.First), axis), k.Convert(ir.I64, k.Get(k.index[axis])))
}

func (k *kernel) run(p *ir.Program) {
	for axis := range k.index {
		k.leaves[leaf{ir.Global, ir.I64, uint64(axis)}] = k.global(axis)
	}
	k.alone = k.counter()
	k.Body(p.Body)
}

// advance takes the thread to its next work-item, or ends it. In a serial launch it has them all.
func (k *kernel) advance() {
	step := func(axis int, by uint64, end *ir.Instr, past func()) {
		next := k.Do(ir.Add, k.Get(k.index[axis]), k.u32(by))
		k.Set(k.index[axis], next)
		k.If(k.Do(ir.Le, end, next), past, nil)
	}
	leave := func() { k.Break(k.end) }
	carry := func(axis int, past func()) {
		step(axis, 1, k.extent[axis], func() {
			k.Set(k.index[axis], k.u32(0))
			past()
		})
	}
	k.If(k.switched(Serial), func() { carry(0, func() { carry(1, func() { carry(2, leave) }) }) }, func() { step(0, abi.Stride, k.last, leave) })
}

func (k *kernel) rewrite(old *ir.Instr) (*ir.Instr, bool) {
	switch old.Op {
	case ir.Check:
		k.check(old)
	case ir.Poll:
		return k.poll(old), true
	case ir.Clear:
		k.clear(old.Region)
	default:
		return nil, false
	}
	return nil, true
}

func (k *kernel) barrier() { k.Emit(ir.Instr{Op: ir.Barrier, Site: own}) }

func (k *kernel) clear(r *ir.Region) {
	k.barrier()
	if cell := k.cells[r]; cell != ir.Void {
		offset := k.variable(k.Do(ir.Mul, k.Convert(ir.I64, k.thread), k.Int(cell.Size())))
		k.Loop(own, func(done *ir.Label) {
			at := k.Get(offset)
			k.If(k.Do(ir.Le, k.Int(r.Size), at), func() { k.Break(done) }, nil)
			k.store(r, at, k.Const(cell, 0))
			k.Set(offset, k.Do(ir.Add, at, k.Int(cell.Size()*int64(k.threads))))
		})
	}
	k.barrier()
}
