package opt

import (
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
)

// Mode says which work-items run together.
type Mode uint8

const (
	// Alone runs one work-item at a time.
	Alone Mode = iota
	// InLanes runs neighbours along x in lock step.
	InLanes
	// InGroup runs a whole group, each work-item from one barrier to the next.
	InGroup
)

// Variance says what may differ among work-items that run together.
type Variance struct {
	mode  Mode
	group [3]int
	live  *liveness

	varies map[*ir.Instr]bool
	vars   map[*ir.Var]bool
	// blends has the Sets that must spare the lanes that are masked off.
	blends map[*ir.Instr]bool

	// steps has what Step has found, and loose has built.
	steps map[*ir.Instr]*ir.Instr
	loose *ir.Builder

	enclosing []enclosing
	grew      bool
}

type enclosing struct {
	*ir.Instr
	inElse bool
}

// AnalyseVariance analyses a program whose pointers are resolved.
func AnalyseVariance(p *ir.Program, mode Mode) *Variance {
	v := &Variance{mode: mode, group: p.Group, varies: map[*ir.Instr]bool{}, vars: map[*ir.Var]bool{}, blends: map[*ir.Instr]bool{}}
	v.steps, v.loose = map[*ir.Instr]*ir.Instr{}, ir.NewBuilder(p)
	if mode == InLanes {
		v.live = analyseLiveness(p)
	}
	for v.grew = mode != Alone; v.grew; {
		v.grew = false
		v.body(p.Body)
	}
	return v
}

// Varies reports whether a value may differ among the work-items, or whether
// an effect must be had by each. Of a construct it says that they may part ways
// inside, and of a Break that some may be left behind.
func (v *Variance) Varies(in *ir.Instr) bool {
	switch in.Op {
	case ir.Global, ir.Local:
		return v.mode == InLanes && in.Bits == 0 || v.mode == InGroup && v.group[in.Bits] > 1
	case ir.LocalIndex:
		return v.mode == InGroup && v.group != [3]int{1, 1, 1}
	}
	return v.varies[in]
}

// VarVaries reports whether each work-item needs its own copy of a variable.
func (v *Variance) VarVaries(x *ir.Var) bool { return v.vars[x] }

func (v *Variance) mark(in *ir.Instr) {
	v.grew = v.grew || !v.varies[in]
	v.varies[in] = true
}

func (v *Variance) body(body []*ir.Instr) {
	size := v.group[0] * v.group[1] * v.group[2]
	for _, in := range body {
		switch {
		case in.Op == ir.Any, in.Op == ir.Ballot && size <= ir.SubgroupSize:
		case in.Op == ir.Counter:
			if v.Varies(in.Args[0]) {
				v.mark(in)
			}
		case in.Op == ir.Set:
			v.set(in)
		case in.Op == ir.Break:
			v.leave(in)
		case slices.ContainsFunc(in.Args, v.Varies), in.Op == ir.Get && v.vars[in.Var],
			in.Op == ir.Atomic, in.Op == ir.Shuffle && size > 1, in.Op == ir.Ballot, in.Op.IsAccess() && in.Region.Space == ir.Private:
			v.mark(in)
		}
		if in.Op.IsConstruct() {
			v.enclosing = append(v.enclosing, enclosing{Instr: in})
			v.body(in.Body)
			v.enclosing[len(v.enclosing)-1].inElse = true
			v.body(in.Else)
			v.enclosing = v.enclosing[:len(v.enclosing)-1]
		}
	}
}

// set handles a Set. In lanes, one that only some lanes run leaves the variable
// uniform if the others will never read it: a loop's counter is the usual case.
func (v *Variance) set(in *ir.Instr) {
	v.blends[in] = slices.ContainsFunc(v.enclosing, func(e enclosing) bool {
		switch {
		case !v.varies[e.Instr]:
			return false
		case v.mode == InGroup:
			return true
		case e.Op == ir.If && !e.inElse:
			return v.live.has(v.live.beforeElse[e.Instr], in.Var)
		}
		return v.live.has(v.live.after[e.Instr], in.Var)
	})
	if v.blends[in] || v.Varies(in.Args[0]) || v.vars[in.Var] {
		v.mark(in)
		v.vars[in.Var] = true
	}
}

// leave handles a Break. One that crosses a divergent construct leaves lanes
// behind, and so makes its target divergent too.
func (v *Variance) leave(in *ir.Instr) {
	for _, e := range slices.Backward(v.enclosing) {
		if e.Op != ir.If && e.Label == in.Label {
			if v.varies[in] {
				v.mark(e.Instr)
			}
			return
		}
		if v.varies[e.Instr] {
			v.mark(in)
		}
	}
}

// DivergentLoops returns the sites of the loops that lanes may leave at different times.
func DivergentLoops(p *ir.Program) map[*ir.Site]bool {
	v, sites := AnalyseVariance(p, InLanes), map[*ir.Site]bool{}
	for in := range ir.All(p.Body) {
		if in.Op == ir.Loop && v.Varies(in) {
			sites[in.Site] = true
		}
	}
	return sites
}

// DivergentBarriers returns the barriers, and the like, that some work-items may miss.
func DivergentBarriers(p *ir.Program) (missed []*ir.Instr) {
	v := AnalyseVariance(p, InGroup)
	var visit func(body []*ir.Instr, divergent bool)
	visit = func(body []*ir.Instr, divergent bool) {
		for _, in := range body {
			if divergent && in.Op.IsCollective() {
				missed = append(missed, in)
			}
			visit(in.Body, divergent || v.Varies(in))
			visit(in.Else, divergent || v.Varies(in))
		}
	}
	visit(p.Body, false)
	return missed
}
