package opt

import (
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
)

// maxHead bounds the instructions of a loop's condition that Rotate repeats.
const maxHead = 8

// Rotate moves the test of each innermost loop that polls to the loop's end, and
// puts a copy before it. A C compiler does that to other loops itself, but takes
// the Poll for the test. It then keeps the lanes' variables in registers only at
// the price of a flag for each, set on every trip, to say that it has changed.
func Rotate(p *ir.Program) *ir.Program {
	return ir.Rewritten(p, func(c *ir.Copier, in *ir.Instr) *ir.Instr {
		test := slices.IndexFunc(in.Body, func(x *ir.Instr) bool { return x.Op != ir.Get && !x.Op.IsArithmetic() })
		if in.Op != ir.Loop || test < 0 || test > maxHead || !isExit(in.Body[test], in) ||
			!slices.ContainsFunc(in.Body, isPoll) || ir.Contains(in.Body, isLoop) {
			return c.Copy(in)
		}
		head := in.Body[:test]
		c.Body(head)
		c.If(c.Do(ir.Not, c.Value(in.Body[test].Args[0])), func() {
			c.Enter(in, func(*ir.Label) {
				c.Body(head)
				c.Body(in.Body[test+1:])
				c.Body(in.Body[:test+1])
			})
		}, nil)
		return nil
	})
}

// isExit reports whether in is a branch that does nothing but leave the loop.
func isExit(in, loop *ir.Instr) bool {
	return in.Op == ir.If && len(in.Else) == 0 && len(in.Body) == 1 && in.Body[0].Op == ir.Break && in.Body[0].Label == loop.Label
}
