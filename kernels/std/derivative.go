package std

import (
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
	"github.com/granary/granary/kernels/std/internal/matrix"
	"github.com/granary/granary/memory"
)

// An operation's launches differ by device, so its derivative is not theirs. It is made of other
// operations, which have the same bits everywhere.

// A derivative takes an operation's slices v in the order of their declarations, and their derivatives d.
type derivative[T any] func(r *script.Run, v, d []script.Slice[T])

func differentiable[T kernels.Number](s *signature, forward, reverse derivative[T]) {
	typed := func(f derivative[T]) func(*script.Run, []pool.Region, []pool.Region) {
		return func(r *script.Run, args, derivatives []pool.Region) {
			var v, d []script.Slice[T]
			for i := range args {
				v, d = append(v, script.Of[T](args[i])), append(d, script.Of[T](derivatives[i]))
			}
			f(r, v, d)
		}
	}
	if isFloat[T]() {
		s.Rule(&script.Rule{Size: pool.SizeOf[T](), Forward: typed(forward), Reverse: typed(reverse)})
	}
}

func (m Matrix[T]) with(values memory.Slice[T]) Matrix[T] {
	return Matrix[T]{m.Rows, m.Columns, values}
}

func (m Matrix[T]) transposed(r *script.Run) Matrix[T] {
	t := Matrix[T]{m.Columns, m.Rows, script.Scratch[T](r, m.Values.Len())}
	r.Launch(Transpose(t, m))
	return t
}

// sumRule is for sums of the rows or the columns of a. Its slices are the sums and then a.
func sumRule[T kernels.Number](s *signature, a Matrix[T], axis int, sum func(dst, a memory.Slice[T]) kernels.Message) {
	differentiable(s, func(r *script.Run, _, d []script.Slice[T]) { r.Launch(sum(d[0], d[1])) }, func(r *script.Run, _, d []script.Slice[T]) {
		r.Launch(matrix.SpreadMsg[T]{Over: kernels.Range(a.Columns, a.Rows), Rows: axis == 1, Dst: d[1], Src: d[0]})
	})
}

// productRule is for an operation that is linear in each of two operands. The indexes are those of its slices.
func productRule[T kernels.Number](s *signature, c, a, b int, product func(c, a, b memory.Slice[T]) kernels.Message, byA, byB func(r *script.Run, d, weights, other script.Slice[T])) {
	differentiable(s, func(r *script.Run, v, d []script.Slice[T]) {
		second := script.Scratch[T](r, d[c].Len())
		r.Launch(product(d[c], d[a], v[b]))
		r.Launch(product(second, v[a], d[b]))
		r.Launch(Add[T](d[c], d[c], second))
	}, func(r *script.Run, v, d []script.Slice[T]) {
		if d[a].Len() > 0 {
			byA(r, d[a], d[c], v[b])
		}
		if d[b].Len() > 0 {
			byB(r, d[b], d[c], v[a])
		}
	})
}

// outer sets dst to the product of a column and a row.
func outer[T kernels.Number](r *script.Run, dst, column, row script.Slice[T]) {
	r.Launch(MatMul(Matrix[T]{column.Len(), row.Len(), dst}, Matrix[T]{column.Len(), 1, column}, Matrix[T]{1, row.Len(), row}))
}

func matMulRule[T kernels.Number](s *signature, c, a, b Matrix[T], multiply func(c, a, b Matrix[T]) kernels.Message) {
	productRule(s, 2, 0, 1, func(z, x, y memory.Slice[T]) kernels.Message { return multiply(c.with(z), a.with(x), b.with(y)) },
		func(r *script.Run, d, weights, y script.Slice[T]) {
			r.Launch(multiply(a.with(d), c.with(weights), b.with(y).transposed(r)))
		},
		func(r *script.Run, d, weights, x script.Slice[T]) {
			r.Launch(multiply(b.with(d), a.with(x).transposed(r), c.with(weights)))
		})
}

func matVecRule[T kernels.Number](s *signature, name string, a Matrix[T], axis int) {
	productRule(s, 0, 1, 2, func(y, values, x memory.Slice[T]) kernels.Message {
		return timesVector(name, y, a.with(values), x, axis)
	},
		func(r *script.Run, d, weights, x script.Slice[T]) {
			if axis == 0 {
				weights, x = x, weights
			}
			outer(r, d, weights, x)
		},
		func(r *script.Run, d, weights, values script.Slice[T]) {
			r.Launch(timesVector[T](name, d, a.with(values), weights, 1-axis))
		})
}

// softmaxSlope sets dst to y·(d - Σ y·d) along each line. The Jacobian is symmetric, so this serves both modes.
func softmaxSlope[T kmath.Float](r *script.Run, l lines, dst, y, d script.Slice[T]) {
	r.Launch(Mul[T](dst, y, d))
	over, last := l.each()
	r.Launch(matrix.SoftmaxSlopeMsg[T]{Over: over, Last: last, Dst: dst, Y: y, D: d, Sums: shorten(r, l, dst, true)})
}
