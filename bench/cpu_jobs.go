package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"unsafe"

	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

// A job is one computation in three forms, which share their inputs and output.
type job struct {
	items   int
	message kernels.Message
	goLoop  func()
	// cLoop names a function of c/loops.c, which works in float32. Each of cArgs is an int or a pointer.
	cLoop string
	cArgs []any
	// output returns the result as numbers, and reset undoes a run.
	output func() []float64
	reset  func()
	// tolerance is how far a result may be from the baseline's, as a share of the largest.
	tolerance float64
	// mayDiffer is the share of results that may be further.
	mayDiffer float64
}

// aligned returns memory that starts on a cache line, as a device's buffers do.
func aligned[T any](n int) []T {
	bytes := make([]byte, uintptr(n)*unsafe.Sizeof(*new(T))+64)
	skip := -uintptr(unsafe.Pointer(&bytes[0])) % 64
	return unsafe.Slice((*T)(unsafe.Pointer(&bytes[skip])), n)
}

func uniform[T float32 | float64](seed uint64, n int, low, high T) []T {
	random, xs := rand.New(rand.NewPCG(seed, 0)), aligned[T](n)
	for i := range xs {
		xs[i] = low + (high-low)*T(random.Float32())
	}
	return xs
}

func writing[T float32 | float64 | int32](out []T, j job) job {
	j.tolerance = 1e-5
	if unsafe.Sizeof(out[0]) == 8 {
		j.tolerance = 1e-13 // which nothing computed in float32 meets
	}
	j.reset = func() { clear(out) }
	j.output = func() []float64 {
		numbers := make([]float64, len(out))
		for i, v := range out {
			numbers[i] = float64(v)
		}
		return numbers
	}
	return j
}

func saxpyJob() job {
	const n = 64 << 10 // 512 KiB in all: within the second-level cache
	a, x, y := float32(1.0/1024), uniform[float32](1, n, -1, 1), aligned[float32](n)
	return writing(y, job{
		items: n, message: saxpyMsg{Over: kernels.Range(n), A: a, X: memory.Host(x), Y: memory.Host(y)},
		goLoop: func() { saxpyLoop(a, x, y) },
		cLoop:  "saxpy", cArgs: []any{n, &a, &x[0], &y[0]},
	})
}

func blackScholesJob[T float32 | float64]() job {
	const n = 16 << 10
	market := [2]T{0.03, 0.25}
	spot, strike, years, call := uniform[T](1, n, 50, 150), uniform[T](2, n, 50, 150), uniform[T](3, n, 0.1, 5), aligned[T](n)
	return writing(call, job{
		items: n,
		message: blackScholesMsg[T]{
			Over: kernels.Range(n), Rate: market[0], Vol: market[1],
			Spot: memory.Host(spot), Strike: memory.Host(strike), Years: memory.Host(years), Call: memory.Host(call),
		},
		goLoop: func() { blackScholesLoop(market[0], market[1], spot, strike, years, call) },
		cLoop:  "black_scholes", cArgs: []any{n, &market, &spot[0], &strike[0], &years[0], &call[0]},
	})
}

func mandelbrotJob() job {
	const side, limit = 1024, 256
	step, counts := float32(2.5/side), aligned[int32](side*side)
	return writing(counts, job{
		items: side * side, message: mandelbrotMsg{Over: kernels.Range(side, side), Step: step, Limit: limit, Counts: memory.Host(counts)},
		goLoop: func() { mandelbrotLoop(side, step, limit, counts) },
		cLoop:  "mandelbrot", cArgs: []any{side, &step, limit, &counts[0]},
		mayDiffer: 0.005, // a baseline that fuses multiply-add takes other orbits at the set's edge
	})
}

func nbodyJob() job {
	const n = 2048
	inputs, outputs := uniform[float32](1, 4*n, 0, 1), aligned[float32](3*n)
	bodies, forces := unsafe.Slice((*body)(unsafe.Pointer(&inputs[0])), n), unsafe.Slice((*force)(unsafe.Pointer(&outputs[0])), n)
	return writing(outputs, job{
		items: n * n, message: nbodyMsg{Over: kernels.Range(n), Bodies: memory.Host(bodies), Forces: memory.Host(forces)},
		goLoop: func() { nbodyLoop(bodies, forces) },
		cLoop:  "nbody", cArgs: []any{n, &bodies[0], &forces[0]},
	})
}

func stencilJob() job {
	const width, height = 512, 128
	in, out := uniform[float32](1, width*height, 0, 1), aligned[float32](width*height)
	return writing(out, job{
		items:   (width - 2) * (height - 2),
		message: stencilMsg{Over: kernels.Range(width-2, height-2), Width: width, In: memory.Host(in), Out: memory.Host(out)},
		goLoop:  func() { stencilLoop(width, in, out) },
		cLoop:   "stencil", cArgs: []any{width, height, &in[0], &out[0]},
	})
}

// agree runs two forms of the job from a clean start, and compares their results.
func (j job) agree(ours, baseline func() error) error {
	var results [2][]float64
	for i, run := range []func() error{ours, baseline} {
		j.reset()
		if err := run(); err != nil {
			return err
		}
		results[i] = j.output()
	}
	largest, differ := 0.0, 0
	for _, want := range results[1] {
		largest = max(largest, math.Abs(want))
	}
	for i, want := range results[1] {
		if !(math.Abs(results[0][i]-want) < j.tolerance*largest) {
			differ++
		}
	}
	if float64(differ) > j.mayDiffer*float64(len(results[1])) {
		return fmt.Errorf("%s: %d of %d results differ from the baseline's", j.cLoop, differ, len(results[1]))
	}
	return nil
}
