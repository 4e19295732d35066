package emit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/granary/granary/internal/compiler/ir"
)

// stored is the type that stands for t in memory.
func stored(t ir.Type) ir.Type {
	if t == ir.Bool {
		return ir.U8
	}
	return t
}

func loaded(t ir.Type, cell string) string {
	if t == ir.Bool {
		return "(" + cell + " != 0)"
	}
	return cell
}

// region returns C for the address of a region.
func (p *printer) region(r *ir.Region) string {
	switch r.Space {
	case ir.Args:
		return "ARGS"
	case ir.Table:
		p.tables[r] = true
		return fmt.Sprint("table", r.ID)
	}
	name, fresh := p.name(r, "m")
	switch {
	case !fresh:
	case p.lanes == nil:
		p.declare("u64 %s[%d];", name, r.Size/8+1)
	case r.Space == ir.Private:
		p.laneArray(name, ir.U8, r.Size*p.lanes.count)
	default:
		p.laneArray(name, ir.U8, r.Size)
	}
	return name
}

// cell returns C for the memory of type t that an access reaches. The lanes'
// copies of private memory are interleaved, so that one element of all lanes
// is one vector.
func (p *printer) cell(access *ir.Instr, t ir.Type) string {
	offset := p.value(access.Args[0])
	if access.Region == nil {
		return fmt.Sprintf("AT(%s, %s, %s)", stored(t), p.value(access.Args[len(access.Args)-1]), offset)
	}
	if access.Region.Space == ir.Private && p.lanes != nil {
		offset = fmt.Sprintf("%s * %d + l * %d", offset, p.lanes.count, t.Size())
	}
	return fmt.Sprintf("AT(%s, %s, %s)", stored(t), p.region(access.Region), offset)
}

func (p *printer) mask(access *ir.Instr) string { return p.value(access.Args[len(access.Args)-1]) }

// atomicName returns the preludes' name for an atomic. They store by swapping.
func atomicName(kind ir.AtomicKind) string {
	if kind == ir.AtomicStore {
		kind = ir.AtomicSwap
	}
	return ir.AtomicName(kind)
}

func operands(atomic *ir.Instr) []*ir.Instr {
	return atomic.Args[1 : len(atomic.Args)-bit(atomic.Masked)]
}

// atomic returns C for an Atomic, given its address and its operands.
func (p *printer) atomic(in *ir.Instr, args []string) string {
	call := fmt.Sprintf("%s(%s)", atomicName(in.Bits), strings.Join(args, ", "))
	switch {
	case p.plain && in.Region.Space != ir.Param:
		return fmt.Sprintf("%s_plain_%s", in.Type, call)
	case p.tallied[in.Region]:
		return fmt.Sprintf("(own_%s ? %s_plain_%s : %[2]s_atomic_%[3]s)", p.names[in.Region], in.Type, call)
	}
	return fmt.Sprintf("%s_atomic_%s", in.Type, call)
}

// load returns C for a Load or an Atomic.
func (p *printer) load(in *ir.Instr) string {
	c := loaded(in.Type, p.cell(in, in.Type))
	if in.Op == ir.Atomic {
		args := []string{"&" + c}
		for _, a := range operands(in) {
			args = append(args, p.value(a))
		}
		c = p.atomic(in, args)
	}
	if in.Masked {
		return fmt.Sprintf("%s ? %s : 0", p.mask(in), c)
	}
	return c
}

func (p *printer) store(in *ir.Instr) {
	assignment := p.cell(in, in.Args[1].Type) + " = " + p.value(in.Args[1])
	if in.Masked {
		assignment = "if (" + p.mask(in) + ") " + assignment
	}
	p.line("%s;", assignment)
}

// printTables prints constant regions as words, which keeps them aligned.
func printTables(out *strings.Builder, d *dialect, tables map[*ir.Region]bool) {
	for _, r := range slices.SortedFunc(maps.Keys(tables), func(a, b *ir.Region) int { return a.ID - b.ID }) {
		fmt.Fprintf(out, "\n%s u64 table%d[] = {", d.constant, r.ID)
		padded := append(slices.Clone(r.Data), make([]byte, 8)...)
		for at := 0; at <= len(r.Data); at += 8 {
			if at%32 == 0 {
				out.WriteString("\n\t")
			}
			fmt.Fprintf(out, "%#xu,", ir.U64.Read(padded[at:]))
		}
		out.WriteString("\n};\n")
	}
}
