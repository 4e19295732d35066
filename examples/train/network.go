package main

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/granary/granary/grains/remote"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

// The rows are cut into blocks by their number alone. Each block has a gradient of its own,
// and those are added in a fixed tree, so no bit depends on which node had which.
const maxBlocks, minBlock = 24, 32

// A training is a network, what it learns from, and what it is then asked.
type training struct {
	Shape
	Schedule
	train, test   *set
	block, blocks int // the rows of a block, and the number of blocks

	weights     []float64
	predictions []int32
	rowsOn      []int // of each device that is at work
}

func newTraining(train, test *set, steps int, rate float64) *training {
	t := &training{Shape: Shape{train.inputs, int(slices.Max(train.classes)) + 1}, train: train, test: test}
	t.Schedule = Schedule{Rate: rate, Steps: float64(steps), Penalty: 0.1 / float64(train.rows())}
	t.block = max(minBlock, (train.rows()-1)/maxBlocks+1)
	t.blocks = (train.rows()-1)/t.block + 1
	return t
}

// firstWeights are small enough that no unit starts out saturated.
func (t *training) firstWeights() []float64 {
	weights, random := make([]float64, t.Shape.weights()), rand.New(rand.NewPCG(1, 2))
	for i := range weights {
		sources := t.Inputs + 1
		if i >= sources*hidden {
			sources = hidden
		}
		weights[i] = (random.Float64() - 0.5) * math.Sqrt(12/float64(sources))
	}
	return weights
}

// setup spreads the rows over some devices, and gives each of those all the weights.
func (t *training) setup(ctx context.Context, devices []*remote.Device) (remote.Body, error) {
	n, rows := t.Shape.weights(), t.train.rows()
	var failures [8]error
	var inputs, losses, shares, weights, gradients, gradient *remote.Array[float64]
	var classes *remote.Array[int32]
	var moments *remote.Array[Moments]
	inputs, failures[0] = remote.ArrayFrom(ctx, devices, t.train.values, remote.Blocks(t.block*t.Inputs))
	classes, failures[1] = remote.ArrayFrom(ctx, devices, t.train.classes, remote.Blocks(t.block))
	losses, failures[2] = remote.NewArray[float64](ctx, devices, rows, remote.Blocks(t.block))
	shares, failures[3] = remote.ArrayFrom(ctx, devices, slices.Repeat([]float64{1 / float64(rows)}, rows), remote.Blocks(t.block))
	gradients, failures[4] = remote.NewArray[float64](ctx, devices, t.blocks*n, remote.Blocks(n))
	gradient, failures[5] = remote.NewArray[float64](ctx, devices, n, remote.Replicated())
	weights, failures[6] = remote.ArrayFrom(ctx, devices, t.firstWeights(), remote.Replicated())
	moments, failures[7] = remote.NewArray[Moments](ctx, devices, n, remote.Replicated())
	if err := cmp.Or(failures[:]...); err != nil {
		return remote.Body{}, err
	}
	t.rowsOn = make([]int, len(devices))
	for i := range devices {
		t.rowsOn[i] = losses.Part(i).Own.Len()
	}

	var step []remote.Op
	for b := range (t.blocks-1)/len(devices) + 1 {
		step = append(step, weights.Launch(func(p remote.Part[float64]) kernels.Message {
			own := block(losses, p.Index, b, t.block)
			if own.Len() == 0 {
				return nil
			}
			return LossGradMsg{
				Launch: LossMsg{
					Over: kernels.Range(own.Len()), S: t.Shape, Weights: p.Own, Losses: own,
					Rows: block(inputs, p.Index, b, t.block*t.Inputs), Classes: block(classes, p.Index, b, t.block),
				},
				Weights:   LossFloats{Losses: block(shares, p.Index, b, t.block)},
				Gradients: LossFloats{Weights: block(gradients, p.Index, b, n)},
			}
		}))
	}
	step = append(step, remote.AllReduce(gradient, gradients, remote.Sum), weights.Launch(func(p remote.Part[float64]) kernels.Message {
		return DescendMsg{Over: kernels.Range(n), S: t.Schedule, Gradient: gradient.Part(p.Index).Own, Moments: moments.Part(p.Index).Own, Weights: p.Own}
	}))
	finish := func(ctx context.Context) error { return t.predict(ctx, devices, weights) }
	return remote.Body{Step: step, State: []remote.State{weights, moments}, Finish: finish}, nil
}

// block returns the bth block of a part, which may be short or empty.
func block[T any](a *remote.Array[T], part, b, size int) memory.View[T] {
	all := a.Part(part).Buffer
	view, _ := all.View(min(b*size, all.Len()), min((b+1)*size, all.Len())) // it lies within
	return view
}

func (t *training) predict(ctx context.Context, devices []*remote.Device, weights *remote.Array[float64]) error {
	t.weights, t.predictions = make([]float64, weights.Len()), make([]int32, t.test.rows())
	inputs, err := remote.ArrayFrom(ctx, devices, t.test.values, remote.Blocks(t.Inputs))
	if err != nil {
		return err
	}
	classes, err := remote.NewArray[int32](ctx, devices, t.test.rows())
	if err != nil {
		return err
	}
	if err := classes.Run(ctx, func(p remote.Part[int32]) kernels.Message {
		return ClassifyMsg{Over: kernels.Range(p.Own.Len()), S: t.Shape, Weights: weights.Part(p.Index).Own, Rows: inputs.Part(p.Index).Own, Classes: p.Own}
	}); err != nil {
		return err
	}
	return cmp.Or(classes.Read(ctx, t.predictions), weights.Read(ctx, t.weights))
}
