package opt

import (
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
)

const (
	// maxLaneArrays keeps the lanes' local arrays in the first-level cache.
	maxLaneArrays = 20 << 10
	// maxVectorCode bounds the C compiler's time, in instructions.
	maxVectorCode = 1000
)

// Parts returns how many vectors of a width should run together. Each instruction waits for the one
// before, and other vectors can use that time, as long as all stay in registers.
func Parts(p *ir.Program, width int) int {
	v, registers, parts := AnalyseVariance(p, InLanes), Registers(width), 4
	if width == 16 {
		parts = 2
	}
	hot, heat := p.Body, 0
	var find func(body []*ir.Instr, depth int)
	find = func(body []*ir.Instr, depth int) {
		for _, in := range body {
			if in.Op != ir.Loop {
				find(slices.Concat(in.Body, in.Else), depth)
				continue
			}
			if h := depth<<20 + ir.Count(in.Body); h > heat {
				hot, heat = in.Body, h
			}
			find(in.Body, depth+1)
		}
	}
	if find(p.Body, 0); heat == 0 && !ir.Contains(p.Body, Accumulates) {
		parts = 2
	}
	size, arrays, seen := 0, 0, map[*ir.Region]bool{}
	for in := range ir.All(p.Body) {
		size += v.vectors(in)
		if in.Op.IsAccess() && v.PatternOf(in) >= Strided {
			size += width
		}
		if r := in.Region; r != nil && r.Space == ir.Private && !seen[r] {
			seen[r], arrays = true, arrays+int(r.Size)*width
		}
	}
	for live := v.Pressure(hot); parts > 1 && (live*parts > registers*3/2 || size*parts > maxVectorCode || arrays*parts > maxLaneArrays); {
		parts /= 2
	}
	return parts
}

// Registers returns how many vectors of a width a processor is taken to hold.
func Registers(width int) int { return max(16, 2*width) }

// vectors returns how many vectors a result needs for each part.
func (v *Variance) vectors(in *ir.Instr) int {
	if in.Type == ir.Void || !v.Varies(in) || v.Affine(in) {
		return 0
	}
	return int(1 + in.Type.Size()/8)
}

// Pressure returns the most vectors that a body holds at once, for each part.
func (v *Variance) Pressure(body []*ir.Instr) (most int) {
	all, live, held := slices.Collect(ir.All(body)), map[*ir.Instr]bool{}, 0
	for _, in := range slices.Backward(all) {
		if live[in] {
			held -= v.vectors(in)
		}
		for _, a := range in.Args {
			if !live[a] {
				live[a], held = true, held+v.vectors(a)
			}
		}
		most = max(most, held)
	}
	return most
}

// MostlyWide reports whether more of p's masks come from, or choose among, 64-bit values than narrower ones.
func (v *Variance) MostlyWide(p *ir.Program) bool {
	return weigh(p.Body, func(in *ir.Instr) float64 {
		switch {
		case in.Op == ir.Select:
			return []float64{0, -1, 1}[v.vectors(in)]
		case in.Op.IsArithmetic() && in.Type == ir.Bool && in.Args[0].Type != ir.Bool && v.Varies(in):
			return float64(in.Args[0].Type.Size()/8*2 - 1)
		}
		return 0
	}) > 0
}
