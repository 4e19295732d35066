package emit

import (
	"fmt"
	"strings"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/opt"
)

// vectorPrinter prints a predicated program for many work-items at once.
//
// A uniform value is a scalar, and so is an affine one: that of the first lane. Any other is
// a few vectors of the processor's own size, its parts; twice as many if it has 64 bits.
type vectorPrinter struct {
	*printer
	Vectors
	written map[*ir.Region]bool
	unused  map[*ir.Instr]bool
	// values has the parts of what has been computed. wide has the Bools that are masks of 64 bits,
	// as those in variables are if wideMasks is set.
	values    map[*ir.Instr][]string
	wide      map[*ir.Instr]bool
	wideMasks bool
	// turn is the only part that is being printed, or allParts.
	turn int

	records
	rows []*rowCache
	// loop is the innermost one around what is being printed, and loops has that of each value.
	loop    *ir.Instr
	loops   map[*ir.Instr]*ir.Instr
	changes map[*ir.Instr]bool
	// long has the answers of isLong, and ahead the loads that prefetch.
	long  map[*ir.Instr]bool
	ahead []*ir.Instr
	// serial has the accesses that have been printed a lane at a time.
	serial []*ir.Instr
	// stackBytes counts the lanes' arrays.
	stackBytes int64
}

// Vectors says how work-items run in lock step.
type Vectors struct {
	// Width is the number of 32-bit lanes in one vector, and Parts the vectors that run together.
	Width, Parts int
}

// Lanes is the number of work-items.
func (v Vectors) Lanes() int { return v.Width * v.Parts }

func newVectorPrinter(scalars *printer, program *ir.Program, v Vectors) *vectorPrinter {
	p := &vectorPrinter{
		printer: scalars, Vectors: v, turn: allParts, unused: opt.Unused(program), written: map[*ir.Region]bool{}, wideMasks: scalars.variance.MostlyWide(program),
		values: map[*ir.Instr][]string{}, wide: map[*ir.Instr]bool{}, loops: map[*ir.Instr]*ir.Instr{}, changes: map[*ir.Instr]bool{}, long: map[*ir.Instr]bool{},
	}
	for in := range ir.All(program.Body) {
		if in.Op == ir.Store || in.Op == ir.Atomic {
			p.written[in.Region] = true
		}
	}
	return p
}

// lane returns the type of the lanes that hold a t.
func lane(t ir.Type) ir.Type {
	switch {
	case t == ir.Ref:
		return ir.U64
	case t.Size() >= 4:
		return t
	case t.IsSigned() || t == ir.Bool:
		return ir.I32
	}
	return ir.U32
}

func maskType(wide bool) ir.Type {
	if wide {
		return ir.I64
	}
	return ir.I32
}

// perPart returns how many lanes of type t a vector has.
func (p *vectorPrinter) perPart(t ir.Type) int { return p.Width * 4 / int(lane(t).Size()) }

// each returns C for every part of a value of type t.
func (p *vectorPrinter) each(t ir.Type, part func(i int) string) []string {
	return list(p.Lanes()/p.perPart(t), part)
}

func list(n int, item func(i int) string) []string {
	items := make([]string, n)
	for i := range items {
		items[i] = item(i)
	}
	return items
}

func commas(n int, item func(i int) string) string { return strings.Join(list(n, item), ", ") }

// named computes vectors of type t, and returns their names.
func (p *vectorPrinter) named(t ir.Type, parts []string) []string {
	name := p.fresh("v")
	return list(len(parts), func(i int) string {
		if p.prints(i) {
			p.line("const v%s %s_%d = %s;", lane(t), name, i, parts[i])
		}
		return fmt.Sprintf("%s_%d", name, i)
	})
}

// parts returns a value that is not a Bool as vectors.
func (p *vectorPrinter) parts(in *ir.Instr) []string {
	if parts, ok := p.values[in]; ok {
		return parts
	}
	t, n := lane(in.Type), p.perPart(in.Type)
	first := fmt.Sprintf("SPLAT(%s, %s)", t, p.value(in))
	if !p.variance.Varies(in) {
		return p.each(t, func(int) string { return first })
	}
	return p.each(t, func(i int) string {
		numbers := commas(n, func(l int) string { return fmt.Sprint(i*n + l) })
		return wrapped(in.Type, fmt.Sprintf("(%s + (v%s){%s} * (%[2]s)%[4]s)", first, t, numbers, p.value(p.variance.Step(in))))
	})
}

// masks returns a Bool as vectors of 32 or 64 bits.
func (p *vectorPrinter) masks(in *ir.Instr, wide bool) []string {
	if parts, ok := p.values[in]; ok {
		return p.resized(maskType(wide), maskType(p.wide[in]), parts)
	}
	return p.each(maskType(wide), func(int) string { return fmt.Sprintf("SPLAT(%s, -%s)", maskType(wide), p.value(in)) })
}

// resized converts between two types of lanes as C does.
func (p *vectorPrinter) resized(to, from ir.Type, x []string) []string {
	return p.each(to, func(i int) string {
		switch {
		case to == from:
			return x[i]
		case to.Size() > from.Size():
			return fmt.Sprintf("WIDEN(%s, %s, %d)", to, x[i/2], i%2)
		case to.Size() < from.Size() && to.IsInt() && from.IsInt():
			return fmt.Sprintf("(v%s)low_halves((vi64)%s, (vi64)%s)", to, x[2*i], x[2*i+1])
		case to.Size() < from.Size():
			return fmt.Sprintf("NARROW(%s, %s, %s, %s)", to, from, x[2*i], x[2*i+1])
		}
		return fmt.Sprintf("__builtin_convertvector(%s, v%s)", x[i], to)
	})
}

// held returns a value as a variable holds it.
func (p *vectorPrinter) held(in *ir.Instr) []string {
	if in.Type == ir.Bool {
		return p.masks(in, p.wideMasks)
	}
	return p.parts(in)
}

func (p *vectorPrinter) body(body []*ir.Instr) {
	outer := p.enter()
	for len(body) > 0 {
		n := max(1, p.separable(body))
		if n > 1 && p.crowded(body[:n]) {
			p.inTurns(body[:n])
		} else {
			for i, in := range body[:n] {
				p.instruction(in, body[i+1:])
			}
		}
		body = body[n:]
	}
	p.leave(outer)
}

// instruction prints one. rest is what follows it in its body.
func (p *vectorPrinter) instruction(in *ir.Instr, rest []*ir.Instr) {
	p.loops[in] = p.loop
	p.settle(in)
	switch {
	case in.Op == ir.Loop:
		p.loopWithRows(in)
	case in.Op == ir.Any && p.variance.Varies(in.Args[0]):
		name, _ := p.name(in, "v")
		p.define(ir.Bool, name, "bits_of((vi32)("+strings.Join(p.values[in.Args[0]], " | ")+")) != 0")
	case in.Op == ir.Check && in.Bits == ir.Rerun && p.variance.Varies(in):
		p.line("if (UNLIKELY(!ALL_SET(%s))) RERUN;", strings.Join(p.values[in.Args[0]], " & "))
	case !p.inParts(in):
		p.printer.statement(in, p.body)
	default:
		p.statement(in, rest)
	}
}

// statement prints an instruction that varies.
func (p *vectorPrinter) statement(in *ir.Instr, rest []*ir.Instr) {
	t := in.Type
	var parts []string
	switch in.Op {
	case ir.Set:
		for i, x := range p.held(in.Args[0]) {
			if p.prints(i) {
				p.line("%s = %s;", p.vectorVariable(in.Var)[i], x)
			}
		}
		return
	case ir.Store:
		p.storeLanes(in)
		return
	case ir.Counter:
		p.values[in] = p.parts(in.Args[0])
		return
	case ir.Get:
		parts, p.wide[in] = p.vectorVariable(in.Var), t == ir.Bool && p.wideMasks
	case ir.Load:
		p.lookAhead(in)
		if parts = p.loadLanes(in, rest); t == ir.Bool {
			parts = p.each(t, func(i int) string { return parts[i] + " != 0" })
		}
	case ir.Atomic:
		parts = p.atomicLanes(in)
	default:
		parts = p.arithmetic(in)
	}
	if p.wide[in] {
		t = ir.I64
	}
	p.values[in] = p.named(t, parts)
}

func (p *vectorPrinter) vectorVariable(v *ir.Var) []string {
	t := lane(v.Type)
	if v.Type == ir.Bool {
		t = maskType(p.wideMasks)
	}
	name, fresh := p.name(v, "r")
	parts := p.each(t, func(i int) string { return fmt.Sprintf("%s_%d", name, i) })
	if fresh {
		p.declare("v%s %s = {0};", t, strings.Join(parts, " = {0}, "))
	}
	return parts
}
