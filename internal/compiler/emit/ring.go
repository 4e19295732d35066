package emit

import (
	_ "embed" // for the primitives
	"fmt"
	"strings"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/opt"
	"github.com/granary/granary/internal/ring/layout"
)

// Each dialect defines the primitives that ring/cpu.h lists.
var (
	//go:embed ring/cpu.h
	cRingMacros string
	//go:embed ring/opencl.h
	openclRingMacros string
	//go:embed ring/cuda.h
	cudaRingMacros string
)

// RingCPU prints the kernel of some rings as C for the CPU. Its pointers need not be resolved.
func RingCPU(p *ir.Program) string { return ringText(c, c.prelude+"\n"+cRingMacros, p) }

// RingOpenCL is RingCPU in OpenCL C, where a work-item is a worker. outgoing is that of the layout.Shape.
func RingOpenCL(p *ir.Program, outgoing bool) string {
	return ringText(opencl, fmt.Sprintf("#define OUTGOING %d\n%s\n%s", bit(outgoing), opencl.prelude, openclRingMacros), p)
}

// RingCUDA is RingCPU in CUDA C.
func RingCUDA(p *ir.Program) string { return ringText(cuda, cuda.prelude+"\n"+cudaRingMacros, p) }

func ringText(d *dialect, prelude string, program *ir.Program) string {
	tables := map[*ir.Region]bool{}
	p := ringPrinter{newPrinter(d, program, opt.Alone, tables)}
	p.depth, p.addresses = 1, program.Regions
	var out, parameters strings.Builder
	for _, r := range program.Regions[:layout.Args] {
		name, _ := p.name(r, "m")
		parameters.WriteString("ref " + name + ", ")
	}
	for _, r := range program.Regions {
		if r.Space == ir.Shared {
			name, _ := p.name(r, "m")
			p.declare("SHARED u64 %s[%d];", name, (r.Size+7)/8)
		}
	}
	for in := range ir.All(program.Body) {
		for _, a := range in.Args {
			if a.Op == ir.Arg {
				p.names[a] = "task"
			}
		}
	}
	p.statements(program.Body)
	out.WriteString(prelude + "\n/* A Ref is its region's address. */\ntypedef GLOBAL char *address;\n#define ref address\n")
	printTables(&out, d, tables)
	fmt.Fprintf(&out, "\nRING_KERNEL(%su64 task) {\n\tconst i64 x = WORKER;\n\t%s\n%s}\n", &parameters, strings.Join(p.top, "\n\t"), p.out)
	return out.String()
}

// ringPrinter prints what only the kernel of rings has, and leaves the rest to printer.
type ringPrinter struct{ *printer }

func (p ringPrinter) statements(body []*ir.Instr) {
	for _, in := range body {
		name := primitive(in)
		if name == "" {
			p.statement(in, p.statements)
			continue
		}
		var args []string
		operands := in.Args
		if in.Op.IsAccess() {
			args, operands = []string{"&" + p.cell(in, cellType(in))}, operands[1:len(operands)-bit(in.Region == nil)]
		}
		for _, a := range operands {
			args = append(args, p.value(a))
		}
		call := fmt.Sprintf("%s(%s)", name, strings.Join(args, ", "))
		if in.Type == ir.Void || in.Op == ir.Atomic && in.Bits == ir.AtomicStore {
			p.line("%s;", call)
		} else {
			result, _ := p.name(in, "v")
			p.define(in.Type, result, call)
		}
	}
}

func cellType(access *ir.Instr) ir.Type {
	switch access.Op {
	case ir.Prefetch:
		return ir.U8
	case ir.Store:
		return access.Args[1].Type
	}
	return access.Type
}

// primitive returns the name of the macro that does in, or "".
func primitive(in *ir.Instr) string {
	switch {
	case in.Op == ir.Atomic:
		return strings.ToUpper(ir.AtomicName(in.Bits)) + "_DEVICE"
	case in.Op == ir.Load && in.Bits == ir.Relaxed:
		return "PEEK_DEVICE"
	case in.Op.IsAccess() && in.Bits == ir.Mapped:
		return strings.ToUpper(in.Op.String()) + "_MAPPED"
	case in.Op == ir.Rarely:
		return "UNLIKELY"
	case in.Op == ir.Prefetch, in.Op == ir.Pause, in.Op == ir.Vote:
		return strings.ToUpper(in.Op.String())
	}
	return ""
}
