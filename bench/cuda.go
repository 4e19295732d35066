package main

import (
	"context"
	_ "embed" // for the baselines
	"errors"
	"fmt"
	"slices"

	"github.com/granary/granary/internal/driver/cuda/driver"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

//go:embed c/baselines.cu
var cudaBaselines string

// cudaShrink divides the size of each job. Only a test, which times nothing, raises it.
var cudaShrink = 1

func init() {
	register(row{name: "cuda/saxpy", unit: unit{"GB/s", false}, baseline: "a device-to-device copy, which computes nothing", target: 0.9, onGPU: true, prepare: onCard(cudaSaxpy)})
	register(row{name: "cuda/blackscholes", unit: nsPerItem, baseline: "hand-written CUDA C, same flags", target: 0.9, onGPU: true, prepare: onCard(cudaBlackScholes)})
}

// gigabytes samples the rate of work that reads and writes so many bytes in all.
func gigabytes(bytes int, work func(context.Context) error) sample {
	nanoseconds := timed(bytes, work)
	return func(ctx context.Context) (float64, error) {
		ns, err := nanoseconds(ctx)
		return 1 / ns, err
	}
}

// cudaSaxpy works on vectors of 1 GiB. Each side is timed by the host, from the call to its end.
func cudaSaxpy(ctx context.Context, c *card) (*contest, error) {
	size := 1 << 30 / cudaShrink
	n, runs := size/4, 0
	host := make([]float32, n)
	for i := range host {
		host[i] = float32(i % 61) // small integers keep every sum exact
	}
	x, err := memory.From(ctx, c.device, host)
	if err != nil {
		return nil, err
	}
	y, err := memory.New[float32](ctx, c.device, n)
	if err != nil {
		return nil, err
	}
	const mark, edge = 0x5A, 4096
	from, fromErr := c.alloc(size)
	to, toErr := c.alloc(size)
	tail, _, tailErr := c.mapped(edge)
	if err := errors.Join(fromErr, toErr, tailErr); err != nil {
		return nil, err
	}
	if err := c.finish(errors.Join(c.Fill(c.stream, from, size, []byte{mark}), c.Fill(c.stream, to, size, []byte{0}))); err != nil {
		return nil, err
	}
	return &contest{
		ours: gigabytes(3*size, func(ctx context.Context) error {
			runs++
			return c.device.Run(ctx, saxpyMsg{Over: kernels.Range(n), A: 2, X: x, Y: y})
		}),
		baseline: c.bare(gigabytes(2*size, func(context.Context) error { return c.finish(c.Copy(c.stream, to, from, size)) })),
		check: func(ctx context.Context) error {
			err := c.bound(func() error { return c.finish(c.Download(c.stream, tail, to+driver.Pointer(size-edge))) })
			if err := errors.Join(err, y.Read(ctx, host), x.Free(), y.Free()); err != nil {
				return err
			}
			if slices.Min(tail) != mark || slices.Max(tail) != mark {
				return errors.New("the copy did not reach the end")
			}
			for i, got := range host {
				if want := float32(2 * runs * (i % 61)); got != want {
					return fmt.Errorf("y[%d] is %v after %d runs, want %v", i, got, runs, want)
				}
			}
			return nil
		},
	}, nil
}

func cudaBlackScholes(ctx context.Context, c *card) (*contest, error) {
	const rate, vol, block = float32(0.03), float32(0.25), 256
	n := 1 << 25 / cudaShrink
	inputs := [][]float32{uniform[float32](1, n, 50, 150), uniform[float32](2, n, 50, 150), uniform[float32](3, n, 0.1, 5)}
	f, err := c.compile(ctx, "black_scholes", cudaBaselines)
	if err != nil {
		return nil, err
	}
	staging, _, err := c.mapped(4 * n)
	if err != nil {
		return nil, err
	}
	theirs := driver.Launch{Grid: [3]int{(n-1)/block + 1, 1, 1}, Block: [3]int{block, 1, 1}}
	theirs.AddValue(pool.Bytes([]int32{int32(n)}))
	theirs.AddValue(pool.Bytes([]float32{rate}))
	theirs.AddValue(pool.Bytes([]float32{vol}))
	var buffers []*memory.Buffer[float32]
	var last driver.Pointer
	call := make([]float32, n)
	for _, values := range append(inputs, call) {
		b, err := memory.From(ctx, c.device, values)
		if err != nil {
			return nil, err
		}
		if last, err = c.alloc(4 * n); err != nil {
			return nil, err
		}
		copy(staging, pool.Bytes(values))
		if err := c.finish(c.Upload(c.stream, last, staging)); err != nil {
			return nil, err
		}
		buffers = append(buffers, b)
		theirs.AddPointer(last)
	}
	ours := blackScholesMsg[float32]{Over: kernels.Range(n), Rate: rate, Vol: vol, Spot: buffers[0], Strike: buffers[1], Years: buffers[2], Call: buffers[3]}
	return &contest{
		ours:     timed(n, func(ctx context.Context) error { return c.device.Run(ctx, ours) }),
		baseline: c.bare(timed(n, func(context.Context) error { return c.finish(c.Launch(c.stream, f, &theirs)) })),
		check: func(ctx context.Context) error {
			results := writing(call, job{cLoop: "black_scholes"})
			read := func() error { return buffers[3].Read(ctx, call) }
			err := errors.Join(
				results.agree(read, func() error {
					defer func() { copy(pool.Bytes(call), staging) }()
					return c.bound(func() error { return c.finish(c.Download(c.stream, staging, last)) })
				}),
				results.agree(read, func() error {
					blackScholesLoop(rate, vol, inputs[0], inputs[1], inputs[2], call)
					return nil
				}))
			for _, b := range buffers {
				err = errors.Join(err, b.Free())
			}
			return err
		},
	}, nil
}
