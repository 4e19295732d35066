package conformance

import (
	"github.com/granary/granary/internal/testing/conformance/geometry"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

type counter struct{ n int }

func (c counter) peek() int   { return c.n }
func (c *counter) add(by int) { c.n += by }

type tally struct {
	counter
	spare *counter
}

type metres int

func (m metres) peek() int { return int(m) * 100 }

type stack[T any] struct {
	items [4]T
	n     int
}

func (s *stack[T]) push(v T) { s.items[s.n], s.n = v, s.n+1 }

func (s *stack[T]) pop() T {
	s.n--
	return s.items[s.n]
}

func peekAt[T interface{ peek() int }](v T) int { return v.peek() }

func addTo[T any, P interface {
	*T
	add(int)
}](v *T, by int) {
	P(v).add(by)
}

func fold[S ~[]E, E, R any](s S, result R, step func(R, E) R) R {
	for _, e := range s {
		result = step(result, e)
	}
	return result
}

func plus[T integer](a, b T) T { return a + b }

func total(values ...int) int { return fold(values, len(values), plus) }

// spread calls a variadic function whose type only the caller's instance knows.
func spread[T any, F ~func(...T) T](f F, v T) T { return f(v, v) }

func doubled[T integer](v T) T {
	return spread(func(vs ...T) T { return vs[0] + vs[1] }, v)
}

func divide(a, b int) (quotient, remainder int) {
	if b == 0 {
		return
	}
	quotient, remainder = a%b, a/b
	return remainder, quotient
}

func accumulator(sum int) func(int) int {
	return func(by int) int {
		sum += by
		return sum
	}
}

// half always panics when the compiler knows that n is odd.
func half(n int) int {
	if n%2 != 0 {
		panic("odd")
	}
	result := n / 2
	return result
}

//granary:kernel
func functions(t kernels.Thread, in []int, out [][16]int) {
	x := in[t.X()]
	if x > 1000 {
		x = half(3)
	}
	c := tally{counter{x}, &counter{1}}
	before, add := c.peek, c.add // the first copies its receiver now
	add(5)
	(*counter).add(c.spare, counter.peek(c.counter))
	addTo(&c, 2)

	var s stack[counter]
	for i := range x&3 + 1 {
		s.push(counter{i * x})
	}
	next, other := accumulator(x), accumulator(1)
	next(other(2))
	v := geometry.Vector[int]{x, 2, 3}
	v.Scale(geometry.Dimensions)
	args := []int{x, 4}
	out[t.X()] = [16]int{
		before(), c.peek(), c.spare.n, peekAt(c), peekAt(metres(x)), peekAt(&c.counter), s.pop().n,
		total(), total(x, 1, 2), total(args...), total(divide(x, x%4)), int(doubled(int8(x))),
		next(1), v.Dot(geometry.Axes[t.X()%3]), func(k int) int { return k * x }(3),
		fold(in[:t.X()%4], 0, func(most, e int) int { return max(most, e+x) }),
	}
}

func observeFunctions(s *session) {
	out := make([][16]int, ragged)
	s.run(functionsMsg{Over: kernels.Range(ragged), In: memory.Host(scattered[int](ragged)), Out: memory.Host(out)}, out)
}
