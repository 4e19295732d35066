package emit

import (
	"fmt"
	"slices"

	"github.com/granary/granary/internal/compiler/abi"
	"github.com/granary/granary/internal/compiler/ir"
)

// maxUnrolled bounds the instructions of a kernel that is also printed unrolled.
const maxUnrolled = 300

// stages splits a body with no branches into what needs no load, the loads that
// can then all start at once, and the rest. It reports false for any other body,
// and for one with a check that needs a load.
func stages(body []*ir.Instr) (ordered [3][]*ir.Instr, ok bool) {
	stage, stored := map[*ir.Instr]int{}, false
	for _, in := range body {
		for _, a := range in.Args {
			stage[in] = max(stage[in], min(2*stage[a], 2))
		}
		switch access := in.Op == ir.Load || in.Op == ir.Store; {
		case access && in.Region.Space != ir.Private:
			if stored = stored || in.Op == ir.Store; stored {
				stage[in] = 2
			}
			stage[in] = max(stage[in], 1)
		case in.Op == ir.Check && stage[in] == 0, in.Op.IsArithmetic():
		default:
			return ordered, false
		}
		ordered[stage[in]] = append(ordered[stage[in]], in)
	}
	return ordered, stored && len(body) <= maxUnrolled
}

// decidedByEnds reports whether a check that holds for the first and last of a thread's
// work-items holds for those between. It does for an index that takes even steps which
// are too short to wrap round, against one length.
func decidedByEnds(check *ir.Instr, varies func(*ir.Instr) bool) bool {
	const longest = 1 << 32
	less := check.Args[0]
	if check.Site.Kind != ir.FaultIndex || less.Op != ir.Lt || less.Args[0].Type != ir.U64 || varies(less.Args[1]) {
		return false
	}
	return !slices.ContainsFunc(ir.Expand(less.Args[0]), func(t ir.Term) bool {
		even := len(t.Factors) == 1 && t.Factors[0].Op == ir.Global && -longest < t.By && t.By < longest
		return !even && slices.ContainsFunc(t.Factors, varies)
	})
}

// unrolled prints a loop in which a thread handles several work-items at once,
// if the kernel is short and simple enough. One work-item's few loads in flight
// cannot keep a card's memory busy. All checks come before any access, so at a
// failed one the thread only leaves for the ordinary loop, which reports it.
func (p *gpuPrinter) unrolled(body []*ir.Instr) {
	ordered, ok := stages(body)
	if !ok {
		return
	}
	varying := map[*ir.Instr]bool{}
	varies := func(in *ir.Instr) bool { return in.Op == ir.Global && in.Bits == 0 || varying[in] }
	for _, in := range body {
		varying[in] = slices.ContainsFunc(in.Args, varies)
	}
	var names [abi.Unroll]map[*ir.Instr]string
	for i := range names {
		names[i] = map[*ir.Instr]string{}
	}
	p.nested("EACH_UNROLLED", func() {
		for _, in := range slices.Concat(ordered[:]...) {
			if in == ordered[2][0] {
				p.line("LOADED();")
			}
			for i, named := range names {
				p.x = fmt.Sprintf("(x + %d * STRIDE)", i)
				for _, a := range in.Args {
					if !a.Op.IsLeaf() {
						p.names[a] = named[a]
					}
				}
				if delete(p.names, in); in.Op == ir.Check {
					if i == 0 || i == abi.Unroll-1 || !decidedByEnds(in, varies) {
						p.line("if (!%s) break;", p.value(in.Args[0]))
					}
					continue
				}
				p.statement(in, nil)
				named[in] = p.names[in]
			}
		}
	})
	p.x = ""
}
