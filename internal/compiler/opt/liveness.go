package opt

import (
	"math/big"
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
)

// liveness knows where the value of each variable may still be read.
type liveness struct {
	index map[*ir.Var]int
	// after is by construct, beforeElse by If, and atHead by Loop.
	after, beforeElse, atHead map[*ir.Instr]*big.Int
	// unread has the Sets whose value nothing reads.
	unread map[*ir.Instr]bool

	targets map[*ir.Label]*big.Int
	grew    bool
}

func analyseLiveness(p *ir.Program) *liveness {
	l := &liveness{
		index: map[*ir.Var]int{}, unread: map[*ir.Instr]bool{}, targets: map[*ir.Label]*big.Int{},
		after: map[*ir.Instr]*big.Int{}, beforeElse: map[*ir.Instr]*big.Int{}, atHead: map[*ir.Instr]*big.Int{},
	}
	for in := range ir.All(p.Body) {
		if _, seen := l.index[in.Var]; in.Op == ir.Get && !seen {
			l.index[in.Var] = len(l.index)
		}
	}
	for l.grew = true; l.grew; {
		l.grew = false
		l.before(p.Body, new(big.Int))
	}
	return l
}

func (l *liveness) has(set *big.Int, v *ir.Var) bool {
	i, everRead := l.index[v]
	return everRead && set.Bit(i) == 1
}

// before returns what is live before body, given what is live after it.
func (l *liveness) before(body []*ir.Instr, after *big.Int) *big.Int {
	live := new(big.Int).Set(after)
	for _, in := range slices.Backward(body) {
		if in.Op.IsConstruct() {
			l.after[in], l.targets[in.Label] = live, live
		}
		switch in.Op {
		case ir.Get:
			live.SetBit(live, l.index[in.Var], 1)
		case ir.Set:
			if l.unread[in] = !l.has(live, in.Var); !l.unread[in] {
				live.SetBit(live, l.index[in.Var], 0)
			}
		case ir.Break:
			live.Set(l.targets[in.Label])
		case ir.If:
			l.beforeElse[in] = l.before(in.Else, live)
			live = l.before(in.Body, live)
			live.Or(live, l.beforeElse[in])
		case ir.Block:
			live = l.before(in.Body, live)
		case ir.Loop:
			if l.atHead[in] == nil {
				l.atHead[in] = new(big.Int)
			}
			live = l.before(in.Body, l.atHead[in])
			l.grew = l.grew || live.Cmp(l.atHead[in]) != 0
			l.atHead[in].Set(live)
		}
	}
	return live
}

// removeDead drops what has no effect. It changes p, which must be new.
func removeDead(p *ir.Program) {
	unread := analyseLiveness(p).unread
	sets := map[*ir.Var][]*ir.Instr{}
	parent := map[*ir.Instr]*ir.Instr{}
	var work []*ir.Instr
	for in := range ir.All(p.Body) {
		for _, child := range slices.Concat(in.Body, in.Else) {
			parent[child] = in
		}
		if in.Op == ir.Set && !unread[in] {
			sets[in.Var] = append(sets[in.Var], in)
		} else if in.Op.HasEffect() {
			work = append(work, in)
		}
	}
	needed := map[*ir.Instr]bool{nil: true}
	for len(work) > 0 {
		in := work[len(work)-1]
		if work = work[:len(work)-1]; needed[in] {
			continue
		}
		needed[in] = true
		work = append(append(work, parent[in]), in.Args...)
		if in.Op == ir.Get {
			work = append(work, sets[in.Var]...)
			delete(sets, in.Var)
		}
	}
	var sweep func([]*ir.Instr) []*ir.Instr
	sweep = func(body []*ir.Instr) []*ir.Instr {
		body = slices.DeleteFunc(body, func(in *ir.Instr) bool { return !needed[in] })
		for _, in := range body {
			in.Body, in.Else = sweep(in.Body), sweep(in.Else)
		}
		return body
	}
	p.Body = sweep(p.Body)
}

// LiveAtHead returns a test of whether a trip of one of p's loops may start with a value in v that is still to be read.
func LiveAtHead(p *ir.Program) func(loop *ir.Instr, v *ir.Var) bool {
	l := analyseLiveness(p)
	return func(loop *ir.Instr, v *ir.Var) bool { return l.has(l.atHead[loop], v) }
}

// DropIdle simplifies p, and removes the loops that leave no trace. It takes for granted that they end.
func DropIdle(p *ir.Program) *ir.Program {
	for {
		p = Simplify(p)
		l, idle := analyseLiveness(p), map[*ir.Instr]bool{}
		for loop := range ir.All(p.Body) {
			matters := func(in *ir.Instr) bool {
				return in.Op == ir.Set && l.has(l.after[loop], in.Var) || in.Op.HasEffect() && in.Op != ir.Loop && in.Op != ir.Break && in.Op != ir.Poll
			}
			if loop.Op == ir.Loop && !ir.Contains(loop.Body, matters) && !BreaksOut(loop) {
				idle[loop] = true
			}
		}
		if len(idle) == 0 {
			return p
		}
		p = ir.Rewritten(p, func(c *ir.Copier, in *ir.Instr) *ir.Instr {
			if idle[in] {
				return nil
			}
			return c.Copy(in)
		})
	}
}
