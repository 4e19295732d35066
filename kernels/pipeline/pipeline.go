package pipeline

import (
	"fmt"
	"slices"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
)

// A Pipeline is stages that have been planned. It belongs to no device and never
// changes, so any number of runs may share it. One with no Param is a message itself.
type Pipeline struct {
	name string
	// plain is for a device that compiles nothing, and so fuses nothing.
	fused, plain plan
	stores       int
	outer        []outerStore
}

// An outerStore is one whose memory the pipeline is given.
type outerStore struct {
	*store
	use launch.ScriptParam
}

func (p *Pipeline) declare(stores []*store) {
	p.stores = len(stores)
	touched := p.plain.touched()
	for _, s := range stores {
		if s.kind == temporary {
			continue
		}
		steps, _, _ := p.plain.users(s)
		p.outer = append(p.outer, outerStore{s, launch.ScriptParam{
			Name:    s.name,
			Read:    len(steps) > 0 && !steps[0].defines(s),
			Written: slices.ContainsFunc(touched, func(a access) bool { return a.store == s && a.written }),
		}})
	}
}

// Unfused returns the same pipeline with a kernel for each stage. The results have
// the same bits.
func (p *Pipeline) Unfused() *Pipeline {
	unfused := *p
	unfused.fused = p.plain
	return &unfused
}

// BindLaunch makes a Pipeline a kernels.Message.
func (p *Pipeline) BindLaunch(l *kernels.Launch) { request{pipeline: p}.BindLaunch(l) }

// With returns the message that runs the pipeline, given a slice for each Param. A
// slice that a stage writes must share no memory with another.
func (p *Pipeline) With(args ...Arg) kernels.Message { return request{p, slices.Clone(args)} }

type request struct {
	pipeline *Pipeline
	args     []Arg
}

func (m request) BindLaunch(l *kernels.Launch) {
	p := m.pipeline
	if p == nil || p.name == "" && p.stores == 0 && p.plain == nil {
		script.Begin(l, "pipeline").Refuse("it is not set; give it the result of Build")
		return
	}
	s := script.Begin(l, "pipeline "+p.name)
	regions, given := make([]pool.Region, len(p.outer)), 0
	for i, o := range p.outer {
		if regions[i] = o.region; o.kind != fixed {
			regions[i], given = m.find(s, o.store), given+1
		}
		s.Declare(o.use, regions[i])
	}
	if len(m.args) != given {
		s.Refuse("it has %d parameters and was given %d slices; give each one, and none of another pipeline", given, len(m.args))
	}
	// The plan could not know of memory that only these slices share.
	for i, a := range p.outer {
		for j := 0; a.kind != fixed && j < len(p.outer); j++ {
			if b := p.outer[j]; i != j && (a.use.Written || b.use.Written) && regions[i].Overlaps(&regions[j]) {
				s.Refuse("%s and %s share memory, and one is written; use one Param for both", a.name, b.name)
			}
		}
	}
	s.Transparent()
	s.Body(p.run)
}

func (m request) find(s script.Script, param *store) pool.Region {
	i := slices.IndexFunc(m.args, func(a Arg) bool { return a.param == param.region.Block })
	if i < 0 || m.args[i].unset {
		s.Refuse("%s is not set; give it a buffer, a view or memory.Host(slice) through With", param.name)
		return pool.Region{}
	}
	if n := m.args[i].region.Len; n != param.region.Len {
		s.Refuse("%s has %d elements, and was declared with %d", param.name, n, param.region.Len)
	}
	return m.args[i].region
}

func (p *Pipeline) run(r *script.Run) error {
	memory := make([]pool.Region, p.stores)
	for i, o := range p.outer {
		memory[o.index] = r.Arg(i)
	}
	if r.Info().Features.Has(gpu.Compiles) {
		p.fused.run(r, memory)
	} else {
		p.plain.run(r, memory)
	}
	return r.Err()
}

func (p plan) run(r *script.Run, memory []pool.Region) {
	for _, w := range p {
		for _, s := range w.born {
			memory[s.index] = r.Alloc(s.region.Len, s.region.Bytes/s.region.Len)
		}
		for _, s := range w.zeroed {
			r.Fill(memory[s.index], nil)
		}
		if r.Parallel(len(w.steps), func(r *script.Run, i int) { w.steps[i].run(r, memory) }); r.Err() != nil {
			return
		}
		for _, s := range slices.Backward(w.dead) {
			r.Free(memory[s.index])
		}
	}
}

func (st *step) run(r *script.Run, memory []pool.Region) {
	switch st.form {
	case message:
		r.Launch(replay{st.stage, memory})
	case branch:
		if st.holds(r, memory) {
			st.plans[0].run(r, memory)
		} else {
			st.plans[1].run(r, memory)
		}
	default:
		for round := 0; round < st.rounds && r.Err() == nil; round++ {
			if st.plans[0].run(r, memory); st.form == until && st.holds(r, memory) {
				return
			}
		}
		if st.form == until {
			r.Fail(fmt.Errorf("stage %s: %w: its condition is false after %d rounds; raise the limit", st.name, ErrUnfinished, st.rounds))
		}
	}
}

// holds reads the condition, as a byte since a kernel may have put anything there.
func (st *step) holds(r *script.Run, memory []pool.Region) bool {
	a := st.accesses[0]
	flag, err := script.At(r, script.Of[byte](a.store.locate(a.region, memory)), 0)
	return err == nil && flag != 0
}

// A replay is the message of a stage, on the memory of one run.
type replay struct {
	*stage
	memory []pool.Region
}

func (m replay) BindLaunch(l *kernels.Launch) {
	c := (*launch.Sealed)(l).Call()
	c.Kernel, c.Name, c.Stage = m.call.Kernel, m.call.Name, m.name
	c.Size, c.Group, c.SharedBytes, c.Lanes = m.call.Size, m.call.Group, m.call.SharedBytes, m.call.Lanes
	c.Args = append(c.Args, m.call.Args...)
	for _, a := range m.accesses {
		c.Args[a.arg] = a.store.locate(a.region, m.memory)
	}
}
