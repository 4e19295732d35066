package main

import (
	"context"
	"errors"
	"math"
	"runtime"

	"github.com/granary/granary/actors"
)

func init() {
	register(againstGo("cpu/saxpy", 4, saxpyJob))
	register(againstGo("cpu/blackscholes", 8, blackScholesJob[float64]))
	register(againstGo("cpu/mandelbrot", 5, mandelbrotJob))
	register(againstGo("cpu/nbody", 5, nbodyJob))
	register(againstGo("cpu/stencil", 5, stencilJob))
	register(row{name: "cpu/vs-c", unit: nsPerItem, baseline: "C with no checks, the same compiler and flags", target: 1.5, samples: 5, prepare: againstC})
	register(row{name: "cpu/scaling", unit: nsPerItem, baseline: "one thread, where ours has all cores", target: 0.85 * float64(runtime.GOMAXPROCS(0)), prepare: scaling})
}

func launching(d *actors.Device, j job) sample {
	return timed(j.items, func(ctx context.Context) error { return d.Run(ctx, j.message) })
}

func againstGo(name string, target float64, newJob func() job) row {
	return row{name: name, unit: nsPerItem, baseline: "a plain Go loop", target: target, prepare: func(ctx context.Context) (*contest, error) {
		d, err := actors.Open(ctx, "cpu", actors.Options{Threads: 1})
		if err != nil {
			return nil, err
		}
		j := newJob()
		loop := func() error { j.goLoop(); return nil }
		return &contest{
			ours:     launching(d, j),
			baseline: timed(j.items, func(context.Context) error { return loop() }),
			check:    func(ctx context.Context) error { return j.agree(func() error { return d.Run(ctx, j.message) }, loop) },
			close:    func() error { return d.Close(ctx) },
		}, nil
	}}
}

// againstC works in float32, for which C has a math library too.
func againstC(ctx context.Context) (*contest, error) {
	loops, err := compileLoops(ctx)
	if err != nil {
		return nil, err
	}
	d, err := actors.Open(ctx, "cpu", actors.Options{Threads: 1})
	if err != nil {
		return nil, errors.Join(err, loops.close())
	}
	jobs := []job{saxpyJob(), blackScholesJob[float32](), mandelbrotJob(), nbodyJob(), stencilJob()}
	var ours, baseline []sample
	for _, j := range jobs {
		loop := loops.bind(j)
		ours, baseline = append(ours, launching(d, j)), append(baseline, timed(j.items, func(context.Context) error { return loop() }))
	}
	return &contest{
		ours: geometricMean(ours), baseline: geometricMean(baseline),
		check: func(ctx context.Context) (err error) {
			for _, j := range jobs {
				err = errors.Join(err, j.agree(func() error { return d.Run(ctx, j.message) }, loops.bind(j)))
			}
			return err
		},
		close: func() error { return errors.Join(d.Close(ctx), loops.close()) },
	}, nil
}

func geometricMean(samples []sample) sample {
	return func(ctx context.Context) (float64, error) {
		product := 1.0
		for _, s := range samples {
			figure, err := s(ctx)
			if err != nil {
				return 0, err
			}
			product *= figure
		}
		return math.Pow(product, 1/float64(len(samples))), nil
	}
}

func scaling(ctx context.Context) (*contest, error) {
	cores, j := runtime.GOMAXPROCS(0), mandelbrotJob()
	one, err := actors.Open(ctx, "cpu", actors.Options{Threads: 1})
	if err != nil {
		return nil, err
	}
	all, err := actors.Open(ctx, "cpu", actors.Options{Threads: cores})
	if err != nil {
		return nil, errors.Join(err, one.Close(ctx))
	}
	j.mayDiffer = 0
	return &contest{
		ours: launching(all, j), baseline: launching(one, j),
		check: func(ctx context.Context) error {
			return j.agree(func() error { return all.Run(ctx, j.message) }, func() error { return one.Run(ctx, j.message) })
		},
		close: func() error { return errors.Join(one.Close(ctx), all.Close(ctx)) },
	}, nil
}
