package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

// An Array is one slice of T spread over devices, in order and in parts whose
// lengths differ by at most one. So arrays of one length on the same devices have
// the same bounds, and a kernel can take a part of each. Options change that.
//
// Its methods work on all parts at once. The first error stops the others.
type Array[T any] struct {
	parts []Part[T]
	n     int
	layout
}

// A Part is the elements of an Array that lie on one device.
type Part[T any] struct {
	Device *Device
	// Buffer holds the part's elements, between its halos if it has any.
	Buffer *memory.Buffer[T]
	// Index is the part's place among the parts, and From that of its first
	// element in the array.
	Index, From int

	halo int
}

// Own returns the part's elements without its halos.
func (p Part[T]) Own() memory.View[T] {
	own, _ := p.Buffer.View(p.halo, p.Buffer.Len()-p.halo) // it lies within
	return own
}

// NewArray returns an array of n zeroed elements, with a part on each device.
func NewArray[T any](ctx context.Context, devices []*Device, n int, options ...Option) (*Array[T], error) {
	if n < 0 || len(devices) == 0 || slices.Contains(devices, nil) {
		return nil, fmt.Errorf("%w: cannot spread %d elements over %d devices; give at least one device, and none that is nil", memory.ErrRange, n, len(devices))
	}
	l, err := newLayout(n, len(devices), options)
	if err != nil {
		return nil, err
	}
	a := &Array[T]{n: n, layout: l}
	for i, d := range devices {
		from, _ := l.bounds(n, i, len(devices))
		a.parts = append(a.parts, Part[T]{Device: d, Index: i, From: from, halo: l.halo})
	}
	err = a.each(ctx, func(ctx context.Context, p Part[T]) (err error) {
		from, to := l.bounds(n, p.Index, len(devices))
		a.parts[p.Index].Buffer, err = memory.New[T](ctx, p.Device, to-from+2*l.halo)
		return err
	})
	if err != nil {
		return nil, errors.Join(err, a.Free())
	}
	return a, nil
}

// ArrayFrom returns an array that holds a copy of src.
func ArrayFrom[T any](ctx context.Context, devices []*Device, src []T, options ...Option) (*Array[T], error) {
	a, err := NewArray[T](ctx, devices, len(src), options...)
	if err != nil {
		return nil, err
	}
	if err := a.Write(ctx, src); err != nil {
		return nil, errors.Join(err, a.Free())
	}
	return a, nil
}

// Len returns the number of elements.
func (a *Array[T]) Len() int { return a.n }

// Part returns the part on the ith device.
func (a *Array[T]) Part(i int) Part[T] { return a.parts[i] }

// Write copies src, which must have Len elements, to the parts and their halos.
// A replicated array is sent once, and the nodes pass it on.
func (a *Array[T]) Write(ctx context.Context, src []T) error {
	err := a.transfer(ctx, src, memory.View[T].Write)
	switch {
	case err != nil:
		return err
	case a.replicated:
		return Do(ctx, a.Broadcast(0))
	case a.halo > 0:
		return Do(ctx, a.ExchangeHalos())
	}
	return nil
}

// Read copies the elements into dst, which must have Len elements. Of a replicated array it reads the first part.
func (a *Array[T]) Read(ctx context.Context, dst []T) error {
	return a.transfer(ctx, dst, memory.View[T].Read)
}

func (a *Array[T]) transfer(ctx context.Context, s []T, move func(memory.View[T], context.Context, []T) error) error {
	if len(s) != a.n {
		return fmt.Errorf("%w: a slice of %d elements does not match an array of %d", memory.ErrRange, len(s), a.n)
	}
	return a.each(ctx, func(ctx context.Context, p Part[T]) error {
		if a.replicated && p.Index > 0 {
			return nil
		}
		return move(p.Own(), ctx, s[p.From:][:p.Own().Len()])
	})
}

// Run launches, on each part's device, the message that message returns for that
// part. It asks for all the messages first, in order, on the caller's goroutine.
func (a *Array[T]) Run(ctx context.Context, message func(Part[T]) kernels.Message) error {
	launches := make([]kernels.Message, len(a.parts))
	for i, p := range a.parts {
		launches[i] = message(p)
	}
	return a.each(ctx, func(ctx context.Context, p Part[T]) error { return p.Device.Run(ctx, launches[p.Index]) })
}

func (a *Array[T]) each(ctx context.Context, do func(context.Context, Part[T]) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var all sync.WaitGroup
	var once sync.Once
	var first error
	for _, p := range a.parts {
		all.Go(func() {
			if err := do(ctx, p); err != nil {
				once.Do(func() { first = fmt.Errorf("part %d, from element %d: %w", p.Index, p.From, err) })
				stop()
			}
		})
	}
	all.Wait()
	return first
}

// Free frees every part, as memory.Buffer's Free does.
func (a *Array[T]) Free() (err error) {
	if a == nil {
		return nil
	}
	for _, p := range a.parts {
		if failed := p.Buffer.Free(); failed != nil {
			err = failed
		}
	}
	return err
}
