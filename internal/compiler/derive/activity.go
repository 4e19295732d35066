package derive

import (
	"cmp"
	"slices"
	"sync"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/source"
)

// An activity says through which floats a derivative flows: those that both vary with a parameter
// that is In, and are of use to one that is Out. Its keys are values, variables and regions.
type activity struct {
	*Kernel
	varied, useful map[any]bool
	// bits has the integers that come from the bits of a varied float, each with the place that took them.
	bits map[any]*ir.Site
	grew bool
	err  error
	// gatherable is allowsGather, asked once.
	gatherable func() bool
}

func (k *Kernel) activityOf(roles []Role) *activity {
	key := make([]byte, len(roles))
	for i, r := range roles {
		key[i] = byte(r & (In | Out))
	}
	a, known := k.activities.Load(string(key))
	if !known {
		if a, known = k.activities.LoadOrStore(string(key), k.analyse(roles)); !known {
			k.analysed.Add(1)
		}
	}
	return a.(*activity)
}

// Kept returns the instructions that k keeps, counted again for each choice of roles that it has analysed.
func (k *Kernel) Kept() int { return len(k.all) * int(1+k.analysed.Load()) }

func (k *Kernel) analyse(roles []Role) *activity {
	a := &activity{Kernel: k, varied: map[any]bool{}, useful: map[any]bool{}, bits: map[any]*ir.Site{}}
	block := k.block()
	for i, p := range k.params[:block] {
		if p.Region != nil {
			a.varied[p.Region], a.useful[p.Region] = roles[i]&In != 0, roles[i]&Out != 0
		} else if roles[i]&In != 0 {
			a.varyValue(p)
		}
	}
	for a.grew = true; a.grew; {
		a.grew = false
		for _, in := range k.all {
			for _, f := range flows(in) {
				a.spread(a.varied, f.from, f.to)
			}
			a.followBits(in)
		}
		for _, in := range slices.Backward(k.all) {
			for _, f := range flows(in) {
				a.spread(a.useful, f.to, f.from)
			}
		}
	}
	a.err = a.refusals().Err()
	roles = slices.Clone(roles)
	a.gatherable = sync.OnceValue(func() bool { return a.allowsGather(roles) })
	return a
}

// varyValue marks a parameter that is not a slice.
func (a *activity) varyValue(p Param) {
	a.varied[a.params[a.block()].Region] = true
	for _, in := range a.all {
		for _, x := range in.Args {
			if x.Op == ir.Arg && x.Type.IsFloat() && x.Bits-uint64(p.Offset) < uint64(p.Size) {
				a.varied[x] = true
			}
		}
	}
}

type flow struct{ from, to any }

// flows returns the ways that a derivative may take through an instruction.
func flows(in *ir.Instr) (list []flow) {
	switch {
	case in.Op == ir.Set && in.Var.Type.IsFloat():
		return []flow{{in.Args[0], in.Var}}
	case in.Op == ir.Store && in.Args[1].Type.IsFloat():
		return []flow{{in.Args[1], in.Region}}
	case !in.Type.IsFloat():
		return nil
	case in.Op == ir.Get:
		return []flow{{in.Var, in}}
	case in.Op.IsAccess():
		for _, operand := range in.Args[1:] {
			list = append(list, flow{operand, in.Region})
		}
		return append(list, flow{in.Region, in})
	}
	for _, i := range inputs(in) {
		list = append(list, flow{in.Args[i], in})
	}
	return list
}

func (a *activity) spread(set map[any]bool, from, to any) {
	if set[from] && !set[to] {
		set[to], a.grew = true, true
	}
}

// followBits stops at a comparison and at an index: what those lead to is constant in pieces.
func (a *activity) followBits(in *ir.Instr) {
	taint := func(to any, site *ir.Site) {
		if site != nil && a.bits[to] == nil {
			a.bits[to], a.grew = site, true
		}
	}
	switch {
	case in.Op == ir.Set:
		taint(in.Var, a.bits[in.Args[0]])
	case in.Op.IsAccess():
		for _, operand := range in.Args[1:] {
			taint(in.Region, a.bits[operand])
		}
		if in.Type.IsInt() {
			taint(in, a.bits[in.Region])
		}
	case !in.Type.IsInt():
	case in.Op == ir.Get:
		taint(in, a.bits[in.Var])
	case in.Op == ir.Slope && a.varied[in.Args[1]]:
		taint(in, a.program.Sites[in.Args[2].Bits])
	default:
		for _, x := range in.Args {
			taint(in, a.bits[x])
		}
	}
}

func (a *activity) active(x any) bool { return a.varied[x] && a.useful[x] }

// involved reports whether an instruction, apart from its bodies, has a counterpart in a derivative.
func (a *activity) involved(in *ir.Instr) bool {
	switch in.Op {
	case ir.Set:
		return a.active(in.Var)
	case ir.Store:
		return a.active(in.Region) && in.Args[1].Type.IsFloat()
	case ir.Atomic:
		return a.active(in.Region) && in.Type.IsFloat()
	case ir.Clear:
		return a.active(in.Region)
	}
	return a.active(in)
}

// involvedIn returns a region's involved accesses of one kind.
func (a *activity) involvedIn(r *ir.Region, op ir.Op) []*ir.Instr {
	return slices.DeleteFunc(slices.Clone(a.accesses[r]), func(in *ir.Instr) bool { return in.Op != op || !a.involved(in) })
}

func (a *activity) refusals() (errs source.Errors) {
	for _, in := range a.all {
		var bits *ir.Site
		switch {
		case (in.Op == ir.Bitcast || in.Op == ir.Convert) && a.useful[in]:
			bits = a.bits[in.Args[0]]
		case in.Op.IsAccess() && in.Region.Space == ir.Param: // a later launch may make a float of them
			for _, operand := range in.Args[1:] {
				bits = cmp.Or(bits, a.bits[operand])
			}
		}
		switch {
		case bits != nil:
			errs = append(errs, refusal(bits, "a derivative cannot follow a float through its bits; give the function that does this a //granary:derivative, or pass it kernels.StopGradient of the float"))
		case in.Op != ir.Atomic || !a.involved(in):
		case in.Bits != ir.AtomicAdd:
			errs = append(errs, refusal(in.Site, "of the atomics on floats only AtomicAdd has a derivative; use GroupMin or GroupMax, or a second launch"))
		case a.useful[in]:
			errs = append(errs, refusal(in.Site, "the result of this AtomicAdd depends on the order of the work-items, and has no derivative; read the sum after a barrier, or in a second launch"))
		}
	}
	return errs
}

// handOver returns an active load that may see what another work-item stored, with only an atomic between
// the two. Reverse mode could not put their counterparts in the opposite order.
func (a *activity) handOver(roles []Role) *ir.Instr {
	used := map[*ir.Instr]bool{}
	for _, in := range a.all {
		for _, x := range in.Args {
			used[x] = x.Op == ir.Atomic && x.Region.Space != ir.Private
		}
	}
	var inLaunch, inGroup bool
	var found *ir.Instr
	var visit func(body []*ir.Instr, certain bool)
	visit = func(body []*ir.Instr, certain bool) {
		for _, in := range body {
			switch r := in.Region; {
			case used[in]:
				inLaunch, inGroup = inLaunch || r.Space == ir.Param, true
			case in.Op.IsCollective():
				inGroup = inGroup && !certain
			case in.Op == ir.Loop:
				inGroup = inGroup || ir.Contains(in.Body, func(x *ir.Instr) bool { return used[x] }) && !ir.Contains(in.Body, isCollective)
				inLaunch = inLaunch || ir.Contains(in.Body, func(x *ir.Instr) bool { return used[x] && x.Region.Space == ir.Param })
			case in.Op != ir.Load || !a.active(in):
			case r.Space == ir.Shared && inGroup, r.Space == ir.Param && (inLaunch || inGroup) && a.written(r) && roles[a.paramOf(r)]&way != Own:
				found = cmp.Or(found, in)
			}
			visit(in.Body, certain && in.Op != ir.If)
			visit(in.Else, false)
		}
	}
	visit(a.program.Body, true)
	return found
}

func isCollective(in *ir.Instr) bool { return in.Op.IsCollective() }
