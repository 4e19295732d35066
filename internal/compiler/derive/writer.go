package derive

import (
	"slices"
	"unsafe"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/opt"
)

// A writer builds one Derivative.
type writer struct {
	*ir.Builder
	*activity
	spec Spec
	out  Derivative
	// index is that of the work-item, as the kernel is to see it.
	index   [3]*ir.Instr
	shadows map[*ir.Region]*ir.Region
}

// The fields of a Control.
const (
	atFirst    = unsafe.Offsetof(Control{}.First)
	atSize     = unsafe.Offsetof(Control{}.Size)
	atRounds   = unsafe.Offsetof(Control{}.Rounds)
	atStride   = unsafe.Offsetof(Control{}.Stride)
	atCapacity = unsafe.Offsetof(Control{}.Capacity)
	atPhase    = unsafe.Offsetof(Control{}.Phase)
	atShifts   = unsafe.Sizeof(Control{})
)

func newWriter(a *activity, s Spec) *writer {
	w := &writer{Builder: ir.NewBuilder(a.program), activity: a, spec: s, shadows: map[*ir.Region]*ir.Region{}}
	control := Param{Offset: a.params[a.block()].Size, Size: int64(atShifts)}
	w.out = Derivative{Extras: []Extra{{Kind: Controls, Param: control}}, ArgBytes: control.Offset + control.Size}
	w.out.Stranded = slices.ContainsFunc(s.Roles, func(r Role) bool { return r&way == Partial })
	return w
}

func (w *writer) control(field uintptr) *ir.Instr {
	return w.Leaf(ir.Arg, ir.I64, uint64(w.out.Extras[0].Offset)+uint64(field))
}

func (w *writer) inPhase(p Phase) *ir.Instr { return w.Do(ir.Eq, w.control(atPhase), w.Int(p)) }

// extra returns the region of an Extra, which it adds if need be.
func (w *writer) extra(kind ExtraKind, of int) *ir.Region {
	for _, e := range w.out.Extras {
		if e.Kind == kind && e.Of == of {
			return e.Region
		}
	}
	size := [...]int64{Shadow: w.params[of].Size, Partials: 8, Peaks: 4, Limbs: 8, Marks: 4, Log: 8, Longest: 4}[kind]
	name := [...]string{Shadow: "derivative", Partials: "partial sums", Peaks: "peaks", Limbs: "limbs", Marks: "marks", Log: "log", Longest: "longest log"}[kind]
	if kind < Log {
		name += " of " + w.params[of].Region.Name
	}
	r := &ir.Region{Space: ir.Param, Name: name, Size: size, Offset: w.out.ArgBytes}
	w.AddRegion(r)
	w.out.Extras = append(w.out.Extras, Extra{kind, of, Param{Offset: r.Offset, Size: size, Region: r}})
	w.out.ArgBytes += 16
	return r
}

func (w *writer) shadow(r *ir.Region) *ir.Region {
	if i := w.paramOf(r); i >= 0 {
		return w.extra(Shadow, i)
	}
	if w.shadows[r] == nil {
		w.shadows[r] = &ir.Region{Space: r.Space, Name: "the derivative of " + r.Name, Pos: r.Pos, Size: r.Size}
		w.AddRegion(w.shadows[r])
	}
	return w.shadows[r]
}

// A cell is a place in memory, with the line to blame for reaching it.
type cell struct {
	region *ir.Region
	offset *ir.Instr
	site   *ir.Site
}

func (w *writer) load(c cell, t ir.Type) *ir.Instr {
	return w.Emit(ir.Instr{Op: ir.Load, Type: t, Region: c.region, Site: c.site, Args: []*ir.Instr{c.offset}})
}

func (w *writer) store(c cell, x *ir.Instr) {
	w.Emit(ir.Instr{Op: ir.Store, Region: c.region, Site: c.site, Args: []*ir.Instr{c.offset, x}})
}

func (w *writer) atomic(kind ir.AtomicKind, c cell, x *ir.Instr) *ir.Instr {
	return w.Emit(ir.Instr{Op: ir.Atomic, Type: x.Type, Bits: kind, Region: c.region, Site: c.site, Args: []*ir.Instr{c.offset, x}})
}

func (w *writer) scaled(x *ir.Instr, by int64) *ir.Instr { return w.Do(ir.Mul, x, w.Int(by)) }

func (w *writer) below(x, limit *ir.Instr) *ir.Instr {
	return w.Do(ir.Lt, w.Convert(ir.U64, x), w.Convert(ir.U64, limit))
}

func (w *writer) leaveUnless(cond *ir.Instr, exit *ir.Label) {
	w.If(w.Do(ir.Not, cond), func() { w.Break(exit) }, nil)
}

// repeat runs body for each i from 0 up to n.
func (w *writer) repeat(site *ir.Site, n *ir.Instr, body func(i *ir.Instr)) {
	v, zero, one := &ir.Var{Type: ir.I64}, w.Int(0), w.Int(1)
	w.Set(v, zero)
	w.Loop(site, func(exit *ir.Label) {
		i := w.Get(v)
		w.leaveUnless(w.Do(ir.Lt, i, n), exit)
		body(w.Emit(ir.Instr{Op: ir.Counter, Type: ir.I64, Bits: ir.Below, Args: []*ir.Instr{i, zero, n, one}}))
		w.Set(v, w.Do(ir.Add, i, one))
		w.Emit(ir.Instr{Op: ir.Poll})
	})
}

// eachItem runs body for each of the kernel's work-items that one of the derivative stands for.
func (w *writer) eachItem(body func()) {
	for d := range w.index {
		if w.index[d] = w.Leaf(ir.Global, ir.I64, uint64(d)); w.out.Stranded {
			w.index[d] = w.Do(ir.Add, w.index[d], w.control(atFirst+8*uintptr(d)))
		}
	}
	if !w.out.Stranded || w.groups || w.spec.Mode >= Gather {
		body()
		return
	}
	w.repeat(w.site, w.control(atRounds), func(round *ir.Instr) {
		w.index[0] = w.Do(ir.Add, w.index[0], w.Do(ir.Mul, round, w.Leaf(ir.Size, ir.I64, 0)))
		body()
	})
}

// strand numbers the work-items of the derivative's own launch.
func (w *writer) strand() *ir.Instr {
	sum := w.Int(0)
	for _, d := range []uint64{2, 1, 0} {
		sum = w.Do(ir.Add, w.Do(ir.Mul, sum, w.Leaf(ir.Size, ir.I64, d)), w.Leaf(ir.Global, ir.I64, d))
	}
	return sum
}

// leaf returns a leaf of the kernel as it is to see it.
func (w *writer) leaf(x *ir.Instr) *ir.Instr {
	switch {
	case x.Op == ir.Global:
		return w.index[x.Bits]
	case x.Op == ir.Size && w.out.Stranded:
		return w.control(atSize + 8*uintptr(x.Bits))
	case x.Op == ir.Group && w.out.Stranded:
		return w.Do(ir.Add, w.Emit(*x), w.Do(ir.Div, w.control(atFirst+8*uintptr(x.Bits)), w.Int(int64(w.program.Group[x.Bits]))))
	}
	return w.Emit(*x)
}

// rebuilt appends arithmetic of the kernel, on the forms that value gives its arguments.
func (w *writer) rebuilt(x *ir.Instr, value func(*ir.Instr) *ir.Instr) *ir.Instr {
	if x.Op == ir.Slope {
		return value(x.Args[0])
	}
	in := *x
	in.Args = make([]*ir.Instr, len(x.Args))
	for i, a := range x.Args {
		in.Args[i] = value(a)
	}
	return w.Emit(in)
}

// A copier appends instructions of the kernel.
type copier struct {
	*writer
	values map[*ir.Instr]*ir.Instr
	labels map[*ir.Label]*ir.Label
	// outside gives the values that have not been copied.
	outside func(*ir.Instr) *ir.Instr
}

func (w *writer) copier(outside func(*ir.Instr) *ir.Instr) copier {
	return copier{w, map[*ir.Instr]*ir.Instr{}, map[*ir.Label]*ir.Label{}, outside}
}

func (c copier) value(x *ir.Instr) *ir.Instr {
	if y := c.values[x]; y != nil {
		return y
	}
	return c.outside(x)
}

// copy appends an instruction, and leaves the bodies of a construct to inside.
func (c copier) copy(in *ir.Instr, inside func([]*ir.Instr)) {
	enter := func(l *ir.Label) {
		c.labels[in.Label] = l
		inside(in.Body)
	}
	switch in.Op {
	case ir.If:
		c.If(c.value(in.Args[0]), func() { inside(in.Body) }, func() { inside(in.Else) })
	case ir.Block:
		c.Construct(ir.Block, enter)
	case ir.Loop:
		c.Loop(in.Site, enter)
	case ir.Break:
		c.Break(c.labels[in.Label])
	default:
		c.values[in] = c.rebuilt(in, c.value)
	}
}

func (w *writer) length(r *ir.Region) *ir.Instr {
	if r.Space != ir.Param {
		return w.Int(1)
	}
	return w.Leaf(ir.Arg, ir.I64, uint64(r.Offset)+8)
}

// finish puts first the checks that the Extras are long enough. A node runs the kernel on what a client sends.
func (w *writer) finish() *Derivative {
	p := opt.Sink(opt.DropIdle(w.Program()))
	c := ir.NewCopier(p)
	w.Builder = c.Builder
	require := func(ok *ir.Instr) {
		w.Check(ok, ir.Site{Kind: ir.FaultPanic, Pos: w.site.Pos, Text: "the arguments do not fit the derivative"})
	}
	stride, items := w.control(atStride), w.Int(1)
	for d := range uint64(3) {
		items = w.Do(ir.Mul, items, w.Leaf(ir.Size, ir.I64, d))
	}
	for _, e := range w.out.Extras[1:] {
		of := w.params[e.Of]
		bytes, need, fits := w.scaled(w.length(of.Region), of.Size), w.Int(1), w.Bool(true)
		switch e.Kind {
		case Shadow:
			need = w.length(of.Region)
		case Peaks, Marks:
			need = w.Do(ir.Div, bytes, w.Int(of.Grain))
		case Limbs:
			need = w.scaled(w.Do(ir.Div, bytes, w.Int(of.Grain)), limbs)
		case Partials:
			need, fits = w.Do(ir.Div, w.scaled(bytes, w.spec.Stride()), w.Int(8)), w.Do(ir.Le, items, w.Int(w.spec.Stride()))
		case Log:
			need = w.Do(ir.Mul, w.control(atCapacity), stride)
			fits = w.Do(ir.And, w.below(w.control(atCapacity), w.Int(1<<31)), w.Do(ir.And, w.below(stride, w.Int(MaxStride)), w.Do(ir.Le, items, stride)))
		}
		ok := w.Do(ir.And, fits, w.Do(ir.Le, need, w.length(e.Region)))
		if (e.Kind == Partials || e.Kind == Log) && slices.ContainsFunc(w.out.Extras, func(e Extra) bool { return e.Kind == Log }) {
			ok = w.Do(ir.Or, ok, w.inPhase(Measuring))
		}
		require(ok)
	}
	if w.spec.Mode >= Gather {
		c.Rewrite = func(in *ir.Instr) *ir.Instr { return w.fenced(c, in) }
	}
	c.Body(p.Body)
	w.out.Program = c.Program()
	return &w.out
}
