package std

import (
	"slices"

	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
	"github.com/granary/granary/kernels/std/internal/matrix"
	"github.com/granary/granary/memory"
)

// Softmax takes src as an array of that shape, whose last axis has neighbouring
// elements. It divides the exponential of each element by the sum of those on its
// line along the axis, which counts from 0. It works in place.
//
// No finite element overflows, and -Inf gives 0. A line that has a NaN or +Inf, or
// nothing but -Inf, gives NaN throughout.
func Softmax[T kmath.Float](dst, src memory.Slice[T], shape []int, axis int) kernels.Message {
	shape = slices.Clone(shape)
	return operation{"Softmax", func(s *signature) func(*script.Run) {
		s.inPlace = true
		out, in := writes(s, "dst", dst), reads(s, "src", src)
		s.shaped(in, shape...)
		s.sameLength(out, in)
		if axis < 0 || axis >= len(shape) {
			s.Refuse("the shape %v has no axis %d; count its axes from 0", shape, axis)
		}
		if in.Len() > 0 {
			differentiable(s, func(r *script.Run, v, d []script.Slice[T]) { softmaxSlope(r, linesOf(shape, axis), d[0], v[0], d[1]) },
				func(r *script.Run, v, d []script.Slice[T]) { softmaxSlope(r, linesOf(shape, axis), d[1], v[0], d[0]) })
		}
		return func(r *script.Run) {
			if in.Len() == 0 {
				return
			}
			l := linesOf(shape, axis)
			over, last := l.each()
			peaks := shorten(r, l, in.On(r), false)
			r.Launch(matrix.ExponentialsMsg[T]{Over: over, Last: last, Dst: out.On(r), Src: in.On(r), Peaks: peaks})
			sums := shorten(r, l, out.On(r), true)
			r.Launch(matrix.NormaliseMsg[T]{Over: over, Last: last, Dst: out.On(r), Sums: sums})
		}
	}}
}

// lines is an array as three axes, of which the middle one is worked along.
type lines struct{ outer, length, inner int }

func linesOf(shape []int, axis int) lines {
	l := lines{1, shape[axis], 1}
	for i, side := range shape {
		if i < axis {
			l.outer *= side
		} else if i > axis {
			l.inner *= side
		}
	}
	return l
}

// each returns the range with a work-item for each element, and whether the lines run along the last axis.
func (l lines) each() (over kernels.Extent, last bool) {
	if l.inner == 1 {
		return kernels.Range(l.length, l.outer), true
	}
	return kernels.Range(l.inner, l.length, l.outer), false
}

// strand is the most elements that one work-item of shorten combines.
const strand = 32

// shorten returns the sum, or else the greatest, of each line. The order depends
// on the line's length alone.
func shorten[T kmath.Float](r *script.Run, l lines, src script.Slice[T], sum bool) script.Slice[T] {
	for {
		span := l.length * l.inner
		l.length = parts(l.length, strand)
		dst := script.Scratch[T](r, l.outer*l.length*l.inner)
		r.Launch(matrix.ShortenMsg[T]{Over: kernels.Range(l.length*l.inner, l.outer), Sum: sum, Span: span, Dst: dst, Src: src})
		if src = dst; l.length == 1 {
			return dst
		}
	}
}
