package compiler

import (
	"fmt"
	"slices"
	"strings"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/lower"
	"github.com/granary/granary/internal/compiler/source"
)

// MaxFused bounds the calls of a Fusion.
const MaxFused = 16

// A Fusion is calls of element functions, which each work-item makes in turn. No
// value is rounded otherwise than if it had been stored and loaded between them.
type Fusion struct {
	Slots []lower.Slot
	Calls []FusedCall
}

// A FusedCall applies an element function to slots, by their indexes.
type FusedCall struct {
	Function *source.Bundle
	Args     []int
	Result   int
}

// Fuse is Compile for a Fusion.
func Fuse(f Fusion) (*Kernel, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	var calls []lower.Call
	var names []string
	for _, c := range f.Calls {
		unit, entry, err := c.Function.Open()
		if err != nil {
			return nil, err
		}
		if entry.Kind != source.Func {
			return nil, refusal(entry.Pos, "%s is a %s, not an element function", entry.Name, entry.Kind)
		}
		if entry.Derived != f.Calls[0].Function.Derived {
			return nil, errNotDerived
		}
		calls = append(calls, lower.Call{Unit: unit, Entry: entry, TypeArgs: c.Function.TypeArgs, Args: c.Args, Result: c.Result})
		names = append(names, entry.Name)
	}
	lowered, firstSites, err := lower.Fuse(f.Slots, calls)
	if err != nil {
		return nil, err
	}
	entry := calls[0].Entry
	entry.Name = strings.Join(names, "+")
	k, err := finish(lowered, entry)
	if err != nil {
		return nil, err
	}
	k.Fusion, k.firstSites = &f, firstSites
	return k, nil
}

// CompileFunc returns the kernel that applies one element function to slices.
func CompileFunc(b *source.Bundle) (*Kernel, error) {
	_, entry, err := b.Open()
	if err != nil {
		return nil, err
	}
	f := Fusion{Calls: []FusedCall{{Function: b}}}
	for p := range entry.Func.Signature().Params().Variables() {
		f.Calls[0].Args = append(f.Calls[0].Args, len(f.Slots))
		f.Slots = append(f.Slots, lower.Slot{Name: p.Name(), Kind: lower.Elements})
	}
	f.Calls[0].Result = len(f.Slots)
	f.Slots = append(f.Slots, lower.Slot{Name: "result", Kind: lower.Elements})
	return Fuse(f)
}

// check makes sure that every slot is used, and has a value when it is read.
func (f Fusion) check() error {
	used := make([]bool, len(f.Slots))
	sound := len(f.Calls) > 0 && len(f.Calls) <= MaxFused
	for _, c := range f.Calls {
		for n, i := range append(slices.Clone(c.Args), c.Result) {
			if sound = sound && c.Function != nil && i >= 0 && i < len(f.Slots); !sound {
				break
			}
			if kind := f.Slots[i].Kind; n == len(c.Args) {
				sound = kind == lower.Local || kind == lower.Elements
			} else {
				sound = kind <= lower.Constant && (kind != lower.Local || used[i])
			}
			used[i] = true
		}
	}
	if !sound || slices.Contains(used, false) {
		return fmt.Errorf("%w: the %d calls of a fused kernel do not fit its %d slots", source.ErrRefused, len(f.Calls), len(f.Slots))
	}
	return nil
}

// NameAt returns the name of the kernel or, in a fused one, of the element
// function in which a site lies.
func (k *Kernel) NameAt(site *ir.Site) string {
	for i, first := range slices.Backward(k.firstSites) {
		if first <= site.ID {
			return k.Fusion.Calls[i].Function.Entry
		}
	}
	return k.Name
}

// Reaches reports whether each work-item is sure to touch the element at its x in
// the ith parameter.
func (k *Kernel) Reaches(i int) bool {
	return k.Elementwise(i) && slices.ContainsFunc(k.program.Body, func(in *ir.Instr) bool { return in.Region == k.Params[i].region })
}

// Covers reports whether each work-item is sure to write the whole of the element
// at its x in the ith parameter, and none reads any.
func (k *Kernel) Covers(i int) bool {
	p := k.Params[i]
	return !p.Read && k.Elementwise(i) && slices.ContainsFunc(k.program.Body, func(in *ir.Instr) bool {
		return in.Op == ir.Store && in.Region == p.region && in.Args[1].Type.Size() == int64(p.Size)
	})
}
