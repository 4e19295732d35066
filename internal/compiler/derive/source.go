package derive

import "github.com/granary/granary/internal/compiler/ir"

// A value that was computed and then thrown away has an adjoint of zero, which must add nothing even
// if the value's slopes are Inf or NaN. To test each product for that would double the work. So where
// the adjoints of straight arithmetic all come from one value, their source, only that is tested,
// and only where they leave that arithmetic.
type sources struct {
	of map[*ir.Instr]*ir.Instr
	// unsafe has the values whose adjoints may be NaN though that of their source is zero.
	unsafe map[*ir.Instr]bool
	// sole has, for a load with one use in the same stretch of code, that use.
	sole map[*ir.Instr]*ir.Instr
}

func (a *activity) findSources() sources {
	s := sources{map[*ir.Instr]*ir.Instr{}, map[*ir.Instr]bool{}, map[*ir.Instr]*ir.Instr{}}
	uses, stretch := map[any][]*ir.Instr{}, map[*ir.Instr]*ir.Instr{}
	number := func(body []*ir.Instr) {
		for i, in := range body {
			if stretch[in] = in; i > 0 && !body[i-1].Op.IsConstruct() && !isCollective(body[i-1]) {
				stretch[in] = stretch[body[i-1]]
			}
		}
	}
	number(a.program.Body)
	for _, in := range a.all {
		number(in.Body)
		number(in.Else)
		for _, f := range flows(in) {
			if a.involved(in) {
				uses[f.from] = append(uses[f.from], in)
			}
		}
	}
	for i := range a.all {
		x := a.all[len(a.all)-1-i]
		s.of[x] = x
		straight, unsafe := len(uses[x]) > 0, false
		for _, use := range uses[x] {
			straight = straight && use.Op.IsArithmetic() && use.Op != ir.Select && stretch[use] == stretch[x] && s.of[use] == s.of[uses[x][0]]
			unsafe = unsafe || s.unsafe[use] || !isLinear(use)
		}
		if straight && x.Op.IsArithmetic() {
			s.of[x], s.unsafe[x] = s.of[uses[x][0]], unsafe
		} else if straight && x.Op == ir.Load && len(uses[x]) == 1 {
			s.sole[x] = uses[x][0]
		}
	}
	return s
}
