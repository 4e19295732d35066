package main

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/granary/granary/grains/remote"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/grad"
	"github.com/granary/granary/memory"
)

// The rows are cut into blocks by their number alone. Each block has a gradient of its own,
// and those are added in a fixed tree, so no bit depends on which node had which.
const maxBlocks, minBlock = 24, 32

// penalty is on half the square of each weight, beside the sum of the rows' losses.
const penalty = 1

// A training is a network, what it learns from, and what it is then asked.
type training struct {
	Schedule
	train, test *set
	// Of the size weights, the first lower belong to the hidden layer.
	size, lower   int
	block, blocks int // the rows of a block, and the number of blocks

	weights     []float64
	predictions []int32
	rowsOn      []int // of each device that is at work
}

func newTraining(train, test *set, steps int, rate float64) *training {
	t := &training{train: train, test: test, lower: (train.inputs + 1) * hidden}
	t.size = t.lower + int(slices.Max(train.classes)+1)*(hidden+1)
	t.Schedule = Schedule{Rate: rate, Steps: float64(steps), Penalty: penalty / float64(train.rows())}
	t.block = max(minBlock, (train.rows()-1)/maxBlocks+1)
	t.blocks = (train.rows()-1)/t.block + 1
	return t
}

// firstWeights are small enough that no unit starts out saturated.
func (t *training) firstWeights() []float64 {
	weights, random := make([]float64, t.size), rand.New(rand.NewPCG(1, 2))
	for i := range weights {
		sources := t.lower / hidden
		if i >= t.lower {
			sources = hidden + 1
		}
		weights[i] = (random.Float64() - 0.5) * math.Sqrt(12/float64(sources))
	}
	return weights
}

// setup spreads the rows over some devices, and gives each of those all the weights.
func (t *training) setup(ctx context.Context, devices []*remote.Device) (remote.Body, error) {
	n, rows, width := t.size, t.train.rows(), t.train.inputs
	var failures [9]error
	var inputs, units, losses, shares, weights, gradients, gradient *remote.Array[float64]
	var classes *remote.Array[int32]
	var moments *remote.Array[Moments]
	inputs, failures[0] = remote.ArrayFrom(ctx, devices, t.train.values, remote.Blocks(t.block*width))
	classes, failures[1] = remote.ArrayFrom(ctx, devices, t.train.classes, remote.Blocks(t.block))
	losses, failures[2] = remote.NewArray[float64](ctx, devices, rows, remote.Blocks(t.block))
	shares, failures[3] = remote.ArrayFrom(ctx, devices, slices.Repeat([]float64{1 / float64(rows)}, rows), remote.Blocks(t.block))
	gradients, failures[4] = remote.NewArray[float64](ctx, devices, t.blocks*n, remote.Blocks(n))
	gradient, failures[5] = remote.NewArray[float64](ctx, devices, n, remote.Replicated())
	weights, failures[6] = remote.ArrayFrom(ctx, devices, t.firstWeights(), remote.Replicated())
	moments, failures[7] = remote.NewArray[Moments](ctx, devices, n, remote.Replicated())
	units, failures[8] = remote.NewArray[float64](ctx, devices, t.block*hidden, remote.Replicated())
	if err := cmp.Or(failures[:]...); err != nil {
		return remote.Body{}, err
	}
	t.rowsOn = make([]int, len(devices))
	for i := range devices {
		t.rowsOn[i] = losses.Part(i).Own().Len()
	}

	var step []remote.Op
	for b := range (t.blocks-1)/len(devices) + 1 {
		step = append(step, weights.Launch(func(p remote.Part[float64]) kernels.Message {
			i, first := p.Index, b*t.block
			loss := cut(losses.Part(i), first, t.block)
			if loss.Len() == 0 {
				return nil
			}
			lower, upper, active := cut(p, 0, t.lower), cut(p, t.lower, n), cut(units.Part(i), 0, loss.Len()*hidden)
			return grad.Tape{
				ActivateMsg{Over: kernels.Range(hidden), Inputs: width, Weights: lower, Rows: cut(inputs.Part(i), first*width, t.block*width), Units: active},
				LossMsg{Over: kernels.Range(loss.Len()), Weights: upper, Units: active, Classes: cut(classes.Part(i), first, t.block), Losses: loss},
			}.Reverse(
				grad.Of[float64](loss, cut(shares.Part(i), first, t.block)),
				grad.By[float64](lower, cut(gradients.Part(i), b*n, t.lower)),
				grad.By[float64](upper, cut(gradients.Part(i), b*n+t.lower, n-t.lower)),
			)
		}))
	}
	step = append(step, remote.AllReduce(gradient, gradients, remote.Sum), weights.Launch(func(p remote.Part[float64]) kernels.Message {
		return DescendMsg{Over: kernels.Range(n), S: t.Schedule, Gradient: gradient.Part(p.Index).Own(), Moments: moments.Part(p.Index).Own(), Weights: p.Own()}
	}))
	finish := func(ctx context.Context) error { return t.predict(ctx, devices, weights) }
	return remote.Body{Step: step, State: []remote.State{weights, moments}, Finish: finish}, nil
}

// cut returns n elements of a part, or as many as it has from there on.
func cut[T any](p remote.Part[T], from, n int) memory.View[T] {
	view, _ := p.Buffer.View(min(from, p.Buffer.Len()), min(from+n, p.Buffer.Len())) // it lies within
	return view
}

func (t *training) predict(ctx context.Context, devices []*remote.Device, weights *remote.Array[float64]) error {
	t.weights, t.predictions = make([]float64, weights.Len()), make([]int32, t.test.rows())
	inputs, inputsErr := remote.ArrayFrom(ctx, devices, t.test.values, remote.Blocks(t.test.inputs))
	units, unitsErr := remote.NewArray[float64](ctx, devices, t.test.rows()*hidden, remote.Blocks(hidden))
	classes, err := remote.NewArray[int32](ctx, devices, t.test.rows())
	if err := cmp.Or(inputsErr, unitsErr, err); err != nil {
		return err
	}
	if err := remote.Do(ctx, weights.Launch(func(p remote.Part[float64]) kernels.Message {
		return ActivateMsg{Over: kernels.Range(hidden), Inputs: t.test.inputs, Weights: cut(p, 0, t.lower), Rows: inputs.Part(p.Index).Own(), Units: units.Part(p.Index).Own()}
	}), classes.Launch(func(p remote.Part[int32]) kernels.Message {
		return ClassifyMsg{Over: kernels.Range(p.Own().Len()), Weights: cut(weights.Part(p.Index), t.lower, t.size), Units: units.Part(p.Index).Own(), Classes: p.Own()}
	})); err != nil {
		return err
	}
	return cmp.Or(classes.Read(ctx, t.predictions), weights.Read(ctx, t.weights))
}
