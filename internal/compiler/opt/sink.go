package opt

import (
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
)

// crowd is the most floats that a body may hold at once, and be left as it is.
const crowd = 32

// Sink moves what a body computes before its first store down to where it is first used, if far fewer
// floats are then held at once. So a derivative replays each part of a trip just before it goes back
// through that part. No slice that p only reads may share memory with one that it writes.
func Sink(p *ir.Program) *ir.Program {
	written := map[*ir.Region]bool{}
	for in := range ir.All(p.Body) {
		written[in.Region] = written[in.Region] || in.Op != ir.Load
	}
	movable := func(in *ir.Instr) bool {
		return in.Op.IsArithmetic() || in.Op == ir.Load && in.Region.Space == ir.Param && !written[in.Region]
	}
	reorder := func(body []*ir.Instr) []*ir.Instr {
		if len(body) > crowd {
			if late, before := sunk(body, movable), floatsHeld(body); before > crowd && floatsHeld(late) < before*3/4 {
				return late
			}
		}
		return body
	}
	q := ir.Rewritten(p, (*ir.Copier).Copy)
	for _, in := range slices.Collect(ir.All(q.Body)) {
		in.Body, in.Else = reorder(in.Body), reorder(in.Else)
	}
	q.Body = reorder(q.Body)
	return q
}

// sunk returns a body in the order that Sink describes.
func sunk(body []*ir.Instr, movable func(*ir.Instr) bool) (late []*ir.Instr) {
	waiting, stored := map[*ir.Instr]bool{}, false
	var place func(in *ir.Instr)
	place = func(in *ir.Instr) {
		delete(waiting, in)
		for a := range operands(in) {
			if waiting[a] {
				place(a)
			}
		}
		late = append(late, in)
	}
	for _, in := range body {
		if stored = stored || in.Op == ir.Store; !stored && movable(in) {
			waiting[in] = true
		} else {
			place(in)
		}
	}
	return late
}

// operands yields the arguments of in and of all that is inside it.
func operands(in *ir.Instr) func(yield func(*ir.Instr) bool) {
	return func(yield func(*ir.Instr) bool) {
		for inner := range ir.All([]*ir.Instr{in}) {
			for _, a := range inner.Args {
				if !yield(a) {
					return
				}
			}
		}
	}
}

// floatsHeld returns the most floats that wait for a later instruction of a body.
func floatsHeld(body []*ir.Instr) (most int) {
	held := map[*ir.Instr]bool{}
	for _, in := range slices.Backward(body) {
		for a := range operands(in) {
			if a.Type.IsFloat() && !a.Op.IsLeaf() {
				held[a] = true
			}
		}
		for inner := range ir.All([]*ir.Instr{in}) {
			delete(held, inner)
		}
		most = max(most, len(held))
	}
	return most
}
