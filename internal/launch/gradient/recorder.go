package gradient

import (
	"errors"
	"fmt"
	"slices"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler/derive"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
)

// A recorder is the device that a tape's steps see. In forward mode it runs each with its derivative. In reverse
// mode it runs each as it is, and keeps it, with a copy of any input that is later overwritten.
type recorder struct {
	run    *script.Run
	mode   derive.Mode
	places []place
	steps  []*step
	// watched has the arguments of the steps that are still in the memory that they were given in.
	watched []*pool.Region
}

// An area is memory that has one shadow: slices that overlap, or one that a step has allocated.
type area struct {
	bytes int
	// shadow is empty while it would be all zeros.
	shadow pool.Region
	// varied is set once it may depend on what the derivative is by, and weighed once it may have adjoints.
	varied, weighed bool
	// lost, in forward mode, says why its tangents are unknown.
	lost error
}

// A place is a region's in its area.
type place struct {
	pool.Region
	area   *area
	offset int
}

// newRecorder takes the number of r's arguments that the steps work on.
func newRecorder(r *script.Run, mode derive.Mode, n int) *recorder {
	rec, args := &recorder{run: r, mode: mode}, make([]pool.Region, n)
	for i := range args {
		args[i] = r.Arg(i)
	}
	for _, span := range pool.Spans(args) {
		lead := (args[span.Parts[0].Index].Misalignment(8) - span.Parts[0].Offset) & 7
		a := &area{bytes: lead + span.Bytes}
		for _, part := range span.Parts {
			rec.places = append(rec.places, place{args[part.Index], a, lead + part.Offset})
		}
	}
	return rec
}

// find returns the place of a region. One that no step has declared, such as a value, has an area of its own.
func (rec *recorder) find(r pool.Region) place {
	for _, p := range slices.Backward(rec.places) {
		if offset, ok := r.Within(&p.Region); ok {
			return place{r, p.area, p.offset + offset}
		}
	}
	return place{r, &area{bytes: r.Bytes}, 0}
}

func (rec *recorder) shadow(p place) pool.Region {
	if p.area.shadow.Bytes == 0 {
		p.area.shadow = rec.run.Alloc(p.area.bytes, 1)
		rec.run.Fill(p.area.shadow, nil)
	}
	return p.area.shadow.Part(p.offset, p.Len, p.Bytes/max(1, p.Len))
}

func (rec *recorder) vary(slice, direction pool.Region) {
	p := rec.find(slice)
	if p.area.varied = true; rec.mode == derive.Forward {
		rec.run.Copy(rec.shadow(p), direction)
	}
}

func (rec *recorder) seed(slice, weights pool.Region) {
	p := rec.find(slice)
	p.area.weighed = true
	rec.run.Copy(rec.shadow(p), weights)
}

func (rec *recorder) read(slice, result pool.Region) {
	p := rec.find(slice)
	rec.run.Fail(p.area.lost)
	rec.run.Copy(result, rec.shadow(p))
}

func (rec *recorder) goBack() {
	for _, s := range slices.Backward(rec.steps) {
		if rec.run.Err() == nil {
			s.reverse(rec)
		}
	}
}

// protect moves the steps' arguments out of a region that is about to be written.
func (rec *recorder) protect(written pool.Region) {
	var was, copies []pool.Region
	rec.watched = slices.DeleteFunc(rec.watched, func(arg *pool.Region) bool {
		if !arg.Overlaps(&written) {
			return false
		}
		i := slices.IndexFunc(was, func(r pool.Region) bool { return r.Is(arg) && r.Len == arg.Len })
		if i < 0 {
			i, was, copies = len(was), append(was, *arg), append(copies, rec.run.Alloc(arg.Len, arg.Bytes/arg.Len))
			rec.run.Copy(copies[i], *arg)
		}
		*arg = copies[i]
		return true
	})
}

func (rec *recorder) Info() gpu.Info { return rec.run.Info() }
func (rec *recorder) Wait() error    { return rec.run.Wait() }

// Free keeps the memory, so that no two arrays have one address, and the way back can read them.
func (rec *recorder) Free(pool.Region) {}

func (rec *recorder) Alloc(bytes int) (pool.Region, error) {
	r := rec.run.Alloc(bytes, 1)
	rec.places = append(rec.places, place{r, &area{bytes: bytes}, 0})
	return r, rec.run.Err()
}

func (rec *recorder) Fill(dst pool.Region, pattern []byte) error {
	return rec.take(&step{name: "a fill", uses: []use{{launch.ScriptParam{Written: true}, true}}}, []pool.Region{dst}, func() { rec.run.Fill(dst, pattern) })
}

func (rec *recorder) Copy(dst, src pool.Region) error {
	uses := []use{{launch.ScriptParam{Written: true}, true}, {launch.ScriptParam{Read: true}, true}}
	return rec.take(&step{name: "a copy", uses: uses}, []pool.Region{dst, src}, func() { rec.run.Copy(dst, src) })
}

func (rec *recorder) Launch(m kernels.Message) error {
	call := bind(m)
	uses, err := usesOf(call)
	if err != nil || rec.run.Err() != nil {
		return errors.Join(script.Named(call, err), rec.run.Err())
	}
	s := &step{name: call.Name, uses: uses, call: call}
	switch k := call.Kernel.(type) {
	case *launch.Script:
		if k.Transparent {
			return script.Named(call, script.Execute(rec.run.Context(), rec, k, call.Args))
		}
		s.rule, _ = k.Rule.(*script.Rule)
	case *launch.Source:
	default:
		s.isKernel = true
	}
	return rec.take(s, call.Args, func() { rec.run.Launch(replay{*call}) })
}

// take runs a step, which plainly does without its derivative.
func (rec *recorder) take(s *step, args []pool.Region, plainly func()) error {
	s.args = slices.Clone(args)
	var reads, overwrites bool
	for i, u := range s.uses {
		p := rec.find(args[i])
		s.places, s.varied = append(s.places, p), append(s.varied, p.area.varied)
		reads, overwrites = reads || u.Read && p.area.varied, overwrites || u.Written && p.area.varied
	}
	if s.constant = !reads; s.isKernel && (reads || overwrites) {
		var err error
		if s.kernel, err = differentiable(s.call); err != nil {
			return script.Named(s.call, err)
		}
	}
	switch {
	case rec.mode == derive.Reverse:
		rec.keep(s, reads || overwrites, plainly)
	case reads || overwrites:
		s.forward(rec, plainly)
	default:
		plainly()
	}
	for i, u := range s.uses {
		if u.Written && reads && s.hasFloats(i) {
			s.places[i].area.varied = true
		}
	}
	return rec.run.Err()
}

func (rec *recorder) keep(s *step, matters bool, plainly func()) {
	watch := func(wanted func(use) bool) {
		for i, u := range s.uses {
			if matters && u.slice && wanted(u) {
				rec.watched = append(rec.watched, &s.args[i])
			}
		}
	}
	watch(func(u use) bool { return u.Read && (s.isKernel || s.rule != nil) })
	for i, u := range s.uses {
		if u.Written {
			rec.protect(s.places[i].Region)
		}
	}
	plainly()
	if watch(func(u use) bool { return u.Written && s.rule != nil }); matters {
		rec.steps = append(rec.steps, s)
	}
}

func errNoRule(name string) error {
	return fmt.Errorf("%w: the derivative passes through %s, which has none; write that step as a kernel, or read its result through kernels.StopGradient", kernels.ErrRefused, name)
}
