package conformance

import (
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

func flat(t kernels.Thread) int { return (t.Z()*t.SizeY()+t.Y())*t.SizeX() + t.X() }

// visits adds to its output, so that a work-item which ran twice would show.
//
//granary:kernel
func visits(t kernels.Thread, out []int32) {
	out[flat(t)] += int32(1 + t.X() + t.Y()<<16 + t.Z()<<22 + t.SizeZ()<<26)
}

// stencil's indexes are out of range at the edges, but for its conditions.
//
//granary:kernel
func stencil(t kernels.Thread, in, out []float32) {
	i, width := flat(t), t.SizeX()
	sum := in[i] + in[min(i+1, len(in)-1)]
	if t.X() > 0 {
		sum += in[i-1]
	}
	if t.Y() > 0 && t.Y() < t.SizeY()-1 {
		sum += in[i-width] - in[i+width]
	}
	out[i] = sum
}

func observeRanges(s *session) {
	for _, size := range [][]int{{0}, {1}, {15}, {16}, {17}, {64}, {ragged}, {20_011}, {1, 9}, {67, 5}, {600, 3}, {3, 0, 2}, {35, 3, 4}} {
		over := kernels.Range(size...)
		// The spare elements show a write beyond the range.
		counts, out := make([]int32, over.Len()+70), make([]float32, over.Len()+70)
		s.run(visitsMsg{Over: over, Out: memory.Host(counts)}, counts)
		s.run(stencilMsg{Over: over, In: memory.Host(scattered[float32](over.Len())), Out: memory.Host(out[1:])}, out)
	}
}

//granary:kernel
func aliased(t kernels.Thread, a, b []int32) {
	i := 4 * t.X()
	before := b[i]
	a[i] = before + 1
	a[i+1] = b[i] * 2
	copy(a[i+1:i+4], b[i:])
}

func observeOverlap(s *session) {
	for _, shift := range []int{0, 1, 5} {
		data := scattered[int32](4*ragged + shift)
		s.run(aliasedMsg{Over: kernels.Range(ragged), A: memory.Host(data[shift:]), B: memory.Host(data)}, data)
		s.run(aliasedMsg{Over: kernels.Range(ragged), A: memory.Host(data), B: memory.Host(data[shift:])}, data)
	}
}
