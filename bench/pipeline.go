package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/internal/driver/cuda/driver"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/pipeline"
	"github.com/granary/granary/memory"
)

func init() {
	register(row{name: "pipeline/fusion", unit: nsPerItem, baseline: "the same five stages, unfused", target: 2.5, samples: 5, prepare: fusion})
	register(row{name: "cuda/graph", unit: unit{"ns/launch", true}, baseline: "plain launches on one stream, one wait", target: 1, onGPU: true, prepare: onCard(cudaGraph)})
}

func fusion(ctx context.Context) (made *contest, err error) {
	const n = 64 << 20
	d, err := actors.Open(ctx, "cpu", actors.Options{Threads: 1})
	if err != nil {
		return nil, err
	}
	in, out := uniform[float32](1, n, -4, 4), make([]float32, n)
	b := pipeline.New("fusion")
	var v [4]pipeline.Array[float32]
	for i := range v {
		v[i] = pipeline.NewArray[float32](b, fmt.Sprint("v", i), n)
	}
	b.Stage("scale", pipeline.Map2(v[0], scaledFunc, memory.Host(in), pipeline.Const[float32](1.5)))
	b.Stage("shift", pipeline.Map2(v[1], shiftedFunc, v[0], pipeline.Const[float32](0.25)))
	b.Stage("rectify", pipeline.Map(v[2], rectifiedFunc, v[1]))
	b.Stage("square", pipeline.Map(v[3], squaredFunc, v[2]))
	b.Stage("soften", pipeline.Map(memory.Host(out), softenedFunc, v[3]))
	p, err := b.Build()
	if err != nil {
		return nil, errors.Join(err, d.Close(ctx))
	}
	return &contest{
		ours:     launching(d, job{items: n, message: p}),
		baseline: launching(d, job{items: n, message: p.Unfused()}),
		check: func(ctx context.Context) error {
			for _, form := range []kernels.Message{p, p.Unfused()} {
				clear(out)
				if err := d.Run(ctx, form); err != nil {
					return err
				}
				for i, x := range in {
					// The conversions keep Go from fusing a product with a sum.
					if want := softened(float32(squared(rectified(shifted(float32(scaled(x, 1.5)), 0.25))))); out[i] != want {
						return fmt.Errorf("element %d is %v, want %v", i, out[i], want)
					}
				}
			}
			return nil
		},
		close: func() error { return d.Close(ctx) },
	}, nil
}

const cudaShift = `extern "C" __global__ void shift(float by, float *v) { v[blockIdx.x * blockDim.x + threadIdx.x] += by; }`

// cudaGraph times a chain of kernels that are so short that launching them is all the cost.
func cudaGraph(ctx context.Context, c *card) (*contest, error) {
	const n, block, launches = 1024, 256, 100
	v, err := memory.New[float32](ctx, c.device, n)
	if err != nil {
		return nil, err
	}
	b := pipeline.New("chain")
	b.Repeat("rounds", launches, func() { b.Stage("shift", pipeline.Map2(v, shiftedFunc, v, pipeline.Const[float32](1))) })
	p, buildErr := b.Build()
	f, compileErr := c.compile(ctx, "shift", cudaShift)
	theirs, allocErr := c.alloc(4 * n)
	back, _, mapErr := c.mapped(4 * n)
	if err := errors.Join(buildErr, compileErr, allocErr, mapErr); err != nil {
		return nil, err
	}
	launch := driver.Launch{Grid: [3]int{n / block, 1, 1}, Block: [3]int{block, 1, 1}}
	launch.AddValue([]byte{0, 0, 0x80, 0x3f}) // 1 as a float
	launch.AddPointer(theirs)
	chain := func(context.Context) (err error) {
		for i := 0; i < launches && err == nil; i++ {
			err = c.Launch(c.stream, f, &launch)
		}
		return c.finish(err)
	}
	return &contest{
		ours:     launching(c.device, job{items: launches, message: p}),
		baseline: c.bare(timed(launches, chain)),
		check: func(ctx context.Context) error {
			got := make([]float32, 2*n) // ours, and then the baseline's
			err := c.bound(func() error {
				return errors.Join(c.Fill(c.stream, theirs, 4*n, []byte{0}), chain(ctx), c.finish(c.Download(c.stream, back, theirs)))
			})
			if err := errors.Join(err, v.Fill(ctx, 0), c.device.Run(ctx, p), v.Read(ctx, got[:n]), v.Free()); err != nil {
				return err
			}
			copy(pool.Bytes(got[n:]), back)
			if slices.Min(got) != launches || slices.Max(got) != launches {
				return fmt.Errorf("%d launches added from %v to %v", launches, slices.Min(got), slices.Max(got))
			}
			return nil
		},
	}, nil
}
