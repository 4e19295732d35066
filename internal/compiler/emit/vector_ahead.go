package emit

import (
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
)

// longTrip is the fewest instructions in a loop of loops whose trips take longer than memory does to answer.
const longTrip = 500

// lookAhead prefetches what the next trip of a long loop will load, taking it to move as far as this one has.
// A processor cannot overlap such trips, and follows no stride that leaves a page.
func (p *vectorPrinter) lookAhead(load *ir.Instr) {
	offset := load.Args[0]
	if p.loop == nil || load.Region.Space != ir.Param || !p.variance.Affine(offset) || !p.changesInLoop(offset) {
		return
	}
	step := p.variance.Step(offset)
	if step.Op != ir.Const || step.Bits > maxRecord || !p.isLong(p.loop) ||
		slices.ContainsFunc(p.ahead, func(other *ir.Instr) bool { return p.loops[other] == p.loop && p.follows(load, other) }) {
		return
	}
	last := p.fresh("last")
	p.declare("u64 %s = 0;", last)
	p.line("LOOK_AHEAD(%s, %s, %d);", last, p.first(load), step.Bits)
	p.ahead = append(p.ahead, load)
}

func (p *vectorPrinter) isLong(loop *ir.Instr) bool {
	long, known := p.long[loop]
	if !known {
		long = ir.Count(loop.Body) >= longTrip && ir.Contains(loop.Body, func(in *ir.Instr) bool { return in.Op == ir.Loop })
		p.long[loop] = long
	}
	return long
}
