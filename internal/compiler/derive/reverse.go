package derive

import (
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/opt"
	"github.com/granary/granary/internal/compiler/source"
)

// A reverser runs a work-item, and then goes back through it with the adjoints. It keeps every value
// and every adjoint in a variable, and leaves it to package opt to drop those that are not needed.
type reverser struct {
	*writer
	*replays
	*activity
	kept, passed map[*ir.Instr]*ir.Var
	adjoints     map[any]*ir.Var // of values and variables
	sources      sources
	variance     *opt.Variance
	// barriers is set if the kernel has any, and depth counts the loops that are being gone back through.
	barriers bool
	depth    int
	board    *ir.Region
	// gathered, unless nil, takes the adjoint of each load from a parameter.
	gathered func(load *ir.Instr, adjoint term)
}

func (w *writer) reverser() *reverser {
	r := &reverser{
		writer: w, activity: w.activity, replays: w.planReplays(), sources: w.findSources(), variance: opt.AnalyseVariance(w.program, opt.InGroup),
		kept: map[*ir.Instr]*ir.Var{}, passed: map[*ir.Instr]*ir.Var{}, adjoints: map[any]*ir.Var{},
		barriers: ir.Contains(w.program.Body, isCollective),
	}
	for _, region := range w.program.Regions {
		if region.Space == ir.Private && w.active(region) {
			w.clearPrivate(w.shadow(region), w.accesses[region])
		}
	}
	return r
}

// clearPrivate is needed once: each float is stored before it is loaded, and the adjoint of a store clears it again.
func (w *writer) clearPrivate(shadow *ir.Region, accesses []*ir.Instr) {
	for _, t := range []ir.Type{ir.F32, ir.F64} {
		if slices.ContainsFunc(accesses, func(in *ir.Instr) bool { return opt.Accessed(in) == t }) {
			w.repeat(w.site, w.Int(shadow.Size/t.Size()), func(i *ir.Instr) { w.store(cell{shadow, w.scaled(i, t.Size()), w.site}, w.Float(t, 0)) })
		}
	}
}

func (w *writer) reverse() error {
	if load := w.handOver(w.spec.Roles); load != nil {
		return source.Errors{refusal(load.Site, "this may read a float that another work-item has handed over through an atomic, which reverse mode cannot follow; put a barrier or a second launch between them")}
	}
	r := w.reverser()
	w.out.Stranded = w.out.Stranded || len(r.logged) > 0
	w.eachItem(func() {
		w.Set(r.position, w.Int(0))
		r.run(nil, nil).body(w.program.Body, true)
		if len(r.logged) == 0 {
			r.goBack()
			return
		}
		w.If(w.inPhase(Measuring), func() {
			words := w.Convert(ir.I32, w.Do(ir.Min, w.Get(r.position), w.Int(1<<31-1)))
			w.atomic(ir.AtomicMax, cell{w.extra(Longest, w.block()), w.Int(0), w.site}, words)
		}, r.goBack)
	})
	return nil
}

// goBack is the way back through the whole kernel.
func (r *reverser) goBack() {
	var arguments []*ir.Instr
	for _, in := range r.all {
		if in.Var != nil && r.active(in.Var) {
			r.reset(in.Var, in.Var.Type)
		}
		for _, x := range in.Args {
			if x.Op == ir.Arg && r.active(x) && !slices.Contains(arguments, x) {
				arguments = append(arguments, x)
				r.reset(x, x.Type)
			}
		}
	}
	for _, region := range r.program.Regions {
		if region.Space == ir.Shared && r.active(region) {
			r.Emit(ir.Instr{Op: ir.Clear, Region: r.shadow(region), Site: r.site})
		}
	}
	for i, p := range r.params {
		if r.spec.Roles[i]&Fresh != 0 && r.spec.Mode == Reverse && p.Region != nil && r.active(p.Region) && len(r.accesses[p.Region]) > 0 {
			r.Check(r.below(r.index[0], r.length(p.Region)), ir.Site{Kind: ir.FaultIndex, Pos: r.site.Pos, Text: p.Region.Name}, r.index[0], r.length(p.Region))
			r.store(cell{r.shadow(p.Region), r.scaled(r.index[0], p.Size), r.site}, r.Float(opt.Accessed(r.accesses[p.Region][0]), 0))
		}
	}
	if r.barriers {
		r.barrier()
	}
	r.back(r.program.Body, r.barriers)
	for _, x := range arguments {
		r.add(cell{r.params[r.block()].Region, r.Int(int64(x.Bits)), r.site}, r.plus(r.Get(r.adjoints[x])))
	}
}

func (r *reverser) reset(x any, t ir.Type) { r.Set(companion(r.adjoints, x, t), nothing(r.Builder, t)) }

func (r *reverser) barrier() { r.Emit(ir.Instr{Op: ir.Barrier, Site: r.site}) }

// recomputed is how deeply integers are computed again, so that the compiler still sees what an index is made of.
const recomputed = 6

// value returns what a value of the kernel was, in the trips that are being gone back through.
func (r *reverser) value(x *ir.Instr) *ir.Instr { return r.valueWithin(x, recomputed) }

func (r *reverser) valueWithin(x *ir.Instr, depth int) *ir.Instr {
	isFloat := func(x *ir.Instr) bool { return x.Type.IsFloat() }
	switch {
	case x.Op.IsLeaf():
		return r.leaf(x)
	case depth > 0 && x.Op.IsArithmetic() && !isFloat(x) && !slices.ContainsFunc(x.Args, isFloat):
		return r.rebuilt(x, func(a *ir.Instr) *ir.Instr { return r.valueWithin(a, depth-1) })
	}
	return r.Get(companion(r.kept, x, x.Type))
}

// back appends the adjoints of a body, last first. together is set if a whole group runs it, and has barriers.
func (r *reverser) back(body []*ir.Instr, together bool) {
	for _, in := range body {
		if r.active(in) {
			r.reset(in, in.Type)
		}
	}
	r.backFrom(body, together)
}

func (r *reverser) backFrom(body []*ir.Instr, together bool) {
	if i := slices.IndexFunc(body, func(in *ir.Instr) bool { return r.passed[in] != nil }); i >= 0 && i < len(body)-1 {
		rest, passed := body[i+1:], r.Get(r.passed[body[i]])
		if together && (ir.Contains(rest, isCollective) || ir.Contains(rest, r.contended)) {
			passed = r.agreed(passed)
		}
		r.If(passed, func() { r.backFrom(rest, together) }, nil)
		body = body[:i+1]
	}
	for len(body) > 0 {
		first := len(body)
		for first > 0 && !ir.Contains(body[first-1:first], isCollective) {
			first--
		}
		if first == len(body) {
			first--
			r.adjoint(body[first], true)
		} else {
			r.interval(body[first:], together)
		}
		body = body[:first]
	}
}

// interval goes back through instructions that have no barrier. Where a group's work-items may add
// to one shadow, they take turns.
func (r *reverser) interval(body []*ir.Instr, together bool) {
	each := func(body []*ir.Instr) {
		for _, in := range slices.Backward(body) {
			r.adjoint(in, false)
		}
	}
	first, end := len(body), 0
	for i := range body {
		if together && ir.Contains(body[i:i+1], r.contended) {
			first, end = min(first, i), i+1
		}
	}
	if each(body[end:]); end == 0 {
		return
	}
	r.repeat(r.site, r.Leaf(ir.GroupLen, ir.I64, 0), func(turn *ir.Instr) {
		r.If(r.Do(ir.Eq, r.Leaf(ir.LocalIndex, ir.I64, 0), turn), func() { each(body[first:end]) }, nil)
		r.barrier()
	})
	each(body[:first])
}

func (r *reverser) contended(in *ir.Instr) bool {
	switch {
	case !in.Op.IsAccess() || !r.involved(in):
		return false
	case in.Region.Space == ir.Shared:
		return in.Op == ir.Load && !in.Site.Alone || in.Op == ir.Store && !r.variance.Varies(in.Args[0])
	}
	return in.Op == ir.Load && r.marked(in.Region)
}

// marked reports whether a slice may have both elements that the kernel writes, whose adjoints are needed at
// once and belong to one work-item or group, and elements that many only read.
func (w *writer) marked(r *ir.Region) bool {
	return r.Space == ir.Param && w.spec.Roles[w.paramOf(r)]&way != Own && w.written(r) && len(w.involvedIn(r, ir.Load)) > 0
}

// agreed returns a value that all of a group has, in a form of which the compiler can see that.
func (r *reverser) agreed(x *ir.Instr) *ir.Instr {
	if r.depth == 0 || opt.IsLaunchWide(x) {
		return x
	}
	if r.board == nil {
		r.board = &ir.Region{Space: ir.Shared, Name: "shared memory", Pos: r.site.Pos, Size: 8}
		r.AddRegion(r.board)
	}
	board := cell{r.board, r.Int(0), r.site}
	r.barrier()
	r.If(r.Do(ir.Eq, r.Leaf(ir.LocalIndex, ir.I64, 0), r.Int(0)), func() {
		if x.Type == ir.Bool {
			r.store(board, r.Do(ir.Select, x, r.Int(1), r.Int(0)))
		} else {
			r.store(board, x)
		}
	}, nil)
	if r.barrier(); x.Type == ir.Bool {
		return r.Do(ir.Ne, r.load(board, ir.I64), r.Int(0))
	}
	return r.load(board, ir.I64)
}

// adjoint appends that of one instruction. together is set if it is or has a barrier.
func (r *reverser) adjoint(in *ir.Instr, together bool) {
	if !ir.Contains([]*ir.Instr{in}, r.involved) {
		if together {
			r.barrier()
		}
		return
	}
	switch in.Op {
	case ir.If:
		cond := r.value(in.Args[0])
		if together {
			cond = r.agreed(cond)
		}
		r.If(cond, func() { r.back(in.Body, together) }, func() { r.back(in.Else, together) })
	case ir.Block:
		r.back(in.Body, together)
	case ir.Loop:
		r.backThrough(in, together)
	case ir.Clear:
		r.Emit(ir.Instr{Op: ir.Clear, Region: r.shadow(in.Region), Site: in.Site})
	case ir.Get:
		r.credit(in.Var, r.Get(r.adjoints[in]))
	case ir.Set:
		d := r.Get(r.adjoints[in.Var])
		r.reset(in.Var, d.Type)
		r.credit(in.Args[0], d)
	case ir.Load:
		r.unload(in)
	case ir.Store:
		r.credit(in.Args[1], r.unstore(in))
	case ir.Atomic:
		r.credit(in.Args[1], r.load(cell{r.shadow(in.Region), r.value(in.Args[0]), in.Site}, in.Type))
	default:
		for _, i := range inputs(in) {
			if x := in.Args[i]; r.active(x) && r.sources.sole[x] == nil {
				r.Set(r.adjoints[x], r.passOn(in, i, r.Get(r.adjoints[x])))
			}
		}
	}
}

// passOn returns sum plus what arithmetic adds to the adjoint of its ith argument.
func (r *reverser) passOn(in *ir.Instr, i int, sum *ir.Instr) *ir.Instr {
	d, source := r.Get(r.adjoints[in]), r.sources.of[in]
	if r.sources.of[in.Args[i]] == source || isLinear(in) && !r.sources.unsafe[in] {
		return chain(r.Builder, in, i, d, sum, r.value)
	}
	if in.Op != ir.Mul && in.Op != ir.FMA && in.Op != ir.Slope && !isLinear(in) {
		return unlessZero(r.Builder, r.Get(r.adjoints[source]), sum, chain(r.Builder, in, i, d, sum, r.value))
	}
	// Products share their factors, so it is cheaper to clear those.
	cleared := func(x *ir.Instr) *ir.Instr {
		if x.Op == ir.Const && isLinear(in) || !x.Type.IsFloat() {
			return x
		}
		return unlessZero(r.Builder, r.Get(r.adjoints[source]), r.Float(x.Type, 0), x)
	}
	if r.sources.unsafe[in] {
		d = cleared(d)
	}
	return chain(r.Builder, in, i, d, sum, func(x *ir.Instr) *ir.Instr { return cleared(r.value(x)) })
}

func (r *reverser) credit(x any, d *ir.Instr) {
	if r.active(x) {
		r.Set(r.adjoints[x], r.Do(ir.Add, r.Get(r.adjoints[x]), d))
	}
}

// unload adds the adjoint of a load to that of its cell.
func (r *reverser) unload(load *ir.Instr) {
	d := r.plus(r.Get(r.adjoints[load]))
	if use := r.sources.sole[load]; use != nil { // the product and the sum are then one operation
		i := inputs(use)[slices.IndexFunc(inputs(use), func(i int) bool { return use.Args[i] == load })]
		d.addTo = func(sum *ir.Instr) *ir.Instr { return r.passOn(use, i, sum) }
	}
	c := cell{load.Region, r.value(load.Args[0]), load.Site}
	alone := func() { r.addAlone(cell{r.shadow(c.region), c.offset, c.site}, d) }
	switch {
	case r.paramOf(c.region) < 0:
		alone()
	case r.gathered != nil:
		r.gathered(load, d)
	case r.marked(c.region):
		r.If(r.Do(ir.Ne, r.load(r.perCell(Marks, c, 4), ir.U32), r.Const(ir.U32, 0)), alone, func() { r.add(c, d) })
	default:
		r.add(c, d)
	}
}

// unstore takes the adjoint of a stored value from its cell, whose earlier contents had no effect.
func (r *reverser) unstore(store *ir.Instr) *ir.Instr {
	c, t := cell{r.shadow(store.Region), r.value(store.Args[0]), store.Site}, store.Args[1].Type
	role := Own
	if i := r.paramOf(store.Region); i >= 0 {
		role = r.spec.Roles[i]
	}
	if role&way != Own { // several work-items may have stored the same, and then only one must have the credit
		return r.Typed(ir.Bitcast, t, r.atomic(ir.AtomicSwap, c, r.Const(t.Unsigned(), 0)))
	}
	d := r.load(c, t)
	if role&Kept == 0 {
		r.store(c, r.Float(t, 0))
	}
	return d
}
