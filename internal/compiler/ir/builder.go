package ir

// Builder appends to a Program. It folds constants, shares equal arithmetic
// and drops unreachable code as it goes.
type Builder struct {
	// Made counts the instructions asked for, whether or not they were kept.
	Made int

	program Program
	leaves  map[key]*Instr
	visible map[key]*Instr
	added   []key
	// left is set once control has left the current body.
	left bool
}

type key struct {
	op   Op
	t    Type
	bits uint64
	args [3]*Instr
}

// NewBuilder starts a program with the regions, sites and group of from.
func NewBuilder(from *Program) *Builder {
	p := Program{Regions: from.Regions[:len(from.Regions):len(from.Regions)], Sites: from.Sites[:len(from.Sites):len(from.Sites)], Group: from.Group}
	return &Builder{program: p, leaves: map[key]*Instr{}, visible: map[key]*Instr{}}
}

// Program returns what has been built. In a test it panics unless that is valid,
// so every pass is checked.
func (b *Builder) Program() *Program {
	p := b.program
	checkInTests(&p)
	return &p
}

// AddRegion gives r its ID, and returns the Ref to it.
func (b *Builder) AddRegion(r *Region) *Instr {
	r.ID = len(b.program.Regions)
	b.program.Regions = append(b.program.Regions, r)
	return b.Ref(r)
}

// Ref returns the Ref to a region.
func (b *Builder) Ref(r *Region) *Instr { return b.Const(Ref, uint64(r.ID)+1) }

// RegionOf returns the region of a constant Ref, or nil.
func (b *Builder) RegionOf(ref *Instr) *Region {
	if ref.Op != Const || ref.Bits == 0 {
		return nil
	}
	return b.program.Regions[ref.Bits-1]
}

// Leaf returns a constant, an argument or a query.
func (b *Builder) Leaf(op Op, t Type, bits uint64) *Instr {
	k := key{op: op, t: t, bits: bits}
	if b.leaves[k] == nil {
		b.leaves[k] = &Instr{Op: op, Type: t, Bits: bits}
	}
	return b.leaves[k]
}

// Const returns a constant, wrapped to its type.
func (b *Builder) Const(t Type, bits uint64) *Instr { return b.Leaf(Const, t, t.Wrap(bits)) }

// Int returns an I64 constant.
func (b *Builder) Int(n int64) *Instr { return b.Const(I64, uint64(n)) }

// Bool returns a Bool constant.
func (b *Builder) Bool(v bool) *Instr { return b.Const(Bool, truth(v)) }

// Float returns a float constant.
func (b *Builder) Float(t Type, f float64) *Instr { return b.Const(t, t.FloatBits(f)) }

// Do returns arithmetic whose type follows from its arguments.
func (b *Builder) Do(op Op, args ...*Instr) *Instr {
	t := table[op].result
	if t == tied {
		t = args[len(args)-1].Type
	}
	return b.Typed(op, t, args...)
}

// Convert returns x as a t.
func (b *Builder) Convert(t Type, x *Instr) *Instr { return b.Typed(Convert, t, x) }

// Typed returns arithmetic of type t.
func (b *Builder) Typed(op Op, t Type, args ...*Instr) *Instr {
	b.Made++
	if simpler := b.fold(op, t, args); simpler != nil {
		return simpler
	}
	k := key{op: op, t: t}
	copy(k.args[:], args)
	return b.once(k, Instr{Op: op, Type: t, Args: args})
}

func (b *Builder) once(k key, in Instr) *Instr {
	if b.visible[k] == nil {
		b.visible[k] = b.append(in)
		b.added = append(b.added, k)
	}
	return b.visible[k]
}

func (b *Builder) append(in Instr) *Instr {
	if !b.left {
		b.program.Body = append(b.program.Body, &in)
		b.left = Leaves(b.program.Body)
	}
	return &in
}

// Emit appends any instruction, and returns its result.
func (b *Builder) Emit(in Instr) *Instr {
	switch {
	case in.Op.IsLeaf():
		return b.Leaf(in.Op, in.Type, in.Bits)
	case in.Op.IsArithmetic():
		return b.Typed(in.Op, in.Type, in.Args...)
	}
	b.Made++
	switch {
	case in.Op.IsAccess():
		return b.access(in)
	case in.Op == Check && in.Args[0].Is(1):
		return nil
	case in.Op == Check:
		return b.once(key{op: Check, args: [3]*Instr{in.Args[0]}}, in)
	case (in.Op == Any || in.Op == Counter || in.Op == Rarely) && in.Args[0].Op == Const:
		return in.Args[0]
	case in.Op == Any:
		return b.once(key{op: Any, args: [3]*Instr{in.Args[0]}}, in)
	}
	return b.append(in)
}

func (b *Builder) access(in Instr) *Instr {
	last := len(in.Args) - 1
	if in.Region == nil {
		if in.Region = b.RegionOf(in.Args[last]); in.Region != nil {
			in.Args = in.Args[:last]
		}
	}
	if r, offset := in.Region, in.Args[0]; in.Op == Load && r != nil && r.ReadOnly() && offset.Op == Const {
		switch {
		case offset.Bits >= uint64(r.Size) || int64(offset.Bits)+in.Type.Size() > r.Size: // behind a failed check
			return b.Const(in.Type, 0)
		case r.Space == Table:
			return b.Const(in.Type, in.Type.Read(r.Data[offset.Bits:]))
		default:
			return b.Leaf(Arg, in.Type, offset.Bits)
		}
	}
	return b.append(in)
}

// Check faults at site unless ok, reporting up to two integers.
func (b *Builder) Check(ok *Instr, site Site, operands ...*Instr) {
	if ok.Is(1) {
		return
	}
	site.ID = len(b.program.Sites)
	b.program.Sites = append(b.program.Sites, &site)
	args := []*Instr{ok, b.Int(0), b.Int(0)}
	for i, x := range operands {
		args[i+1] = b.Convert(I64, x)
	}
	b.Emit(Instr{Op: Check, Args: args, Site: &site})
}

// Get reads a variable.
func (b *Builder) Get(v *Var) *Instr { return b.Emit(Instr{Op: Get, Type: v.Type, Var: v}) }

// Set writes a variable.
func (b *Builder) Set(v *Var, x *Instr) { b.Emit(Instr{Op: Set, Var: v, Args: []*Instr{x}}) }

// Break leaves a Block or a Loop.
func (b *Builder) Break(l *Label) { b.Emit(Instr{Op: Break, Label: l}) }

// Nest returns the body that build makes, without appending it. build may be nil.
func (b *Builder) Nest(build func()) []*Instr {
	outer, mark, left := b.program.Body, len(b.added), b.left
	defer func() {
		for _, k := range b.added[mark:] {
			delete(b.visible, k)
		}
		b.program.Body, b.added, b.left = outer, b.added[:mark], left
	}()
	b.program.Body, b.left = nil, false
	if build != nil {
		build()
	}
	return b.program.Body
}

// If appends a branch. Of a constant one it builds only the side that is taken.
func (b *Builder) If(cond *Instr, then, otherwise func()) {
	switch {
	case cond.Is(1) && then != nil:
		then()
	case cond.Is(0) && otherwise != nil:
		otherwise()
	case cond.Op != Const:
		b.Emit(Instr{Op: If, Args: []*Instr{cond}, Body: b.Nest(then), Else: b.Nest(otherwise)})
	}
}

// Construct appends a Block. A Loop needs a Site, and so comes from Loop.
func (b *Builder) Construct(op Op, build func(*Label)) { b.construct(op, nil, build) }

// Loop appends the Loop that stands for the Go loop, or the copy, at site.
func (b *Builder) Loop(site *Site, build func(*Label)) { b.construct(Loop, site, build) }

func (b *Builder) construct(op Op, site *Site, build func(*Label)) {
	l := new(Label)
	b.Emit(Instr{Op: op, Site: site, Label: l, Body: b.Nest(func() { build(l) })})
}

// Unreachable reports whether what is appended now will be dropped.
func (b *Builder) Unreachable() bool { return b.left }
