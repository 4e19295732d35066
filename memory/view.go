package memory

import (
	"context"
	"errors"
	"fmt"
	"unsafe"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/launch/pool"
)

// A Slice is an argument for a kernel's parameter of type []T: a *Buffer[T], a
// View[T], or the result of Host.
type Slice[T any] interface {
	// Len returns the number of elements.
	Len() int
	pool.Argument[T]
}

// Host lends a Go slice to a launch. When the launch returns, the slice holds
// what the kernel wrote; until then nothing else may write to it. Devices with
// the feature gpu.HostMemory work on it in place.
func Host[T any](s []T) Slice[T] { return &host[T]{pool.Wrap[T](pool.HostRegion(s))} }

type typed[T any] = pool.Typed[T]

type host[T any] struct{ typed[T] }

func (h *host[T]) Len() int { return pool.RegionOf[T](h).Len }

// A View is a part of a buffer, and shares its memory. It is usable as long as
// the buffer is. The zero View is empty.
type View[T any] struct{ window[T] }

// window has the methods that buffers and views share.
type window[T any] struct{ typed[T] }

func windowOn[T any](r pool.Region) window[T] { return window[T]{pool.Wrap[T](r)} }

func (w *window[T]) regionOf() pool.Region { return pool.RegionOf[T](w) }

// Len returns the number of elements.
func (w window[T]) Len() int { return w.regionOf().Len }

// View returns the elements [from, to).
func (w window[T]) View(from, to int) (View[T], error) {
	r, err := pool.View[T](w.regionOf(), from, to)
	return View[T]{windowOn[T](r)}, err
}

// Write copies src to the device. It must have Len elements: to write a part,
// take a view.
func (w window[T]) Write(ctx context.Context, src []T) error {
	return w.transfer(ctx, src, pool.In, gpu.Memory.Write)
}

// Read copies the elements into dst, which must have Len elements.
func (w window[T]) Read(ctx context.Context, dst []T) error {
	return w.transfer(ctx, dst, pool.Out, gpu.Memory.Read)
}

func (w window[T]) transfer(ctx context.Context, s []T, way pool.Direction, move func(gpu.Memory, int, []byte) error) error {
	r := w.regionOf()
	if len(s) != r.Len {
		return fmt.Errorf("%w: a slice of %d elements does not match %d on the device; take a view of the same length", ErrRange, len(s), r.Len)
	}
	return r.Block.Moved(way, r.Bytes, use(ctx, r, func(m gpu.Memory) error { return move(m, r.Offset, pool.Bytes(s)) }))
}

// use calls the driver on a region's memory. An empty region is only checked.
func use(ctx context.Context, r pool.Region, call func(gpu.Memory) error) error {
	if err := ctx.Err(); err != nil || r.Block == nil {
		return err
	}
	return r.Block.Copy(func(m gpu.Memory) error {
		if r.Bytes == 0 {
			return nil
		}
		return call(pool.Under(ctx, m))
	})
}

// Fill sets every element to v.
func (w window[T]) Fill(ctx context.Context, v T) error {
	r := w.regionOf()
	return use(ctx, r, func(m gpu.Memory) error { return m.Fill(r.Offset, r.Bytes, pool.Bytes([]T{v})) })
}

// Advise prefetches unified memory, or says how it will be used. It changes no
// result, and does nothing to memory that does not move.
func (w window[T]) Advise(ctx context.Context, advice gpu.Advice) error {
	if advice < gpu.PrefetchToDevice || advice > gpu.ReadMostly {
		return fmt.Errorf("%w: there is no advice %d; use a constant of package gpu, such as gpu.PrefetchToDevice", ErrRange, advice)
	}
	r := w.regionOf()
	return use(ctx, r, func(m gpu.Memory) error {
		if advisee, ok := m.(gpu.Advisee); ok && r.Block.Kind() == gpu.Unified {
			return advisee.Advise(r.Offset, r.Bytes, advice)
		}
		return nil
	})
}

// Access calls f with the elements themselves, and returns its error. The memory
// stays until f returns, even if the buffer is freed, so f must not keep the slice
// or wait for the device to restart or close.
//
// For memory of kind gpu.Device the error matches errors.ErrUnsupported, on every
// device, so that a program that works on a CPU works on a GPU.
func (w window[T]) Access(f func(elements []T) error) error {
	r := w.regionOf()
	if r.Block == nil {
		return f(nil)
	}
	if r.Block.Kind() == gpu.Device {
		return fmt.Errorf("%w: the host cannot reach device memory; use Read and Write, or make the buffer with memory.In(gpu.Pinned)", errors.ErrUnsupported)
	}
	m, err := r.Block.Acquire(nil)
	if err != nil {
		return err
	}
	defer r.Block.Release()
	if r.Bytes == 0 {
		return f(make([]T, r.Len))
	}
	bytes := m.Bytes()[r.Offset:][:r.Bytes]
	return f(unsafe.Slice((*T)(unsafe.Pointer(&bytes[0])), r.Len))
}
