package grad_test

import (
	"encoding/json"
	"errors"
	"math"
	"os"
	"slices"
	"testing"
	"unsafe"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler/derive"
	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/testing/testdevice"
	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kerneltest"
	"github.com/granary/granary/memory"
)

func near(t *testing.T, what string, got, want []float64, tolerance float64) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) <= tolerance }) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func run(t *testing.T, r kernels.Runner, m kernels.Message) {
	t.Helper()
	if err := r.Run(t.Context(), m); err != nil {
		t.Fatal(err)
	}
}

func TestTheGaussianMixtureOfADBench(t *testing.T) {
	var c struct {
		Alpha, Gradient []float64
		Mean            [][2]float64
		Factor          [][3]float64
		X               [2]float64
		Objective       float64
	}
	text, err := os.ReadFile(testenv.Data(t, "adbench", "gmm.json"))
	if err = errors.Join(err, json.Unmarshal(text, &c)); err != nil {
		t.Fatal(err)
	}
	testdevice.Each(t, append([]string{"go", "vulkan"}, exact...), func(t *testing.T, d *actors.Device) {
		objective, gradient, byMean, byFactor := make([]float64, 1), make([]float64, 3), make([][2]float64, 3), make([][3]float64, 3)
		run(t, d, MixtureGradMsg{
			Launch: MixtureMsg{
				Over: kernels.Range(1), Alpha: memory.Host(c.Alpha), Mean: memory.Host(c.Mean), Factor: memory.Host(c.Factor),
				X: memory.Host([][2]float64{c.X}), Objective: memory.Host(objective),
			},
			Weights:   MixtureFloats{Objective: memory.Host([]float64{1})},
			Gradients: MixtureFloats{Alpha: memory.Host(gradient), Mean: memory.Host(byMean), Factor: memory.Host(byFactor)},
		})
		for _, m := range byMean {
			gradient = append(gradient, m[:]...)
		}
		for _, f := range byFactor {
			gradient = append(gradient, f[:]...)
		}
		near(t, "the objective", []float64{objective[0] + 5.7551956744985}, []float64{c.Objective}, 1e-9)
		near(t, "the gradient", gradient, c.Gradient, 1e-9)
	})
}

func TestATangentIsTheSlopeInOneDirection(t *testing.T) {
	x, y, tangent := []float64{0.5, 2}, make([]float64, 2), make([]float64, 2)
	run(t, kerneltest.Runner{}, WaveTangentMsg[float64]{
		Launch:     WaveMsg[float64]{Over: kernels.Range(2), Decay: 0.1, X: memory.Host(x), Y: memory.Host(y)},
		Directions: WaveFloats[float64]{Decay: memory.Host([]float64{1})},
		Tangents:   WaveFloats[float64]{Y: memory.Host(tangent)},
	})
	near(t, "by the decay", tangent, []float64{-x[0] * y[0], -x[1] * y[1]}, 1e-15)
}

func TestAStoppedGradientIsThatOfAConstant(t *testing.T) {
	gradient := make([]float64, 4)
	run(t, kerneltest.Runner{}, RatiosGradMsg{
		Launch:    RatiosMsg{Over: kernels.Range(2), M: kernels.MatrixArg[float64]{Rows: 2, Columns: 2, Values: memory.Host([]float64{2, 3, 4, 5})}},
		Weights:   RatiosFloats{M: memory.Host([]float64{1, 1, 1, 1})},
		Gradients: RatiosFloats{M: memory.Host(gradient)},
	})
	near(t, "the gradient", gradient, []float64{0.5, 0.5, 0.25, 0.25}, 0)
}

func TestAGradientsSlicesMustFit(t *testing.T) {
	x, y, w, short := memory.Host([]float64{1, 2}), memory.Host([]float64{0, 0}), memory.Host([]float64{1, 1}), memory.Host([]float64{0})
	launch := WaveMsg[float64]{Over: kernels.Range(2), X: x, Y: y}
	for name, m := range map[string]WaveGradMsg[float64]{
		"no launch":             {},
		"too few weights":       {Launch: launch, Weights: WaveFloats[float64]{Y: short}},
		"two for a number":      {Launch: launch, Gradients: WaveFloats[float64]{Decay: w}},
		"a gradient in place":   {Launch: launch, Gradients: WaveFloats[float64]{X: x}},
		"weights that are lost": {Launch: launch, Weights: WaveFloats[float64]{Y: w}, Gradients: WaveFloats[float64]{X: w}},
	} {
		if err := kerneltest.Check(t.Context(), m); !errors.Is(err, kernels.ErrMessage) {
			t.Errorf("%s: the error is %v", name, err)
		}
	}
	launch.Over = kernels.Range(3)
	if f, ok := errors.AsType[*kernels.Fault](kerneltest.Check(t.Context(), WaveGradMsg[float64]{Launch: launch, Weights: WaveFloats[float64]{Y: w}})); !ok || f.Index != 2 {
		t.Errorf("the kernel's own fault is %v", f)
	}
}

// The terms go to one element of a table that is too long for partial sums.
func TestAnExactSumRoundsOnce(t *testing.T) {
	k, err := compile(open("k.go", `package p
import "github.com/granary/granary/kernels"
//granary:kernel
func K(t kernels.Thread, table, y []float64, at []int) { y[t.X()] = table[at[0]] }`), "K")
	if err != nil {
		t.Fatal(err)
	}
	inf, tiny := math.Inf(1), math.SmallestNonzeroFloat64
	for _, c := range []struct {
		terms []float64
		sum   float64
	}{
		{[]float64{1e18, 3, -1e18}, 3}, {[]float64{-1e18, -3, 1e18}, -3}, {[]float64{tiny, 2 * tiny}, 3 * tiny}, {[]float64{1e308, 1e308, -1e308}, 1e308},
		{[]float64{0.1, -0.1}, 0}, {[]float64{1, inf}, inf}, {[]float64{-inf, 1}, -inf}, {[]float64{inf, -inf}, math.NaN()}, {[]float64{1, math.NaN()}, math.NaN()},
	} {
		l := newTrial(k, kernels.Range(300), 1)
		clear(l.args[2])
		clear(l.weights[1])
		copy(floats(l.weights[1]), c.terms)
		_, gradients, err := l.derivative(t.Context(), kerneltest.Runner{}, derive.Reverse, nil)
		if got := floats(gradients[0])[0]; err != nil || got != c.sum && !(math.IsNaN(got) && math.IsNaN(c.sum)) {
			t.Errorf("the sum of %v is %v: %v", c.terms, got, err)
		}
	}
}

// A plan that suits one stride loses terms with another.
func TestEachLaunchHasThePlanOfItsOwnIntegers(t *testing.T) {
	k, err := compile(open("k.go", `package p
import "github.com/granary/granary/kernels"
//granary:kernel
func K(t kernels.Thread, x, y []float64, stride int) { y[t.X()] = x[t.X()*stride] * x[t.X()*stride] }`), "K")
	if err != nil {
		t.Fatal(err)
	}
	for _, launch := range [][2]int{{400, 1}, {400, 0}, {75, 1}, {75, 2}, {400, 1}} {
		l := newTrial(k, kernels.Range(launch[0]), 1)
		l.args[2][0] = byte(launch[1])
		l.check(t, kerneltest.Runner{})
	}
}

func floats(memory []byte) []float64 {
	return unsafe.Slice((*float64)(unsafe.Pointer(&memory[0])), len(memory)/8)
}

func TestLongLoopsNeedBoundedMemory(t *testing.T) {
	u := open("k.go", `package p
import "github.com/granary/granary/kernels"
//granary:kernel
func InVariables(t kernels.Thread, a float64, x []float64, trips []int) {
	v := x[0]
	for range trips[0] { v *= a }
	x[0] = v
}
//granary:kernel
func InMemory(t kernels.Thread, a float64, x []float64, trips []int) {
	for range trips[0] { x[t.X()] *= a }
}`)
	d := testdevice.Open(t, "cpu", actors.Options{})
	gradient := func(name string, items, trips int) (float64, error) {
		k, err := compile(u, name)
		if err != nil {
			t.Fatal(err)
		}
		l := newTrial(k, kernels.Range(items), 1)
		ir.I64.Write(l.args[2], uint64(trips))
		floats(l.args[0])[0] = 1
		for i := range items {
			floats(l.args[1])[i], floats(l.weights[1])[i] = 1, 1
		}
		_, gradients, err := l.derivative(t.Context(), d, derive.Reverse, nil)
		return floats(gradients[0])[0], err
	}
	// The derivative of a^n at 1 is n. The second log takes two turns.
	for name, c := range map[string]struct{ items, trips int }{"InVariables": {1, 20_000_003}, "InMemory": {100, 100_001}} {
		if got, err := gradient(name, c.items, c.trips); err != nil || got != float64(c.items*c.trips) {
			t.Errorf("%s: got %v: %v", name, got, err)
		}
	}
	if _, err := gradient("InMemory", 1, 1<<27+1); !errors.Is(err, gpu.ErrOutOfMemory) {
		t.Errorf("past the limit of the log the error is %v", err)
	}
}
