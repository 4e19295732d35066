package spirv

import (
	"cmp"
	"unsafe"

	"github.com/granary/granary/internal/compiler/abi"
	"github.com/granary/granary/internal/compiler/ir"
)

// A shader builds a program that has only what a translator takes:
//
//   - Its leaves are constants, the LocalIndex and Group of the hardware, and one Arg, the root's address.
//     Size is the Switch in its Bits, as 0 or 1.
//   - It has no Check, Poll, Clear, Ref or mask, and no arithmetic on values for which SPIR-V defines no result.
//   - An offset in a Param region is an address. A Private or Shared region has cells of one type.
//   - Atomics are on integers. One that has no Site is the shader's own, and needs no fence.
type shader struct {
	*ir.Copier
	// unknown and spread are 0. With Spread on, no driver can know that, nor that spread is the same in each thread.
	root, unknown, spread *ir.Instr
	// leaves has what stands for each leaf of the old program.
	leaves map[leaf]*ir.Instr
	// ref returns the number that stands for a constant Ref, and refVars has the variables that hold such.
	ref     func(bits uint64) *ir.Instr
	refVars map[*ir.Var]*ir.Var
	// special rewrites what is not the same in every entry, or returns false.
	special func(old *ir.Instr) (*ir.Instr, bool)

	// All of the device's memory is in each of these, which differ in their marks: fixed is what nothing writes
	// during the launch, coherent what one work-item writes and another may read, and watched what may change at any time.
	fixed, plain, coherent, watched *ir.Region
	marks                           map[*ir.Region][]word
	places                          map[*ir.Region]place
	cells                           map[*ir.Region]ir.Type
	tables                          []byte
	fenced                          bool

	// flat is set for a program that might nest too deeply.
	flat   bool
	depths map[*ir.Instr]int
}

type leaf struct {
	op   ir.Op
	t    ir.Type
	bits uint64
}

// A place is where a region of the old program lies in the device's memory.
type place struct {
	in      *ir.Region
	address *ir.Instr
}

// own is the Site of the loops and barriers that a shader adds.
var own = new(ir.Site)

func newShader(p *ir.Program) *shader {
	s := &shader{Copier: ir.NewCopier(p), leaves: map[leaf]*ir.Instr{}, places: map[*ir.Region]place{}, cells: cellsOf(p), depths: map[*ir.Instr]int{}}
	_, worst, _ := s.measure(p.Body)
	s.flat = worst > roomy
	s.Rewrite, s.root = s.rewrite, s.Leaf(ir.Arg, ir.I64, 0)
	s.ref, s.refVars = func(bits uint64) *ir.Instr { return s.Const(ir.I64, bits) }, map[*ir.Var]*ir.Var{}
	s.special = func(*ir.Instr) (*ir.Instr, bool) { return nil, false }
	s.fixed, s.plain, s.coherent, s.watched = s.region(ir.Param, 1), s.region(ir.Param, 1), s.region(ir.Param, 1), s.region(ir.Param, 1)
	s.marks = map[*ir.Region][]word{s.fixed: {markNonWritable, markRestrict}, s.coherent: {markCoherent}, s.watched: {markCoherent, markVolatile}}
	s.unknown = s.Do(ir.Select, s.switched(Spread), s.fromRoot(ir.U32, unsafe.Offsetof(abi.Root{}.Zero)), s.u32(0))
	s.spread = s.Convert(ir.I64, s.Do(ir.And, s.Convert(ir.U32, s.Leaf(ir.LocalIndex, ir.I64, 0)), s.unknown))
	for in := range ir.All(p.Body) {
		if r := in.Region; r != nil && r.Space == ir.Table && s.places[r].in == nil {
			tables := s.fromRoot(ir.I64, unsafe.Offsetof(abi.Root{}.Tables))
			s.put(r, s.fixed, s.at(tables, uintptr(len(s.tables))))
			s.tables = append(append(s.tables, r.Data...), make([]byte, 8-len(r.Data)%8)...)
		}
	}
	return s
}

func (s *shader) put(r, in *ir.Region, address *ir.Instr) {
	s.places[r] = place{in, s.Do(ir.Add, address, s.spread)}
}

func (s *shader) region(space ir.Space, size int64) *ir.Region {
	r := &ir.Region{Space: space, Size: size}
	s.AddRegion(r)
	return r
}

func (s *shader) at(address *ir.Instr, offset uintptr) *ir.Instr {
	return s.Do(ir.Add, address, s.Int(int64(offset)))
}

func (s *shader) fromRoot(t ir.Type, offset uintptr) *ir.Instr {
	return s.load(s.fixed, t, s.at(s.root, offset))
}

func (s *shader) u32(n uint64) *ir.Instr { return s.Const(ir.U32, n) }

func (s *shader) switched(which Switch) *ir.Instr {
	return s.Do(ir.Ne, s.Leaf(ir.Size, ir.I64, uint64(which)), s.Int(0))
}

// variable returns a new one with its first value.
func (s *shader) variable(first *ir.Instr) *ir.Var {
	v := &ir.Var{Type: first.Type}
	s.Set(v, first)
	return v
}

// readArguments puts the argument block at an address, and reads each Arg of p from there.
func (s *shader) readArguments(p *ir.Program, address *ir.Instr) {
	for in := range ir.All(p.Body) {
		if r := in.Region; r != nil && r.Space == ir.Args {
			s.put(r, s.fixed, address)
		}
		for _, a := range in.Args {
			if key := (leaf{a.Op, a.Type, a.Bits}); a.Op == ir.Arg && s.leaves[key] == nil {
				s.leaves[key] = s.load(s.fixed, a.Type, s.at(address, uintptr(a.Bits)))
			}
		}
	}
}

func (s *shader) value(old *ir.Instr) *ir.Instr {
	if old.Op == ir.Const && old.Type == ir.Ref {
		return s.ref(old.Bits)
	} else if old.Op.IsLeaf() && old.Op != ir.Const {
		return s.leaves[leaf{old.Op, old.Type, old.Bits}]
	}
	return s.Value(old)
}

func (s *shader) rewrite(old *ir.Instr) *ir.Instr {
	if result, ok := s.special(old); ok {
		return result
	}
	in := s.Translate(old)
	if in.Type == ir.Ref {
		in.Type = ir.I64
	}
	if v := in.Var; v != nil && v.Type == ir.Ref {
		s.refVars[v] = cmp.Or(s.refVars[v], &ir.Var{Type: ir.I64})
		in.Var = s.refVars[v]
	}
	for i, a := range old.Args {
		in.Args[i] = s.value(a)
	}
	switch {
	case s.chains(old):
		s.Construct(ir.Block, func(end *ir.Label) { s.chain(old, end) })
		return nil
	case in.Op == ir.If:
		s.If(in.Args[0], func() { s.Body(old.Body) }, func() { s.Body(old.Else) })
		return nil
	case in.Op.IsConstruct():
		return s.Copy(old)
	case in.Op == ir.Counter, in.Op == ir.Any:
		return in.Args[0]
	case in.Op.IsAccess():
		return s.access(in)
	case in.Op.IsArithmetic():
		return s.arithmetic(in.Op, in.Type, in.Args...)
	}
	return s.Emit(in)
}

func (s *shader) arithmetic(op ir.Op, t ir.Type, args ...*ir.Instr) *ir.Instr {
	x := args[0]
	halves := func(x *ir.Instr) (high, low *ir.Instr) {
		return s.Convert(ir.U32, s.Do(ir.Shr, x, s.Const(ir.U64, 32))), s.Convert(ir.U32, x)
	}
	switch {
	case op == ir.Rem: // Vulkan defines none of a negative number
		return s.Do(ir.Select, s.Do(ir.Eq, args[1], s.Const(t, 0)), args[1], s.Do(ir.Sub, x, s.Do(ir.Mul, s.quotient(x, args[1]), args[1])))
	case op == ir.Div && t.IsInt():
		return s.quotient(x, args[1])
	case op == ir.Div: // lavapipe makes up 0/y and x/0 if it can see the 0
		hide := func(v *ir.Instr) *ir.Instr {
			return s.fromBits(t, s.Do(ir.Or, s.bits(v), s.Convert(t.Unsigned(), s.unknown)))
		}
		return s.mended(op, hide(x), hide(args[1]))
	case op == ir.Sqrt:
		return s.mended(op, x)
	case op == ir.Convert && x.Type.IsFloat() && t.IsInt():
		return s.saturate(t, x)
	case (op == ir.Trunc || op == ir.RoundEven) && t == ir.F64: // lavapipe's own are wrong
		size, big := s.Do(ir.Abs, x), s.Float(t, 0x1p52)
		whole := s.Do(ir.Floor, size)
		if op == ir.RoundEven {
			whole = s.Do(ir.Select, s.Do(ir.Lt, size, big), s.Do(ir.Sub, s.Do(ir.Add, size, big), big), size)
		}
		return s.withSign(whole, x)
	case op == ir.OnesCount && t == ir.U64:
		high, low := halves(x)
		return s.Convert(t, s.Do(ir.Add, s.Do(op, high), s.Do(op, low)))
	case op == ir.LeadingZeros && t == ir.U64:
		high, low := halves(x)
		return s.Convert(t, s.Do(ir.Select, s.Do(ir.Eq, high, s.u32(0)), s.Do(ir.Add, s.Do(op, low), s.u32(32)), s.Do(op, high)))
	case op == ir.MulHigh:
		aHigh, aLow := halves(x)
		bHigh, bLow := halves(args[1])
		add := func(carried, a, b *ir.Instr) *ir.Instr {
			return s.Do(ir.Add, s.Convert(t, carried), s.Do(ir.Mul, s.Convert(t, a), s.Convert(t, b)))
		}
		carry, _ := halves(add(s.u32(0), aLow, bLow))
		first, middle := halves(add(carry, aHigh, bLow))
		second, _ := halves(add(middle, aLow, bHigh))
		return s.Do(ir.Add, add(first, aHigh, bHigh), s.Convert(t, second))
	}
	return s.Typed(op, t, args...)
}

// quotient divides by neither 0 nor -1.
func (s *shader) quotient(x, by *ir.Instr) *ir.Instr {
	t := x.Type
	zero, negates := s.Do(ir.Eq, by, s.Const(t, 0)), s.Bool(false)
	if t.IsSigned() {
		negates = s.Do(ir.Eq, by, s.Const(t, ^uint64(0)))
	}
	q := s.Do(ir.Div, x, s.Do(ir.Select, s.Do(ir.Or, zero, negates), s.Const(t, 1), by))
	return s.Do(ir.Select, zero, by, s.Do(ir.Select, negates, s.Do(ir.Neg, x), q))
}

func (s *shader) saturate(t ir.Type, x *ir.Instr) *ir.Instr {
	least, greatest := t.Limits()
	low, high := s.Float(x.Type, t.Float(least)), s.Float(x.Type, t.Float(greatest))
	inside := s.Convert(t, s.Do(ir.Select, s.Do(ir.And, s.Do(ir.Lt, low, x), s.Do(ir.Lt, x, high)), x, s.Float(x.Type, 0)))
	return s.Do(ir.Select, s.Do(ir.Le, x, low), s.Const(t, least), s.Do(ir.Select, s.Do(ir.Le, high, x), s.Const(t, greatest), inside))
}
