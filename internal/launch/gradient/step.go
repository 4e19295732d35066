package gradient

import (
	"cmp"
	"slices"

	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/derive"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/script"
)

// A step of a tape is a kernel, an operation with a rule, or something that has no derivative.
type step struct {
	name     string
	call     *launch.Call
	isKernel bool
	kernel   *compiler.Kernel
	rule     *script.Rule

	uses []use
	// args has the arguments, wherever they have been saved, and places where they were.
	args   []pool.Region
	places []place
	// varied says which were before the step. constant is set if it reads none of those.
	varied   []bool
	constant bool
}

// hasFloats reports whether an argument is a slice that may have some.
func (s *step) hasFloats(i int) bool {
	return s.uses[i].slice && s.places[i].Bytes > 0 && (s.kernel == nil || compiler.Grain(s.kernel.Params[i].Type) > 0)
}

// each calls do for the slices that may have floats.
func (s *step) each(do func(i int, u use, p place)) {
	for i, u := range s.uses {
		if s.hasFloats(i) {
			do(i, u, s.places[i])
		}
	}
}

// aliased reports whether a slice that is only read shares memory with one that is written or comes before it.
func (s *step) aliased(i int) bool {
	for j, u := range s.uses {
		if j != i && u.slice && (u.Written || j < i) && s.places[i].Overlaps(&s.places[j].Region) {
			return true
		}
	}
	return false
}

func (s *step) forward(rec *recorder, plainly func()) {
	temporary := &scratch{Run: rec.run}
	defer temporary.free()
	var lost error
	if s.kernel != nil {
		lost = s.kernelForward(rec, temporary)
	} else {
		lost = s.ruleForward(rec, temporary, plainly)
	}
	s.each(func(_ int, u use, p place) {
		if u.Written {
			p.area.lost = cmp.Or(p.area.lost, lost)
		}
	})
}

// kernelForward returns why the tangents that it wrote are unknown, or nil.
func (s *step) kernelForward(rec *recorder, temporary *scratch) (lost error) {
	d := newDerivation(s.kernel, derive.Forward, s.call.Size, s.args)
	s.each(func(i int, u use, p place) {
		if u.Written {
			d.results[i] = new(rec.shadow(p))
		}
		if s.varied[i] && !u.Written && s.aliased(i) {
			d.seeds[i] = new(temporary.clone(rec.shadow(p)))
		} else if s.varied[i] {
			d.seeds[i] = new(rec.shadow(p))
		}
	})
	flows := d.run(rec.run)
	s.each(func(i int, u use, p place) {
		if flows[i] && u.Read {
			lost = cmp.Or(lost, p.area.lost)
		}
	})
	return lost
}

func (s *step) ruleForward(rec *recorder, temporary *scratch, plainly func()) (lost error) {
	plainly()
	if !s.constant && s.rule == nil {
		return errNoRule(s.name)
	}
	tangents := make([]pool.Region, len(s.uses))
	s.each(func(i int, u use, p place) {
		if u.Written {
			tangents[i] = temporary.zeros(p.Region)
		} else {
			tangents[i], lost = rec.shadow(p), cmp.Or(lost, p.area.lost)
		}
	})
	if !s.constant {
		s.rule.Forward(rec.run, s.args, tangents)
	}
	s.each(func(i int, u use, p place) {
		if u.Written {
			rec.run.Copy(rec.shadow(p), tangents[i])
		}
	})
	return lost
}

func (s *step) reverse(rec *recorder) {
	weighed := false
	s.each(func(_ int, u use, p place) { weighed = weighed || u.Written && p.area.weighed })
	temporary := &scratch{Run: rec.run}
	defer temporary.free()
	switch {
	case !weighed:
	case s.kernel != nil:
		s.kernelReverse(rec, temporary)
	case s.constant || s.rule != nil:
		s.ruleReverse(rec, temporary)
	default:
		rec.run.Fail(errNoRule(s.name))
	}
}

// kernelReverse runs the kernel again too, so it gives it other memory to write.
func (s *step) kernelReverse(rec *recorder, temporary *scratch) {
	d := newDerivation(s.kernel, derive.Reverse, s.call.Size, s.args)
	for i, u := range s.uses {
		if u.Written && u.Read {
			d.args[i] = temporary.clone(s.args[i])
		} else if u.Written {
			d.args[i] = temporary.like(s.args[i])
		}
	}
	var apart []int
	s.each(func(i int, u use, p place) {
		switch {
		case !s.varied[i] && u.Written && p.area.weighed:
			d.seeds[i] = new(rec.shadow(p))
		case !s.varied[i]:
		case !u.Written && s.aliased(i):
			d.results[i], apart = new(temporary.like(p.Region)), append(apart, i)
		case p.area.weighed:
			d.seeds[i], d.results[i] = new(rec.shadow(p)), new(rec.shadow(p))
		default:
			d.results[i] = new(rec.shadow(p))
		}
	})
	flows := d.run(rec.run)
	s.each(func(i int, _ use, p place) {
		if slices.Contains(apart, i) {
			layoutOf(s.kernel, i).addRows(rec.run, rec.shadow(p), *d.results[i], 1)
		}
		p.area.weighed = p.area.weighed || flows[i] && s.varied[i]
	})
}

func (s *step) ruleReverse(rec *recorder, temporary *scratch) {
	adjoints := make([]pool.Region, len(s.uses))
	s.each(func(i int, u use, p place) {
		if u.Written {
			adjoints[i] = rec.shadow(p)
		} else if s.varied[i] {
			adjoints[i] = temporary.like(p.Region)
		}
	})
	if !s.constant {
		s.rule.Reverse(rec.run, s.args, adjoints)
	}
	s.each(func(i int, u use, _ place) {
		if u.Written && s.varied[i] {
			rec.run.Fill(adjoints[i], nil)
		}
	})
	s.each(func(i int, u use, p place) {
		if !u.Written && s.varied[i] {
			p.area.weighed = true
			floats := layout{singles: []bool{s.rule.Size == 4}, doubles: []bool{s.rule.Size == 8}}
			floats.addRows(rec.run, rec.shadow(p), adjoints[i], 1)
		}
	})
}
