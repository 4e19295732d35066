package gradient

import (
	"fmt"
	"slices"

	"github.com/granary/granary/internal/compiler/derive"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
)

// A Tape is a message that runs others in order, and finds a derivative of them all.
type Tape struct {
	Steps []kernels.Message
	// Mode is Forward or Reverse.
	Mode  derive.Mode
	Pairs []Pair
}

// A Pair is a slice of the steps, with one of the same shape for a seed or a result.
type Pair struct {
	// By is set if the derivative is by the slice's first contents, and not of its final ones.
	By            bool
	Slice, Shadow pool.Region
	Unset         bool
}

// BindLaunch makes Tape a kernels.Message.
func (t Tape) BindLaunch(l *kernels.Launch) {
	s := script.Begin(l, "tape")
	var declared declarations
	calls, places := make([]*launch.Call, len(t.Steps)), make([]map[int]int, len(t.Steps))
	for i, m := range t.Steps {
		calls[i], places[i] = bind(m), map[int]int{}
		uses, err := usesOf(calls[i])
		if err != nil {
			(*launch.Sealed)(l).Call().Fail(fmt.Errorf("step %d: %w", i+1, script.Named(calls[i], err)))
			return
		}
		for arg, u := range uses {
			if u.slice {
				places[i][arg] = declared.add(launch.ScriptParam{Name: u.Name, Read: true, Written: u.Written}, calls[i].Args[arg])
			}
		}
	}
	used, pairs := slices.Clone(declared.regions), make([][2]int, len(t.Pairs))
	name := func(i int) string { return fmt.Sprintf("pair %d", i+1) }
	for i, p := range t.Pairs {
		switch {
		case p.Unset:
			s.Refuse("a slice of %s is not set; give it a buffer, a view or memory.Host(slice)", name(i))
		case p.Slice.Len != p.Shadow.Len:
			s.Refuse("the slices of %s have %d and %d elements; give them one length", name(i), p.Slice.Len, p.Shadow.Len)
		case p.Slice.Bytes > 0 && !slices.ContainsFunc(used, func(r pool.Region) bool { return r.Overlaps(&p.Slice) }):
			s.Refuse("no step uses the first slice of %s; give the very buffer or slice that the steps have", name(i))
		case slices.ContainsFunc(t.Pairs[:i], func(q Pair) bool { return q.By == p.By && t.seeds(p) && q.Slice.Overlaps(&p.Slice) }):
			s.Refuse("%s and an earlier one are for the same memory; give each element once", name(i))
		}
		pairs[i][0] = declared.add(launch.ScriptParam{Name: name(i), Read: true}, p.Slice)
	}
	primal := len(declared.params)
	for i, p := range t.Pairs {
		pairs[i][1] = declared.addApart(s, launch.ScriptParam{Name: "the second slice of " + name(i), Read: t.seeds(p), Written: !t.seeds(p)}, p.Shadow)
	}
	declared.commit(s)
	s.Body(func(r *script.Run) error {
		rec := newRecorder(r, t.Mode, primal)
		each := func(by bool, do func(slice, shadow pool.Region)) {
			for i, p := range t.Pairs {
				if p.By == by && p.Slice.Bytes > 0 {
					do(r.Arg(pairs[i][0]), r.Arg(pairs[i][1]))
				}
			}
		}
		each(true, rec.vary)
		for i, call := range calls {
			m := replay{*call}
			m.Args = slices.Clone(call.Args)
			for arg, place := range places[i] {
				m.Args[arg] = r.Arg(place)
			}
			r.Fail(rec.Launch(m))
		}
		if t.Mode == derive.Reverse {
			each(false, rec.seed)
			rec.goBack()
		}
		each(t.Mode == derive.Reverse, rec.read)
		return nil
	})
}

func (t Tape) seeds(p Pair) bool { return p.By == (t.Mode == derive.Forward) }

// A use is what a call does with an argument.
type use struct {
	launch.ScriptParam
	slice bool
}

func usesOf(call *launch.Call) (uses []use, err error) {
	if call.Err != nil {
		return nil, call.Err
	}
	switch k := call.Kernel.(type) {
	case *launch.Script:
		for _, p := range k.Params {
			uses = append(uses, use{p, true})
		}
	case *launch.Source:
		for i, p := range k.Code.Params {
			uses = append(uses, use{launch.ScriptParam{Name: fmt.Sprint("argument ", i+1), Read: true, Written: p.Written}, p.Slice})
		}
	default:
		compiled, err := program.Compiled(k)
		if err != nil {
			return nil, err
		}
		for _, p := range compiled.Params {
			uses = append(uses, use{launch.ScriptParam{Name: p.Name, Read: p.Read, Written: p.Written}, p.Slice})
		}
	}
	return uses, nil
}
