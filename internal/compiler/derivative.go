package compiler

import (
	"cmp"
	"fmt"
	"go/types"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/granary/granary/internal/compiler/derive"
	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/lower"
	"github.com/granary/granary/internal/compiler/opt"
	"github.com/granary/granary/internal/compiler/source"
)

// A Derivative says how a kernel came from another, whose parameters it has first.
type Derivative struct {
	derive.Spec
	Extras   []derive.Extra
	Stranded bool
}

type derivatives struct {
	*derive.Kernel
	entry  source.Entry
	params []lower.Param
	made   sync.Map // from an encoded Spec, as a string, to a func() (*Kernel, error)
	// kept counts the instructions, regions and sites of those. A refusal counts as one.
	kept atomic.Int64
}

// differentiable is finish for a program with Slopes. Its derivatives have one form for all devices.
func differentiable(lowered *lower.Kernel, entry source.Entry) (*Kernel, error) {
	annotated, plain := lowered.Program, *lowered
	plain.Program, entry.Derived = derive.Plain(annotated), false
	k, err := finish(&plain, entry)
	if err != nil {
		return nil, err
	}
	if annotated, err = optimise(opt.Answer(annotated), entry); err != nil {
		return nil, err
	}
	var params []derive.Param
	for _, p := range lowered.Params {
		params = append(params, derive.Param{Offset: p.Offset, Size: p.Size, Grain: int64(Grain(p.Type)), Region: p.Region})
	}
	k.derivatives = &derivatives{Kernel: derive.New(annotated, params, lowered.ArgBytes, entry.Pos, entry.Fast, k.UsesGroups), entry: entry, params: lowered.Params}
	return k, nil
}

// Floats calls visit with the offset and the size of each float in a value of type t, while that returns true.
func Floats(t types.Type, offset int, visit func(offset, size int) bool) bool {
	size := int(source.Sizes.Sizeof(t))
	switch u := t.Underlying().(type) {
	case *types.Basic:
		if u.Info()&types.IsComplex != 0 {
			return visit(offset, size/2) && visit(offset+size/2, size/2)
		}
		return u.Info()&types.IsFloat == 0 || visit(offset, size)
	case *types.Array:
		for i := 0; size > 0 && i < int(u.Len()); i++ {
			if !Floats(u.Elem(), offset+i*size/int(u.Len()), visit) {
				return false
			}
		}
	case *types.Struct:
		fields := slices.Collect(u.Fields())
		for i, at := range source.Sizes.Offsetsof(fields) {
			if fields[i].Name() != "_" && !Floats(fields[i].Type(), offset+int(at), visit) {
				return false
			}
		}
	}
	return true
}

// Grain returns the size of the smallest float in a value of type t, or 0 if it has none.
func Grain(t types.Type) (grain int) {
	if array, ok := t.Underlying().(*types.Array); ok && array.Len() > 0 {
		return Grain(array.Elem())
	}
	Floats(t, 0, func(_, size int) bool {
		grain = size
		return size > 4
	})
	return grain
}

var errNotDerived = fmt.Errorf("%w: its source came without the rules of its derivatives", source.ErrRefused)

// Plan chooses the derivatives for a launch, as derive.Kernel.Plan does.
func (k *Kernel) Plan(mode derive.Mode, roles []derive.Role, l derive.Launch) (derive.Plan, error) {
	if k.derivatives == nil {
		return derive.Plan{}, errNotDerived
	}
	return k.derivatives.Plan(mode, roles, l)
}

// Derive returns a derivative of a kernel whose bundles are Derived. It makes each once.
func (k *Kernel) Derive(s derive.Spec) (*Kernel, error) {
	if k.derivatives == nil {
		return nil, errNotDerived
	}
	made, _ := k.derivatives.made.LoadOrStore(string(s.Encode()), sync.OnceValues(func() (*Kernel, error) {
		d, err := k.derive(s)
		if k.derivatives.kept.Add(1); err == nil {
			k.derivatives.kept.Add(int64(ir.Count(d.program.Body) + len(d.program.Regions) + len(d.program.Sites)))
		}
		return d, err
	}))
	return made.(func() (*Kernel, error))()
}

// Derived returns the instructions, regions and sites that a kernel keeps for its derivatives. Plan and Derive add to them.
func (k *Kernel) Derived() int {
	if k.derivatives == nil {
		return 0
	}
	return k.derivatives.Kept() + int(k.derivatives.kept.Load())
}

func (k *Kernel) derive(s derive.Spec) (*Kernel, error) {
	d, err := k.derivatives.Derive(s)
	if err != nil {
		return nil, err
	}
	lowered := &lower.Kernel{Program: d.Program, Params: slices.Clone(k.derivatives.params), ArgBytes: d.ArgBytes}
	for _, e := range d.Extras {
		p := lower.Param{Name: "control", Type: types.NewArray(types.Typ[types.Int64], e.Size/8), Size: e.Size, Offset: e.Offset, Region: e.Region}
		if e.Region != nil {
			p.Name = e.Region.Name
		}
		if e.Kind == derive.Shadow && e.Of < len(k.Params) {
			p.Type = k.Params[e.Of].Type
		} else if e.Size == 4 {
			p.Type = types.Typ[types.Int32]
		}
		lowered.Params = append(lowered.Params, p)
	}
	entry := k.derivatives.entry
	entry.Name = "the derivative of " + k.Name
	out, err := finish(lowered, entry)
	if err != nil {
		return nil, err
	}
	if err := checkShared(out.program); err != nil {
		return nil, err
	}
	out.Name, out.Variables, out.Bundle, out.Fusion, out.firstSites = k.Name, k.Variables, k.Bundle, k.Fusion, k.firstSites
	out.UsesGroups, out.Derivative = k.UsesGroups, &Derivative{s, d.Extras, d.Stranded}
	return out, nil
}

func checkShared(p *ir.Program) error {
	total, seen := int64(0), map[*ir.Region]bool{nil: true}
	var last *ir.Region
	for in := range ir.All(p.Body) {
		if r := in.Region; !seen[r] && r.Space == ir.Shared {
			seen[r], total, last = true, total+(r.Size+7)&^7, cmp.Or(last, r)
		}
	}
	if total > lower.MaxSharedBytes {
		return refusal(last.Pos, "with their derivatives, the group's shared floats take it to %d bytes and the limit is %d; use smaller tiles or a smaller group", total, lower.MaxSharedBytes)
	}
	return nil
}
