package spirv

import "github.com/granary/granary/internal/compiler/ir"

// lavapipe ignores, with no word, a branch that is nested more than 80 deep. It adds depth of its own: up to 32 by
// unrolling, and one for each early exit from a loop that it can see never repeats, as a Block is.
// So in a program that might come near, chains of branches become early exits, and the translator hides that they are certain.
const (
	// MaxDepth is the greatest Manifest.Depth that is safe there.
	MaxDepth = 44
	// roomy leaves room for what a shader adds, and chainDepth is where a chain starts.
	roomy, chainDepth = 32, 8
)

// measure notes the depth of each construct. It returns that of body, what a driver may make of that, and whether it has an early exit.
func (s *shader) measure(body []*ir.Instr) (depth, worst int, exits bool) {
	before := 0
	for _, in := range body {
		leaves := in.Op == ir.Break || in.Op == ir.Check || in.Op == ir.Poll
		if in.Op.IsConstruct() {
			thenDepth, thenWorst, thenExits := s.measure(in.Body)
			elseDepth, elseWorst, elseExits := s.measure(in.Else)
			s.depths[in], leaves = 1+max(thenDepth, elseDepth), thenExits || elseExits
			depth, worst = max(depth, s.depths[in]), max(worst, before+1+max(thenWorst, elseWorst))
		}
		if leaves {
			before++
		}
	}
	return depth, max(worst, before), before > 0
}

func (s *shader) chains(in *ir.Instr) bool {
	return in.Op == ir.If && s.depths[in] > chainDepth && s.flat
}

// chain appends an If whose shallower side breaks to end, and then its other side.
func (s *shader) chain(old *ir.Instr, end *ir.Label) {
	condition, near, far := s.value(old.Args[0]), old.Body, old.Else
	for _, in := range near {
		if s.depths[in] == s.depths[old]-1 {
			condition, near, far = s.Do(ir.Not, condition), far, near
			break
		}
	}
	s.If(condition, func() {
		s.Body(near)
		s.Break(end)
	}, nil)
	if last := len(far) - 1; s.chains(far[last]) {
		if s.Body(far[:last]); !s.Unreachable() {
			s.chain(far[last], end)
		}
	} else {
		s.Body(far)
	}
}
