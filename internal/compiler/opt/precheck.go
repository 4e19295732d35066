package opt

import (
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
)

// Precheck moves before its loop each check of an index that goes with the loop's counter, where
// the guard could not take it because the bounds come from data. It tests the first index and the
// last. That is for loops before which nothing lasts, since a failure is found by a Rerun.
func Precheck(p *ir.Program, lasts func(*ir.Instr) bool) *ir.Program {
	moved, changed := map[*ir.Instr]bool{}, false
	return Simplify(ir.Rewritten(p, func(c *ir.Copier, in *ir.Instr) *ir.Instr {
		if moved[in] {
			return nil
		}
		if counter := counterOf(in); counter != nil && !changed && runsToItsEnd(in, counter) {
			precheck(c, in, counter, moved)
		}
		changed = changed || lasts(in) || in.Op == ir.Loop && ir.Contains(in.Body, lasts)
		return c.Copy(in)
	}))
}

// runsToItsEnd reports whether a loop takes every step of one that its counter allows, unless it faults.
func runsToItsEnd(loop, counter *ir.Instr) bool {
	exits := slices.DeleteFunc(slices.Clone(loop.Body), func(in *ir.Instr) bool { return !BreaksOut(in) })
	if len(exits) != 1 || !isExit(exits[0], loop) || !counter.Args[3].Is(1) {
		return false
	}
	not := exits[0].Args[0]
	return not.Op == ir.Not && isTestOf(counter, not.Args[0])
}

// isTestOf reports whether in compares a counter's variable with its bound.
func isTestOf(counter, in *ir.Instr) bool {
	args := []*ir.Instr{counter.Args[0], counter.Args[2]}
	if counter.Bits >= ir.Above {
		slices.Reverse(args)
	}
	return in.Op == []ir.Op{ir.Lt, ir.Le}[counter.Bits%2] && slices.Equal(in.Args, args)
}

func precheck(c *ir.Copier, loop, counter *ir.Instr, moved map[*ir.Instr]bool) {
	inside := map[*ir.Instr]bool{}
	for _, in := range loop.Body {
		inside[in] = true
	}
	fixed := madeOf(func(in *ir.Instr) bool { return !inside[in] })
	if !fixed(counter.Args[2]) {
		return
	}
	t, first, bound := counter.Type, c.Value(counter.Args[1]), graft(c, counter.Args[2])
	low, high := first, bound
	if counter.Bits >= ir.Above {
		low, high = bound, first
	}
	empty := c.Do([]ir.Op{ir.Le, ir.Lt}[counter.Bits%2], high, low)
	switch counter.Bits {
	case ir.Below:
		high = c.Do(ir.Sub, high, c.Const(t, 1))
	case ir.Above:
		low = c.Do(ir.Add, low, c.Const(t, 1))
	}
	for _, in := range loop.Body {
		if in.Op != ir.Check || in.Args[0].Op != ir.Lt || in.Args[0].Args[0].Type != ir.U64 || !fixed(in.Args[0].Args[1]) {
			continue
		}
		rest := ir.Expand(in.Args[0].Args[0])
		i := slices.IndexFunc(rest, func(term ir.Term) bool {
			return term.By == 1 && len(term.Factors) == 1 && (term.Factors[0] == counter || term.Factors[0].Op == ir.Convert && term.Factors[0].Args[0] == counter)
		})
		if i < 0 {
			continue
		}
		if rest = slices.Delete(rest, i, i+1); rest.Has(func(f *ir.Instr) bool { return !fixed(f) }) {
			continue
		}
		shift := graft(c, ir.NewBuilder(new(ir.Program)).Sum(ir.U64, rest))
		from, to := c.Do(ir.Add, c.Convert(ir.U64, low), shift), c.Do(ir.Add, c.Convert(ir.U64, high), shift)
		ok := c.Do(ir.And, c.Do(ir.Le, from, to), c.Do(ir.Lt, to, graft(c, in.Args[0].Args[1])))
		if least, greatest := t.Limits(); counter.Bits%2 == 1 { // it goes round for ever if its bound is the end of its type
			ok = c.Do(ir.And, ok, c.Do(ir.Ne, bound, c.Const(t, map[bool]uint64{true: greatest, false: least}[counter.Bits == ir.UpTo])))
		}
		c.Emit(ir.Instr{Op: ir.Check, Bits: ir.Rerun, Site: in.Site, Args: []*ir.Instr{c.Do(ir.Or, empty, ok), c.Int(0), c.Int(0)}})
		moved[in] = true
	}
}
