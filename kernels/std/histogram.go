package std

import (
	"math"
	"math/bits"

	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std/internal/element"
	"github.com/granary/granary/memory"
)

// maxBins bounds the edges that the host works out for each run.
const maxBins = 1 << 24

// Histogram cuts the range from low to high into as many equal bins as counts has
// elements, and sets each to the number of x in it. A bin holds its lower edge, and
// the last holds high too. NaNs and values outside the range are not counted.
//
// Edge i is low + (high-low)*i/bins: exactly for integers, and rounded to T for
// floats. So with high-low+1 bins, each integer has its own.
func Histogram[T kernels.Number](counts memory.Slice[int], x memory.Slice[T], low, high T) kernels.Message {
	return operation{"Histogram", func(s *signature) func(*script.Run) {
		counts, x := writes(s, "counts", counts), reads(s, "x", x)
		if counts.Len() < 1 || counts.Len() > maxBins {
			s.Refuse("counts has %d elements; give it one for each of 1 to %d bins", counts.Len(), maxBins)
		}
		if !(low <= high) || low-low != 0 || high-high != 0 { //nolint:gocritic,staticcheck // an infinity less itself is NaN
			s.Refuse("the range is %v to %v; give two finite numbers, the lower first", low, high)
		}
		return func(r *script.Run) {
			onHost, scale := binEdges(low, high, counts.Len())
			edges := script.Scratch[T](r, len(onHost))
			script.Copy(r, edges, memory.Host(onHost))
			script.Fill(r, counts.On(r), 0)
			m := element.HistogramMsg[T]{
				Over: tiles(r, parts(x.Len(), element.Sheet)), Low: low, High: high, Scale: scale, Edges: edges, X: x.On(r), Counts: counts.On(r),
			}
			launchEither(r, m, element.HistogramAloneMsg[T](m))
		}
	}}
}

// binEdges returns the least value of each bin, and the bins in a unit of the range.
func binEdges[T kernels.Number](low, high T, bins int) (edges []T, scale float32) {
	edges = make([]T, bins)
	if !isFloat[T]() {
		width := uint64(high) - uint64(low)
		for i := range edges {
			hi, lo := bits.Mul64(width, uint64(i))
			offset, rest := bits.Div64(hi, lo, uint64(bins))
			edges[i] = low + T(offset+min(rest, 1))
		}
		return edges, float32(bins) / float32(width)
	}
	from, to, unit := float64(low), float64(high), 1.0
	if math.IsInf((to-from)*float64(bins), 0) {
		unit = 4 * maxBins // a power of two, so it changes no digit
	}
	width := to/unit - from/unit
	edges[0] = low
	for i := 1; i < bins; i++ {
		edges[i] = min(max(T((from/unit+width*float64(i)/float64(bins))*unit), edges[i-1]), high)
	}
	return edges, float32(float64(bins) / width / unit)
}
