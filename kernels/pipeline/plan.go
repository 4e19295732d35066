package pipeline

import (
	"fmt"
	"slices"

	"github.com/granary/granary/kernels"
)

// A plan runs the stages of a body, one wave after another.
type plan []*wave

// A wave is steps that do not depend on one another.
type wave struct {
	// The temporaries in born get their memory before the steps, and those in dead
	// give it up after them. zeroed is those born whose old contents might be seen.
	born, zeroed, dead []*store
	steps              []*step
}

// A step is a stage, perhaps a fused one, with the plans of its bodies.
type step struct {
	*stage
	plans []plan
	// touched has its accesses and those of its bodies.
	touched []access
}

type planner struct {
	fuse bool
	// readers and writers have the stages that use each store themselves.
	readers, writers map[*store][]*stage
}

func newPlan(body []*stage, stores []*store, fuse bool) (plan, error) {
	pl := planner{fuse, map[*store][]*stage{}, map[*store][]*stage{}}
	for s := range all(body...) {
		for _, a := range s.accesses {
			if a.written {
				pl.writers[a.store] = append(pl.writers[a.store], s)
			}
			if a.read {
				pl.readers[a.store] = append(pl.readers[a.store], s)
			}
		}
	}
	for _, s := range stores {
		if s.blank() && pl.readers[s] != nil && pl.writers[s] == nil {
			return nil, fmt.Errorf("stage %s: %w: it reads array %s, which no stage writes; add one, or make it a Param", pl.readers[s][0].name, kernels.ErrMessage, s.name)
		}
	}
	p, err := pl.plan(body)
	for _, s := range stores {
		if err == nil && s.kind == temporary {
			p.place(s)
		}
	}
	return p, err
}

// outside reports whether one of the users is not among the stages or within them.
func outside(users, stages []*stage) bool {
	inside := slices.Collect(all(stages...))
	return slices.ContainsFunc(users, func(s *stage) bool { return !slices.Contains(inside, s) })
}

func (pl planner) plan(body []*stage) (p plan, err error) {
	filled := map[*store]bool{}
	for _, a := range accessesOf(body...) {
		if _, known := filled[a.store]; !known {
			filled[a.store] = !a.store.blank() || outside(pl.writers[a.store], body)
		}
	}
	groups, err := schedule(body, needs(body, func(s *store) bool { return filled[s] }), pl.fuse)
	if err != nil {
		return nil, err
	}
	for _, group := range groups {
		if len(group) > 1 {
			if fused := fuse(group, func(s *store) bool { return outside(pl.readers[s], group) }); fused != nil {
				group = []*stage{fused}
			}
		}
		for _, s := range group {
			st := &step{stage: s, touched: slices.Clone(s.accesses)}
			for _, body := range s.bodies {
				inner, err := pl.plan(body)
				if err != nil {
					return nil, err
				}
				st.plans, st.touched = append(st.plans, inner), append(st.touched, inner.touched()...)
			}
			p = p.add(st)
		}
	}
	return p, nil
}

func (p plan) touched() (list []access) {
	for _, w := range p {
		for _, s := range w.steps {
			list = append(list, s.touched...)
		}
	}
	return list
}

// add puts a step in the first wave after all that it conflicts with.
func (p plan) add(s *step) plan {
	conflicts := func(o *step) bool {
		return slices.ContainsFunc(s.touched, func(a access) bool { return slices.ContainsFunc(o.touched, a.conflicts) })
	}
	at := len(p)
	for at > 0 && !slices.ContainsFunc(p[at-1].steps, conflicts) {
		at--
	}
	if at == len(p) {
		p = append(p, new(wave))
	}
	p[at].steps = append(p[at].steps, s)
	return p
}

func uses(accesses []access, s *store) bool {
	return slices.ContainsFunc(accesses, func(a access) bool { return a.store == s })
}

// users returns the steps that use a store, and the waves of the first and the last.
func (p plan) users(s *store) (steps []*step, first, last *wave) {
	for _, w := range p {
		for _, st := range w.steps {
			if uses(st.touched, s) {
				if steps, last = append(steps, st), w; first == nil {
					first = w
				}
			}
		}
	}
	return steps, first, last
}

// defines reports whether the step writes all of a store, and reads none of it.
func (st *step) defines(s *store) bool {
	return st.form == message && !slices.ContainsFunc(st.accesses, func(a access) bool {
		return a.store == s && (!a.covered || a.region.Bytes != s.region.Bytes)
	})
}

// place gives a temporary the shortest life that it can have. It goes into a loop
// only if each round starts it anew.
func (p plan) place(s *store) {
	steps, first, last := p.users(s)
	if len(steps) == 0 {
		return
	}
	if st := steps[0]; len(steps) == 1 && !uses(st.accesses, s) {
		bodies := slices.DeleteFunc(slices.Clone(st.plans), func(inner plan) bool { return !uses(inner.touched(), s) })
		if inner, _, _ := bodies[0].users(s); len(bodies) == 1 && (st.form == branch || inner[0].defines(s)) {
			bodies[0].place(s)
			return
		}
	}
	first.born, last.dead = append(first.born, s), append(last.dead, s)
	if !steps[0].defines(s) {
		first.zeroed = append(first.zeroed, s)
	}
}
