package pipeline_test

import (
	"fmt"
	"testing"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/internal/testing/testdevice"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/pipeline"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
)

func TestBuildNamesTheStageThatIsWrong(t *testing.T) {
	var b *pipeline.Builder
	var x, y, z, short pipeline.Array[float32]
	square := func(dst, x memory.Slice[float32]) kernels.Message { return pipeline.Map(dst, SquareFunc, x) }
	flag, bad := memory.Host([]bool{true}), kernels.ErrMessage
	for _, c := range []struct {
		declare func()
		target  error
		text    string
	}{
		{func() { b.Stage("s", square(y, short)) }, bad, "stage s: kernel Square: bad launch message: x has 3 elements and dst has 4"},
		{func() { b.Stage("s", std.Add(z, x, short)) }, bad, "stage s: std.Add: "},
		{func() { b.Stage("s", reverseMsg{Over: kernels.Range(4), Dst: short, X: x}) }, bad, "stage s: kernel reverse: bad launch message: dst has 3 elements"},
		{func() { b.Stage("s", reverseMsg{Dst: y, X: x}) }, bad, "stage s: kernel reverse: bad launch message: the range"},
		{func() { b.Stage("s", square(y, pipeline.Broadcast(x))) }, bad, "Broadcast of 4"},
		{func() { b.Stage("s", square(pipeline.Const[float32](1), x)) }, bad, "cannot be written"},
		{func() { b.Stage("s", square(y, nil)) }, bad, "x is not set"},
		{func() { b.Stage("s", pipeline.Map(y, kernels.Func[float32, float32]{}, x)) }, bad, "function of a Map"},
		{func() { b.Stage("s", nil) }, bad, "stage s: "},
		{func() { b.Stage("s", (*pipeline.Pipeline)(nil)) }, bad, "result of Build"},
		{func() { b.Stage("s", square(y, x)) }, bad, "stage s: bad launch message: it reads array x, which no stage writes"},
		{func() { b.Stage("s", square(y, pipeline.NewArray[float32](pipeline.New("other"), "x", 4))) }, bad, "another pipeline"},
		{func() { b.Stage("s", square(x, x)); b.Stage("s", square(x, x)) }, bad, "name of its own"},
		{func() { b.If("s", memory.Host([]bool{true, false}), nil, nil) }, bad, "stage s: bad launch message: its condition"},
		{func() { b.Until("s", flag, 0, nil) }, bad, "its limit is 0"},
		{func() { b.Repeat("s", -1, nil) }, bad, "-1 rounds"},
		{func() { pipeline.NewArray[int](b, "a", -1) }, memory.ErrRange, "array a: "},
		{func() { pipeline.NewParam[string](b, "a", 1) }, memory.ErrElement, "array a: "},
		{func() {
			for i := range pipeline.MaxStages + 5 {
				b.Repeat(fmt.Sprint(i), 1, nil)
			}
		}, bad, "stage 1024: "},
		{func() {
			b.Stage("a", square(y, x))
			b.Stage("b", square(z, y))
			b.If("c", flag, func() { b.Stage("d", square(x, z)) }, nil)
		}, pipeline.ErrCycle, "stage a waits for stage c waits for stage b waits for stage a"},
	} {
		b = pipeline.New("p")
		x, y, z, short = pipeline.NewArray[float32](b, "x", 4), pipeline.NewArray[float32](b, "y", 4), pipeline.NewArray[float32](b, "z", 4), pipeline.NewArray[float32](b, "short", 3)
		c.declare()
		_, err := b.Build()
		wantError(t, err, c.target, c.text)
	}
}

func TestBadArgumentsRunNothing(t *testing.T) {
	d := testdevice.Open(t, "go", actors.Options{})
	b := pipeline.New("p")
	x, y := pipeline.NewParam[int32](b, "x", 2), pipeline.NewParam[int32](b, "y", 2)
	b.Stage("s", increment(y, x))
	p, v := must(b.Build()), []int32{1, 2, 3, 4}
	in, out := x.Is(memory.Host(v[:2])), y.Is(memory.Host(v[2:]))
	for text, m := range map[string]kernels.Message{
		"x is not set":                 p,
		"y is not set":                 p.With(in, y.Is(nil)),
		"y has 4 elements":             p.With(in, y.Is(memory.Host(v))),
		"was given 3 slices":           p.With(in, out, out),
		"x and y share memory":         p.With(in, y.Is(memory.Host(v[1:3]))),
		"x is an array of pipeline p,": increment(memory.Host(v[2:]), x),
	} {
		wantError(t, d.Run(t.Context(), m), kernels.ErrMessage, text)
	}
	if n := d.Stats().Launches; n != 0 {
		t.Errorf("%d kernels ran", n)
	}
}

func TestTheLongestPipelineIsFusedInParts(t *testing.T) {
	d := testdevice.Open(t, "cpu", actors.Options{})
	b, v := pipeline.New("long"), []int32{0, 1}
	for i := range pipeline.MaxStages {
		b.Stage(fmt.Sprint(i), increment(memory.Host(v), memory.Host(v)))
	}
	ok(t, d.Run(t.Context(), must(b.Build())))
	if stats := d.Stats(); v[1] != 1+pipeline.MaxStages || stats.Launches != pipeline.MaxStages/16 || stats.Loads != 1 {
		t.Errorf("got %v, with %+v", v, stats)
	}
}
