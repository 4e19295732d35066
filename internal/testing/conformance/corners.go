package conformance

import (
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

type step func(int) int

func (s step) twice(n int) int { return s(s(n)) }

func chain[F ~func(T) T, T any](f, g F) F { return func(v T) T { return g(f(v)) } }

type embedder struct {
	*counter
	kernels.Thread
}

func third[T int8 | float32](v T) int { return int(T(v*2.0) + T(10)/3) } //nolint:unconvert // it forbids fusing

func (l large) sum(i int) int { return int(l.head) + int(l.cells[i]) }

// corners has Go that is legal and seldom written.
//
//granary:kernel
func corners(t kernels.Thread, in []int32, out [][12]int) {
	x, o := int(in[t.X()]), &out[t.X()]
	e := embedder{&counter{x}, t}
	copied := e // shares the counter
	copied.add(e.X())
	(*embedder).add(&e, embedder.peek(e))
	o[0] = chain(step(func(n int) int { return n*x + 1 }).twice, func(n int) int { return n - e.n })(2)

	shift := uint(x & 15)
	var narrow uint8 = 1.0 << shift // the constant takes the variable's type
	o[1], o[2], o[3] = int(narrow), third(int8(x)), third(float32(x)/4)
	for narrow = range 3 {
		o[4] += x >> narrow
	}
	jagged := [][]int{{1}, nil, {2, x}}
	for _, row := range jagged[x&1:] {
		o[5] += len(row) + total(row...)
	}

	a := large{cells: [40]int32(in)}
	sum := a.sum // of a as it is now
	a.cells[x&31], a.head = 1000, 1
	for i, l := range [2]large{a, {}} {
		l.head++
		o[6+i] = l.sum(x&31) + sum(x&31)
	}
	var wide [41]int32
	copy(wide[:], in)
	*(*[40]int32)(wide[x&1:]) = *(*[40]int32)(wide[1-x&1:]) // the two sides overlap
	o[8] = int(wide[x&31])
	switch a {
	case large{}:
	case bumped(a, x&1):
	default:
		o[9] = int(a.head)
	}
	for i, j := 0, x&7; i < j; i, j = i+1, j-1 {
		grow := func() { i++ }
		grow()
		o[10] += i * j
	}
	var nothing []int
	o[11] = len(nothing[:0]) + copy(nothing, o[:]) + cap(o[x&3:][:2:3])
}

func observeCorners(s *session) {
	out := make([][12]int, ragged)
	s.run(cornersMsg{Over: kernels.Range(ragged), In: memory.Host(scattered[int32](ragged)), Out: memory.Host(out)}, out)
}
