package conformance

import (
	"cmp"
	"math"
	"math/bits"

	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
	"github.com/granary/granary/memory"
)

type integer interface {
	~int8 | ~int16 | ~int32 | ~int64 | ~int | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uint
}

func truth[T integer](b bool) T {
	if b {
		return 1
	}
	return 0
}

func order[T integer | kmath.Float](x, y T) uint8 {
	return truth[uint8](x < y) | truth[uint8](x <= y)<<1 | truth[uint8](x == y)<<2 |
		truth[uint8](x != y)<<3 | truth[uint8](x > y)<<4 | truth[uint8](x >= y)<<5
}

type integerResults[T integer] struct {
	values [20]T
	order  uint8
	narrow float32
	wide   float64
	signed int64
}

func operate[T integer](x, y T) integerResults[T] {
	by, count := y, uint8(y)
	if by == 0 {
		by--
	}
	return integerResults[T]{
		[20]T{
			x + y, x - y, x * y, x / by, x % by, x / 7, x % 8, -x, ^x, x & y, x | y, x ^ y, x &^ y,
			x << count, x >> count, x << uint64(y), x >> uint64(y), 1 << count, min(x, y, 100), max(x, y),
		},
		order(x, y), float32(x), float64(x), int64(x),
	}
}

type everyInteger struct {
	i8  integerResults[int8]
	i16 integerResults[int16]
	i32 integerResults[int32]
	i64 integerResults[int]
	u8  integerResults[uint8]
	u16 integerResults[uint16]
	u32 integerResults[uint32]
	u64 integerResults[uint]
}

//granary:kernel
func integers(t kernels.Thread, xs, ys []uint64, out []everyInteger) {
	x, y, o := xs[t.X()], ys[t.X()], &out[t.X()]
	o.i8, o.u8 = operate(int8(x), int8(y)), operate(uint8(x), uint8(y))
	o.i16, o.u16 = operate(int16(x), int16(y)), operate(uint16(x), uint16(y))
	o.i32, o.u32 = operate(int32(x), int32(y)), operate(uint32(x), uint32(y))
	o.i64, o.u64 = operate(int(x), int(y)), operate(uint(x), uint(y))
}

func integerEdges() []uint64 {
	// 1<<60 + 1<<36 + 1 is rounded wrongly by way of float64.
	edges := []uint64{0, 1, 2, 7, 8, 31, 32, 63, 64, 1<<60 + 1<<36 + 1, 0xdeadbeefcafef00d, 1<<64 - 7, 1<<64 - 1}
	for _, width := range []int{8, 16, 32, 64} {
		edges = append(edges, 1<<(width-1), 1<<(width-1)-1)
	}
	return edges
}

func observeIntegers(s *session) {
	xs, ys := pairs(integerEdges())
	out := make([]everyInteger, len(xs))
	s.run(integersMsg{Over: kernels.Range(len(xs)), Xs: memory.Host(xs), Ys: memory.Host(ys), Out: memory.Host(out)}, out)
}

// The conversions around products keep Go from fusing them, as it may on arm64.
func operateOnFloats[T kmath.Float](x, y T) [16]T {
	return [16]T{
		x + y, x - y, x * y, x / y, -x, 0 - x, x + 0, x * 0, x / 3, T(x*y) + x, T(x*0.1) - y, //nolint:unconvert // see above
		min(x, y), max(x, y), T(order(x, y)), T(cmp.Compare(x, y)), T(float32(x)),
	}
}

//granary:kernel
func floats(t kernels.Thread, xs, ys []float64, narrow [][16]float32, wide [][2][16]float64) {
	x, y := xs[t.X()], ys[t.X()]
	narrow[t.X()] = operateOnFloats(float32(x), float32(y))
	wide[t.X()][0] = operateOnFloats(x, y)
	wide[t.X()][1] = [16]float64{
		math.Sqrt(x), math.Abs(x), math.Floor(x), math.Ceil(x), math.Trunc(x), math.RoundToEven(x),
		math.Copysign(x, y), math.FMA(x, y, 0.1), math.Max(x, y), math.Min(x, y), math.NaN(), math.Inf(t.X()%3 - 1),
		float64(truth[int](math.IsNaN(x)) + 2*truth[int](math.IsInf(x, t.X()%3-1)) + 4*truth[int](math.Signbit(x))),
		math.Float64frombits(math.Float64bits(x) ^ 1<<63), float64(math.Float32frombits(math.Float32bits(float32(x)) &^ 1)),
		math.Pi*math.E + math.Ln2/math.Log10E - math.Sqrt2*math.Phi + math.SmallestNonzeroFloat32*math.MaxFloat32,
	}
}

func floatEdges() []float64 {
	edges := []float64{math.NaN()}
	for _, x := range []float64{0, 5e-324, 1e-40, 0.1, 0.5, 1, 1.5, 2.5, 7, 88.7, 1<<24 + 1, 1<<52 + 1, 3e38, math.MaxFloat64, math.Inf(1)} {
		edges = append(edges, x, -x)
	}
	return edges
}

func observeFloats(s *session) {
	xs, ys := pairs(floatEdges())
	narrow, wide := make([][16]float32, len(xs)), make([][2][16]float64, len(xs))
	s.run(floatsMsg{Over: kernels.Range(len(xs)), Xs: memory.Host(xs), Ys: memory.Host(ys), Narrow: memory.Host(narrow), Wide: memory.Host(wide)}, narrow, wide)
}

func toIntegers[T kmath.Float](x T) [8]uint64 {
	return [8]uint64{
		uint64(int8(x)), uint64(int16(x)), uint64(int32(x)), uint64(int64(x)),
		uint64(uint8(x)), uint64(uint16(x)), uint64(uint32(x)), uint64(x),
	}
}

// The last conversion is of a constant, which the compiler works out itself.
//
//granary:kernel
func saturation(t kernels.Thread, xs []float64, out [][3][8]uint64) {
	x := xs[t.X()]
	for i, row := range [3][8]uint64{toIntegers(x), toIntegers(float32(x)), toIntegers(-3e9)} {
		out[t.X()][i] = row
	}
}

func saturated(x float64) (out [8]uint64) {
	for i, width := range []int{8, 16, 32, 64} {
		switch half := math.Ldexp(1, width-1); {
		case x >= half:
			out[i] = 1<<(width-1) - 1
		case !math.IsNaN(x):
			out[i] = uint64(int64(max(x, -half)))
		}
		switch {
		case x >= math.Ldexp(1, width):
			out[i+4] = 1<<width - 1
		case x > 0:
			out[i+4] = uint64(x)
		}
	}
	return out
}

func observeSaturation(s *session) {
	xs := floatEdges()
	for _, width := range []int{7, 8, 15, 16, 31, 32, 63, 64} {
		x := math.Ldexp(1, width)
		for _, near := range []float64{x, x - 1, x + 1, math.Nextafter(x, 0), float64(math.Nextafter32(float32(x), 0))} {
			xs = append(xs, near, -near)
		}
	}
	out := make([][3][8]uint64, len(xs))
	s.run(saturationMsg{Over: kernels.Range(len(xs)), Xs: memory.Host(xs), Out: memory.Host(out)})
	for i := 0; s.reference && i < len(xs); i++ {
		out[i] = [3][8]uint64{saturated(xs[i]), saturated(float64(float32(xs[i]))), saturated(-3e9)}
	}
	s.note("conversions", out)
}

func both[T integer](a, b T) [2]uint64 { return [2]uint64{uint64(a), uint64(b)} }

type bitResults struct {
	counts [20]int
	moved  [14]uint64
	double [14][2]uint64
}

//granary:kernel
func allBits(t kernels.Thread, xs, ys []uint64, out []bitResults) {
	x, y, o := xs[t.X()], ys[t.X()], &out[t.X()]
	b, h, w, u, k := uint8(x), uint16(x), uint32(x), uint(x), int(y)
	o.counts = [20]int{
		bits.LeadingZeros8(b), bits.LeadingZeros16(h), bits.LeadingZeros32(w), bits.LeadingZeros64(x), bits.LeadingZeros(u),
		bits.TrailingZeros8(b), bits.TrailingZeros16(h), bits.TrailingZeros32(w), bits.TrailingZeros64(x), bits.TrailingZeros(u),
		bits.OnesCount8(b), bits.OnesCount16(h), bits.OnesCount32(w), bits.OnesCount64(x), bits.OnesCount(u),
		bits.Len8(b), bits.Len16(h), bits.Len32(w), bits.Len64(x), bits.Len(u) + bits.UintSize,
	}
	o.moved = [14]uint64{
		uint64(bits.RotateLeft8(b, k)), uint64(bits.RotateLeft16(h, k)), uint64(bits.RotateLeft32(w, k)), bits.RotateLeft64(x, k), uint64(bits.RotateLeft(u, k)),
		uint64(bits.Reverse8(b)), uint64(bits.Reverse16(h)), uint64(bits.Reverse32(w)), bits.Reverse64(x), uint64(bits.Reverse(u)),
		uint64(bits.ReverseBytes16(h)), uint64(bits.ReverseBytes32(w)), bits.ReverseBytes64(x), uint64(bits.ReverseBytes(u)),
	}
	carry, by := uint64(t.X()&1), y|1
	o.double = [14][2]uint64{
		both(bits.Add32(w, uint32(y), uint32(carry))), both(bits.Add64(x, y, carry)), both(bits.Add(u, uint(y), uint(carry))),
		both(bits.Sub32(w, uint32(y), uint32(carry))), both(bits.Sub64(x, y, carry)), both(bits.Sub(u, uint(y), uint(carry))),
		both(bits.Mul32(w, uint32(y))), both(bits.Mul64(x, y)), both(bits.Mul(u, uint(y))),
		both(bits.Div32(w%uint32(by), ^w, uint32(by))), both(bits.Div64(x%by, ^x, by)), both(bits.Div(u%uint(by), ^u, uint(by))),
		{uint64(bits.Rem32(w, ^w, uint32(by))), bits.Rem64(x, ^x, by)}, {uint64(bits.Rem(u, ^u, uint(by)))},
	}
}

func observeBits(s *session) {
	xs, ys := pairs(integerEdges())
	out := make([]bitResults, len(xs))
	s.run(allBitsMsg{Over: kernels.Range(len(xs)), Xs: memory.Host(xs), Ys: memory.Host(ys), Out: memory.Host(out)}, out)
}
