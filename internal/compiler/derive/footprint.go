package derive

import (
	"cmp"
	"math"
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
)

// A Launch is what is known of one before it runs.
type Launch struct {
	Size [3]int
	// Block is the argument block, with the lengths of the slices.
	Block []byte
}

// A span is the values that an integer takes in a launch: least, plus each index of the work-item
// times a stride, plus a multiple of step up to width.
type span struct {
	least, width, step int64
	strides            [3]int64
}

func (s span) constant() bool { return s == span{least: s.least} }

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return max(a, -a)
}

func (s span) plus(t span) span {
	for d := range s.strides {
		s.strides[d] += t.strides[d]
	}
	return span{s.least + t.least, s.width + t.width, gcd(s.step, t.step), s.strides}
}

func (s span) times(n int64) span {
	for d := range s.strides {
		s.strides[d] *= n
	}
	size := max(n, -n)
	return span{min(s.least*n, (s.least+s.width)*n), s.width * size, s.step * size, s.strides}
}

// A footprint finds where the accesses of a launch fall.
type footprint struct {
	Launch
	known map[*ir.Instr]*span
}

// bounds returns the least and the greatest value in a span.
func (f footprint) bounds(s span) (lo, hi float64) {
	lo, hi = float64(s.least), float64(s.least)+float64(s.width)
	for d, stride := range s.strides {
		reach := float64(stride) * float64(f.Size[d]-1)
		lo, hi = lo+min(reach, 0), hi+max(reach, 0)
	}
	return lo, hi
}

// modest bounds the values in a span, so that no sum of them overflows.
const modest = 1 << 52

// of returns the span of a value, or nil if it has none.
func (f footprint) of(x *ir.Instr) *span {
	s, seen := f.known[x]
	if seen || x.Type.IsFloat() {
		return s
	}
	if s = f.find(x); s != nil && !s.constant() {
		least, greatest := x.Type.Limits()
		if lo, hi := f.bounds(*s); lo < max(x.Type.Float(least), -modest) || hi > min(x.Type.Float(greatest), modest) {
			s = nil
		}
	}
	f.known[x] = s
	return s
}

func (f footprint) find(x *ir.Instr) *span {
	var s span
	switch x.Op {
	case ir.Const:
		return &span{least: int64(x.Bits)}
	case ir.Arg:
		return &span{least: int64(x.Type.Read(f.Block[x.Bits:]))}
	case ir.Size:
		return &span{least: int64(f.Size[x.Bits])}
	case ir.Global:
		s.strides[x.Bits] = 1
		return &s
	case ir.Counter:
		first, bound := f.of(x.Args[1]), f.of(x.Args[2])
		if first == nil || bound == nil || x.Bits > ir.UpTo || !x.Args[3].Is(1) || first.strides != bound.strides || f.huge(first, 1) || f.huge(bound, 1) {
			return nil
		}
		return &span{first.least, max(0, bound.least+bound.width-first.least-1+int64(x.Bits)), 1, first.strides}
	}
	if !x.Op.IsArithmetic() {
		return nil
	}
	var args [3]span
	for i, a := range x.Args {
		if f.of(a) == nil {
			return nil
		}
		args[i] = *f.of(a)
	}
	a, b := args[0], args[1]
	if x.Op == ir.Mul && a.constant() {
		a, b = b, a
	}
	switch {
	case a.constant() && b.constant() && args[2].constant():
		s.least = int64(ir.Eval(x.Op, x.Type, x.Args[0].Type, uint64(a.least), uint64(b.least), uint64(args[2].least)))
	case f.huge(&a, 1) || f.huge(&b, 1):
		return nil
	case x.Op == ir.Add:
		s = a.plus(b)
	case x.Op == ir.Sub:
		s = a.plus(b.times(-1))
	case x.Op == ir.Neg:
		s = a.times(-1)
	case x.Op == ir.Convert:
		s = a
	case x.Op == ir.Mul && b.constant() && !f.huge(&a, float64(b.least)):
		s = a.times(b.least)
	case x.Op == ir.Shl && b.constant() && !f.huge(&a, math.Ldexp(1, int(b.least&63))):
		s = a.times(1 << (b.least & 63))
	default:
		return nil
	}
	return &s
}

// huge reports whether a span, or one of its strides, is no longer modest once multiplied.
func (f footprint) huge(s *span, by float64) bool {
	lo, hi := f.bounds(*s)
	return max(-lo, hi, float64(slices.Max(s.strides[:])), -float64(slices.Min(s.strides[:])))*math.Abs(by) > modest
}

// axes returns the dimensions from that of the least stride.
func axes(strides [3]int64) []int {
	order := []int{0, 1, 2}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(max(strides[a], -strides[a]), max(strides[b], -strides[b])) })
	return order
}

// apart returns the bytes that a box of work-items covers, each with so many, or 0 if two may share one.
func apart(strides [3]int64, box [3]int, bytes int64) int64 {
	for _, d := range axes(strides) {
		stride := max(strides[d], -strides[d])
		if box[d] > 1 && stride < bytes {
			return 0
		}
		bytes += stride * int64(box[d]-1)
	}
	return bytes
}

// own reports whether no two work-items touch one byte through some accesses.
func (f footprint) own(accesses []*ir.Instr, size func(*ir.Instr) int64) bool {
	if f.Size == [3]int{1, 1, 1} || len(accesses) == 0 {
		return true
	}
	first := f.of(accesses[0].Args[0])
	var lo, hi, step, widest int64
	for _, in := range accesses {
		s := f.of(in.Args[0])
		if s == nil || s.strides != first.strides {
			return false
		}
		at := s.least - first.least
		lo, hi, widest = min(lo, at), max(hi, at+s.width+size(in)), max(widest, size(in))
		step = gcd(gcd(step, at), s.step)
	}
	// Each has a block, such as a row; or one place in each block, such as a column.
	layer := apart(first.strides, f.Size, widest)
	return apart(first.strides, f.Size, hi-lo) > 0 || layer > 0 && layer <= step
}
