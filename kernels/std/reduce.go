package std

import (
	"math"

	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std/internal/fold"
	"github.com/granary/granary/kernels/std/internal/tile"
	"github.com/granary/granary/memory"
)

// Sum sets dst[0] to the sum of x, which is 0 if x is empty.
//
// The order of the additions depends only on the length. It is a tree, so a sum of
// floats is mostly closer to the true one than a loop's.
func Sum[T kernels.Number](dst, x memory.Slice[T]) kernels.Message {
	return reduction("Sum", fold.OpSum, dst, x)
}

// Min sets dst[0] to the least of x, as Go's min finds it: NaN if there is one, and
// -0 before +0. If x is empty that is T's greatest value, or +Inf.
func Min[T kernels.Number](dst, x memory.Slice[T]) kernels.Message {
	return reduction("Min", fold.OpMin, dst, x)
}

// Max sets dst[0] to the greatest of x, as Go's max finds it. If x is empty that is
// T's least value, or -Inf.
func Max[T kernels.Number](dst, x memory.Slice[T]) kernels.Message {
	return reduction("Max", fold.OpMax, dst, x)
}

func reduction[T kernels.Number](name string, op int, dst, x memory.Slice[T]) kernels.Message {
	return operation{name, func(s *signature) func(*script.Run) {
		dst, x := result(s, "dst", dst), reads(s, "x", x)
		if op == fold.OpSum {
			sumRule(s, Matrix[T]{Rows: 1, Columns: x.Len()}, 1, Sum[T])
		}
		return func(r *script.Run) { reduce(r, op, dst.On(r), x.On(r)) }
	}}
}

// Dot sets dst[0] to the Sum of x[i] * y[i]. Each product is rounded.
func Dot[T kernels.Number](dst, x, y memory.Slice[T]) kernels.Message {
	return operation{"Dot", func(s *signature) func(*script.Run) {
		dst, x, y := result(s, "dst", dst), reads(s, "x", x), reads(s, "y", y)
		s.sameLength(x, y)
		productRule(s, 0, 1, 2, Dot[T], outer[T], outer[T])
		return func(r *script.Run) {
			sums := dst.On(r)
			if x.Len() > fold.Sheet {
				sums = script.Scratch[T](r, parts(x.Len(), fold.Sheet))
			}
			m := fold.DotMsg[T]{Over: tiles(r, sums.Len()), X: x.On(r), Y: y.On(r), Out: sums}
			launchEither(r, m, fold.DotAloneMsg[T](m))
			if x.Len() > fold.Sheet {
				reduce(r, fold.OpSum, dst.On(r), sums)
			}
		}
	}}
}

// ArgMin sets dst[0] to the first index at which x holds its Min, which is that of
// the first NaN if there is one. If x is empty it is -1.
func ArgMin[T kernels.Number](dst memory.Slice[int], x memory.Slice[T]) kernels.Message {
	return extreme("ArgMin", fold.OpMin, dst, x)
}

// ArgMax is ArgMin for the Max.
func ArgMax[T kernels.Number](dst memory.Slice[int], x memory.Slice[T]) kernels.Message {
	return extreme("ArgMax", fold.OpMax, dst, x)
}

// extreme finds the value, and then follows it back down the levels. So it reads x
// once, and one sheet of it twice.
func extreme[T kernels.Number](name string, op int, dst memory.Slice[int], x memory.Slice[T]) kernels.Message {
	return operation{name, func(s *signature) func(*script.Run) {
		dst, x := result(s, "dst", dst), reads(s, "x", x)
		return func(r *script.Run) {
			if x.Len() == 0 {
				script.Fill(r, dst.On(r), -1)
				return
			}
			target := script.Scratch[T](r, 1)
			levels := reduce(r, op, target, x.On(r))
			script.Fill(r, dst.On(r), 0)
			for i := len(levels) - 1; i >= 0; i-- {
				r.Launch(fold.LocateMsg[T]{Over: kernels.Range(tile.Group), X: levels[i], Target: target, At: dst.On(r)})
			}
		}
	}}
}

// reduce returns the levels below dst, of which x is the first.
func reduce[T kernels.Number](r *script.Run, op int, dst, x script.Slice[T]) (levels []script.Slice[T]) {
	for last := false; !last; {
		out := dst
		if last = x.Len() <= fold.Sheet; !last {
			out = script.Scratch[T](r, parts(x.Len(), fold.Sheet))
		}
		switch m := (fold.SumMsg[T]{Over: tiles(r, out.Len()), Identity: identity[T](op), X: x, Out: out}); op {
		case fold.OpSum:
			launchEither(r, m, fold.SumAloneMsg[T](m))
		case fold.OpMin:
			launchEither(r, fold.MinMsg[T](m), fold.MinAloneMsg[T](m))
		default:
			launchEither(r, fold.MaxMsg[T](m), fold.MaxAloneMsg[T](m))
		}
		levels, x = append(levels, x), out
	}
	return levels
}

// identity returns the value that changes no result of op.
func identity[T kernels.Number](op int) T {
	var greatest T
	switch {
	case op == fold.OpSum:
		return 0
	case isFloat[T]() && op == fold.OpMin:
		return T(math.Inf(1))
	case isFloat[T]():
		return T(math.Inf(-1))
	case greatest-1 > 0:
		greatest--
	default:
		greatest = T(uint64(1)<<(8*pool.SizeOf[T]()-1) - 1)
	}
	if op == fold.OpMin {
		return greatest
	}
	return greatest + 1
}

func isFloat[T kernels.Number]() bool {
	var one T = 1
	return one/2 != 0
}
