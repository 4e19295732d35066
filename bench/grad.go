package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"unsafe"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

var nsPerRun = unit{"ns/run", true}

func init() {
	register(row{name: "grad/cost", unit: nsPerRun, baseline: "the value alone, in the worst of three", target: 0.25, prepare: gradientCost})
	register(row{name: "grad/jax", unit: nsPerRun, baseline: "JAX, jitted, on the same cores", target: 1.5, prepare: againstJAX})
}

// A problem is a function with its gradient. jax/problems.py has each under the same name.
type problem struct {
	name            string
	value, gradient []kernels.Message
	// The gradients are by the first of the inputs, and the weights are those of the output.
	inputs, gradients [][]float64
	output, weights   []float64
}

func problems() []problem {
	return []problem{blackScholesProblem(), mixtureProblem(), stencilProblem()}
}

func newProblem(name string, outputs, differentiated int, inputs ...[]float64) problem {
	p := problem{name: name, inputs: inputs, output: aligned[float64](outputs), weights: uniform[float64](9, outputs, 0.5, 1.5)}
	for _, in := range inputs[:differentiated] {
		p.gradients = append(p.gradients, aligned[float64](len(in)))
	}
	return p
}

var host = memory.Host[float64]

func blackScholesProblem() problem {
	const n = 1 << 18
	p := newProblem("black_scholes", n, 5, []float64{0.03}, []float64{0.25}, uniform[float64](1, n, 50, 150), uniform[float64](2, n, 50, 150), uniform[float64](3, n, 0.1, 3))
	in, by := p.inputs, p.gradients
	launch := blackScholesMsg[float64]{Over: kernels.Range(n), Rate: in[0][0], Vol: in[1][0], Spot: host(in[2]), Strike: host(in[3]), Years: host(in[4]), Call: host(p.output)}
	p.value, p.gradient = []kernels.Message{launch}, []kernels.Message{blackScholesGradMsg[float64]{
		Launch: launch, Weights: blackScholesFloats[float64]{Call: host(p.weights)},
		Gradients: blackScholesFloats[float64]{Rate: host(by[0]), Vol: host(by[1]), Spot: host(by[2]), Strike: host(by[3]), Years: host(by[4])},
	}}
	return p
}

func grouped[T any](floats []float64) memory.Slice[T] {
	return memory.Host(unsafe.Slice((*T)(unsafe.Pointer(&floats[0])), uintptr(len(floats))*8/unsafe.Sizeof(*new(T))))
}

func mixtureProblem() problem {
	const n, floats = 10_000, components * int(unsafe.Sizeof(component{})) / 8
	p := newProblem("mixture", n, 1, uniform(1, floats, -0.5, 0.5), uniform[float64](2, n*dimensions, -1, 1))
	ready, byReady := grouped[component](aligned[float64](floats)), grouped[component](aligned[float64](floats))
	first := exponentiateMsg{Over: kernels.Range(components), From: grouped[component](p.inputs[0]), To: ready}
	second := likelihoodMsg{Over: kernels.Range(n), Mixture: ready, Points: grouped[[dimensions]float64](p.inputs[1]), Out: host(p.output)}
	p.value, p.gradient = []kernels.Message{first, second}, []kernels.Message{
		first,
		likelihoodGradMsg{Launch: second, Weights: likelihoodFloats{Out: host(p.weights)}, Gradients: likelihoodFloats{Mixture: byReady}},
		exponentiateGradMsg{Launch: first, Weights: exponentiateFloats{To: byReady}, Gradients: exponentiateFloats{From: grouped[component](p.gradients[0])}},
	}
	return p
}

func stencilProblem() problem {
	const side = 1024
	p := newProblem("stencil", side*side, 1, uniform[float64](1, (side+2)*(side+2), -1, 1))
	launch := diffuseMsg{Over: kernels.Range(side, side), U: host(p.inputs[0]), Next: host(p.output)}
	p.value = []kernels.Message{launch}
	p.gradient = []kernels.Message{diffuseGradMsg{Launch: launch, Weights: diffuseFloats{Next: host(p.weights)}, Gradients: diffuseFloats{U: host(p.gradients[0])}}}
	return p
}

func inTurn(d *actors.Device, messages ...kernels.Message) func(context.Context) error {
	return func(ctx context.Context) (err error) {
		for _, m := range messages {
			err = errors.Join(err, d.Run(ctx, m))
		}
		return err
	}
}

// check holds the gradient to central differences in one direction, for each input that is a slice.
func (p problem) check(ctx context.Context, d *actors.Device) error {
	err := inTurn(d, p.gradient...)(ctx)
	for i, gradient := range p.gradients {
		const step = 1e-5
		in, direction := p.inputs[i], uniform[float64](7, len(gradient), -1, 1)
		if len(in) == 1 {
			continue
		}
		was, difference := append([]float64(nil), in...), 0.0
		for _, sign := range []float64{1, -1} {
			for j := range in {
				in[j] = was[j] + sign*step*direction[j]
			}
			err = errors.Join(err, inTurn(d, p.value...)(ctx))
			difference += sign * dot(p.output, p.weights) / (2 * step)
		}
		if copy(in, was); !(math.Abs(dot(gradient, direction)-difference) <= 1e-3*math.Abs(difference)) {
			err = errors.Join(err, fmt.Errorf("%s: the slope by input %d is %v, and central differences give %v", p.name, i, dot(gradient, direction), difference))
		}
	}
	return err
}

func dot(x, y []float64) (sum float64) {
	for i := range x {
		sum += x[i] * y[i]
	}
	return sum
}

// least returns the best of a few samples.
func least(ctx context.Context, s sample) (figure float64, err error) {
	figure = math.Inf(1)
	for i := 0; i < 6 && err == nil; i++ {
		var one float64
		one, err = s(ctx)
		figure = min(figure, one)
	}
	return figure, err
}

func gradientCost(ctx context.Context) (*contest, error) {
	d, err := actors.Open(ctx, "cpu", actors.Options{})
	if err != nil {
		return nil, err
	}
	all, worst := problems(), 0.0
	c := &contest{close: func() error { return d.Close(ctx) }, check: func(ctx context.Context) (err error) {
		for _, p := range all {
			err = errors.Join(err, p.check(ctx, d))
		}
		return err
	}}
	for _, p := range all {
		both, alone := timed(1, inTurn(d, p.gradient...)), timed(1, inTurn(d, p.value...))
		slow, err1 := least(ctx, both)
		fast, err2 := least(ctx, alone)
		if err := errors.Join(err1, err2); err != nil {
			return nil, errors.Join(err, c.close())
		}
		if fmt.Fprintf(details, "bench: %s takes %.0f µs, and with its gradient %.0f µs, or %.2f times that\n", p.name, fast/1e3, slow/1e3, slow/fast); slow/fast > worst {
			worst, c.ours, c.baseline = slow/fast, both, alone
		}
	}
	return c, nil
}
