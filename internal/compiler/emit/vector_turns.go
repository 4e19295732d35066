package emit

import (
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/opt"
)

// A float64 takes two vectors even at the fewest lanes. Where straight code holds far more of those than there are
// registers, the parts take turns: all of the code is printed for the first part, and then again for the next.

// allParts is the turn outside such code.
const allParts = -1

func (p *vectorPrinter) prints(part int) bool { return p.turn == allParts || p.turn == part }

// separable returns how many instructions at the start of a body make each part from that part alone.
func (p *vectorPrinter) separable(body []*ir.Instr) int {
	n := slices.IndexFunc(body, func(in *ir.Instr) bool {
		switch {
		case !p.inParts(in):
			return !in.Op.IsArithmetic() && in.Var == nil && (in.Op != ir.Load || p.written[in.Region])
		case in.Op == ir.Load || in.Op == ir.Store:
			return in.Masked || opt.Accessed(in) != ir.F64 || p.variance.PatternOf(in) != opt.Adjacent
		case in.Op.IsArithmetic():
			return in.Args[len(in.Args)-1].Type != ir.F64 || in.Op == ir.Convert
		}
		return in.Var == nil || in.Var.Type != ir.F64
	})
	if n < 0 {
		return len(body)
	}
	return n
}

func (p *vectorPrinter) inParts(in *ir.Instr) bool {
	return p.variance.Varies(in) && !p.variance.Affine(in)
}

func (p *vectorPrinter) crowded(code []*ir.Instr) bool {
	return p.variance.Pressure(code)*p.Parts > opt.Registers(p.Width)*3/2
}

// inTurns prints separable code.
func (p *vectorPrinter) inTurns(code []*ir.Instr) {
	p.flush()
	made := map[*ir.Instr][]string{}
	for p.turn = 0; p.turn < p.Lanes()/p.perPart(ir.F64); p.turn++ {
		if p.turn > 0 {
			p.line(`__asm__ volatile("" ::: "memory");`) // to load a uniform float again costs less than to keep it
		}
		for _, in := range code {
			if p.turn > 0 && !p.inParts(in) {
				if in.Op != ir.Load || !in.Type.IsFloat() {
					continue
				}
				delete(p.names, in)
			}
			if p.instruction(in, nil); p.values[in] != nil {
				made[in] = append(made[in], p.values[in][p.turn])
			}
		}
	}
	p.turn = allParts
	for in, parts := range made {
		p.values[in] = parts
	}
}
