package std

import (
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
	"github.com/granary/granary/kernels/std/internal/element"
	"github.com/granary/granary/memory"
)

// Fill sets every element of dst to v.
func Fill[T any](dst memory.Slice[T], v T) kernels.Message {
	return operation{"Fill", func(s *signature) func(*script.Run) {
		dst := writes(s, "dst", dst)
		return func(r *script.Run) { script.Fill(r, dst.On(r), v) }
	}}
}

// Sequence sets dst[i] to first + T(i)*step.
func Sequence[T kernels.Number](dst memory.Slice[T], first, step T) kernels.Message {
	return generate("Sequence", dst, func(over kernels.Extent, dst memory.Slice[T]) kernels.Message {
		return element.SequenceMsg[T]{Over: over, Dst: dst, First: first, Step: step}
	})
}

// Uniform sets dst[i] to kmath.Uniform(seed, first+i), a random number in [0, 1).
// So the parts of one long series may be drawn apart, on any devices.
func Uniform[T kmath.Float](dst memory.Slice[T], seed, first uint64) kernels.Message {
	return generate("Uniform", dst, func(over kernels.Extent, dst memory.Slice[T]) kernels.Message {
		return element.UniformMsg[T]{Over: over, Dst: dst, Seed: seed, First: first}
	})
}

// Normal sets dst[i] to kmath.Normal(seed, first+i), a random number with mean 0
// and standard deviation 1.
func Normal[T kmath.Float](dst memory.Slice[T], seed, first uint64) kernels.Message {
	return generate("Normal", dst, func(over kernels.Extent, dst memory.Slice[T]) kernels.Message {
		return element.NormalMsg[T]{Over: over, Dst: dst, Seed: seed, First: first}
	})
}

// RandomBits makes every value of an integer type equally likely. dst[i] is the low
// bits of kmath.Philox, with first+i as the counter and seed as the key, all taken
// low word first.
func RandomBits[T integer](dst memory.Slice[T], seed, first uint64) kernels.Message {
	return generate("RandomBits", dst, func(over kernels.Extent, dst memory.Slice[T]) kernels.Message {
		return element.BitsMsg[T]{Over: over, Dst: dst, Seed: seed, First: first}
	})
}

func generate[T any](name string, dst memory.Slice[T], kernel func(kernels.Extent, memory.Slice[T]) kernels.Message) kernels.Message {
	return operation{name, func(s *signature) func(*script.Run) {
		dst := writes(s, "dst", dst)
		return func(r *script.Run) { r.Launch(kernel(kernels.Range(dst.Len()), dst.On(r))) }
	}}
}

// Add sets dst[i] to x[i] + y[i]. It works in place: dst may be x or y.
func Add[T kernels.Number](dst, x, y memory.Slice[T]) kernels.Message {
	return arithmetic("Add", dst, x, y, func(m element.AddMsg[T]) kernels.Message { return m })
}

// Sub sets dst[i] to x[i] - y[i]. It works in place.
func Sub[T kernels.Number](dst, x, y memory.Slice[T]) kernels.Message {
	return arithmetic("Sub", dst, x, y, func(m element.AddMsg[T]) kernels.Message { return element.SubMsg[T](m) })
}

// Mul sets dst[i] to x[i] * y[i]. It works in place.
func Mul[T kernels.Number](dst, x, y memory.Slice[T]) kernels.Message {
	return arithmetic("Mul", dst, x, y, func(m element.AddMsg[T]) kernels.Message { return element.MulMsg[T](m) })
}

// Div sets dst[i] to x[i] / y[i]. It works in place. An integer division by zero is a fault.
func Div[T kernels.Number](dst, x, y memory.Slice[T]) kernels.Message {
	return arithmetic("Div", dst, x, y, func(m element.AddMsg[T]) kernels.Message { return element.DivMsg[T](m) })
}

// arithmetic fills in one of four messages that have the same fields.
func arithmetic[T kernels.Number](name string, dst, x, y memory.Slice[T], kernel func(element.AddMsg[T]) kernels.Message) kernels.Message {
	return operation{name, func(s *signature) func(*script.Run) {
		dst, x, y := writes(s, "dst", dst), reads(s, "x", x), reads(s, "y", y)
		s.inPlace = true
		s.Transparent()
		s.sameLength(x, y)
		s.sameLength(dst, x)
		return func(r *script.Run) {
			r.Launch(kernel(element.AddMsg[T]{Over: kernels.Range(x.Len()), Dst: dst.On(r), X: x.On(r), Y: y.On(r)}))
		}
	}}
}

// Scale sets dst[i] to x[i] * factor. It works in place.
func Scale[T kernels.Number](dst, x memory.Slice[T], factor T) kernels.Message {
	return operation{"Scale", func(s *signature) func(*script.Run) {
		dst, x := writes(s, "dst", dst), reads(s, "x", x)
		s.inPlace = true
		s.Transparent()
		s.sameLength(dst, x)
		return func(r *script.Run) {
			r.Launch(element.ScaleMsg[T]{Over: kernels.Range(x.Len()), Dst: dst.On(r), X: x.On(r), Factor: factor})
		}
	}}
}
