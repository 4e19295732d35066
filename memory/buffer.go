// Package memory holds the data that kernels work on.
//
// A kernel's slice parameter takes a [Buffer], which stays on its device from
// one launch to the next; a [View] of part of one; or a Go slice, through [Host].
package memory

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"runtime"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/launch/pool"
)

var (
	// ErrOutOfMemory means that a buffer does not fit on its device, or under
	// the pool's limit.
	ErrOutOfMemory = gpu.ErrOutOfMemory
	// ErrDeviceLost means that a buffer's device has restarted or closed, so
	// that its contents are gone.
	ErrDeviceLost = gpu.ErrDeviceLost
	// ErrFreed means that a buffer was used after Free.
	ErrFreed = pool.ErrFreed
	// ErrWrongDevice means that a buffer was given to a kernel on another device.
	ErrWrongDevice = pool.ErrWrongDevice
	// ErrRange means that a length, an option or a view's bounds are not possible.
	ErrRange = pool.ErrRange
	// ErrElement means that a type holds pointers, which mean nothing on a device.
	ErrElement = pool.ErrElement
)

// A Buffer is an array of T on a device. It holds its memory until Free, or
// until the device restarts or closes.
//
// Its methods may be called from any goroutine. As with a Go slice, touching
// elements while a kernel or another goroutine writes them is a race.
type Buffer[T any] struct{ window[T] }

// New returns a buffer of n zeroed elements. T is a number, a bool, or an array
// or struct of those.
func New[T any](ctx context.Context, device Device, n int, options ...Option) (*Buffer[T], error) {
	return allocate[T](ctx, device, n, pool.Request{Origin: caller()}, options)
}

// From returns a buffer that holds a copy of src.
func From[T any](ctx context.Context, device Device, src []T, options ...Option) (*Buffer[T], error) {
	b, err := allocate[T](ctx, device, len(src), pool.Request{Origin: caller(), Dirty: true}, options)
	if err != nil {
		return nil, err
	}
	if err := b.Write(ctx, src); err != nil {
		return nil, errors.Join(err, b.Free())
	}
	return b, nil
}

// caller returns the place that called its caller.
func caller() uintptr {
	var pc [1]uintptr
	runtime.Callers(3, pc[:])
	return pc[0]
}

func allocate[T any](ctx context.Context, device Device, n int, r pool.Request, options []Option) (*Buffer[T], error) {
	t := reflect.TypeFor[T]()
	if err := pool.CheckElement(t); err != nil {
		return nil, err
	}
	size := int(t.Size())
	if n < 0 {
		return nil, fmt.Errorf("%w: a buffer cannot have %d elements", ErrRange, n)
	}
	if size > 0 && n > math.MaxInt/size {
		return nil, fmt.Errorf("%w: %d elements of %d bytes are more than any device holds", ErrOutOfMemory, n, size)
	}
	r.Size, r.Context = n*size, ctx
	for _, option := range options {
		if err := option.apply(&r); err != nil {
			return nil, err
		}
	}
	p, err := device.Pool(ctx)
	if err != nil {
		return nil, err
	}
	block, err := (*pool.Handle)(p).Alloc(r)
	if err != nil {
		return nil, err
	}
	return &Buffer[T]{windowOn[T](pool.Region{Block: block, Offset: block.Start(), Bytes: r.Size, Len: n})}, nil
}

// Free gives the buffer's memory back to the pool. It does not wait: a kernel
// that is using the buffer keeps the memory until it ends. The only error is
// ErrFreed, from a second call. A nil buffer has nothing to free.
func (b *Buffer[T]) Free() error {
	if b == nil || b.regionOf().Block == nil {
		return nil
	}
	return b.regionOf().Block.Free()
}
