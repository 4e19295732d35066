package emit

import (
	_ "embed" // for the preludes
	"fmt"
	"slices"
	"strings"

	"github.com/granary/granary/internal/compiler/abi"
	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/opt"
)

var (
	//go:embed gpu/opencl.h
	openclPrelude string
	//go:embed gpu/cuda.h
	cudaPrelude string
	//go:embed gpu/hip.h
	hipPrelude string
	//go:embed gpu/common.h
	gpuCommon string
	//go:embed gpu/kernel.h
	gpuKernel string
)

var gpuQueries = map[ir.Op]string{
	ir.Size: "G.size.%c", ir.Local: "LOCAL_%c", ir.Group: "GROUP_OF(%c)",
	ir.LocalIndex: "LOCAL_INDEX", ir.GroupLen: "GROUP_LEN",
}

var (
	opencl = &dialect{prelude: openclPrelude + "\n" + gpuCommon, constant: "__constant", queries: gpuQueries, hardware: true}
	cuda   = &dialect{prelude: cudaPrelude + "\n" + gpuCommon, constant: "static __device__ const", queries: gpuQueries, hardware: true}
)

// Launch describes a kernel's entry on a GPU.
type Launch struct {
	Program *ir.Program
	// Slices has the region of each slice parameter, in order.
	Slices          []*ir.Region
	ArgBytes        int
	Groups, Relaxed bool
}

// Fenced reports whether the kernel's atomics must order its other accesses.
func (l Launch) Fenced() bool { return !l.Relaxed && publishes(l.Program) }

// OpenCL returns a kernel in OpenCL C 1.2 or later, with the calling convention of abi.GPUEntry.
func OpenCL(l Launch) string { return gpu(opencl, l) }

// CUDA returns a kernel in CUDA C, with the calling convention of abi.GPUEntry.
func CUDA(l Launch) string { return gpu(cuda, l) }

// HIP returns a kernel or a ring that is in CUDA C, in the form for AMD's cards.
func HIP(source string) string { return hipPrelude + "\n" + source }

func gpu(d *dialect, l Launch) string {
	program := l.Program
	converged := ir.Contains(program.Body, isBarrier)
	if converged {
		program = opt.Converge(program)
	}
	tables := map[*ir.Region]bool{}
	p := &gpuPrinter{printer: newPrinter(d, program, opt.Alone, tables)}
	parameters := p.parameters(l)
	p.place(program)
	p.depth = 1
	if d == cuda && !l.Groups {
		p.unrolled(program.Body)
	}
	head := "EACH_ITEM"
	if p.hoists = converged && d == opencl; p.hoists {
		head += " PHASES"
	}
	p.nested(head, func() { p.statements(program.Body) })
	if p.hoists {
		p.line("END_PHASES")
	}

	var out strings.Builder
	g := program.Group
	fmt.Fprintf(&out, "#define GROUPS %d\n#define CONVERGED %d\n#define FENCED %d\n", bit(l.Groups), bit(converged), bit(l.Fenced()))
	fmt.Fprintf(&out, "#define GROUP_x %d\n#define GROUP_y %d\n#define GROUP_z %d\n#define POLL_STEPS %d\n#define UNROLL %d\n#define STRIDE %d\n", g[0], g[1], g[2], abi.PollSteps, abi.Unroll, abi.Stride)
	fmt.Fprintf(&out, "\n%s\n%s\n%s%s", d.prelude, gpuKernel, p.spaces.String(), gpuAtomics(program))
	printTables(&out, d, tables)
	fmt.Fprintf(&out, "\nKERNEL %s(%s) {\n\tBEGIN;\n\t%s\n%s}\n", abi.GPUEntry, parameters, strings.Join(p.top, "\n\t"), p.out)
	return out.String()
}

func isBarrier(in *ir.Instr) bool { return in.Op.IsCollective() }

func mayMeet(in *ir.Instr) bool {
	return isBarrier(in) || in.Op == ir.Poll && in.Bits == opt.Together
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}

type gpuPrinter struct {
	*printer
	// spaces defines SPACE_name, the address space of each region, for AT.
	spaces strings.Builder
}

func (p *gpuPrinter) inSpace(name, space string) {
	fmt.Fprintf(&p.spaces, "#define SPACE_%s %s\n", name, space)
}

func (p *gpuPrinter) parameters(l Launch) string {
	list := "const grid G, GLOBAL control *C, GLOBAL i32 *claim, "
	if l.ArgBytes <= abi.InlineArgBytes {
		list += "const IN_PLACE arguments block"
		fmt.Fprintf(&p.spaces, "typedef struct { char bytes[%d]; } __attribute__((aligned(8))) arguments;\n#define ARGS block.bytes\n", max(8, l.ArgBytes))
		p.inSpace("ARGS", "PRIVATE")
	} else {
		list += "GLOBAL char *ARGS"
		p.inSpace("ARGS", "GLOBAL")
	}
	for _, r := range l.Slices {
		name, _ := p.name(r, "m")
		list += ", GLOBAL char *" + name
		p.inSpace(name, "GLOBAL")
		p.declare("%s += AT(i64, ARGS, %d);", name, r.Offset)
	}
	return list
}

// place declares the regions that are not parameters.
func (p *gpuPrinter) place(program *ir.Program) {
	placed := map[*ir.Region]bool{nil: true}
	for in := range ir.All(program.Body) {
		r := in.Region
		if placed[r] {
			continue
		}
		placed[r] = true
		switch r.Space {
		case ir.Table:
			p.inSpace(p.region(r), "CONSTANT")
		case ir.Private:
			p.inSpace(p.region(r), "PRIVATE")
		case ir.Shared:
			name, _ := p.name(r, "m")
			p.declare("SHARED u64 %s[%d] __attribute__((aligned(16)));", name, max(1, (r.Size+7)/8))
			p.inSpace(name, "LOCAL")
		}
	}
}

func (p *gpuPrinter) statements(body []*ir.Instr) {
	for _, in := range body {
		if in.Op == ir.Loop && p.hoists && ir.Contains(in.Body, mayMeet) && !slices.ContainsFunc(in.Body, isBarrier) {
			p.statement(in, func(body []*ir.Instr) {
				p.line("EVERY_TRIP();")
				p.statements(body)
			})
			continue
		}
		if in.Op != ir.Poll || in.Type == ir.Void {
			p.statement(in, p.statements)
			continue
		}
		name, _ := p.name(in, "v")
		p.declare("bool %s;", name)
		p.line("%s = 0;", name)
		p.line("%s(%s);", map[bool]string{true: "POLL_TOGETHER", false: "POLL_ALONE"}[in.Bits == opt.Together], name)
	}
}

// gpuAtomics defines the atomics of each type that p uses them on.
func gpuAtomics(p *ir.Program) string {
	var lines strings.Builder
	seen := map[ir.Type]bool{}
	for in := range ir.All(p.Body) {
		if t := in.Type; in.Op == ir.Atomic && !seen[t] {
			seen[t] = true
			fmt.Fprintf(&lines, "EACH_SPACE(%s_ATOMICS, %s, %s)\n", map[bool]string{true: "FLOAT", false: "INTEGER"}[t.IsFloat()], t, t.Unsigned())
		}
	}
	return lines.String()
}

// publishes reports whether one work-item might hand data to another, or to the host, by way of an
// atomic. Only then do atomics need fences, which are slow on a GPU. It takes one that follows an access
// to memory which some work-item writes, and one whose result is used.
func publishes(p *ir.Program) bool {
	isAtomic := func(in *ir.Instr) bool { return in.Op == ir.Atomic }
	unused, written := opt.Unused(p), map[*ir.Region]bool{}
	heeded, follows, touched := false, false, false
	for in := range ir.All(p.Body) {
		if in.Op == ir.Store || isAtomic(in) {
			written[in.Region] = in.Region.Space == ir.Param || in.Region.Space == ir.Shared
		}
	}
	for in := range ir.All(p.Body) {
		switch {
		case isAtomic(in) && (in.Bits == ir.AtomicStore || in.Bits == ir.AtomicSwap):
			return true
		case isAtomic(in):
			heeded, follows, touched = heeded || !unused[in], follows || touched, true
		case in.Op == ir.Loop:
			follows = follows || ir.Contains(in.Body, isAtomic)
		case in.Op == ir.Load || in.Op == ir.Store:
			touched = touched || written[in.Region]
		}
	}
	return heeded && follows
}
