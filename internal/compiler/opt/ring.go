package opt

import (
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
)

// Undoable returns the stores to a handler's state that a fault may follow.
// Only those need an undo record.
func Undoable(p *ir.Program, state *ir.Region) map[*ir.Instr]bool {
	stores, labels := map[*ir.Instr]bool{}, map[*ir.Label]bool{}
	// before reports whether a fault may lie ahead at the start of body, given
	// whether one may at its end.
	var before func(body []*ir.Instr, ahead bool) bool
	before = func(body []*ir.Instr, ahead bool) bool {
		for _, in := range slices.Backward(body) {
			switch in.Op {
			case ir.Store:
				stores[in] = ahead && in.Region == state
			case ir.Break:
				ahead = labels[in.Label]
			case ir.If:
				then, otherwise := before(in.Body, ahead), before(in.Else, ahead)
				ahead = then || otherwise
			case ir.Block:
				labels[in.Label] = ahead
				ahead = before(in.Body, ahead)
			case ir.Loop:
				labels[in.Label] = ahead
				ahead = before(in.Body, ahead || ir.Contains(in.Body, func(in *ir.Instr) bool {
					return mayFault(in) || in.Op == ir.Break && labels[in.Label]
				}))
			default:
				ahead = ahead || mayFault(in)
			}
		}
		return ahead
	}
	before(p.Body, false)
	return stores
}

func mayFault(in *ir.Instr) bool {
	return in.Op == ir.Check || in.Op == ir.Send || in.Op == ir.Poll && in.Site != nil
}
