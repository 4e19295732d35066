package emit

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/granary/granary/internal/compiler/ir"
)

// value returns C for a result that has been computed.
func (p *printer) value(in *ir.Instr) string {
	switch in.Op {
	case ir.Const:
		if in.Type == ir.Ref && in.Bits != 0 && p.addresses != nil {
			return "(ref)" + p.region(p.addresses[in.Bits-1])
		}
		return constant(in.Type, in.Bits)
	case ir.Arg:
		// Read once, since the C compiler must assume that any store changes it.
		name, fresh := p.name(in, "a")
		if fresh {
			p.declare("const %s %s = %s;", in.Type, name, loaded(in.Type, fmt.Sprintf("AT(%s, ARGS, %d)", stored(in.Type), in.Bits)))
		}
		return name
	case ir.Global:
		return p.global(in.Bits)
	case ir.Size, ir.Local, ir.Group, ir.First, ir.Last:
		return fmt.Sprintf(p.queries[in.Op], "xyz"[in.Bits])
	case ir.LocalIndex, ir.GroupLen:
		return p.queries[in.Op]
	}
	if p.lanes != nil && p.variance.Varies(in) {
		return p.laneValue(in)
	}
	if name, ok := p.names[in]; ok {
		return name
	}
	return "(" + p.expression(in) + ")" // of no body
}

func (p *printer) global(dimension uint64) string {
	name := string("xyz"[dimension])
	if dimension == 0 && p.x != "" {
		return p.x
	}
	if p.lanes != nil && p.variance.Varies(&ir.Instr{Op: ir.Global, Bits: dimension}) {
		return fmt.Sprintf("(%s + l%s)", name, name)
	}
	return name
}

func constant(t ir.Type, bits uint64) string {
	switch f := t.Float(bits); {
	case t.IsFloat() && (math.IsNaN(f) || math.IsInf(f, 0)):
		return fmt.Sprintf("%s_from_bits(%#xu)", t, bits)
	case t == ir.F32:
		return "(" + strconv.FormatFloat(f, 'x', -1, 32) + "f)"
	case t == ir.F64:
		return "(" + strconv.FormatFloat(f, 'x', -1, 64) + ")"
	case t == ir.Bool || t == ir.Ref:
		return fmt.Sprint(bits)
	case t.IsSigned() && int64(bits) != math.MinInt64:
		return fmt.Sprintf("(%s)%d", t, int64(bits))
	}
	return fmt.Sprintf("(%s)%#xu", t, bits)
}

// expression returns C that computes in.
func (p *printer) expression(in *ir.Instr) string {
	switch in.Op {
	case ir.Get:
		return p.variable(in.Var)
	case ir.Counter, ir.Any:
		return p.value(in.Args[0])
	case ir.Load, ir.Atomic:
		return p.load(in)
	}
	t, a := in.Type, make([]string, len(in.Args))
	for i, arg := range in.Args {
		a[i] = p.value(arg)
	}
	switch op := in.Op; {
	case op.Function() != "":
		return fmt.Sprintf("%s_%s(%s)", t, op.Function(), strings.Join(a, ", "))
	case op == ir.Hardware && p.hardware:
		return fmt.Sprintf("f32_hardware_%s(%s)", strings.ToLower(ir.HardwareFunctions[in.Args[0].Bits]), a[1])
	case op == ir.Hardware:
		return a[2]
	case op == ir.Offset:
		return a[0] + " + " + a[1]
	case op == ir.Select:
		return fmt.Sprintf("%s ? %s : %s", a[0], a[1], a[2])
	case op == ir.Convert:
		return conversion(t, in.Args[0].Type, a[0])
	case op == ir.Bitcast && t.IsFloat():
		return fmt.Sprintf("%s_from_bits(%s)", t, a[0])
	case op == ir.Bitcast:
		return fmt.Sprintf("%s_bits(%s)", in.Args[0].Type, a[0])
	case t.IsInt():
		return integer(in, a)
	case op == ir.Mul && p.dialect == c:
		return fmt.Sprintf("ROUNDED(%s * %s)", a[0], a[1])
	case op == ir.Not:
		return "!" + a[0]
	case op == ir.Neg:
		return "-" + a[0]
	}
	return a[0] + " " + in.Op.Infix() + " " + a[1]
}

// integer gives Go's meaning with no behaviour that C leaves undefined: what may
// overflow is done unsigned, and no division can trap.
func integer(in *ir.Instr, a []string) string {
	t, wide := in.Type, ir.U32
	if t.Size() == 8 {
		wide = ir.U64
	}
	negated := fmt.Sprintf("(%s)-(%s)%s", t, wide, a[0])
	switch in.Op {
	case ir.Neg:
		return negated
	case ir.Not:
		return fmt.Sprintf("(%s)~%s", t, a[0])
	case ir.Min, ir.Max:
		return fmt.Sprintf("%s %s %s ? %[1]s : %[3]s", a[0], map[ir.Op]string{ir.Min: "<", ir.Max: ">"}[in.Op], a[1])
	case ir.Add, ir.Sub, ir.Mul, ir.Shl:
		if t != wide {
			return fmt.Sprintf("(%s)((%s)%s %s %s)", t, wide, a[0], in.Op.Infix(), a[1])
		}
	}
	plain := fmt.Sprintf("(%s)(%s %s %s)", t, a[0], in.Op.Infix(), a[1])
	if by := in.Args[1]; in.Op != ir.Div && in.Op != ir.Rem || by.Op == ir.Const && int64(by.Bits) > 0 {
		return plain
	}
	if t.IsSigned() {
		plain = fmt.Sprintf("%s == -1 ? %s : %s", a[1], map[ir.Op]string{ir.Div: negated, ir.Rem: "0"}[in.Op], plain)
	}
	return fmt.Sprintf("%s == 0 ? 0 : %s", a[1], plain)
}

func conversion(t, from ir.Type, x string) string {
	if !from.IsFloat() || t.IsFloat() {
		return fmt.Sprintf("(%s)%s", t, x)
	}
	least, greatest := t.Limits()
	edge := func(bits uint64) string { return constant(from, from.FloatBits(t.Float(bits))) }
	return fmt.Sprintf("SATURATE(%s, %s, %s, %s, %s, %s)", t, x, edge(least), edge(greatest), constant(t, least), constant(t, greatest))
}
