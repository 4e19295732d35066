package std

import (
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std/internal/element"
	"github.com/granary/granary/memory"
)

// Gather sets dst[i] to x[indexes[i]]. An index out of range is a fault.
func Gather[T any, I integer](dst, x memory.Slice[T], indexes memory.Slice[I]) kernels.Message {
	return operation{"Gather", func(s *signature) func(*script.Run) {
		dst, x, indexes := writes(s, "dst", dst), reads(s, "x", x), reads(s, "indexes", indexes)
		s.sameLength(dst, indexes)
		return func(r *script.Run) { gather(r, dst.On(r), x.On(r), indexes.On(r)) }
	}}
}

func gather[T any, I integer](r *script.Run, dst, x script.Slice[T], indexes script.Slice[I]) {
	if pool.SizeOf[T]() > 0 {
		byWord[T](gatherWords[uint8, T, I], gatherWords[uint16, T, I], gatherWords[uint32, T, I], gatherWords[uint64, T, I])(r, dst, x, indexes)
	}
}

func gatherWords[W word, T any, I integer](r *script.Run, dst, x script.Slice[T], indexes script.Slice[I]) {
	r.Launch(element.GatherMsg[W, I]{
		Over: kernels.Range(indexes.Len()), Width: wordsOf[T](), N: x.Len(), Dst: inWords[W](dst), X: inWords[W](x), Indexes: indexes,
	})
}

// Scatter sets dst[indexes[i]] to x[i], and leaves the rest of dst. Where indexes
// repeat, the last wins. An index out of range is a fault, and dst is then unchanged.
func Scatter[T any, I integer](dst, x memory.Slice[T], indexes memory.Slice[I]) kernels.Message {
	return operation{"Scatter", func(s *signature) func(*script.Run) {
		dst, x, indexes := updates(s, "dst", dst), reads(s, "x", x), reads(s, "indexes", indexes)
		s.sameLength(x, indexes)
		s.countable(indexes)
		return func(r *script.Run) {
			if pool.SizeOf[T]() > 0 && x.Len() > 0 {
				byWord[T](scatter[uint8, T, I], scatter[uint16, T, I], scatter[uint32, T, I], scatter[uint64, T, I])(r, dst.On(r), x.On(r), indexes.On(r))
			}
		}
	}}
}

func scatter[W word, T any, I integer](r *script.Run, dst, x script.Slice[T], indexes script.Slice[I]) {
	to, from, over := inWords[W](dst), inWords[W](x), kernels.Range(x.Len())
	if !inGroups(r) {
		r.Launch(element.ScatterAloneMsg[W, I]{Over: kernels.Range(1), Width: wordsOf[T](), N: dst.Len(), Dst: to, X: from, Indexes: indexes})
		return
	}
	owners := script.Zeros[uint32](r, dst.Len())
	r.Launch(element.ClaimMsg[I]{Over: over, Dst: owners, Indexes: indexes})
	if r.Wait() == nil { // after a fault, nothing is to be written
		r.Launch(element.ScatterMsg[W, I]{Over: over, Width: wordsOf[T](), Dst: to, X: from, Indexes: indexes, Owners: owners})
	}
}
