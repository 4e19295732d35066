// Package opt analyses and rewrites IR.
//
// Simplify and Resolve serve every dialect. A Guard's passes rewrite a program for the boxes of
// work-items that pass it, and Predicate lets work-items run in lock step on SIMD lanes.
// No pass changes a bit of any result.
package opt

import (
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
)

// maxRounds bounds Simplify. Each round sees through one more level of
// pointers or of nested branches.
const maxRounds = 8

// hopeless is a size past every limit. A program that has stopped shrinking
// there gets no more rounds, so that it is refused promptly.
const hopeless = 25_000

// Simplify turns memory into variables and variables into values, folds what
// is known, and drops what is unused.
func Simplify(p *ir.Program) *ir.Program {
	size := -1
	for round := range maxRounds {
		var promoted bool
		p, promoted = promote(p)
		p = forward(p)
		removeDead(p)
		last := size
		if size = ir.Count(p.Body); size == last && !promoted || size > hopeless && round > 0 && size > last*3/4 {
			break
		}
	}
	return p
}

// forwarder replaces each Get by the value last Set, where that is known.
type forwarder struct {
	*ir.Copier
	known map[*ir.Var]*ir.Instr
	undo  []binding
	// speculating counts the branches being turned into selects. Meanwhile a
	// Set is only remembered.
	speculating int
}

type binding struct {
	v *ir.Var
	x *ir.Instr
}

func forward(p *ir.Program) *ir.Program {
	f := &forwarder{Copier: ir.NewCopier(p), known: map[*ir.Var]*ir.Instr{}}
	f.Rewrite = f.rewrite
	f.Body(restructure(p.Body))
	return f.Program()
}

func (f *forwarder) rewrite(in *ir.Instr) *ir.Instr {
	switch in.Op {
	case ir.Get:
		return f.get(in.Var)
	case ir.Set:
		f.set(in.Var, f.Value(in.Args[0]))
	case ir.If:
		f.branch(in)
	case ir.Block, ir.Loop:
		changed := assigned(in.Body)
		if in.Op == ir.Loop {
			f.forget(changed)
		}
		f.Enter(in, func(*ir.Label) { f.scoped(func() { f.Body(in.Body) }) })
		f.forget(changed)
	default:
		return f.Copy(in)
	}
	return nil
}

func (f *forwarder) get(v *ir.Var) *ir.Instr {
	if f.known[v] == nil {
		f.learn(v, f.Get(v))
	}
	return f.known[v]
}

func (f *forwarder) set(v *ir.Var, x *ir.Instr) {
	if f.known[v] != x && f.speculating == 0 {
		f.Set(v, x)
	}
	f.learn(v, x)
}

func (f *forwarder) learn(v *ir.Var, x *ir.Instr) {
	f.undo = append(f.undo, binding{v, f.known[v]})
	f.known[v] = x
}

func (f *forwarder) forget(vars []*ir.Var) {
	for _, v := range vars {
		f.learn(v, nil)
	}
}

// scoped runs build, then unlearns what it learnt.
func (f *forwarder) scoped(build func()) {
	mark := len(f.undo)
	build()
	for _, b := range slices.Backward(f.undo[mark:]) {
		f.known[b.v] = b.x
	}
	f.undo = f.undo[:mark]
}

func (f *forwarder) branch(in *ir.Instr) {
	cond := f.Value(in.Args[0])
	switch {
	case cond.Op == ir.Const:
		f.Copy(in)
	case isDiamond(in):
		f.selects(in, cond)
	case ir.Leaves(in.Else) && !ir.Leaves(in.Body):
		f.guardClause(f.Do(ir.Not, cond), in.Else, in.Body)
	case ir.Leaves(in.Body):
		f.guardClause(cond, in.Body, in.Else)
	default:
		f.If(cond, f.side(in.Body), f.side(in.Else))
		f.forget(assigned(in.Body, in.Else))
	}
}

func (f *forwarder) side(body []*ir.Instr) func() {
	return func() { f.scoped(func() { f.Body(body) }) }
}

// guardClause puts the side that goes on after the one that leaves.
func (f *forwarder) guardClause(cond *ir.Instr, leaving, rest []*ir.Instr) {
	f.If(cond, f.side(leaving), nil)
	f.Body(rest)
}

// selects runs both sides of a branch, and chooses between their results.
func (f *forwarder) selects(in, cond *ir.Instr) {
	vars := assigned(in.Body, in.Else)
	results := func(body []*ir.Instr) (xs []*ir.Instr) {
		f.speculating++
		f.scoped(func() {
			f.Body(body)
			for _, v := range vars {
				xs = append(xs, f.get(v))
			}
		})
		f.speculating--
		return xs
	}
	then, otherwise := results(in.Body), results(in.Else)
	for i, v := range vars {
		f.set(v, f.Do(ir.Select, cond, then[i], otherwise[i]))
	}
}

// maxDiamond is the greatest cost of a branch that is cheaper run than skipped.
const maxDiamond = 12

func isDiamond(in *ir.Instr) bool {
	total := 0
	return !ir.Contains([]*ir.Instr{in}, func(in *ir.Instr) bool {
		total += in.Op.Cost()
		return total > maxDiamond || !in.Op.IsArithmetic() && in.Op != ir.Get && in.Op != ir.Set && in.Op != ir.If
	})
}

// assigned returns the variables that the bodies set, in order.
func assigned(bodies ...[]*ir.Instr) (vars []*ir.Var) {
	seen := map[*ir.Var]bool{}
	for _, body := range bodies {
		for in := range ir.All(body) {
			if in.Op == ir.Set && !seen[in.Var] {
				seen[in.Var] = true
				vars = append(vars, in.Var)
			}
		}
	}
	return vars
}
