package derive

import (
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/opt"
)

// replays says how to run again any trip of the loops that a derivative flows through.
type replays struct {
	*activity
	loops map[*ir.Instr]*replay
	// logged has the loads and atomics whose results a replay needs and memory may have lost. position is the place in the log.
	logged   map[*ir.Instr]bool
	position *ir.Var

	parent     map[*ir.Instr]*ir.Instr
	order      map[*ir.Instr]int
	liveAtHead func(loop *ir.Instr, v *ir.Var) bool
}

// A replay is what a trip of one loop must do again.
type replay struct {
	needed map[*ir.Instr]bool
	// counters are the loop's own.
	counters map[*ir.Instr]bool
	// exit, unless nil, is the test at the top, and the only way out. The trip that it ends does nothing.
	exit *ir.Instr
	// inputs are the variables whose values at the start of a trip are needed. Some never change, some
	// take equal steps, and the rest are carried, and come from checkpoints.
	inputs, carried []*ir.Var
	steps           map[*ir.Var]*ir.Instr
	// entry has what the inputs were before the loop, and started counts its trips.
	entry   map[*ir.Var]*ir.Var
	started *ir.Var
}

func (a *activity) planReplays() *replays {
	s := &replays{
		activity: a, loops: map[*ir.Instr]*replay{}, logged: map[*ir.Instr]bool{}, position: &ir.Var{Type: ir.I64},
		parent: map[*ir.Instr]*ir.Instr{}, order: map[*ir.Instr]int{}, liveAtHead: opt.LiveAtHead(a.program),
	}
	for i, in := range a.all {
		s.order[in] = i
		for _, child := range slices.Concat(in.Body, in.Else) {
			s.parent[child] = in
		}
	}
	for _, in := range a.all { // a loop comes before those inside, and needs all that they do
		if in.Op == ir.Loop && ir.Contains(in.Body, a.involved) {
			s.loops[in] = s.plan(in)
		}
	}
	return s
}

// within reports whether in lies inside a construct. nil stands for the kernel.
func (s *replays) within(in, construct *ir.Instr) bool {
	for in = s.parent[in]; in != nil && in != construct; {
		in = s.parent[in]
	}
	return in == construct
}

func (s *replays) loopOf(in *ir.Instr) *ir.Instr {
	for in = s.parent[in]; in != nil && in.Op != ir.Loop; {
		in = s.parent[in]
	}
	return in
}

// home returns the innermost loop that has all accesses to a private region. Its trips each fill the region anew.
func (s *replays) home(r *ir.Region) *ir.Instr {
	accesses := s.accesses[r]
	loop := s.loopOf(accesses[0])
	for loop != nil && !s.within(accesses[len(accesses)-1], loop) {
		loop = s.loopOf(loop)
	}
	return loop
}

// lost reports whether the result of an access may not be had by making it again.
func (s *replays) lost(access *ir.Instr) bool {
	r := access.Region
	if access.Op == ir.Atomic || r.Space != ir.Private {
		return access.Op == ir.Atomic || s.written(r) || r.Space == ir.Shared
	}
	home, first := s.home(r), access
	for loop := s.loopOf(access); loop != home; loop = s.loopOf(loop) {
		first = loop
	}
	return slices.ContainsFunc(s.accesses[r], func(in *ir.Instr) bool {
		return in.Op == ir.Atomic || in.Op == ir.Store && s.order[in] > s.order[first]
	})
}

// soleExit returns a loop's exit, as replay describes it.
func soleExit(loop *ir.Instr) *ir.Instr {
	i := slices.IndexFunc(loop.Body, func(in *ir.Instr) bool {
		return !in.Op.IsArithmetic() && in.Op != ir.Get && in.Op != ir.Load && in.Op != ir.Check
	})
	if i < 0 {
		return nil
	}
	exit := loop.Body[i]
	if exit.Op != ir.If || len(exit.Body) != 1 || len(exit.Else) > 0 || exit.Body[0].Op != ir.Break || exit.Body[0].Label != loop.Label ||
		opt.BreaksOut(&ir.Instr{Op: ir.Block, Body: loop.Body[i+1:]}) {
		return nil
	}
	return exit
}

func (s *replays) plan(loop *ir.Instr) *replay {
	p := &replay{
		needed: map[*ir.Instr]bool{}, counters: map[*ir.Instr]bool{}, exit: soleExit(loop),
		steps: map[*ir.Var]*ir.Instr{}, entry: map[*ir.Var]*ir.Var{}, started: &ir.Var{Type: ir.I64},
	}
	var work []*ir.Instr
	sets := map[*ir.Var][]*ir.Instr{}
	for in := range ir.All(loop.Body) {
		p.counters[in] = in.Op == ir.Counter && s.loopOf(in) == loop
		if in.Op == ir.Set {
			sets[in.Var] = append(sets[in.Var], in)
		}
		if s.involved(in) {
			work = append(append(work, s.parent[in]), s.operands(in)...)
		}
		if s.logged[in] || in.Op == ir.Break && s.parent[in] != p.exit || in.Op == ir.Counter && !p.counters[in] {
			work = append(work, in)
		}
	}
	for ; len(work) > 0; work = work[1:] {
		if in := work[0]; !p.needed[in] && s.within(in, loop) {
			p.needed[in] = true
			work = append(append(work, s.parent[in]), s.needs(in, loop, sets)...)
		}
	}
	for in := range ir.All(loop.Body) {
		v := in.Var
		if in.Op == ir.Poll && p.needed[s.parent[in]] {
			p.needed[in] = true
		} else if s.logged[in] {
			v = s.position
		}
		if in.Op == ir.Set || v == nil || !p.needed[in] || slices.Contains(p.inputs, v) || v != s.position && !s.liveAtHead(loop, v) {
			continue
		}
		p.inputs = append(p.inputs, v)
		if p.steps[v] = s.step(loop, sets[v]); p.steps[v] == nil && (sets[v] != nil || v == s.position) {
			p.carried = append(p.carried, v)
		}
	}
	return p
}

// needs returns what a replay of a loop must do before it does in.
func (s *replays) needs(in, loop *ir.Instr, sets map[*ir.Var][]*ir.Instr) []*ir.Instr {
	switch r := in.Region; {
	case in.Op == ir.Get:
		return sets[in.Var]
	case in.Op == ir.Slope, in.Op == ir.Counter && s.loopOf(in) == loop:
		return in.Args[:1]
	case in.Op != ir.Load && in.Op != ir.Atomic:
	case s.lost(in):
		s.logged[in] = true
		return nil
	case r.Space == ir.Private: // any stores in the loop come before
		return slices.Concat(in.Args, slices.DeleteFunc(slices.Clone(s.accesses[r]), func(x *ir.Instr) bool { return x.Op != ir.Store }))
	}
	return in.Args
}

// step returns the sum or difference by which each trip moves an integer variable, if it has just that one Set.
func (s *replays) step(loop *ir.Instr, sets []*ir.Instr) *ir.Instr {
	if len(sets) != 1 || s.parent[sets[0]] != loop {
		return nil
	}
	next := sets[0].Args[0]
	if next.Op != ir.Add && next.Op != ir.Sub || !next.Type.IsInt() {
		return nil
	}
	last := next.Args[0]
	if last.Op == ir.Counter {
		last = last.Args[0]
	}
	if last.Op != ir.Get || last.Var != sets[0].Var || !s.within(last, loop) || !s.invariant(next.Args[1], loop, recomputed) {
		return nil
	}
	return next
}

// invariant reports whether an integer is little more than values from before a loop.
func (s *replays) invariant(x, loop *ir.Instr, depth int) bool {
	return !s.within(x, loop) || depth > 0 && x.Op.IsArithmetic() && !x.Type.IsFloat() &&
		!slices.ContainsFunc(x.Args, func(a *ir.Instr) bool { return a.Type.IsFloat() || !s.invariant(a, loop, depth-1) })
}
