package opt

import (
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
)

// skipCost is the cost of a stretch of code above which it pays to ask whether
// any lane needs it.
const skipCost = 40

// Predicate rewrites p for InLanes, so that all its control flow is uniform. Both
// sides of a divergent branch run, each under a mask, and a loop runs until
// its last lane has left. p must have had its checks hoisted into g, which
// gains the conditions that let masked-off lanes load.
func Predicate(p *ir.Program, g *Guard) *ir.Program {
	q := &predicator{Copier: ir.NewCopier(p), guard: g, variance: AnalyseVariance(p, InLanes), inside: map[*ir.Label]*ir.Var{}, wild: map[*ir.Instr]bool{}}
	q.Rewrite, q.counted = q.rewrite, map[*ir.Instr]*ir.Label{}
	for in := range ir.All(p.Body) {
		if counter := counterOf(in); counter != nil {
			q.counted[counter] = in.Label
		}
	}
	q.run(p.Body, lanes{q.Bool(true), true})
	return Simplify(q.Program())
}

type predicator struct {
	*ir.Copier
	guard    *Guard
	variance *Variance
	active   lanes
	// inside has, for each enclosing divergent Block or Loop, the lanes that have
	// not broken out of it.
	inside map[*ir.Label]*ir.Var
	wild   map[*ir.Instr]bool
	// counted has the loop of each Counter.
	counted map[*ir.Instr]*ir.Label
}

// lanes is a mask. What is done once for all lanes, such as a real Break or
// a load from a uniform address, is right only if some lane wants it: such
// code runs only under a mask that is known to be occupied.
type lanes struct {
	mask     *ir.Instr
	occupied bool
}

func (q *predicator) run(body []*ir.Instr, active lanes) {
	if !active.occupied && q.needsLane(body) {
		q.If(q.anyOf(active.mask), func() { q.run(body, lanes{active.mask, true}) }, nil)
		return
	}
	for i := range body {
		q.active = active
		q.Body(body[i : i+1])
		if rest, shrunk := q.remaining(active, body[i:i+1]); shrunk {
			q.run(body[i+1:], rest)
			return
		}
	}
}

func (q *predicator) anyOf(mask *ir.Instr) *ir.Instr {
	return q.Emit(ir.Instr{Op: ir.Any, Type: ir.Bool, Args: []*ir.Instr{mask}})
}

// remaining takes from active the lanes that may have broken out of body.
func (q *predicator) remaining(active lanes, body []*ir.Instr) (_ lanes, shrunk bool) {
	for in := range ir.All(body) {
		if inside := q.inside[in.Label]; in.Op == ir.Break && inside != nil && q.variance.Varies(in) {
			active, shrunk = lanes{mask: q.Do(ir.And, active.mask, q.Get(inside))}, true
		}
	}
	return active, shrunk
}

// needsLane reports whether body is wrong or too slow to run for no lane at all.
// It does not look into divergent branches, which are asked about in their turn.
func (q *predicator) needsLane(body []*ir.Instr) bool {
	total := 0
	var needs func(in *ir.Instr) bool
	needs = func(in *ir.Instr) bool {
		total += in.Op.Cost()
		uniform := !q.variance.Varies(in)
		switch in.Op {
		case ir.Loop, ir.Counter, ir.Atomic:
			return true
		case ir.Break, ir.Check:
			return uniform
		case ir.Load, ir.Store:
			return !q.variance.Varies(in.Args[0]) && (uniform || in.Op == ir.Load)
		case ir.If:
			if !uniform {
				total += min(ir.Count(in.Body)+ir.Count(in.Else), skipCost/2)
				return total > skipCost
			}
		}
		return total > skipCost || slices.ContainsFunc(in.Body, needs) || slices.ContainsFunc(in.Else, needs)
	}
	return slices.ContainsFunc(body, needs)
}

func (q *predicator) rewrite(in *ir.Instr) *ir.Instr {
	mask, varies := q.active.mask, q.variance.Varies(in)
	switch {
	case in.Op == ir.If:
		q.branch(in, q.active)
	case in.Op.IsConstruct():
		q.construct(in, q.active)
	case in.Op == ir.Break && varies:
		q.Set(q.inside[in.Label], q.Do(ir.And, q.Get(q.inside[in.Label]), q.Do(ir.Not, mask)))
	case in.Op == ir.Set && q.variance.blends[in]:
		q.Set(in.Var, q.Do(ir.Select, mask, q.Value(in.Args[0]), q.Get(in.Var)))
	case in.Op == ir.Check && varies:
		check := q.Translate(in)
		check.Args[0] = q.Do(ir.Or, q.Do(ir.Not, mask), check.Args[0])
		q.Emit(check)
	case in.Op == ir.Check && !mask.Is(1): // it fails in some lanes only
		check := q.Translate(in)
		q.If(q.Do(ir.Not, check.Args[0]), func() {
			check.Args[0] = q.Do(ir.Not, mask)
			q.Emit(check)
		}, nil)
	case in.Op.IsAccess() && varies && !mask.Is(1) && !q.isHarmless(in):
		access := q.Translate(in)
		access.Args, access.Masked = append(access.Args, mask), true
		return q.Emit(access)
	default:
		return q.Copy(in)
	}
	return nil
}

func (q *predicator) branch(in *ir.Instr, active lanes) {
	cond := q.Value(in.Args[0])
	side := func(isElse bool, active lanes) func() {
		return q.guard.side(in, isElse, func(body []*ir.Instr) { q.run(body, active) })
	}
	if !q.variance.Varies(in) {
		q.If(cond, side(false, active), side(true, active))
		return
	}
	side(false, lanes{mask: q.Do(ir.And, active.mask, cond)})()
	side(true, lanes{mask: q.Do(ir.And, active.mask, q.Do(ir.Not, cond))})()
}

func (q *predicator) construct(in *ir.Instr, active lanes) {
	if q.variance.Varies(in) {
		q.inside[in.Label] = &ir.Var{Type: ir.Bool}
		q.Set(q.inside[in.Label], active.mask)
		defer delete(q.inside, in.Label)
	}
	q.Enter(in, func(self *ir.Label) {
		if in.Op == ir.Loop {
			if q.variance.Varies(in) {
				active.mask = q.Get(q.inside[in.Label])
			}
			q.loop(in.Body, active, self)
		} else {
			q.run(in.Body, active)
		}
	})
}

// loop leaves as soon as no lane remains, so that each trip starts occupied.
func (q *predicator) loop(body []*ir.Instr, entered lanes, self *ir.Label) {
	active, _ := q.remaining(entered, body)
	for i := range body {
		q.active = lanes{active.mask, true}
		q.Body(body[i : i+1])
		var shrunk bool
		if active, shrunk = q.remaining(active, body[i:i+1]); shrunk {
			q.If(q.Do(ir.Not, q.anyOf(active.mask)), func() { q.Break(self) }, nil)
		}
	}
}

// isHarmless reports whether lanes that are masked off may make an access too. Others
// that load read the start of the region, so the guard must then prove that it has one.
func (q *predicator) isHarmless(access *ir.Instr) bool {
	g, offset, r := q.guard, access.Args[0], access.Region
	if access.Op != ir.Load {
		return false
	}
	if !q.variance.Varies(offset) || !q.isWild(offset) && g.require(g.liesInside(access)) {
		return true
	}
	if r.Space == ir.Param {
		g.require(g.b.Do(ir.Lt, g.b.Int(0), g.b.Leaf(ir.Arg, ir.I64, uint64(r.Offset)+8)))
	}
	return false
}

// isWild reports whether a value's bounds rest on a variable or a local array, which may hold anything in the lanes
// that are masked off. One that counts the trips of a uniform loop does not.
func (q *predicator) isWild(in *ir.Instr) bool {
	wild, seen := q.wild[in]
	if !seen {
		switch {
		case in.Op == ir.Counter && q.variance.Varies(in):
			wild = !q.variance.Affine(in) || q.counted[in] == nil || q.inside[q.counted[in]] != nil || slices.ContainsFunc(in.Args[1:], q.isWild)
		case in.Op == ir.Counter, in.Op.IsArithmetic():
			wild = slices.ContainsFunc(in.Args, q.isWild)
		default:
			wild = in.Op == ir.Get && q.variance.Varies(in) || q.guard.modest[holderOf(in)]
		}
		q.wild[in] = wild
	}
	return wild
}
