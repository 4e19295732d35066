// Package emit prints IR in a dialect of C.
//
// One printer serves every dialect. It uses only names that the dialect's
// prelude defines, and makes up all others, so that nothing a user wrote, not
// even a file name, appears in the output.
package emit

import (
	"fmt"
	"strings"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/opt"
)

// printer prints one program as the body of one function.
type printer struct {
	*dialect
	out      *strings.Builder
	depth    int
	variance *opt.Variance

	names  map[any]string
	counts map[string]int
	// top has the declarations that open the function, and tables the constant
	// regions that it reads.
	top    []string
	tables map[*ir.Region]bool
	// once has the values that are computed at the top.
	once map[*ir.Instr]bool
	// plain is set if only one thread reaches memory that is not a slice's.
	plain bool
	// steady has the slices that nothing changes during the launch.
	steady map[*ir.Region]bool
	// tallied has the slices that may be a thread's own copies.
	tallied map[*ir.Region]bool
	// lanes is nil but for a group on a CPU.
	lanes *lanes
	// hoists puts every declaration at the top, for a body that is left and entered again.
	hoists bool
	// addresses, unless nil, has the program's regions, and a Ref is then the address of its own.
	addresses []*ir.Region
	// x, unless empty, is C for the work-item's index along x.
	x string
}

func newPrinter(d *dialect, p *ir.Program, mode opt.Mode, tables map[*ir.Region]bool) *printer {
	return &printer{
		dialect: d, out: new(strings.Builder), variance: opt.AnalyseVariance(p, mode),
		names: map[any]string{}, counts: map[string]int{}, tables: tables, steady: map[*ir.Region]bool{}, tallied: map[*ir.Region]bool{},
	}
}

func (p *printer) line(format string, args ...any) {
	p.out.WriteString(strings.Repeat("\t", min(p.depth, 24)))
	fmt.Fprintf(p.out, format+"\n", args...)
}

func (p *printer) nested(head string, body func()) {
	p.line("%s", strings.TrimSpace(head+" {"))
	p.depth++
	body()
	p.depth--
	p.line("}")
}

// name returns the name of a thing, and whether it has just been given.
func (p *printer) name(thing any, prefix string) (name string, fresh bool) {
	if name, ok := p.names[thing]; ok {
		return name, false
	}
	p.names[thing] = p.fresh(prefix)
	return p.names[thing], true
}

func (p *printer) fresh(prefix string) string {
	p.counts[prefix]++
	return fmt.Sprint(prefix, p.counts[prefix])
}

func (p *printer) declare(format string, args ...any) {
	p.top = append(p.top, fmt.Sprintf(format, args...))
}

func (p *printer) statements(body []*ir.Instr) {
	for _, in := range body {
		p.statement(in, p.statements)
	}
}

// statement prints an instruction, and has nested print the bodies of a construct.
func (p *printer) statement(in *ir.Instr, nested func([]*ir.Instr)) {
	switch in.Op {
	case ir.If:
		p.nested("if ("+p.value(in.Args[0])+")", func() { nested(in.Body) })
		if len(in.Else) > 0 {
			p.nested("else", func() { nested(in.Else) })
		}
	case ir.Block, ir.Loop:
		p.names[in.Label] = p.fresh("end")
		p.nested(map[ir.Op]string{ir.Loop: "for (;;)"}[in.Op], func() { nested(in.Body) })
		p.line("%s:;", p.names[in.Label])
	case ir.Break:
		p.line("goto %s;", p.names[in.Label])
	case ir.Set:
		p.line("%s = %s;", p.variable(in.Var), p.value(in.Args[0]))
	case ir.Store:
		p.store(in)
	case ir.Check:
		p.check(in)
	case ir.Poll:
		p.line("POLL();")
	case ir.Barrier:
		p.line("BARRIER();")
	case ir.Clear:
		p.line("CLEAR(%s, %d);", p.region(in.Region), in.Region.Size)
	default:
		if name, _ := p.name(in, "v"); p.once[in] {
			p.declare("const %s %s = %s;", in.Type, name, p.expression(in))
		} else {
			p.define(in.Type, name, p.expression(in))
		}
	}
}

func (p *printer) define(t ir.Type, name, value string) {
	if !p.hoists {
		p.line("const %s %s = %s;", t, name, value)
		return
	}
	p.declare("%s %s = 0;", t, name)
	p.line("%s = %s;", name, value)
}

func (p *printer) check(in *ir.Instr) {
	if in.Site == nil && in.Bits != ir.Rerun { // a guard's
		p.line("if (!%s) return 0;", p.value(in.Args[0]))
		return
	}
	if in.Bits == ir.Rerun {
		p.line("if (UNLIKELY(!%s)) RERUN;", p.value(in.Args[0]))
		return
	}
	p.line("if (UNLIKELY(!%s)) FAULT(%d, %s, %s, %s, %s, %s); /* line %d */", p.value(in.Args[0]),
		in.Site.ID, p.value(in.Args[1]), p.value(in.Args[2]), p.global(0), p.global(1), p.global(2), in.Site.Pos.Line)
}

func (p *printer) variable(v *ir.Var) string {
	name, fresh := p.name(v, "r")
	if fresh && !p.variance.VarVaries(v) {
		p.declare("%s %s = 0;", v.Type, name)
	}
	return name
}
