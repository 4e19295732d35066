package kernels

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/workitem"
)

// A Message asks for one launch of a kernel, or for several that belong together.
// kernelgen writes a message type for each kernel.
type Message interface {
	// BindLaunch describes the launch. Only a Runner calls it.
	BindLaunch(*Launch)
}

// A Launch is what a Message fills in for a Runner. It is opaque.
type Launch launch.Sealed

// A Runner runs kernels. Every device is one.
type Runner interface {
	// Run launches a kernel and waits for it. When it returns, with or without
	// an error, no work-item is running. After an error, the slices that the
	// kernel writes may be partly written.
	Run(ctx context.Context, m Message) error
}

// MaxItems bounds the work-items of one launch.
const MaxItems int64 = 1 << 62

// An Extent is the range of indexes that a launch covers. Range makes one.
type Extent struct {
	size [3]int
	set  bool
	err  error
}

// Range returns the indexes from 0 up to n, in one to three dimensions. An
// empty range runs nothing. A range that is not possible is refused when it is
// launched, with the error of [Extent.Err].
func Range(n ...int) Extent {
	if len(n) < 1 || len(n) > 3 {
		return Extent{err: fmt.Errorf("%w: a range has 1 to 3 dimensions, not %d", ErrMessage, len(n))}
	}
	e := Extent{size: [3]int{1, 1, 1}, set: true}
	copy(e.size[:], n)
	if slices.Min(n) < 0 {
		return Extent{err: fmt.Errorf("%w: range %v has a negative size", ErrMessage, slices.Clone(n))}
	}
	if slices.Min(n) == 0 {
		return e
	}
	room := MaxItems
	for _, size := range n {
		if room /= int64(size); room == 0 {
			return Extent{err: fmt.Errorf("%w: range %v has more than 2^62 work-items", ErrMessage, slices.Clone(n))}
		}
	}
	return e
}

// Size returns the extent along x, y and z, which is 1 in an unused dimension.
func (e Extent) Size() [3]int { return e.size }

// Len returns the number of work-items.
func (e Extent) Len() int { return e.size[0] * e.size[1] * e.size[2] }

// Err says why the range cannot be launched, or is nil.
func (e Extent) Err() error {
	if e.err == nil && !e.set {
		return fmt.Errorf("%w: the range is not set; give Over a kernels.Range", ErrMessage)
	}
	return e.err
}

// Threads yields the work-items in index order, for calling a kernel from a
// test. Each is a group of its own: a kernel that uses groups is tested on
// device "go". Threads panics if the range has an error.
func (e Extent) Threads() iter.Seq[Thread] {
	if err := e.Err(); err != nil {
		panic(err)
	}
	return func(yield func(Thread) bool) {
		for i := range e.Len() {
			if !yield(Thread(workitem.Alone(workitem.Unflatten(i, e.size), e.size))) {
				return
			}
		}
	}
}
