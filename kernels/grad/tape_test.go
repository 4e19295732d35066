package grad_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/granary/granary"
	"github.com/granary/granary/actors"
	"github.com/granary/granary/grains/remote"
	"github.com/granary/granary/granarytest"
	"github.com/granary/granary/internal/testing/testdevice"
	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/grad"
	"github.com/granary/granary/kernels/kerneltest"
	"github.com/granary/granary/kernels/pipeline"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
)

type slice = memory.Slice[float64]

func zeros(n int) slice { return memory.Host(make([]float64, n)) }

func matrix(rows, columns int, values slice) std.Matrix[float64] {
	return std.Matrix[float64]{Rows: rows, Columns: columns, Values: values}
}

func randoms(seed uint64, n int) []float64 {
	random, x := rand.New(rand.NewPCG(seed, 3)), make([]float64, n)
	for i := range x {
		x[i] = random.Float64() - 0.4
	}
	return x
}

// A model makes a tape from 24 inputs to one loss.
type model func(t *testing.T, in []float64, loss slice) grad.Tape

func network(_ *testing.T, in []float64, loss slice) grad.Tape {
	x, hidden, odds, losses := matrix(5, 3, memory.Host(randoms(1, 15))), matrix(5, 4, zeros(20)), matrix(5, 3, zeros(15)), zeros(5)
	return grad.Tape{
		std.MatMul(hidden, x, matrix(3, 4, memory.Host(in[:12]))),
		pipeline.Map(hidden.Values, SquashFunc, hidden.Values),
		std.MatMul(odds, hidden, matrix(4, 3, memory.Host(in[12:]))),
		std.Softmax(odds.Values, odds.Values, []int{5, 3}, 1),
		SurpriseMsg{Over: kernels.Range(5), Odds: odds, Labels: memory.Host([]int{0, 2, 1, 1, 0}), Losses: losses},
		std.Sum(loss, losses),
	}
}

var models = map[string]model{
	"a network": network,
	"operations in place": func(_ *testing.T, in []float64, loss slice) grad.Tape {
		x, a, b := memory.Host(in), memory.Host(in[:12]), memory.Host(in[8:20])
		y := zeros(12)
		return grad.Tape{
			std.Mul(y, a, b), std.Mul(x, x, x), std.Add(a, y, a), std.Scale(y, y, 3), std.Fill(memory.Host(in[20:22]), 1),
			WaveMsg[float64]{Over: kernels.Range(12), Decay: 0.3, X: y, Y: b}, std.Sub(y, y, b), std.Dot(loss, x, x),
		}
	},
	"matrices": func(_ *testing.T, in []float64, loss slice) grad.Tape {
		a, turned, three, four, other := matrix(3, 4, memory.Host(in[:12])), matrix(4, 3, zeros(12)), zeros(3), zeros(4), zeros(4)
		return grad.Tape{
			std.MatVec(three, a, memory.Host(in[12:16])), std.MatVecTransposed(four, a, three), std.Transpose(turned, a),
			std.Softmax(turned.Values, turned.Values, []int{2, 3, 2}, 1), std.SumAlong(three, turned, 0), std.MatVec(other, turned, three),
			std.Mul(four, four, other), std.SumAlong(other, turned, 1), std.Dot(loss, four, other),
		}
	},
	"a pipeline with a loop": func(t *testing.T, in []float64, loss slice) grad.Tape {
		b := pipeline.New("blend")
		squashed, state := pipeline.NewArray[float64](b, "squashed", 12), memory.Host(in[:12])
		b.Repeat("rounds", 3, func() {
			b.Stage("squash", pipeline.Map(squashed, SquashFunc, state))
			b.Stage("blend", pipeline.Map2(state, BlendFunc, squashed, pipeline.Broadcast(memory.Host(in[20:21]))))
		})
		b.If("maybe", memory.Host([]bool{true}), func() { b.Stage("sum", std.Sum(loss, state)) }, nil)
		p, err := b.Build()
		if err != nil {
			t.Fatal(err)
		}
		return grad.Tape{p}
	},
}

func (m model) gradient(t *testing.T, r kernels.Runner) (loss float64, gradient []float64) {
	in, result, gradient := randoms(2, 24), make([]float64, 1), make([]float64, 24)
	run(t, r, m(t, in, memory.Host(result)).Reverse(grad.Of(memory.Host(result), memory.Host([]float64{1})), grad.By(memory.Host(in), memory.Host(gradient))))
	return result[0], gradient
}

func TestATapeAgreesWithCentralDifferences(t *testing.T) {
	for name, m := range models {
		t.Run(name, func(t *testing.T) {
			r, direction := kerneltest.Runner{}, randoms(3, 24)
			valueAt := func(step float64) float64 {
				in, loss := randoms(2, 24), make([]float64, 1)
				for i := range in {
					in[i] += step * direction[i]
				}
				for _, message := range m(t, in, memory.Host(loss)) {
					run(t, r, message)
				}
				return loss[0]
			}
			value, gradient := m.gradient(t, r)
			var reverse float64
			for i := range gradient {
				reverse += gradient[i] * direction[i]
			}
			in, loss, forward := randoms(2, 24), make([]float64, 1), make([]float64, 1)
			run(t, r, m(t, in, memory.Host(loss)).Forward(grad.By(memory.Host(in), memory.Host(direction)), grad.Of(memory.Host(loss), memory.Host(forward))))
			near(t, "the losses", []float64{value, loss[0]}, []float64{valueAt(0), valueAt(0)}, 0)
			near(t, "forward mode", forward, []float64{reverse}, 1e-13)
			near(t, "central differences", []float64{(valueAt(1e-6) - valueAt(-1e-6)) / 2e-6}, []float64{reverse}, 1e-8)
			if math.Abs(reverse) < 1e-3 {
				t.Errorf("the slope is only %v, which shows little", reverse)
			}
		})
	}
}

func TestATapeHasTheSameBitsOnEveryDevice(t *testing.T) {
	var devices []string // another node's cpu has a test of its own
	if *everyKernel {
		devices = append([]string{"vulkan"}, exact...)
	}
	testdevice.Each(t, append([]string{"go"}, devices...), func(t *testing.T, d *actors.Device) {
		for name, m := range models {
			if !*everyKernel && name != "a network" {
				continue
			}
			_, want := m.gradient(t, kerneltest.Runner{})
			if _, got := m.gradient(t, d); !slices.Equal(got, want) && d.Info().ID != "go" {
				t.Errorf("%s: got %v, want %v", name, got, want)
			} else {
				near(t, name, got, want, 1e-13)
			}
		}
	})
}

func TestATapeRefusesWhatItCannotFollow(t *testing.T) {
	x, d, loss, one, place := memory.Host([]float64{3, 1, 2}), zeros(3), zeros(1), memory.Host([]float64{1}), memory.Host(make([]int, 1))
	sorted := grad.Tape{std.Sort(x), std.Sum(loss, x)}
	for _, c := range []struct {
		m    kernels.Message
		is   error
		says string
	}{
		{sorted.Reverse(grad.Of(loss, one), grad.By(x, d)), kernels.ErrRefused, "std.Sort"},
		{sorted.Forward(grad.Of(loss, zeros(1)), grad.By(x, d)), kernels.ErrRefused, "std.Sort"},
		{sorted.Reverse(grad.Of(loss, one), grad.By(zeros(3), d)), kernels.ErrMessage, "no step uses"},
		{sorted.Reverse(grad.Of(loss, d)), kernels.ErrMessage, "one length"},
		{sorted.Reverse(grad.Of(loss, one), grad.By(x, x)), kernels.ErrMessage, "share memory"},
		{sorted.Reverse(grad.By(x, nil)), kernels.ErrMessage, "not set"},
		{grad.Tape{nil}.Reverse(), kernels.ErrMessage, "step 1"},
		{grad.Tape{std.ArgMax(place, x), std.Sum(loss, x)}.Reverse(grad.Of(loss, one), grad.By(x, d)), nil, ""}, // it is beside the way
	} {
		if err := kerneltest.Check(t.Context(), c.m); !errors.Is(err, c.is) || err != nil && !strings.Contains(err.Error(), c.says) {
			t.Errorf("the error is %v, want %v and %q", err, c.is, c.says)
		}
	}
}

func TestATapeRunsOnAnotherNode(t *testing.T) {
	testenv.Program(t, "cc")
	node := granarytest.Start(t, 0).Add(granary.Config{Devices: []string{"cpu"}})
	d, err := remote.Open(t.Context(), node, node.Address(), "cpu")
	if err != nil {
		t.Fatal(err)
	}
	m := models["a pipeline with a loop"]
	_, want := m.gradient(t, kerneltest.Runner{})
	_, got := m.gradient(t, d)
	near(t, "the gradient", got, want, 0)
}
