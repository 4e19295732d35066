package pipeline_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/testing/testdevice"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/pipeline"
	"github.com/granary/granary/kernels/pipeline/internal/foreign"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
)

func ok(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, target error, text string) {
	t.Helper()
	if !errors.Is(err, target) || !strings.Contains(fmt.Sprint(err), text) {
		t.Errorf("got %v, want %q with %q", err, target, text)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never happened that", what)
		}
	}
}

func buffer[T any](t *testing.T, d *actors.Device, values []T, options ...memory.Option) *memory.Buffer[T] {
	b := must(memory.From(t.Context(), d, values, options...))
	t.Cleanup(func() { ok(t, b.Free()) })
	return b
}

func contents[T any](t *testing.T, b *memory.Buffer[T]) []T {
	values := make([]T, b.Len())
	ok(t, b.Read(t.Context(), values))
	return values
}

func increment(dst, x memory.Slice[int32]) kernels.Message {
	return pipeline.Map2(dst, plusFunc[int32](), x, pipeline.Const[int32](1))
}

func TestLoopsBranchesAndNestedPipelines(t *testing.T) {
	inner := pipeline.New("inner")
	v := pipeline.NewParam[int32](inner, "v", 40)
	inner.Stage("increment", increment(v, v))

	b := pipeline.New("outer")
	bound, result := pipeline.NewParam[int32](b, "bound", 1), pipeline.NewParam[int32](b, "result", 1)
	x, total := pipeline.NewArray[int32](b, "x", 40), pipeline.NewArray[int32](b, "total", 1)
	done, large := pipeline.NewArray[bool](b, "done", 1), pipeline.NewArray[bool](b, "large", 1)
	// It comes before the stage that it waits for.
	b.If("branch", large,
		func() { b.Stage("mark", std.Fill(result, -1)) },
		func() { b.Stage("report", increment(result, total)) })
	b.Until("loop", done, 5, func() {
		b.Stage("step", must(inner.Build()).With(v.Is(x)))
		b.Stage("tally", tallyMsg{Over: kernels.Range(40), Total: total, X: x})
		b.Stage("test", pipeline.Map2(done, atLeastFunc, total, bound))
	})
	b.Stage("judge", pipeline.Map2(large, atLeastFunc, total, pipeline.Const[int32](400)))
	p := must(b.Build())
	testdevice.Each(t, devices(), func(t *testing.T, d *actors.Device) {
		got := []int32{0}
		run := func(n int32) error {
			return d.Run(t.Context(), p.With(bound.Is(memory.Host([]int32{n})), result.Is(memory.Host(got))))
		}
		for n, want := range map[int32]int32{0: 41, 41: 121, 240: 241, 241: -1, 600: -1} {
			if ok(t, run(n)); got[0] != want {
				t.Errorf("up to %d gave %d, want %d, in\n%s", n, got[0], want, p.Explain())
			}
		}
		wantError(t, run(601), pipeline.ErrUnfinished, "pipeline outer: stage loop: ")
	})
}

func TestAFaultNamesItsStageAndLineAndStopsWhatFollows(t *testing.T) {
	lineOf := func(f any) int {
		fn := runtime.FuncForPC(reflect.ValueOf(f).Pointer())
		_, line := fn.FileLine(fn.Entry())
		return line
	}
	testdevice.Each(t, devices(), func(t *testing.T, d *actors.Device) {
		x, out, total := buffer(t, d, []int32{3, 3, 3}), buffer(t, d, make([]float32, 3)), buffer(t, d, []int32{0})
		b := pipeline.New("risky")
		indexes, steps := pipeline.NewArray[int32](b, "indexes", 3), pipeline.NewArray[float32](b, "steps", 3)
		b.Stage("divide", pipeline.Map2(indexes, quotientFunc, pipeline.Const[int32](6), x))
		b.Stage("look up", pipeline.Map(steps, foreign.StepFunc, indexes))
		b.Stage("reverse", reverseMsg{Over: kernels.Range(3), Dst: out, X: steps})
		b.Stage("tally", tallyMsg{Over: kernels.Range(3), Total: total, X: x})
		b.Stage("spoil", std.Fill(x, 3))
		p := must(b.Build())
		for range 4 { // the later runs are replays
			ok(t, x.Write(t.Context(), []int32{3, 3, 3}), d.Run(t.Context(), p), out.Fill(t.Context(), 7))
			for divisor, want := range map[int32]kernels.Fault{
				0: {Kernel: "quotient", File: "kernels_test.go", Line: lineOf(quotient), Kind: kernels.FaultDivide},
				1: {Kernel: "Step", File: "foreign.go", Line: lineOf(foreign.Step), Kind: kernels.FaultIndex, Index: 6, Length: 4},
			} {
				ok(t, x.Write(t.Context(), []int32{3, divisor, 3}))
				err := d.Run(t.Context(), p)
				wantError(t, err, kernels.ErrFault, "pipeline risky: stage ")
				if got, is := errors.AsType[*kernels.Fault](err); is {
					if want.Item, want.Reason = [3]int{1}, got.Reason; *got != want {
						t.Errorf("got %#v, want %#v", *got, want)
					}
				}
				if got := contents(t, out); !slices.Equal(got, []float32{7, 7, 7}) {
					t.Errorf("a stage after the fault wrote %v", got)
				}
			}
		}
	})
}

func TestArraysShareMemory(t *testing.T) {
	const n = 1 << 12
	b := pipeline.New("chain")
	x := pipeline.NewParam[float32](b, "x", n)
	last := x.Array
	for i := range 19 {
		next := pipeline.NewArray[float32](b, fmt.Sprint("a", i), n)
		b.Stage(fmt.Sprint("s", i), reverseMsg{Over: kernels.Range(n), Dst: next, X: last})
		last = next
	}
	b.Stage("back", reverseMsg{Over: kernels.Range(n), Dst: x, X: last})
	p := must(b.Build())
	if plan := p.Explain(); !strings.Contains(plan, fmt.Sprintf("at most %d bytes", 8*n)) || strings.Contains(plan, "zeroed") {
		t.Errorf("the plan is\n%s", plan)
	}
	testdevice.Each(t, devices(), func(t *testing.T, d *actors.Device) {
		values := make([]float32, n)
		values[1] = 5
		ok(t, d.Run(t.Context(), p.With(x.Is(memory.Host(values)))))
		if peak := d.Stats().Memory.Peak; peak > 3*4*n || values[1] != 5 {
			t.Errorf("it took %d bytes, and gave %v", peak, values[:3])
		}
	})
}

func TestIndependentStagesRunTogetherAndStop(t *testing.T) {
	testdevice.Each(t, devices(), func(t *testing.T, d *actors.Device) {
		b := pipeline.New("endless")
		for _, name := range []string{"first", "second"} {
			// A device that cannot stop inside a loop stops between work-items.
			endless := awaitMsg{Over: kernels.Range(1<<30, 1<<20), Flag: buffer(t, d, []int32{1})}
			if d.Info().Features.Has(gpu.Compiles | gpu.MappedMemory) {
				endless = awaitMsg{Over: kernels.Range(1), Flag: buffer(t, d, []int32{0})}
			}
			b.Stage(name, endless)
		}
		p, running := must(b.Build()), int64(2)
		if b := d.Info().Backend; b == "cuda" || b == "hip" || d.Info().Units == 1 {
			running = 1 // one sequence, or no room for two
		}
		for range 4 {
			l := d.Start(t.Context(), p)
			eventually(t, "the stages run", func() bool { return d.Stats().Running == running })
			time.Sleep(5 * time.Millisecond) // either way it must stop, but mostly it is then in its loop
			l.Cancel()
			wantError(t, l.Wait(t.Context()), context.Canceled, "pipeline endless: stage ")
		}
	})
}

func TestAPipelineFailsWithItsDevice(t *testing.T) {
	testdevice.Each(t, devices(), func(t *testing.T, d *actors.Device) {
		b, x := pipeline.New("twice"), []int32{0}
		between := pipeline.NewArray[int32](b, "between", 1)
		b.Stage("first", increment(between, memory.Host([]int32{5})))
		b.Stage("second", increment(memory.Host(x), between))
		p := must(b.Build()).Unfused()
		d.Inject(actors.Injection{Skip: 1})
		wantError(t, d.Run(t.Context(), p), gpu.ErrDeviceLost, "stage second")
		if ok(t, d.Run(t.Context(), p)); x[0] != 7 {
			t.Errorf("after the restart it gave %d", x[0])
		}
	})
}

func TestAParamThatNoStageUsesKeepsItsContents(t *testing.T) {
	inner := pipeline.New("inner")
	unused := pipeline.NewParam[int32](inner, "unused", 1)
	b, x := pipeline.New("outer"), []int32{5}
	b.Stage("nothing", must(inner.Build()).With(unused.Is(memory.Host(x))))
	b.Stage("increment", increment(memory.Host(x), memory.Host(x)))
	d := testdevice.Open(t, cmp.Or(*deviceName, testdevice.StandIn), actors.Options{})
	if ok(t, d.Run(t.Context(), must(b.Build()))); x[0] != 6 {
		t.Errorf("got %d", x[0])
	}
}
