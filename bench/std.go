package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
)

func init() {
	register(row{name: "std/sort", unit: nsPerItem, baseline: "slices.Sort", target: 5, samples: 3, prepare: stdSort})
	register(againstGo("std/sum", 5, sumJob))
}

// afresh samples work that spoils its input, which is put back off the clock.
func afresh(items int, restore, work func(context.Context) error) sample {
	return func(ctx context.Context) (float64, error) {
		if err := restore(ctx); err != nil {
			return 0, err
		}
		start := time.Now()
		err := work(ctx)
		return float64(time.Since(start)) / float64(items), err
	}
}

func stdSort(ctx context.Context) (*contest, error) {
	const n = 1 << 24
	d, err := actors.Open(ctx, "cpu", actors.Options{Threads: 1})
	if err != nil {
		return nil, err
	}
	random, input := rand.New(rand.NewPCG(1, 2)), make([]uint32, n)
	for i := range input {
		input[i] = random.Uint32()
	}
	side := func(keys []uint32, sort func(context.Context) error) sample {
		return afresh(n, func(context.Context) error { copy(keys, input); return nil }, sort)
	}
	ours, theirs := make([]uint32, n), make([]uint32, n)
	return &contest{
		ours:     side(ours, func(ctx context.Context) error { return d.Run(ctx, std.Sort(memory.Host(ours))) }),
		baseline: side(theirs, func(context.Context) error { slices.Sort(theirs); return nil }),
		check: func(context.Context) error {
			if !slices.Equal(ours, theirs) {
				return errors.New("the two sorts differ")
			}
			return nil
		},
		close: func() error { return d.Close(ctx) },
	}, nil
}

// sumJob adds 256 KiB of small integers, so that every order gives the same sum.
func sumJob() job {
	const n = 1 << 16
	x, sum := aligned[float32](n), aligned[float32](1)
	for i := range x {
		x[i] = float32(i % 61)
	}
	return writing(sum, job{items: n, message: std.Sum(memory.Host(sum), memory.Host(x)), goLoop: func() {
		var s float32
		for _, v := range x {
			s += v
		}
		sum[0] = s
	}})
}
