package opt

import "github.com/granary/granary/internal/compiler/ir"

// Together is the Bits of a Poll to which all of a group must get one answer.
const Together = 1

// Converge rewrites a kernel with barriers for a device that runs a group's
// work-items at once, and where the rest would wait for ever for one that left.
//
// In the result, a Check only reports and a Poll only answers whether to stop.
// A work-item that has faulted stays with its group: it writes no more memory and
// reads none out of bounds, leaves its own loops, and still follows the group's uniform control flow.
func Converge(p *ir.Program) *ir.Program { return ConvergeAmong(p, nil) }

// ConvergeAmong is Converge for a group with threads to spare. Unless alive is nil the
// caller sets it, and those in which it is false behave as if they had faulted.
func ConvergeAmong(p *ir.Program, alive *ir.Var) *ir.Program {
	c := &converger{Copier: ir.NewCopier(p), variance: AnalyseVariance(p, InGroup), guard: NewGuard(p), alive: alive}
	if c.Rewrite = c.rewrite; alive == nil {
		c.alive = &ir.Var{Type: ir.Bool}
		c.Set(c.alive, c.Bool(true))
	}
	c.Construct(ir.Block, func(end *ir.Label) {
		c.end = end
		c.Body(p.Body)
	})
	return c.Program()
}

type converger struct {
	*ir.Copier
	variance *Variance
	guard    *Guard
	alive    *ir.Var
	// end is where all of the group goes when it stops as one. alone is the
	// outermost divergent Block or Loop, if any, and divergent counts Ifs too.
	end, alone *ir.Label
	divergent  int
}

func (c *converger) rewrite(old *ir.Instr) *ir.Instr {
	together := c.divergent == 0 && !c.variance.Varies(old)
	switch {
	case old.Op.IsConstruct():
		c.construct(old, together)
	case old.Op == ir.Check:
		check := c.Translate(old)
		ok, alive := check.Args[0], c.Get(c.alive)
		check.Args[0] = c.Do(ir.Or, ok, c.Do(ir.Not, alive))
		c.Emit(check)
		c.fail(c.Do(ir.Not, ok), together)
	case old.Op == ir.Poll && together:
		c.fail(c.Emit(ir.Instr{Op: ir.Poll, Type: ir.Bool, Bits: Together}), true)
	case old.Op == ir.Poll:
		c.fail(c.Emit(ir.Instr{Op: ir.Poll, Type: ir.Bool}), false)
		c.If(c.Do(ir.Not, c.Get(c.alive)), func() { c.Break(c.alone) }, nil)
	case old.Op == ir.Load && old.Region.Space == ir.Shared && c.guard.staysInside(old):
		return c.Copy(old) // it does no harm, and a mask would cost an instruction and a register
	case old.Op.IsAccess():
		access := c.Translate(old)
		mask := c.Get(c.alive)
		if together && old.Op == ir.Load { // it may steer the group, so all must see it
			mask = c.inside(&access)
		}
		access.Args, access.Masked = append(access.Args, mask), true
		return c.Emit(access)
	default:
		return c.Copy(old)
	}
	return nil
}

func (c *converger) construct(old *ir.Instr, together bool) {
	if !together {
		c.divergent++
		defer func() { c.divergent-- }()
	}
	if together || old.Op == ir.If || c.alone != nil {
		c.Copy(old)
		return
	}
	c.Enter(old, func(self *ir.Label) {
		c.alone = self
		c.Body(old.Body)
		c.alone = nil
	})
}

func (c *converger) fail(failed *ir.Instr, together bool) {
	if together {
		c.If(failed, func() { c.Break(c.end) }, nil)
	} else {
		c.Set(c.alive, c.Do(ir.And, c.Get(c.alive), c.Do(ir.Not, failed)))
	}
}

// inside says whether a load lies within its region. Its own check may have
// been one that only reports.
func (c *converger) inside(load *ir.Instr) *ir.Instr {
	r := load.Region
	size := c.Int(r.Size)
	if r.Space == ir.Param {
		size = c.Do(ir.Mul, size, c.Leaf(ir.Arg, ir.I64, uint64(r.Offset)+8))
	}
	// Offsets and sizes are multiples of the load's size, so its start decides.
	return c.Do(ir.Lt, c.Convert(ir.U64, load.Args[0]), c.Convert(ir.U64, size))
}

// staysInside reports whether a load from a region of a fixed size lies within it
// whatever the launch, and whichever checks have failed.
func (g *Guard) staysInside(load *ir.Instr) bool {
	if g.b.Made > maxGuard {
		return false
	}
	offset, last := g.bounds(load.Args[0]), g.number(float64(load.Region.Size-load.Type.Size()))
	return g.b.Do(ir.And, g.b.Do(ir.Le, g.number(0), offset.lo), g.b.Do(ir.Le, offset.hi, last)).Is(1)
}

// Prove returns p without the checks that can never fail.
func Prove(p *ir.Program) *ir.Program {
	g := NewGuard(p)
	return Simplify(ir.Rewritten(p, func(c *ir.Copier, in *ir.Instr) *ir.Instr {
		if in.Op == ir.Check {
			if ok := g.always(in.Args[0]); ok != nil && ok.Is(1) {
				return nil
			}
		}
		return c.Copy(in)
	}))
}
