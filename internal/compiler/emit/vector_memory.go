package emit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/opt"
)

// start returns C for the address of a region. The lanes' copies of a private one are
// interleaved, so that one element of all lanes lies together.
func (p *vectorPrinter) start(r *ir.Region) string {
	if r.Space != ir.Private {
		return "(char *)" + p.region(r)
	}
	name, fresh := p.name(r, "m")
	if size := max(8, r.Size) * int64(p.Lanes()); fresh {
		p.declare("char %s[%d] ALIGNED;", name, size)
		p.stackBytes += size
	}
	return name
}

// bytesOf returns C for the size of a region that is not private.
func (p *vectorPrinter) bytesOf(r *ir.Region) string {
	if r.Space == ir.Param {
		return fmt.Sprintf("(u64)%s * %d", p.value(&ir.Instr{Op: ir.Arg, Type: ir.I64, Bits: uint64(r.Offset) + 8}), r.Size)
	}
	return fmt.Sprintf("(u64)%d", r.Size)
}

// first returns C for the address that the first lane of an affine or uniform access reaches.
func (p *vectorPrinter) first(access *ir.Instr) string {
	r, offset := access.Region, p.value(access.Args[0])
	if r.Space != ir.Private {
		return p.start(r) + " + " + offset
	}
	if access.Masked { // no lane may be making it, and then nothing has checked the offset
		offset = fmt.Sprintf("((u64)%s < %d ? %[1]s : 0)", offset, r.Size)
	}
	return fmt.Sprintf("%s + %s * LANES", p.start(r), offset)
}

func maskOf(access *ir.Instr) *ir.Instr {
	if access.Masked {
		return access.Args[len(access.Args)-1]
	}
	return nil
}

// spilled puts vectors in an array, and returns a function that gives C for one of their lanes.
func (p *vectorPrinter) spilled(t ir.Type, parts []string) func(l string) string {
	name := p.fresh("s")
	p.line("v%s %s[] = {%s};", lane(t), name, strings.Join(parts, ", "))
	p.line(`__asm__("" : "+m"(%s));`, name) // loads cost less than picking a vector apart
	return func(l string) string { return fmt.Sprintf("((%s *)%s)[%s]", lane(t), name, l) }
}

// byLane returns a function that gives C for a value in one lane.
func (p *vectorPrinter) byLane(in *ir.Instr) func(l string) string {
	switch {
	case !p.variance.Varies(in):
		return func(string) string { return p.value(in) }
	case p.variance.Affine(in):
		return func(l string) string {
			return fmt.Sprintf("(%s)(%s + (u64)%s * %s)", in.Type, p.value(in), l, p.value(p.variance.Step(in)))
		}
	}
	return p.spilled(stored(in.Type), p.numbers(in))
}

// numbers returns a value as memory holds it.
func (p *vectorPrinter) numbers(in *ir.Instr) []string {
	if in.Type != ir.Bool {
		return p.parts(in)
	}
	masks := p.masks(in, false)
	return list(len(masks), func(i int) string { return "((vu32)" + masks[i] + " & 1)" })
}

// addresses returns a function that gives C for the address that one lane of an access reaches.
// With zeroed, a lane that is masked off gets one near the start of the region.
func (p *vectorPrinter) addresses(access *ir.Instr, zeroed bool) func(l string) string {
	r, index, scale, base := access.Region, access.Args[0], uint64(1), ""
	size, mask := opt.Accessed(access).Size(), maskOf(access)
	zeroed = zeroed && mask != nil
	// The processor adds and scales for nothing, and an index may have half the bits of an offset.
	for more := p.values[index] != nil || zeroed; more; {
		x, y := index.Args, index.Args[max(0, len(index.Args)-1):]
		switch adds := index.Op == ir.Add && scale == 1; {
		case adds && !p.variance.Varies(y[0]) && (!zeroed || base == "" && y[0].Op == ir.Const && y[0].Bits <= uint64(r.Size-size)):
			base, index = base+" + "+p.value(y[0]), x[0]
		case adds && !p.variance.Varies(x[0]) && !zeroed:
			base, index = base+" + "+p.value(x[0]), y[0]
		case index.Op == ir.Mul && y[0].Op == ir.Const:
			scale, index = scale*y[0].Bits, x[0]
		case index.Op == ir.Convert && x[0].Type.IsInt():
			index, more = x[0], x[0].Type.Size() == 8
		default:
			more = false
		}
	}
	var at func(string) string
	if zeroed {
		x, m := p.parts(index), p.masks(mask, index.Type.Size() == 8)
		at = p.spilled(index.Type, list(len(x), func(i int) string { return fmt.Sprintf("%s & (v%s)%s", x[i], lane(index.Type), m[i]) }))
	} else {
		at = p.byLane(index)
	}
	return func(l string) string {
		offset := fmt.Sprintf("(i64)%s * %d%s", at(l), int64(scale), base)
		if r.Space == ir.Private {
			return fmt.Sprintf("%s + (%s) * LANES + %s * %d", p.start(r), offset, l, size)
		}
		return fmt.Sprintf("%s + (%s)", p.start(r), offset)
	}
}

// gathered loads a t for each lane.
func (p *vectorPrinter) gathered(t ir.Type, address func(l string) string) []string {
	n := p.perPart(t)
	return p.each(t, func(i int) string {
		return fmt.Sprintf("(v%s){%s}", lane(t), commas(n, func(l int) string { return fmt.Sprintf("*(%s *)(%s)", t, address(fmt.Sprint(i*n+l))) }))
	})
}

// adjacent loads a t for each lane from an address on.
func (p *vectorPrinter) adjacent(t ir.Type, address string) []string {
	return p.each(t, func(i int) string {
		at := int64(i*p.perPart(t)) * t.Size()
		if t.Size() < 4 {
			return fmt.Sprintf("load_%s(%s + %d)", t, address, at)
		}
		return fmt.Sprintf("AT(loose_%s, %s, %d)", lane(t), address, at)
	})
}

func (p *vectorPrinter) loadLanes(in *ir.Instr, rest []*ir.Instr) []string {
	t, pattern := stored(in.Type), p.variance.PatternOf(in)
	switch {
	case pattern == opt.Adjacent && !in.Masked:
		return p.adjacent(t, p.first(in))
	case pattern == opt.Adjacent && in.Region.Space != ir.Private:
		// Lanes that are masked off may read too, where that is inside the region.
		near, spare, bytes := p.fresh("p"), p.fresh("s"), int64(p.Lanes())*t.Size()
		p.declare("%s %s[LANES] = {0};", t, spare)
		p.line("const char *%s = %s;", near, p.first(in))
		p.nested(fmt.Sprintf("if (UNLIKELY(%s < %d || (u64)%s > %[1]s - %[2]d))", p.bytesOf(in.Region), bytes, p.value(in.Args[0])), func() {
			p.eachActive(in, func() { p.line("%s[l] = ((const %s *)%s)[l];", spare, t, near) })
			p.line("%s = (const char *)%s;", near, spare)
		})
		return p.adjacent(t, near)
	}
	if parts := p.fromTable(in); parts != nil {
		return parts
	}
	if parts := p.fromRecord(in, rest); parts != nil {
		return parts
	}
	if parts := p.fromRow(in); parts != nil {
		return parts
	}
	p.serial = append(p.serial, in)
	return p.gathered(t, p.addresses(in, true))
}

// fromTable returns the parts of a load from a constant table that fits in a few vectors, or nil.
func (p *vectorPrinter) fromTable(in *ir.Instr) []string {
	r, pair := in.Region, int64(8*p.Width)
	if r.Space != ir.Table || in.Type.Size() > 4 || r.Size > 2*pair || p.Width < 8 {
		return nil
	}
	data := append(slices.Clone(r.Data), make([]byte, 2*pair)...)
	words := func(from int64) string {
		return "(vu32){" + commas(p.Width, func(l int) string { return constant(ir.U32, ir.U32.Read(data[from+4*int64(l):])) }) + "}"
	}
	offset := in.Args[0]
	for offset.Op == ir.Convert && offset.Args[0].Type.IsInt() && offset.Type.Size() == 8 {
		offset = offset.Args[0]
	}
	at := p.named(ir.U32, p.resized(ir.U32, lane(offset.Type), p.parts(offset)))
	return p.each(ir.U32, func(i int) string {
		word := fmt.Sprintf("look_up(%s, %s, %s >> 2)", words(0), words(pair/2), at[i])
		if r.Size > pair {
			word = fmt.Sprintf("BLEND(u32, (vi32)%s < %d, %s, look_up(%s, %s, %[1]s >> 2))", at[i], pair, word, words(pair), words(3*pair/2))
		}
		return extracted(stored(in.Type), word, fmt.Sprintf("(v%s)((%s & 3) << 3)", lane(stored(in.Type)), at[i]))
	})
}

// eachActive prints a loop over the lanes l that make an access.
func (p *vectorPrinter) eachActive(access *ir.Instr, body func()) {
	if !access.Masked {
		p.nested("for (i64 l = 0; l < LANES; l++)", body)
		return
	}
	masks := p.masks(maskOf(access), false)
	bits := list(len(masks), func(i int) string { return fmt.Sprintf("bits_of(%s) << %d", masks[i], i*p.Width) })
	p.nested("EACH_SET("+strings.Join(bits, " | ")+")", body)
}

func (p *vectorPrinter) storeLanes(in *ir.Instr) {
	if p.mayWait(in) {
		p.stores = append(p.stores, in)
		return
	}
	if p.variance.PatternOf(in) != opt.Adjacent {
		p.scatter(in)
		return
	}
	t, x := stored(in.Args[1].Type), p.numbers(in.Args[1])
	word, address := lane(t.Unsigned()), p.first(in)
	var masks []string
	if in.Masked {
		masks = p.masks(maskOf(in), t.Size() == 8)
	}
	for i := range x {
		at, v := fmt.Sprintf("%s + %d", address, int64(i*p.perPart(t))*t.Size()), fmt.Sprintf("(v%s)%s", word, x[i])
		if in.Masked && in.Region.Space == ir.Private {
			v = fmt.Sprintf("BLEND(%s, %s, %s, %s)", word, masks[i], v, p.adjacent(t, address)[i])
		}
		all := fmt.Sprintf("AT(loose_%s, %s, 0) = %s;", word, at, v)
		if t.Size() < 4 {
			all = fmt.Sprintf("store_%s(%s, %s);", t.Unsigned(), at, v)
		}
		if in.Masked && in.Region.Space != ir.Private {
			all = fmt.Sprintf("store_some_%s(%s, %s, (v%s)%s);", t.Unsigned(), at, v, word, masks[i])
		}
		if p.prints(i) {
			p.line("%s", all)
		}
	}
}

func (p *vectorPrinter) scatter(in *ir.Instr) {
	p.serial = append(p.serial, in)
	address, x := p.addresses(in, false), p.byLane(in.Args[1])
	p.eachActive(in, func() { p.line("*(%s *)(%s) = %s;", stored(in.Args[1].Type), address("l"), x("l")) })
}
