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
	item  [3]*ir.Var

	// status is not abi.Done in the work-item that has the claim, and fault has a failed check's site and operands.
	status *ir.Var
	fault  [3]*ir.Var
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
	if ir.Contains(p.Body, func(in *ir.Instr) bool { return in.Op.IsCollective() }) {
		k.alive = &ir.Var{Type: ir.Bool}
		p = opt.ConvergeAmong(p, k.alive)
	}
	k.shader = newShader(p)
	k.special, k.fenced = k.rewrite, l.Fenced()
	k.polled = ir.Contains(p.Body, func(in *ir.Instr) bool { return in.Op == ir.Poll })
	k.bind(l, p)
	k.status = k.variable(k.u32(uint64(abi.Done)))
	for i := range k.fault {
		k.fault[i] = k.variable(k.Int(0))
	}
	k.together = k.counter()
	present := k.locate(l)
	k.Construct(ir.Block, func(end *ir.Label) {
		if k.end = end; k.alive != nil {
			k.Set(k.alive, present)
		} else {
			k.If(k.Do(ir.Not, present), func() { k.Break(end) }, nil)
		}
		if l.Groups {
			k.run(p)
			return
		}
		k.Loop(own, func(*ir.Label) {
			k.run(p)
			k.advance()
		})
	})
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
		k.item[axis] = k.variable(k.Do(ir.Add, first, k.Convert(ir.I64, index)))
		set(ir.Size, axis, k.grid(unsafe.Offsetof(grid.Size), axis))
		if l.Groups {
			set(ir.Local, axis, local[axis])
			set(ir.Group, axis, k.Do(ir.Div, k.Convert(ir.U64, k.Do(ir.Add, first, k.Convert(ir.I64, start))), k.Const(ir.U64, uint64(group[axis]))))
		} else {
			present = k.Do(ir.And, present, k.Do(ir.Lt, index, k.Convert(ir.U32, k.Do(ir.Sub, k.grid(unsafe.Offsetof(grid.End), axis), first))))
		}
	}
	return present
}

func (k *kernel) run(p *ir.Program) {
	for axis, v := range k.item {
		k.leaves[leaf{ir.Global, ir.I64, uint64(axis)}] = k.Get(v)
	}
	k.alone = k.counter()
	k.Body(p.Body)
}

// advance ends the thread or, in a serial launch, takes it to the next work-item.
func (k *kernel) advance() {
	var grid abi.Grid
	var carry func(axis int)
	carry = func(axis int) {
		if axis == len(k.item) {
			k.Break(k.end)
			return
		}
		next := k.Do(ir.Add, k.Get(k.item[axis]), k.Int(1))
		k.If(k.Do(ir.Lt, next, k.grid(unsafe.Offsetof(grid.End), axis)), func() { k.Set(k.item[axis], next) }, func() {
			k.Set(k.item[axis], k.grid(unsafe.Offsetof(grid.First), axis))
			carry(axis + 1)
		})
	}
	k.If(k.Do(ir.Not, k.switched(Serial)), func() { k.Break(k.end) }, nil)
	carry(0)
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
