package std

import (
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std/internal/fold"
	"github.com/granary/granary/memory"
)

// SumAlong sets dst to the sum of each column of a if axis is 0, and of each row if it is 1.
//
// The order of the additions depends only on how many there are, so a row has the same
// sum alone, among others, and as a column of the transpose. It is not the order of Sum.
func SumAlong[T kernels.Number](dst memory.Slice[T], a Matrix[T], axis int) kernels.Message {
	return reductionAlong("SumAlong", fold.OpSum, dst, a, axis)
}

// MinAlong sets dst to the Min of each column of a if axis is 0, and of each row if it is 1.
func MinAlong[T kernels.Number](dst memory.Slice[T], a Matrix[T], axis int) kernels.Message {
	return reductionAlong("MinAlong", fold.OpMin, dst, a, axis)
}

// MaxAlong is MinAlong for the Max.
func MaxAlong[T kernels.Number](dst memory.Slice[T], a Matrix[T], axis int) kernels.Message {
	return reductionAlong("MaxAlong", fold.OpMax, dst, a, axis)
}

// ArgMinAlong sets dst to the ArgMin of each column of a if axis is 0, and of each row if it is 1.
func ArgMinAlong[T kernels.Number](dst memory.Slice[int], a Matrix[T], axis int) kernels.Message {
	return extremeAlong("ArgMinAlong", fold.OpMin, dst, a, axis)
}

// ArgMaxAlong is ArgMinAlong for the ArgMax.
func ArgMaxAlong[T kernels.Number](dst memory.Slice[int], a Matrix[T], axis int) kernels.Message {
	return extremeAlong("ArgMaxAlong", fold.OpMax, dst, a, axis)
}

// MatVec sets y to the product of a and the vector x. Each product of elements is
// rounded, and a row's are added as by SumAlong. Unlike MatMul with one column, it
// shares even a single long row among all of a device, and so has other last bits.
func MatVec[T kernels.Number](y memory.Slice[T], a Matrix[T], x memory.Slice[T]) kernels.Message {
	return timesVector("MatVec", y, a, x, 1)
}

// MatVecTransposed is MatVec for the transpose of a, with the same bits. So x has an
// element for each row of a, and y one for each column.
func MatVecTransposed[T kernels.Number](y memory.Slice[T], a Matrix[T], x memory.Slice[T]) kernels.Message {
	return timesVector("MatVecTransposed", y, a, x, 0)
}

// A slicing takes a matrix as its rows or its columns.
type slicing struct {
	lines, length int
	columns       bool
}

var axisNames = [2]string{"row", "column"}

// sliced refuses results that are not one for each line along the axis.
func (m Matrix[T]) sliced(s *signature, axis int, results sized) slicing {
	if axis != 0 && axis != 1 {
		s.Refuse("a matrix has no axis %d; give 0 to go down each column, or 1 to go along each row", axis)
		return slicing{}
	}
	sides := [2]int{m.Rows, m.Columns}
	m.needsOneForEach(s, 1-axis, results)
	return slicing{lines: sides[1-axis], length: sides[axis], columns: axis == 0}
}

func (m Matrix[T]) needsOneForEach(s *signature, axis int, v sized) {
	if v.Len() != [2]int{m.Rows, m.Columns}[axis] {
		s.Refuse("a is %d×%d and %v has %d elements; give it one for each %s", m.Rows, m.Columns, v, v.Len(), axisNames[axis])
	}
}

func reductionAlong[T kernels.Number](name string, op int, dst memory.Slice[T], a Matrix[T], axis int) kernels.Message {
	return operation{name, func(s *signature) func(*script.Run) {
		dst, in := writes(s, "dst", dst), a.read(s, "a")
		l := a.sliced(s, axis, dst)
		if op == fold.OpSum {
			sumRule(s, a, axis, func(dst, values memory.Slice[T]) kernels.Message { return SumAlong(dst, a.with(values), axis) })
		}
		return func(r *script.Run) { reduceLines(r, op, l, dst.On(r), in.On(r), none[T](r)) }
	}}
}

func timesVector[T kernels.Number](name string, y memory.Slice[T], a Matrix[T], x memory.Slice[T], axis int) kernels.Message {
	return operation{name, func(s *signature) func(*script.Run) {
		y, in, x := writes(s, "y", y), a.read(s, "a"), reads(s, "x", x)
		l := a.sliced(s, axis, y)
		a.needsOneForEach(s, axis, x)
		matVecRule(s, name, a, axis)
		return func(r *script.Run) { reduceLines(r, fold.OpDot, l, y.On(r), in.On(r), x.On(r)) }
	}}
}

// extremeAlong finds each line's value, and then its first place. So it reads a twice.
func extremeAlong[T kernels.Number](name string, op int, dst memory.Slice[int], a Matrix[T], axis int) kernels.Message {
	return operation{name, func(s *signature) func(*script.Run) {
		dst, in := writes(s, "dst", dst), a.read(s, "a")
		l := a.sliced(s, axis, dst)
		return func(r *script.Run) {
			if in.Len() == 0 {
				script.Fill(r, dst.On(r), -1)
				return
			}
			extremes, places := script.Scratch[T](r, l.lines), resultsOf(r, l, dst.On(r))
			reduceLines(r, op, l, extremes, in.On(r), none[T](r))
			if l = sweepLines(r, fold.OpFind, l, in.On(r), extremes, none[T](r), places); l.length > 1 {
				reduceLines(r, fold.OpMin, l, dst.On(r), places, none[int](r))
			}
		}
	}}
}

func none[T any](r *script.Run) script.Slice[T] { return script.Scratch[T](r, 0) }

// results is how many one sweep leaves of each line.
func (l slicing) results() int {
	if l.length <= fold.ShortLine {
		return 1
	}
	return parts(l.length, fold.Bundle) * fold.Strands
}

// resultsOf returns the place for a sweep's results, which is dst if they are the last.
func resultsOf[T any](r *script.Run, l slicing, dst script.Slice[T]) script.Slice[T] {
	if l.results() == 1 {
		return dst
	}
	return script.Scratch[T](r, l.lines*l.results())
}

func reduceLines[T kernels.Number](r *script.Run, op int, l slicing, dst, x, with script.Slice[T]) {
	for last := l.lines == 0; !last; last = l.length == 1 {
		out := resultsOf(r, l, dst)
		l, x = sweepLines(r, op, l, x, with, out, none[int](r)), out
		if op == fold.OpDot {
			op = fold.OpSum
		}
	}
}

// fewColumns reports whether so many fill neither a CPU's lanes nor a GPU's least read.
func fewColumns(r *script.Run, n int) bool { return n < 8 || n < wide && !inGroups(r) }

// sweepLines shortens the lines once, and returns how the results lie.
func sweepLines[T kernels.Number](r *script.Run, op int, l slicing, x, with, out script.Slice[T], places script.Slice[int]) slicing {
	m := fold.ColumnsMsg[T]{
		S:        fold.Sweep{Op: op, Lines: l.lines, Length: l.length, Results: l.results(), Count: l.length, Gap: 1},
		Identity: identity[T](op), X: x, With: with, Out: out, Places: places,
	}
	rows, short := !l.columns || l.lines == 1, l.results() == 1
	few := !short && fewColumns(r, l.lines)
	launch := func(strands, bundles int) {
		m.Over = kernels.Range(strands, l.lines, bundles)
		switch {
		case bundles == 0:
		case rows && short:
			m.Over = kernels.Range(l.lines)
			r.Launch(fold.ShortRowsMsg[T](m))
		case rows:
			r.Launch(fold.LongRowsMsg[T](m))
		case few:
			r.Launch(fold.FewColumnsMsg[T](m))
		default:
			m.Over = kernels.Range(l.lines, strands, bundles)
			r.Launch(m)
		}
	}
	if short {
		launch(1, 1)
	} else {
		whole, rest := l.length/fold.Bundle, l.length%fold.Bundle
		m.S.Count, m.S.Gap = fold.Bundle/fold.Strands, fold.Strands
		launch(fold.Strands, whole)
		m.S.First, m.S.Count, m.S.Ragged = whole, rest/fold.Strands, rest%fold.Strands > 0
		launch(fold.Strands, min(rest, 1))
	}
	return slicing{lines: l.lines, length: l.results(), columns: !rows && !few}
}
