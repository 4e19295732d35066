package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"time"
)

// A row compares Granary with a baseline on one job. A file adds its rows in init:
//
//	func init() {
//		register(row{
//			name: "cpu/saxpy", unit: nsPerItem, baseline: "a plain Go loop", target: 4,
//			prepare: func(ctx context.Context) (*contest, error) {
//				... // allocate, compile, start nodes
//				return &contest{
//					ours:     timed(n, func(ctx context.Context) error { ... }),
//					baseline: timed(n, func(context.Context) error { ... }),
//					check:    func(context.Context) error { ... },
//					close:    func() error { ... },
//				}, nil
//			},
//		})
//	}
//
// A row that needs a second process uses registerChild and startChild.
type row struct {
	name     string
	unit     unit
	baseline string  // what we are compared with, in words; empty if nothing is
	target   float64 // the ratio that we aim to reach; 0 for none
	samples  int     // of each side; 0 means defaultSamples

	// onGPU lets the row be skipped if prepare fails with actors.ErrNoDevice.
	onGPU bool

	// prepare runs only if the row is picked. If it fails it releases what it took.
	prepare func(context.Context) (*contest, error)
}

// A contest is a row made ready. Each side runs once unrecorded to warm up, and
// then the two take turns, so that a noisy moment falls on both.
type contest struct {
	ours, baseline sample                      // a row with nothing to compare with has no baseline
	check          func(context.Context) error // required: were the results right? Runs after the last sample
	close          func() error                // optional
}

// cleanups release what a prepare has taken.
type cleanups []func() error

// run runs the last first.
func (c *cleanups) run() (err error) {
	for _, f := range slices.Backward(*c) {
		err = errors.Join(err, f())
	}
	return err
}

// runAfter is deferred by a prepare, and runs them if that has failed.
func (c *cleanups) runAfter(failure *error) {
	if *failure != nil {
		*failure = errors.Join(*failure, c.run())
	}
}

// A sample runs one side once and returns a figure in the row's unit.
type sample func(context.Context) (float64, error)

// A unit names a figure and says which way is better.
type unit struct {
	name          string
	lowerIsBetter bool
}

var (
	nsPerItem      = unit{"ns/item", true}  // goes with timed
	callsPerSecond = unit{"calls/s", false} // goes with rate
)

const (
	defaultSamples = 9
	sampleTime     = 50 * time.Millisecond // long enough to drown the clock's cost and a stray interrupt
	rowTimeLimit   = 5 * time.Minute
)

var rows []row

func register(r row) {
	if slices.ContainsFunc(rows, func(other row) bool { return other.name == r.name }) {
		panic("bench: row " + r.name + " is registered twice")
	}
	rows = append(rows, r)
}

// timed samples nanoseconds an item. One call of work handles that many items,
// and a sample repeats it for at least sampleTime.
func timed(items int, work func(context.Context) error) sample {
	return func(ctx context.Context) (float64, error) {
		start, calls := time.Now(), 0
		for {
			// Batches grow, so that reading the clock costs short work nothing.
			for range calls/8 + 1 {
				if err := work(ctx); err != nil {
					return 0, err
				}
				calls++
			}
			if elapsed := time.Since(start); elapsed >= sampleTime {
				return float64(elapsed) / float64(calls) / float64(items), nil
			}
		}
	}
}

// rate is timed, giving items a second.
func rate(items int, work func(context.Context) error) sample {
	nanoseconds := timed(items, work)
	return func(ctx context.Context) (float64, error) {
		ns, err := nanoseconds(ctx)
		return float64(time.Second) / ns, err
	}
}

// A result is one line of the JSON output. A ratio above 1 means that we are ahead.
// A row without a baseline has null for it and for the ratio.
type result struct {
	Name         string   `json:"name"`
	Unit         string   `json:"unit"`
	Ours         float64  `json:"ours"`
	Baseline     *float64 `json:"baseline"`
	BaselineName string   `json:"baseline_name"`
	Ratio        *float64 `json:"ratio"`
}

func (r row) measure(ctx context.Context) (res result, err error) {
	ctx, cancel := context.WithTimeout(ctx, rowTimeLimit)
	defer cancel()
	c, err := r.prepare(ctx)
	if err != nil {
		return result{}, err
	}
	if c.close != nil {
		defer func() { err = errors.Join(err, c.close()) }()
	}
	if c.check == nil {
		return result{}, errors.New("it has no check, and a speed means nothing without the right answer")
	}
	samples := r.samples
	if samples == 0 {
		samples = defaultSamples
	}
	medians, err := c.takeTurns(ctx, samples)
	if err != nil {
		return result{}, err
	}
	if err := c.check(ctx); err != nil {
		return result{}, fmt.Errorf("wrong result: %w", err)
	}
	res = result{Name: r.name, Unit: r.unit.name, Ours: medians[0], BaselineName: r.baseline}
	if c.baseline != nil {
		ours, baseline := medians[0], medians[1]
		ratio := ours / baseline
		if r.unit.lowerIsBetter {
			ratio = baseline / ours
		}
		res.Baseline, res.Ratio = &baseline, &ratio
	}
	return res, nil
}

// takeTurns returns each side's median, ours first.
func (c *contest) takeTurns(ctx context.Context, samples int) (medians []float64, err error) {
	sides := []sample{c.ours}
	if c.baseline != nil {
		sides = append(sides, c.baseline)
	}
	names := [2]string{"ours", "baseline"}
	var figures [2][]float64
	for round := range samples + 1 {
		for turn := range sides {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			side := (round + turn) % len(sides) // neither side always goes first
			runtime.GC()                        // nor pays for the other's garbage
			figure, err := sides[side](ctx)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", names[side], err)
			}
			if !(figure > 0) || math.IsInf(figure, 0) {
				return nil, fmt.Errorf("%s: measured %v, want a positive number", names[side], figure)
			}
			figures[side] = append(figures[side], figure)
		}
	}
	for side := range sides {
		medians = append(medians, median(figures[side][1:]))
	}
	return medians, nil
}

func median(figures []float64) float64 {
	sorted := slices.Sorted(slices.Values(figures))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
