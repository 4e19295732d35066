package compiler

import (
	"go/token"
	"slices"
	"unsafe"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/lower"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/ring/layout"
)

// Ring is a ring's compiled handler, not yet tied to a device or to a kind of
// key. It never changes, so goroutines may share it.
type Ring struct {
	source.Directive
	lower.Ring
	// Name is the handler's, and Path adds its import path. A Target handle of
	// another ring names it by Path.
	Name, Path string
	Pos        token.Position
	// Variables are the package variables whose initial values it has.
	Variables []ir.Variable
	// Timed is set if it has anything to do with a layout.Clock, and Timers counts the slots that it uses.
	Timed  bool
	Timers int
	// Wakes is set if it has a handler for timers.
	Wakes bool
	// Bundle is the source, for sending to another node.
	Bundle *source.Bundle
}

// CompileRing checks a ring's handler and translates it. Its errors are as those
// of Compile.
func CompileRing(b *source.Bundle) (*Ring, error) {
	unit, entry, err := b.Open()
	if err != nil {
		return nil, err
	}
	if entry.Kind != source.Ring {
		return nil, refusal(entry.Pos, "%s is a %s, not a ring", entry.Name, entry.Kind)
	}
	lowered, err := lower.LowerRing(unit, entry)
	if err != nil {
		return nil, err
	}
	r := &Ring{Directive: entry.Directive, Ring: *lowered, Name: entry.Name, Path: entry.Func.Pkg().Path() + "." + entry.Name, Pos: entry.Pos, Bundle: b}
	r.Variables = r.Program.Variables
	if r.Program, err = optimise(r.Program, entry); err != nil {
		return nil, err
	}
	var errs source.Errors
	if usesGroups(r.Program) || has(r.Program, ir.Size, ir.Global) {
		errs = refusal(entry.Pos, "%s uses a kernels.Thread, and a handler has none", r.Name)
	}
	for in := range ir.All(r.Program.Body) {
		if in.Op == ir.Atomic {
			errs = append(errs, refusal(in.Site.Pos, "a handler has its state to itself, so it takes no atomics; use plain arithmetic")...)
		}
		if in.Op.IsAccess() && in.Region == r.Clock {
			r.noteClock(in.Args[0])
		}
		for _, h := range r.Handles {
			if in.Op == ir.Store && in.Region == h.Region {
				errs = append(errs, refusal(in.Site.Pos, "this may write to buffer %q, which all actors share and only read; keep what changes in the state", h.Name)...)
			}
		}
	}
	if r.Wakes = entry.Timer != nil; r.Timers > 0 && !r.Wakes {
		errs = append(errs, refusal(entry.Pos, "%s uses timers and has no handler for them; add a func(c ringkernel.Context, state *S, slot int) that is marked //granary:timer %[1]s", r.Name)...)
	}
	if err := errs.Err(); err != nil {
		return nil, err
	}
	return r, nil
}

// noteClock notes an access to the clock. A slot that is not a constant may be any.
func (r *Ring) noteClock(offset *ir.Instr) {
	r.Timed = true
	if offset.Op != ir.Const {
		r.Timers = layout.MaxTimers
	} else if first := uint64(unsafe.Offsetof(layout.Clock{}.Timers)); offset.Bits >= first {
		r.Timers = max(r.Timers, int(offset.Bits-first)/8+1)
	}
}

// Float64 reports whether the handler needs that of a device.
func (r *Ring) Float64() bool {
	float64s, _ := needs(r.Program)
	return float64s
}

// Arithmetic rises whenever the bits that an exact device gives for some source change.
// A sharded ring's log records it, so that no other arithmetic replays its floats.
const Arithmetic = 1

// Floats reports whether the handler has any, and so may give other bits on a device that is not exact.
func (r *Ring) Floats() bool {
	isFloat := func(in *ir.Instr) bool { return in.Type.IsFloat() }
	for in := range ir.All(r.Program.Body) {
		if isFloat(in) || slices.ContainsFunc(in.Args, isFloat) {
			return true
		}
	}
	return false
}
