package derive

import (
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
)

// gather turns a stencil's adjoint inside out. Where work-items each add to their neighbours' adjoints, one
// work-item for each element instead replays those that read it, one for each load. Of each replay,
// little is left but the way from the weights to that load.
func (w *writer) gather() error {
	i := slices.IndexFunc(w.spec.Roles, func(r Role) bool { return r&In != 0 })
	if !w.gatherable() {
		return errSpec
	}
	region := w.params[i].Region
	loads, inside := w.involvedIn(region, ir.Load), w.Bool(w.spec.Mode == GatherInside)
	w.out.Stranded = true
	w.out.Extras[0].Size += 24 * int64(len(loads))
	w.out.ArgBytes += 24 * int64(len(loads))
	w.eachItem(func() {
		own, total := w.index, &ir.Var{Type: loads[0].Type}
		element := cell{w.shadow(region), w.fromLeaves(loads[0].Args[0], map[*ir.Instr]*ir.Instr{}), w.site}
		w.Set(total, nothing(w.Builder, total.Type))
		for n, load := range loads {
			exists := w.Bool(true)
			for d := range own {
				w.index[d] = w.Do(ir.Sub, own[d], w.control(atShifts+uintptr(24*n+8*d)))
				exists = w.Do(ir.And, exists, w.below(w.index[d], w.control(atSize+8*uintptr(d))))
			}
			r := w.reverser()
			r.gathered = func(from *ir.Instr, adjoint term) {
				if from == load {
					w.Set(total, adjoint.addTo(w.Get(total)))
				}
			}
			w.If(w.Do(ir.Or, exists, inside), func() {
				r.run(nil, nil).body(w.program.Body, true)
				r.goBack()
			}, nil)
		}
		w.If(w.Do(ir.Or, w.below(element.offset, w.scaled(w.length(region), region.Size)), inside), func() {
			if w.spec.Roles[i]&Fresh != 0 {
				w.store(element, w.Do(ir.Add, w.Get(total), w.Float(total.Type, 0)))
			} else {
				w.addAlone(element, w.plus(w.Get(total)))
			}
		}, nil)
	})
	return nil
}

// fromLeaves appends arithmetic on leaves.
func (w *writer) fromLeaves(x *ir.Instr, made map[*ir.Instr]*ir.Instr) *ir.Instr {
	if x.Op.IsLeaf() {
		return w.leaf(x)
	}
	if made[x] == nil {
		made[x] = w.rebuilt(x, func(a *ir.Instr) *ir.Instr { return w.fromLeaves(a, made) })
	}
	return made[x]
}

// maxGathered bounds the instructions of the kernel times the loads, and so the work that is done again.
const maxGathered = 12_000

// allowsGather reports whether the kernel allows mode Gather for the first parameter that is In, whatever the launch.
func (a *activity) allowsGather(roles []Role) bool {
	i := slices.IndexFunc(roles, func(r Role) bool { return r&In != 0 })
	if i < 0 || a.params[i].Region == nil {
		return false
	}
	r := a.params[i].Region
	loads := a.involvedIn(r, ir.Load)
	if r.Space != ir.Param || a.groups || a.written(r) || len(loads) == 0 || loads[0].Type.Size() != r.Size || len(loads)*len(a.all) > maxGathered {
		return false
	}
	seen := map[*ir.Instr]bool{}
	var impure func(x *ir.Instr) bool
	impure = func(x *ir.Instr) bool {
		was := seen[x]
		seen[x] = true
		return !was && !x.Op.IsLeaf() && (!x.Op.IsArithmetic() || slices.ContainsFunc(x.Args, impure))
	}
	if slices.ContainsFunc(loads, func(in *ir.Instr) bool { return impure(in.Args[0]) }) {
		return false
	}
	// A replay has no effects, so it must not read what the kernel has written.
	changed := map[*ir.Region]bool{}
	for _, in := range a.all {
		for inner := range ir.All([]*ir.Instr{in}) {
			if inner == in || in.Op == ir.Loop {
				changed[inner.Region] = changed[inner.Region] || inner.Op != ir.Load && inner.Region != nil && inner.Region.Space == ir.Param
			}
		}
		if in.Op == ir.Load && changed[in.Region] || slices.ContainsFunc(in.Args, func(x *ir.Instr) bool { return x.Op == ir.Atomic }) {
			return false
		}
	}
	return len(a.planReplays().logged) == 0
}

// fenced copies an instruction, with a check if it is an access. Of the kernel's own checks, mode Gather keeps none.
func (w *writer) fenced(c *ir.Copier, in *ir.Instr) *ir.Instr {
	if r := in.Region; in.Op.IsAccess() {
		offset := c.Value(in.Args[0])
		site := ir.Site{Kind: ir.FaultIndex, Pos: in.Site.Pos, Text: r.Name}
		c.Check(w.below(offset, w.scaled(w.length(r), r.Size)), site, c.Do(ir.Div, offset, c.Int(r.Size)), w.length(r))
	}
	return c.Copy(in)
}
