package script

import (
	"fmt"

	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

type typed[T any] = pool.Typed[T]

// A Slice is a memory.Slice that a body works on: an argument, scratch memory, or
// a part of either. The zero Slice is empty.
type Slice[T any] struct{ typed[T] }

// Of gives a region its type.
func Of[T any](r pool.Region) Slice[T] { return Slice[T]{pool.Wrap[T](r)} }

// Len returns the number of elements.
func (s Slice[T]) Len() int { return pool.RegionOf[T](s).Len }

// Sub returns the elements [from, to). Like slicing, it panics if they are not there.
func (s Slice[T]) Sub(from, to int) Slice[T] {
	if from < 0 || from > to || to > s.Len() {
		panic(fmt.Sprintf("script: elements [%d:%d] of %d", from, to, s.Len()))
	}
	size := pool.SizeOf[T]()
	return Of[T](pool.RegionOf[T](s).Part(from*size, to-from, size))
}

// Cast returns the same memory as elements of type U, as many as fit. It must be
// aligned for them, as scratch memory is.
func Cast[U, T any](s memory.Slice[T]) Slice[U] {
	r, size := pool.RegionOf[T](s), pool.SizeOf[U]()
	return Of[U](r.Part(0, r.Bytes/size, size))
}

// Scratch returns n elements with any contents, which last until the body ends.
func Scratch[T any](r *Run, n int) Slice[T] { return Of[T](r.Alloc(n, pool.SizeOf[T]())) }

// Zeros is Scratch with zeroed elements.
func Zeros[T any](r *Run, n int) Slice[T] {
	s := Scratch[T](r, n)
	r.Fill(pool.RegionOf[T](s), nil)
	return s
}

// Free lets later steps have the memory of a Scratch before the body ends.
func Free[T any](r *Run, s Slice[T]) { r.Free(pool.RegionOf[T](s)) }

// Fill sets every element to v.
func Fill[T any](r *Run, dst memory.Slice[T], v T) {
	r.Fill(pool.RegionOf[T](dst), pool.Bytes([]T{v}))
}

// Copy copies src to dst, which has the same length. They may overlap, and either
// may be memory.Host of a slice of the body's own.
func Copy[T any](r *Run, dst, src memory.Slice[T]) {
	if dst.Len() != src.Len() {
		r.Fail(fmt.Errorf("%w: cannot copy %d elements to %d", kernels.ErrMessage, src.Len(), dst.Len()))
	}
	r.Copy(pool.RegionOf[T](dst), pool.RegionOf[T](src))
}

// Read waits for the steps so far, and returns a copy of src.
func Read[T any](r *Run, src memory.Slice[T]) ([]T, error) {
	if r.Err() != nil {
		return nil, r.Err()
	}
	dst := make([]T, src.Len())
	Copy(r, memory.Host(dst), src)
	return dst, r.Wait()
}

// At is Read of one element.
func At[T any](r *Run, src Slice[T], i int) (v T, err error) {
	one, err := Read[T](r, src.Sub(i, i+1))
	if err != nil {
		return v, err
	}
	return one[0], nil
}
