package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/memory"
)

func init() {
	register(row{name: "memory/pool", unit: unit{"ns/buffer", true}, baseline: "the cpu driver's allocate and free", target: 5, prepare: takeAndReturn})
}

// takeAndReturn has each side take a zeroed mebibyte, fill it and give it back.
// A driver may put off its work until the memory is touched, so a buffer that
// nobody used would measure nothing.
func takeAndReturn(ctx context.Context) (*contest, error) {
	const n, mark = 1 << 18, uint32(0x01020304)
	d, err := actors.Open(ctx, "cpu", actors.Options{})
	if err != nil {
		return nil, err
	}
	p, err := d.Pool(ctx)
	if err != nil {
		return nil, errors.Join(err, d.Close(ctx))
	}
	driver, pattern := (*pool.Handle)(p).Pool().Driver(), pool.Bytes([]uint32{mark})

	// Each side reads the buffer into before and after, unless they are nil.
	ours := func(ctx context.Context, before, after []uint32) error {
		b, err := memory.New[uint32](ctx, d, n)
		if err != nil {
			return err
		}
		if before == nil {
			return errors.Join(b.Fill(ctx, mark), b.Free())
		}
		return errors.Join(b.Read(ctx, before), b.Fill(ctx, mark), b.Read(ctx, after), b.Free())
	}
	theirs := func(_ context.Context, before, after []uint32) error {
		m, err := driver.Alloc(4*n, gpu.Device)
		if err != nil {
			return err
		}
		if before == nil {
			return errors.Join(m.Fill(0, 4*n, pattern), m.Free())
		}
		return errors.Join(m.Read(0, pool.Bytes(before)), m.Fill(0, 4*n, pattern), m.Read(0, pool.Bytes(after)), m.Free())
	}
	return &contest{
		ours:     timed(1, func(ctx context.Context) error { return ours(ctx, nil, nil) }),
		baseline: timed(1, func(ctx context.Context) error { return theirs(ctx, nil, nil) }),
		check: func(ctx context.Context) error {
			for name, side := range map[string]func(context.Context, []uint32, []uint32) error{"the pool": ours, "the driver": theirs} {
				before, after := make([]uint32, n), make([]uint32, n)
				if err := side(ctx, before, after); err != nil {
					return err
				}
				if slices.Max(before) != 0 || slices.Min(after) != mark || slices.Max(after) != mark {
					return fmt.Errorf("%s gave memory that was not zeroed, or not filled", name)
				}
			}
			return nil
		},
		close: func() error { return d.Close(ctx) },
	}, nil
}
