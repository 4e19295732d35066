package emit

import (
	_ "embed" // for the text around the handlers
	"fmt"
	"strings"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/opt"
	"github.com/granary/granary/internal/ring/layout"
)

// All dialects share the text around the handlers: the table, and then either the lanes'
// loop with its nodes and queues, or a pass with its area. Each defines the macros that ring/cpu.h lists.
var (
	//go:embed ring/cpu.h
	cRingMacros string
	//go:embed ring/opencl.h
	openclRingMacros string
	//go:embed ring/cuda.h
	cudaRingMacros string
	//go:embed ring/table.h
	ringTable string
	//go:embed ring/area.h
	ringArea string
	//go:embed ring/pass.h
	ringPass string
	//go:embed ring/nodes.h
	ringNodes string
	//go:embed ring/queues.h
	ringQueues string
	//go:embed ring/loop.h
	ringLoop string
)

// RingCPU returns the kernel of some rings as C for the CPU.
func RingCPU(shape *layout.Shape, handlers []*ir.Handler) string {
	return ringText(c, c.prelude+"\n"+cRingMacros, shape, handlers)
}

// RingOpenCL returns the kernel of some rings in OpenCL C. A work-item
// is a worker.
func RingOpenCL(shape *layout.Shape, handlers []*ir.Handler) string {
	prelude := fmt.Sprintf("#define OUTGOING %du\n%s\n%s", bit(shape.Outgoing), opencl.prelude, openclRingMacros)
	return ringText(opencl, prelude, shape, handlers)
}

// RingCUDA is RingOpenCL in CUDA C.
func RingCUDA(shape *layout.Shape, handlers []*ir.Handler) string {
	return ringText(cuda, cuda.prelude+"\n"+cudaRingMacros, shape, handlers)
}

func ringText(d *dialect, prelude string, shape *layout.Shape, handlers []*ir.Handler) string {
	var out, calls strings.Builder
	outgoing, loop := ringNodes, ringQueues+"\n"+ringLoop
	if shape.Passes {
		outgoing, loop = ringArea, ringPass
	}
	out.WriteString(prelude + "\n" + shape.Declarations() + "\n" + ringTable + "\n" + outgoing)
	for i, h := range handlers {
		tables := map[*ir.Region]bool{}
		p := &handlerPrinter{printer: newPrinter(d, h.Program, opt.Alone, tables), Handler: h, shape: shape, ring: i}
		function := p.function()
		// Each handler numbers its tables from the start.
		for r := range h.Program.Regions {
			if tables[h.Program.Regions[r]] {
				fmt.Fprintf(&out, "\n#undef table%d\n#define table%[1]d ring%d_table%[1]d", r, i)
			}
		}
		printTables(&out, d, tables)
		out.WriteString(function)
		if i < len(handlers)-1 {
			fmt.Fprintf(&calls, "ring == %d ? handle%[1]d(T, state, key, message, reply) : ", i)
		}
	}
	fmt.Fprintf(&out, "\n#define HANDLE(T, ring, state, key, message, reply) (%shandle%d(T, state, key, message, reply))\n\n", &calls, len(handlers)-1)
	return out.String() + loop
}

// handlerPrinter prints what only a handler has, and leaves the rest to printer.
type handlerPrinter struct {
	*printer
	*ir.Handler
	shape    *layout.Shape
	ring     int
	undoable map[*ir.Instr]bool
}

func (p *handlerPrinter) function() string {
	p.depth, p.undoable = 1, opt.Undoable(p.Program, p.State)
	p.names[p.State], p.names[p.Message], p.names[p.Reply], p.names[p.Outgoing] = "state", "message", "reply", "T->work"
	p.names[p.Clock] = "PLACE(char, CLOCK, 0)"
	links := p.shape.Rings[p.ring].Links
	for i, h := range p.Handles {
		if h.Kind == ir.Buffer {
			p.names[h.Region] = fmt.Sprintf("T->bound[%d]", links[i])
		}
	}
	for in := range ir.All(p.Program.Body) {
		for _, a := range in.Args {
			if a.Op == ir.Arg {
				p.names[a] = fmt.Sprintf("T->G->Buffers[%d].Len", links[a.Bits/8])
			}
		}
	}
	p.body(p.Program.Body)
	return fmt.Sprintf("\nINLINE u32 handle%d(HANDLER_PARAMETERS) {\n\t%s\n%s\treturn STATUS_OK;\n}\n", p.ring, strings.Join(p.top, "\n\t"), p.out)
}

func (p *handlerPrinter) body(body []*ir.Instr) {
	for _, in := range body {
		switch {
		case in.Op == ir.Check:
			p.refuse("!"+p.value(in.Args[0]), "STATUS_FAULT", in.Site, p.value(in.Args[1]), p.value(in.Args[2]))
		case in.Op == ir.Poll && in.Site == nil:
			p.line("T->steps--;")
		case in.Op == ir.Poll:
			p.refuse("--T->steps < 0", "STATUS_BUDGET", in.Site, "0", "0")
		case in.Op == ir.Delete:
			p.line("T->deletes = 1;")
		case in.Op == ir.Send:
			p.send(in)
		case in.Op == ir.Load && in.Region == p.Key:
			name, _ := p.name(in, "v")
			p.line("const u64 %s = KEY_WORD(%d, key, %d);", name, p.ring, in.Args[0].Bits/8)
		case p.undoable[in]:
			p.line("save(T, %d, state, %s);", p.ring, p.value(in.Args[0]))
			p.store(in)
		default:
			p.statement(in, p.body)
		}
	}
}

func (p *handlerPrinter) refuse(condition, status string, site *ir.Site, a, b string) {
	p.line("if (UNLIKELY(%s)) REFUSE(%s, %d, %s, %s); /* line %d */", condition, status, site.ID, a, b, site.Pos.Line)
}

func (p *handlerPrinter) send(in *ir.Instr) {
	name, _ := p.name(in, "v")
	link, words := p.shape.Rings[p.ring].Links[in.Bits], in.Args
	if len(words) == 0 {
		p.line("const i64 %s = publication(T, %d, key, %d);", name, p.ring, link)
	} else {
		first := p.value(words[0])
		p.refuse(fmt.Sprintf("!KEY_FITS(%d, %s)", link, first), "STATUS_BAD_KEY", in.Site, first, fmt.Sprint(link))
		p.line("const i64 %s = add_outgoing(T, OP_TELL, %d);", name, link)
		target := &p.shape.Rings[link]
		words = words[target.FirstWord():][:target.KeyWords]
	}
	p.refuse("!"+name, "STATUS_OVERFLOW", in.Site, "0", "0")
	for i, word := range words {
		p.line("OUTGOING_KEY(%s)[%d] = %s;", name, i, p.value(word))
	}
}
