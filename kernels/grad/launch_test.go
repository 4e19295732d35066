package grad_test

import (
	"bytes"
	"context"
	"go/types"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/derive"
	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/compiler/typedjson"
	"github.com/granary/granary/internal/launch/gradient"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/kernels"
)

func open(name, text string) *source.Unit {
	return source.Open(source.Package{Path: "test", Files: []source.File{{Name: name, Text: text}}}, source.Library)
}

func compile(u *source.Unit, name string) (*compiler.Kernel, error) {
	b, err := u.DerivedBundle(name)
	if err != nil {
		return nil, err
	}
	return compiler.Compile(b)
}

// A state has the memory of each of a kernel's parameters.
type state [][]byte

func (s state) clone() (twin state) {
	for _, memory := range s {
		twin = append(twin, append(pool.Bytes(make([]uint64, len(memory)/8+1))[:0], memory...))
	}
	return twin
}

func (s state) equal(other state) bool { return slices.EqualFunc(s, other, bytes.Equal) }

// A trial is a launch with random arguments, weights and direction.
type trial struct {
	kernel                   *compiler.Kernel
	over                     kernels.Extent
	args, weights, direction state
}

// eachFloat visits those of a state.
func (l trial) eachFloat(s state, visit func(param int, t ir.Type, at int)) {
	for i, p := range l.kernel.Params {
		for first := 0; first < len(s[i]); first += p.Size {
			compiler.Floats(p.Type, first, func(at, size int) bool {
				visit(i, map[int]ir.Type{4: ir.F32, 8: ir.F64}[size], at)
				return true
			})
		}
	}
}

// newTrial gives slices 400 elements, unless their names start with table, and integers values below 8.
func newTrial(k *compiler.Kernel, over kernels.Extent, seed uint64) trial {
	l, random := trial{kernel: k, over: over}, rand.New(rand.NewPCG(seed, 1))
	for _, p := range k.Params {
		n := map[bool]int{false: 1, true: 400}[p.Slice]
		if strings.HasPrefix(p.Name, "table") {
			n = 40_000
		}
		memory := make([]byte, n*p.Size)
		layout, _ := typedjson.For(p.Type)
		for at := 0; at < len(memory) && !types.Identical(p.Type, types.Typ[types.Int32]); at += 4 {
			if _, leaf := layout.At(at % p.Size); leaf != nil && !leaf.HasFloats() && at%leaf.Size() == 0 {
				memory[at] = byte(random.IntN(8))
			}
		}
		if !p.Slice && types.Identical(p.Type, types.Typ[types.Int]) {
			memory[0] = 20
		}
		l.args, l.weights = append(l.args, memory), append(l.weights, make([]byte, len(memory)))
	}
	l.args, l.weights, l.direction = l.args.clone(), l.weights.clone(), l.weights.clone()
	l.eachFloat(l.args, func(i int, t ir.Type, at int) {
		t.Write(l.args[i][at:], t.FloatBits(0.3+random.Float64()))
		if t.Write(l.direction[i][at:], t.FloatBits(random.Float64()-0.5)); k.Params[i].Written {
			t.Write(l.weights[i][at:], t.FloatBits(random.Float64()-0.5))
		}
	})
	return l
}

// dot returns the sum of the products of the floats, and that of their sizes.
func (l trial) dot(a, b state) (sum, size float64) {
	l.eachFloat(a, func(i int, t ir.Type, at int) {
		product := t.Float(t.Read(a[i][at:])) * t.Float(t.Read(b[i][at:]))
		sum, size = sum+product, size+math.Abs(product)
	})
	return sum, size
}

// moved returns a plus step times b.
func (l trial) moved(a, b state, step float64) state {
	a = a.clone()
	l.eachFloat(a, func(i int, t ir.Type, at int) {
		t.Write(a[i][at:], t.FloatBits(t.Float(t.Read(a[i][at:]))+step*t.Float(t.Read(b[i][at:]))))
	})
	return a
}

func (l trial) value(ctx context.Context, r kernels.Runner, args state) (state, error) {
	args = args.clone()
	return args, r.Run(ctx, program.Raw{Kernel: l.kernel, Over: l.over, Args: args})
}

// derivative returns the arguments after the launch, and the derivatives. It leaves out the parameters in without.
func (l trial) derivative(ctx context.Context, r kernels.Runner, mode derive.Mode, without func(compiler.Param) bool) (args, results state, err error) {
	args, results = l.args.clone(), l.args.clone() // what is in the results must not matter
	m := gradient.Message{Launch: program.Raw{Kernel: l.kernel, Over: l.over, Args: args}, Mode: mode}
	seeds := map[derive.Mode]state{derive.Forward: l.direction, derive.Reverse: l.weights}[mode].clone()
	for i, p := range l.kernel.Params {
		shadow := func(memory []byte) gradient.Shadow {
			return gradient.Shadow{Param: i, Name: p.Name, Region: pool.Region{Host: memory, Bytes: len(memory), Len: len(memory) / p.Size}}
		}
		if compiler.Grain(p.Type) > 0 && (mode == derive.Forward || p.Written) {
			m.Seeds = append(m.Seeds, shadow(seeds[i]))
		}
		if compiler.Grain(p.Type) > 0 && (without == nil || !without(p)) {
			m.Results = append(m.Results, shadow(results[i]))
		} else {
			clear(results[i])
		}
	}
	return args, results, r.Run(ctx, m)
}

// check holds both modes to each other and to central differences, and returns their results.
func (l trial) check(t *testing.T, r kernels.Runner) (gradients, tangents state) {
	t.Helper()
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	want, err := l.value(t.Context(), r, l.args)
	must(err)
	afterReverse, gradients, err := l.derivative(t.Context(), r, derive.Reverse, nil)
	must(err)
	afterForward, tangents, err := l.derivative(t.Context(), r, derive.Forward, nil)
	must(err)
	if !afterReverse.equal(want) || !afterForward.equal(want) {
		t.Errorf("the launch has the kernel's results: in reverse mode %v, in forward mode %v", afterReverse.equal(want), afterForward.equal(want))
	}
	step, exact, rough := 1e-6, 1e-12, 1e-6
	if slices.ContainsFunc(l.kernel.Params, func(p compiler.Param) bool { return compiler.Grain(p.Type) == 4 }) {
		step, exact, rough = 3e-3, 1e-6, 1e-3
	}
	reverse, size := l.dot(gradients, l.direction)
	forward, _ := l.dot(tangents, l.weights)
	if !(math.Abs(reverse-forward) <= exact*size) {
		t.Errorf("reverse mode gives %v and forward mode %v", reverse, forward)
	}
	above, err := l.value(t.Context(), r, l.moved(l.args, l.direction, step))
	must(err)
	below, err := l.value(t.Context(), r, l.moved(l.args, l.direction, -step))
	must(err)
	difference, _ := l.dot(l.moved(above, below, -1), l.weights)
	// Elements that no work-item touches are in the size, and would hide an error in the others.
	if difference /= 2 * step; !(math.Abs(reverse-difference) <= rough*min(size, 10+math.Abs(reverse))) {
		t.Errorf("reverse mode gives %v and central differences %v", reverse, difference)
	}
	return gradients, tangents
}
