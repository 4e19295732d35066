package interp

import (
	"fmt"
	"path/filepath"

	"github.com/granary/granary/internal/compiler/typedjson"
	"github.com/granary/granary/internal/launch/workitem"
)

// A Race is two accesses to one element that nothing orders, of which at least
// one writes and at least one is not atomic.
type Race struct {
	Kernel        string
	First, Second Access
}

// An Access is one side of a Race.
type Access struct {
	Item [3]int
	// File, without its folder, and Line are where it was made.
	File string
	Line int
	// Element is what it reached, by the name that it used, such as "y[3].X".
	Element       string
	Write, Atomic bool
}

func (r *Race) Error() string {
	remedy := "give each work-item its own element, or use atomics on both sides, or a barrier within a group"
	return fmt.Sprintf("kernel %s: race: %v, and %v; %s", r.Kernel, r.First, r.Second, remedy)
}

func (a Access) String() string {
	verb := "reads"
	if a.Write {
		verb = "writes"
	}
	if a.Atomic {
		verb = "atomically " + verb
	}
	item := fmt.Sprint(a.Item[0])
	if a.Item[1] != 0 || a.Item[2] != 0 {
		item = fmt.Sprintf("(%d, %d, %d)", a.Item[0], a.Item[1], a.Item[2])
	}
	return fmt.Sprintf("work-item %s %s %s at %s:%d", item, verb, a.Element, a.File, a.Line)
}

// race describes two accesses to the byte at an offset in their arena.
func (m *machine) race(offset int, first stamp, was accessKind, second stamp, is accessKind) *Race {
	describe := func(s stamp, kind accessKind) Access {
		access := &m.code[s.step-1]
		region, pos := access.in.Region, access.in.Site.Pos
		mem := &m.memories[region.ID]
		a := Access{
			Item: workitem.Unflatten(int(s.item), m.size), File: filepath.Base(pos.Filename), Line: pos.Line,
			Write: kind.writes(), Atomic: kind.atomic(),
		}
		if p, at := mem.param, offset-mem.base; p == nil {
			a.Element = fmt.Sprintf("element %d of the shared memory from line %d", at/int(access.t.Size()), region.Pos.Line)
		} else if t, err := typedjson.For(p.Type); err == nil {
			path, _ := t.At(at % p.Size)
			a.Element = fmt.Sprintf("%s[%d]%s", p.Name, at/p.Size, path)
		}
		return a
	}
	return &Race{First: describe(first, was), Second: describe(second, is)}
}
