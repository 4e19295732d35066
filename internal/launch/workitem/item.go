// Package workitem runs a kernel as the plain Go function that it is. It lies
// beneath both kernels.Thread, which reads an Item, and device go, which moves
// it through the range.
package workitem

import (
	"sync/atomic"

	"github.com/granary/granary/internal/compiler/abi"
)

// An Item is the place of one work-item in its launch.
type Item struct {
	Index, Size, Local, Group [3]int
	// Rank is the dense index within a group of GroupLen work-items.
	Rank, GroupLen int

	group  *group // nil for an item that is a group of its own
	shared int    // calls of Shared since the last barrier
	yield  func(waiting bool) bool
}

// A Handle is the underlying type of kernels.Thread, which so hides the Item.
type Handle struct{ item *Item }

// origin stands behind the zero Handle. Nothing writes to an item with no group.
var origin = Item{Size: [3]int{1, 1, 1}, GroupLen: 1}

// Item returns the work-item.
func (h Handle) Item() *Item {
	if h.item == nil {
		return &origin
	}
	return h.item
}

// Alone returns a work-item that is a group of its own.
func Alone(index, size [3]int) Handle {
	return Handle{&Item{Index: index, Size: size, Group: index, GroupLen: 1}}
}

// A Body is a kernel with its arguments applied.
type Body func(Handle)

// A Binder applies arguments to a kernel. For a value, Data points to it.
type Binder func(args []abi.Slice) Body

// A Span is the units [Begin, End) of a range, numbered with x fastest.
type Span struct {
	Size       [3]int
	Begin, End int
	// Stop ends the span, between work-items, once it is not 0.
	Stop *int32
}

// RunItems runs a span of work-items of a kernel that does not use groups. It
// reports whether it reached the end, and the fault if one ended it.
func RunItems(body Body, s Span) (done bool, fault *Fault) {
	it := &Item{Index: Unflatten(s.Begin, s.Size), Size: s.Size, GroupLen: 1}
	defer func() {
		if reason := recover(); reason != nil {
			fault = explain(reason, it)
		}
	}()
	for range s.End - s.Begin {
		if atomic.LoadInt32(s.Stop) != 0 {
			return false, nil
		}
		body(Handle{it})
		if it.Index[0]++; it.Index[0] == s.Size[0] {
			it.Index[0] = 0
			if it.Index[1]++; it.Index[1] == s.Size[1] {
				it.Index[1] = 0
				it.Index[2]++
			}
		}
	}
	return true, nil
}

// Groups returns the number of groups in each dimension of a range.
func Groups(size, shape [3]int) (n [3]int) {
	for d := range n {
		n[d] = (size[d] + shape[d] - 1) / shape[d]
	}
	return n
}

// Unflatten returns the ith index of a range, with x fastest.
func Unflatten(i int, size [3]int) [3]int {
	return [3]int{i % size[0], i / size[0] % size[1], i / size[0] / size[1]}
}

// Sealed is a Binder that users can pass on, but reach nothing through.
type Sealed struct{ binder Binder }

// Seal wraps a binder, which may be nil.
func Seal(b Binder) Sealed { return Sealed{b} }

// Unseal undoes Seal.
func Unseal(s Sealed) Binder { return s.binder }
