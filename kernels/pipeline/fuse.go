package pipeline

import (
	"fmt"
	"slices"
	"strings"

	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/lower"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/program"
)

// mapping returns the kernel of a Map stage that has elements, or nil.
func (s *stage) mapping() *program.Fusion {
	if f, _ := s.call.Kernel.(*program.Fusion); f != nil && s.call.Size[0] > 0 {
		return f
	}
	return nil
}

// joins reports whether a stage that is ready can be fused with a group: they share
// a slice, and no work-item would need an element that another writes.
func joins(group []*stage, s *stage) (neighbours bool) {
	if s.mapping() == nil || group[0].mapping() == nil || len(group) == compiler.MaxFused || s.call.Size != group[0].call.Size {
		return false
	}
	members := append(slices.Clone(group), s)
	for _, m := range members {
		for _, a := range m.accesses {
			for _, other := range members {
				for _, o := range other.accesses {
					own := same(a.region, o.region) && m.kindOf(a) == lower.Elements && other.kindOf(o) == lower.Elements
					if a.conflicts(o) && !own {
						return false
					}
					neighbours = neighbours || own && m == s && other != s
				}
			}
		}
	}
	return neighbours
}

func (s *stage) kindOf(a access) lower.SlotKind { return s.mapping().Slots[a.arg].Kind }

// A variable is a slot of a fused kernel, with what the stages do to it.
type variable struct {
	access
	kind lower.SlotKind
}

// fuse returns the one stage that does the work of a group, or nil if that is past
// a limit of the compiler. needed reports whether a stage outside may read a store.
func fuse(group []*stage, needed func(*store) bool) *stage {
	var variables []variable
	var calls []program.FusedCall
	var names []string
	for _, s := range group {
		f := s.mapping()
		indexes := make([]int, len(f.Slots))
		for arg, slot := range f.Slots {
			v := variable{access{region: s.call.Args[arg], read: arg < len(f.Slots)-1}, slot.Kind}
			if i := slices.IndexFunc(s.accesses, func(a access) bool { return a.arg == arg }); i >= 0 {
				v.store = s.accesses[i].store
			}
			i := slices.IndexFunc(variables, func(o variable) bool { return o.kind == v.kind && same(o.region, v.region) })
			if i < 0 {
				i, variables = len(variables), append(variables, v)
			}
			indexes[arg], variables[i].written = i, variables[i].written || !v.read
		}
		last := len(indexes) - 1
		calls = append(calls, program.FusedCall{Function: f.Calls[0].Function, Args: indexes[:last], Result: indexes[last]})
		names = append(names, s.name)
	}
	fused := &stage{name: strings.Join(names, "+")}
	slots, args := make([]lower.Slot, len(variables)), []pool.Region(nil)
	for i, v := range variables {
		if v.store != nil && v.store.kind == temporary && !v.read && !needed(v.store) {
			continue // the zero Slot is Local
		}
		slots[i] = lower.Slot{Name: fmt.Sprint("v", i), Kind: v.kind}
		if v.arg, v.covered = len(args), !v.read; v.store != nil {
			fused.accesses = append(fused.accesses, v.access)
		}
		args = append(args, v.region)
	}
	kernel := program.Fuse(slots, calls, nil)
	if _, err := program.Compiled(kernel); err != nil {
		return nil
	}
	fused.call = launch.Call{Kernel: kernel, Name: kernel.Name, Size: group[0].call.Size, Args: args}
	return fused
}
