package pipeline_test

import (
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
	"github.com/granary/granary/ringkernel"
)

//granary:func
func plus[T kernels.Number](a, b T) T { return a + b }

// Fused with plus, this must not become one rounding.
//
//granary:func
func times(a, b float32) float32 { return a * b }

//granary:func
func choose(c, a, b float32) float32 {
	if c > 0 {
		return a
	}
	return kmath.Sqrt(b)
}

//granary:func
func quotient(a, b int32) int32 { return a / b }

//granary:func
func atLeast(a, b int32) bool { return a >= b }

// A wide is too large for registers, and has padding.
type wide struct {
	Tag  uint8
	Taps [40]int32
}

//granary:func
func widen(x int32) (w wide) {
	for i := range w.Taps {
		w.Taps[i] = x * int32(i)
	}
	return w
}

// bump changes its parameter, which must be a copy.
//
//granary:func
func bump(w wide) wide {
	w.Tag++
	w.Taps[w.Taps[1]&31] += 1000
	return w
}

//granary:func
func gap(a, b wide) (sum int32) {
	for i, tap := range a.Taps {
		sum += tap - b.Taps[i]
	}
	return sum + int32(a.Tag-b.Tag)
}

//granary:kernel
func reverse(t kernels.Thread, dst, x []float32) { dst[t.X()] = x[len(x)-1-t.X()] }

// tally adds to what is there, and so shows whether an array began as zeros.
//
//granary:kernel group=32
func tally(t kernels.Thread, total, x []int32) {
	if sum := kernels.GroupSum(t, x[t.X()]); t.Local() == 0 {
		kernels.AtomicAdd(&total[0], sum)
	}
}

// await ends when another kernel has set the flag that it reads.
//
//granary:kernel
func await(_ kernels.Thread, flag []int32) {
	for kernels.AtomicLoad(&flag[0]) == 0 {
		continue
	}
}

//granary:ring
func count(_ ringkernel.Context, n *int64, by int64) int64 {
	*n += by
	return *n
}
