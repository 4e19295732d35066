package pipeline_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/testing/testdevice"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kerneltest"
	"github.com/granary/granary/kernels/pipeline"
	"github.com/granary/granary/kernels/pipeline/internal/foreign"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
)

var (
	deviceName = flag.String("device", "", "the one device to test; by default go, cpu, opencl and the CUDA stand-in")
	seeds      = flag.Int("seeds", 1, "random pipelines for each device that compiles")
)

func devices() []string {
	if *deviceName != "" {
		return []string{*deviceName}
	}
	return []string{"go", "cpu", "opencl", testdevice.StandIn}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A draft is a random pipeline, and the same work as plain Go in the order written.
type draft struct {
	*pipeline.Builder
	random *rand.Rand
	n      int
	// arrays has the parameters first. model has the contents of each, and written
	// says which a stage may read.
	arrays  []pipeline.Array[float32]
	model   [][]float32
	written []int
	stages  int
}

const params = 3

func (d *draft) name() string {
	d.stages++
	return fmt.Sprint("s", d.stages)
}

func (d *draft) body(stages, depth int) func() {
	var steps []func()
	for range stages {
		steps = append(steps, d.stage(depth))
	}
	return func() {
		for _, step := range steps {
			step()
		}
	}
}

func (d *draft) stage(depth int) (plain func()) {
	if form := d.random.IntN(10); depth > 0 && form == 0 {
		rounds := d.random.IntN(4)
		d.Repeat(d.name(), rounds, func() { plain = d.body(3, depth-1) })
		body := plain
		return func() {
			for range rounds {
				body()
			}
		}
	} else if depth > 0 && form == 1 {
		var sides [2]func()
		side := d.random.IntN(2)
		d.If(d.name(), memory.Host([]bool{side == 0}), func() { sides[0] = d.body(2, depth-1) }, func() { sides[1] = d.body(2, depth-1) })
		return sides[side]
	}
	pick := func() int { return d.written[d.random.IntN(len(d.written))] }
	a, b, c, dst := pick(), pick(), pick(), 1+d.random.IntN(len(d.arrays)-1)
	d.written = append(d.written, dst, dst)
	v, m, k := d.arrays, d.model, d.random.Float32()
	each := func(message kernels.Message, f func(i int) float32) func() {
		d.Stage(d.name(), message)
		return func() {
			for i := range d.n {
				m[dst][i] = f(i)
			}
		}
	}
	switch op := d.random.IntN(9); {
	case op == 0 && a != dst:
		return each(reverseMsg{Over: kernels.Range(d.n), Dst: v[dst], X: v[a]}, func(i int) float32 { return m[a][d.n-1-i] })
	case op == 1 && a != dst && d.n > 0:
		last := pipeline.Broadcast(must(v[a].View(d.n-1, d.n)))
		return each(pipeline.Map2(v[dst], timesFunc, v[b], last), func(i int) float32 { return times(m[b][i], m[a][d.n-1]) })
	case op == 2 && a != dst && d.n != 1:
		half := d.n / 2
		d.Stage(d.name(), pipeline.Map(must(v[dst].View(0, half)), SquareFunc, must(v[a].View(d.n-half, d.n))))
		return func() {
			for i := range half {
				m[dst][i] = Square(m[a][d.n-half+i])
			}
		}
	case op == 3:
		return each(std.Fill(v[dst], k), func(int) float32 { return k })
	case op == 4:
		return each(pipeline.Map3(v[dst], chooseFunc, v[a], v[b], v[c]), func(i int) float32 { return choose(m[a][i], m[b][i], m[c][i]) })
	case op <= 6:
		return each(pipeline.Map2(v[dst], timesFunc, v[a], pipeline.Const(k)), func(i int) float32 { return float32(m[a][i] * k) })
	}
	return each(pipeline.Map2(v[dst], plusFunc[float32](), v[a], v[b]), func(i int) float32 { return m[a][i] + m[b][i] })
}

func sameBits(a, b float32) bool {
	return math.Float32bits(a) == math.Float32bits(b) || math.IsNaN(float64(a)) && math.IsNaN(float64(b))
}

func numbers(random *rand.Rand, n int) []float32 {
	special := []float64{math.NaN(), math.Inf(1), math.Inf(-1), math.Copysign(0, -1), math.SmallestNonzeroFloat32}
	v := make([]float32, n)
	for i := range v {
		if v[i] = float32(random.NormFloat64()); random.IntN(12) == 0 {
			v[i] = float32(special[random.IntN(len(special))])
		}
	}
	return v
}

// checkRandom runs each form of a pipeline several times, since a device may replay it.
func checkRandom(t *testing.T, device kernels.Runner, seed, n, runs int) {
	d := &draft{Builder: pipeline.New("random"), random: rand.New(rand.NewPCG(uint64(seed), 0)), n: n, written: []int{0}}
	var given []pipeline.Param[float32]
	for i := range params + 4 {
		if i < params {
			given = append(given, pipeline.NewParam[float32](d.Builder, fmt.Sprint("p", i), n))
			d.arrays = append(d.arrays, given[i].Array)
		} else {
			d.arrays = append(d.arrays, pipeline.NewArray[float32](d.Builder, fmt.Sprint("a", i), n))
		}
		d.model = append(d.model, make([]float32, n))
	}
	plain := d.body(10, 2)
	p, err := d.Build()
	if err != nil {
		t.Fatalf("seed %d, length %d: %v", seed, n, err)
	}
	opened, ok := device.(*actors.Device)
	flushes := ok && opened.Info().Features&(gpu.Compiles|gpu.Exact) == gpu.Compiles // it may take denormals for zero
	for run := range 2 * runs {
		var got [][]float32
		var args []pipeline.Arg
		for i := range d.model {
			if clear(d.model[i]); i < params {
				got = append(got, numbers(d.random, n))
				for j, v := range got[i] {
					if flushes && v == math.SmallestNonzeroFloat32 {
						got[i][j] = 0
					}
				}
				copy(d.model[i], got[i])
				args = append(args, given[i].Is(memory.Host(got[i])))
			}
		}
		form := []*pipeline.Pipeline{p, p.Unfused()}[run/runs]
		plain()
		if err := device.Run(t.Context(), form.With(args...)); err != nil {
			t.Fatalf("seed %d, length %d: %v", seed, n, err)
		}
		for i := range got {
			if !slices.EqualFunc(got[i], d.model[i], sameBits) {
				t.Fatalf("seed %d, length %d, run %d: p%d differs from plain Go, in\n%s", seed, n, run, i, form.Explain())
			}
		}
	}
}

func TestRandomPipelinesAgreeWithPlainGo(t *testing.T) {
	t.Run("interpreter", func(t *testing.T) {
		for seed := range 12 + *seeds {
			checkRandom(t, kerneltest.Runner{}, seed, 5, 1)
		}
	})
	testdevice.Each(t, devices(), func(t *testing.T, d *actors.Device) {
		count := *seeds
		if d.Info().ID == "go" {
			count += 12
		}
		for seed := range count {
			for _, n := range []int{0, 1, 67, 1031} {
				checkRandom(t, d, seed, n, 4)
			}
		}
	})
}

func TestFunctionsOfTwoPackagesAndLargeValuesFuse(t *testing.T) {
	const n = 33
	x, ints := numbers(rand.New(rand.NewPCG(1, 2)), n), make([]int32, n)
	for i := range x {
		x[i], ints[i] = float32(i)/8, int32(i)
	}
	y, gaps := make([]float32, n), make([]int32, n)
	b := pipeline.New("mixed")
	squares, first, second := pipeline.NewArray[float32](b, "squares", n), pipeline.NewArray[wide](b, "first", n), pipeline.NewArray[wide](b, "second", n)
	b.Stage("ours", pipeline.Map(squares, SquareFunc, memory.Host(x)))
	b.Stage("theirs", pipeline.Map(memory.Host(y), foreign.SquareFunc, squares))
	b.Stage("widen", pipeline.Map(first, widenFunc, memory.Host(ints)))
	b.Stage("bump", pipeline.Map(second, bumpFunc, first))
	b.Stage("gap", pipeline.Map2(memory.Host(gaps), gapFunc, second, first))
	p := must(b.Build())
	const plan = `pipeline mixed: arrays take at most 0 bytes
1. ours+theirs: fused Square+Square; reads ours.x; writes theirs.dst
1. widen+bump+gap: fused widen+bump+gap; reads widen.x; writes gap.dst
`
	if got := p.Explain(); got != plan {
		t.Errorf("the plan is\n%s", got)
	}
	testdevice.Each(t, devices(), func(t *testing.T, d *actors.Device) {
		clear(y)
		clear(gaps)
		ok(t, d.Run(t.Context(), p))
		for i := range n {
			if want := foreign.Square(Square(x[i])); y[i] != want || gaps[i] != 1001 {
				t.Fatalf("element %d is %v and %d, want %v and 1001", i, y[i], gaps[i], want)
			}
		}
	})
}
