// Package geometry is a package of helpers for kernels in another.
package geometry

// Dimensions is the length of a Vector.
const Dimensions = 3

// Axes are the unit vectors.
var Axes = [Dimensions]Vector[int]{{1}, {1: 1}, {2: 1}}

// A Vector is a point in space.
type Vector[T int | int32] [Dimensions]T

// Dot returns the inner product.
func (v Vector[T]) Dot(w Vector[T]) (sum T) {
	for i := range v {
		sum += v[i] * w[i]
	}
	return sum
}

// Scale multiplies v by k.
func (v *Vector[T]) Scale(k T) {
	for i := range v {
		v[i] *= k
	}
}
