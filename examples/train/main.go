// Train fits a neural network with one hidden layer, with its rows spread over a cluster.
// The network is two plain kernels, whose gradient is derived. The nodes add up their
// gradients among themselves, and repeat that step with no round trip to this process.
//
//	go run ./examples/train [--steps 300] [--rate 0.05] [--nodes 3] [--device auto] [--kill-one] [TRAIN TEST]
//
// Both files are CSVs of numbers, perhaps gzipped, with no header. The last column is the
// class, from 0. "-" reads standard input, and no files learn a small sample.
//
// It prints the weights, and a class for each row of TEST, as JSON. They have the
// same bits on any number of nodes, and when one is killed.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/granary/granary/examples/internal/grid"
	"github.com/granary/granary/examples/internal/table"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/grains/remote"
	"github.com/granary/granary/messages"
)

const (
	maxSteps = 1 << 30
	// saves is how many times a run saves its weights.
	saves = 12
)

type result struct {
	Weights     []float64 `json:"weights"`
	Predictions []int32   `json:"predictions"`
	// The weights are for inputs less their Means, over their Deviations.
	Means      []float64 `json:"means"`
	Deviations []float64 `json:"deviations"`
}

func main() { grid.Main("train", "[TRAIN TEST]", run) }

func run(ctx context.Context, c *grid.Command, args []string) error {
	steps := c.Int("steps", 300, "how many times to go over all the rows")
	rate := c.Float64("rate", 0.05, "about how far the first step moves each weight")
	c.OfferKillOne()
	files, err := c.Parse(args)
	switch {
	case err != nil:
		return err
	case *steps < 1 || *steps > maxSteps:
		return fmt.Errorf("--steps %d is out of range: want 1 to %d", *steps, maxSteps)
	case !(0 < *rate && *rate <= 10):
		return fmt.Errorf("--rate %v is out of range: want above 0, and up to 10", *rate)
	}
	train, test, err := load(c, files)
	if err != nil {
		return err
	}
	means, deviations := train.scaling()
	train.scale(means, deviations)
	test.scale(means, deviations)
	t := newTraining(train, test, *steps, *rate)
	return c.Run(ctx, "rows", func(ctx context.Context, cluster grid.Cluster) error {
		devices, err := remote.OpenAll(ctx, cluster, gpu.Float64|gpu.Compiles) // they end with the nodes
		if errors.Is(err, messages.ErrUnmetNeed) {
			return errors.New("a gradient needs a device that has float64 and compiles kernels, which device go does not: install a C compiler, or give another --device")
		} else if err != nil {
			return err
		}
		w := watch{cluster: cluster, training: t, steps: *steps, mustKill: c.KillOne}
		err = remote.Loop{Steps: *steps, SaveEvery: (*steps-1)/saves + 1, Setup: t.setup, OnProgress: w.see}.Run(ctx, devices)
		if err = errors.Join(err, w.err); err != nil {
			return err
		}
		if c.KillOne {
			cluster.Sayf("done again: %d of %d steps (%d rows), which came after the last save", w.last.Repeated, *steps, w.last.Repeated*train.rows())
		}
		if len(test.classes) > 0 {
			cluster.Sayf("right: %d of the %d rows of the test", agreements(t.predictions, test.classes), test.rows())
		}
		line, err := json.Marshal(result{t.weights, t.predictions, means, deviations})
		if err != nil {
			return err
		}
		return cluster.Print(append(line, '\n'))
	})
}

func load(c *grid.Command, files []string) (train, test *set, err error) {
	switch {
	case len(files) == 0:
		return spirals(1, 600), spirals(2, 150), nil
	case len(files) != 2:
		return nil, nil, fmt.Errorf("got the files %q: want two, the rows to learn from and then those to classify", files)
	case files[0] == "-" && files[1] == "-":
		return nil, nil, errors.New("the two files cannot both be standard input: put one in a file")
	}
	open := func(name string, inputs int) (*set, error) {
		text, err := table.Open(name, c.Stdin)
		if err != nil {
			return nil, err
		}
		return read(text, c.Stderr, inputs)
	}
	if train, err = open(files[0], 0); err == nil {
		test, err = open(files[1], train.inputs)
	}
	return train, test, err
}

func agreements(a, b []int32) (n int) {
	for i := range a {
		if a[i] == b[i] {
			n++
		}
	}
	return n
}

// A watch shows a loop's progress, counts each device's rows, and kills the busiest node half way.
type watch struct {
	cluster  grid.Cluster
	training *training
	steps    int
	mustKill bool
	last     remote.Progress
	err      error
}

func (w *watch) see(p remote.Progress) {
	rowsOn, rows := w.training.rowsOn, w.training.train.rows()
	for i, d := range p.Devices {
		w.cluster.Did(grid.PlaceOf(d), rowsOn[i]*(p.Done+p.Repeated-w.last.Done-w.last.Repeated))
	}
	w.last = p
	w.cluster.Progress(p.Done*rows, w.steps*rows)
	if w.mustKill && p.Done > w.steps/2 {
		w.mustKill, w.err = false, w.cluster.Kill(p.Devices[slices.Index(rowsOn, slices.Max(rowsOn))].Node())
	}
}
