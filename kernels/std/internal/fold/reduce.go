package fold

import (
	"math"

	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std/internal/tile"
)

// A reduction takes a sheet of elements as rows. It goes down each column, and then
// folds the upper half of the columns onto the lower until one is left. A row is a
// few vectors on a CPU, and one coalesced load of a group on a GPU.
const (
	columns = tile.Group
	rows    = 64
	// Sheet is the number of elements that become one.
	Sheet = columns * rows
	// batch is the number of rows whose loads a GPU has in flight together.
	batch = 16
)

// The ways to combine values.
const (
	OpSum = iota
	OpMin
	OpMax
)

func add[T kernels.Number](a, b T) T      { return a + b }
func least[T kernels.Number](a, b T) T    { return min(a, b) }
func greatest[T kernels.Number](a, b T) T { return max(a, b) }

// terms are the elements of x, or their products with those of y.
type terms[T kernels.Number] struct {
	x, y    []T
	product bool
}

func (s terms[T]) at(i int) T {
	if s.product {
		return T(s.x[i] * s.y[i]) //nolint:unconvert // it rounds, which keeps Go from fusing
	}
	return s.x[i]
}

// part returns n terms from the first on. With a constant n, their indexes need no checks.
func (s terms[T]) part(first, n int) terms[T] {
	return terms[T]{s.x[first:][:n], s.y[first:][:n], s.product}
}

func inGroup[T kernels.Number](t kernels.Thread, s terms[T], identity T, out []T, op func(a, b T) T) {
	me, first, v := t.LocalX()&(columns-1), t.GroupX()*Sheet, identity
	if first+Sheet <= len(s.x) {
		sheet := s.part(first, Sheet)
		for b := range rows / batch {
			var loaded [batch]T
			for j := range batch {
				loaded[j] = sheet.at((b*batch+j)*columns + me)
			}
			for j := range batch {
				v = op(v, loaded[j])
			}
		}
	} else {
		for row := range rows {
			if i := first + row*columns + me; i < len(s.x) {
				v = op(v, s.at(i))
			}
		}
	}
	// Eight columns at a time are folded in registers, which saves barriers.
	shared := kernels.Shared[[columns]T](t)
	shared[me] = v
	t.Barrier()
	if me < 32 {
		shared[me&31] = eight(shared, me&31, 32, op)
	}
	t.Barrier()
	if me == 0 {
		a, b := op(eight(shared, 0, 4, op), eight(shared, 2, 4, op)), op(eight(shared, 1, 4, op), eight(shared, 3, 4, op))
		out[t.GroupX()] = op(a, b)
	}
}

// eight folds the eight columns from i on that lie a step apart.
func eight[T kernels.Number](c *[columns]T, i, step int, op func(a, b T) T) T {
	even := op(op(c[i], c[i+4*step]), op(c[i+2*step], c[i+6*step]))
	odd := op(op(c[i+step], c[i+5*step]), op(c[i+3*step], c[i+7*step]))
	return op(even, odd)
}

func alone[T kernels.Number](t kernels.Thread, s terms[T], identity T, out []T, op func(a, b T) T) {
	var column [columns]T
	for j := range columns {
		column[j] = identity
	}
	at, end := t.X()*Sheet, min(len(s.x), (t.X()+1)*Sheet)
	for ; at+4*columns <= end; at += 4 * columns {
		four := s.part(at, 4*columns)
		for j := range columns {
			v := op(op(column[j], four.at(j)), four.at(columns+j))
			column[j] = op(op(v, four.at(2*columns+j)), four.at(3*columns+j))
		}
	}
	for ; at < end; at++ {
		column[at&(columns-1)] = op(column[at&(columns-1)], s.at(at))
	}
	for half := columns / 2; half > 0; half /= 2 {
		for j := range half {
			column[j] = op(column[j], column[j+half])
		}
	}
	out[t.X()] = column[0]
}

// Sum sets each element of out to the sum of a sheet of x.
//
//granary:kernel group=256
func Sum[T kernels.Number](t kernels.Thread, identity T, x, out []T) {
	inGroup(t, terms[T]{x: x, y: x}, identity, out, add)
}

// SumAlone is Sum for a CPU.
//
//granary:kernel group=1
func SumAlone[T kernels.Number](t kernels.Thread, identity T, x, out []T) {
	alone(t, terms[T]{x: x, y: x}, identity, out, add)
}

// Min sets each element of out to the least of a sheet of x.
//
//granary:kernel group=256
func Min[T kernels.Number](t kernels.Thread, identity T, x, out []T) {
	inGroup(t, terms[T]{x: x, y: x}, identity, out, least)
}

// MinAlone is Min for a CPU.
//
//granary:kernel group=1
func MinAlone[T kernels.Number](t kernels.Thread, identity T, x, out []T) {
	alone(t, terms[T]{x: x, y: x}, identity, out, least)
}

// Max sets each element of out to the greatest of a sheet of x.
//
//granary:kernel group=256
func Max[T kernels.Number](t kernels.Thread, identity T, x, out []T) {
	inGroup(t, terms[T]{x: x, y: x}, identity, out, greatest)
}

// MaxAlone is Max for a CPU.
//
//granary:kernel group=1
func MaxAlone[T kernels.Number](t kernels.Thread, identity T, x, out []T) {
	alone(t, terms[T]{x: x, y: x}, identity, out, greatest)
}

// Dot is the Sum of the products of x and y.
//
//granary:kernel group=256
func Dot[T kernels.Number](t kernels.Thread, x, y, out []T) {
	inGroup(t, terms[T]{x, y, true}, 0, out, add)
}

// DotAlone is Dot for a CPU.
//
//granary:kernel group=1
func DotAlone[T kernels.Number](t kernels.Thread, x, y, out []T) {
	alone(t, terms[T]{x, y, true}, 0, out, add)
}

// Locate replaces at[0], the number of a sheet of x, by the first index in that
// sheet that holds target[0]. It is one group.
//
//granary:kernel group=256
func Locate[T kernels.Number](t kernels.Thread, x, target []T, at []int) {
	first, want, found := at[0]*Sheet, target[0], Sheet
	for i := t.LocalX(); i < Sheet && first+i < len(x); i += columns {
		if same(x[first+i], want) {
			found = i
			break
		}
	}
	if found = kernels.GroupMin(t, found); t.LocalX() == 0 {
		at[0] = first + found
	}
}

// same tells -0 from +0, as min and max do, and takes all NaNs for one.
func same[T kernels.Number](a, b T) bool {
	if a == 0 && b == 0 {
		return math.Float32bits(float32(a)) == math.Float32bits(float32(b))
	}
	return a == b || a != a && b != b //nolint:gocritic // NaN differs from itself
}
