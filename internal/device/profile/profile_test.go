package profile

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/interp"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/kernels"
)

// A scripted device interprets the kernel K, and makes up its times.
type scripted struct {
	time func(lanes int) time.Duration
	runs int
}

func (*scripted) Info() gpu.Info {
	return gpu.Info{ID: "cpu", Backend: "cpu", Units: 4, Features: gpu.Compiles, Dialect: gpu.C}
}

func (d *scripted) Run(ctx context.Context, m kernels.Message) error {
	tuned := m.(program.Tuned)
	raw := tuned.Message.(program.Raw)
	if raw.Kernel.Name != "K" {
		*tuned.Elapsed = time.Duration(raw.Over.Len()) // the stream kernel: a nanosecond an item
		return nil
	}
	d.runs++
	*tuned.Elapsed = d.time(tuned.Lanes)
	*tuned.Busy = 3 * *tuned.Elapsed
	_, err := raw.Interpret(ctx, interp.Options{})
	return err
}

func launchOf(t *testing.T, body string) program.Raw {
	t.Helper()
	t.Setenv("GRANARY_CACHE_DIR", t.TempDir())
	text := "package p; import \"" + source.KernelsPath + "\"\n//granary:kernel\nfunc K(t kernels.Thread, x, y []int32) { i := t.X(); " + body + " }"
	bundle, err := source.Open(source.Package{Path: "p", Files: []source.File{{Name: "k.go", Text: text}}}, source.Library).Bundle("K")
	if err != nil {
		t.Fatal(err)
	}
	k, err := compiler.Compile(bundle)
	if err != nil {
		t.Fatal(err)
	}
	return program.Raw{Kernel: k, Over: kernels.Range(100), Args: [][]byte{pool.Bytes(make([]int32, 1000)), pool.Bytes(make([]int32, 1000))}}
}

func TestReport(t *testing.T) {
	device := new(scripted)
	device.time = func(int) time.Duration { return time.Duration(device.runs-1) * 10 }
	r, err := Run(t.Context(), device, launchOf(t, `if y[i] != 0 { panic("not restored") }; y[i] = x[i] + 1`), Options{Runs: 200})
	if err != nil {
		t.Fatal(err)
	}
	if got := [...]time.Duration{r.Min, r.Median, r.P90, r.P99, r.Max}; got != [...]time.Duration{10, 1000, 1800, 1980, 2000} || r.Runs != 200 {
		t.Errorf("%d runs gave %v", r.Runs, got)
	}
	var text strings.Builder
	if err := r.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	// Of the slices' 8,000 bytes a tenth is touched. The stream has 100 items that move 12 bytes each.
	for _, want := range []string{"800 B read, 400 B written", "1.2 GB/s, 10% of the 12 GB/s", "3.00 of 4 threads busy", "likely compute"} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("no %q in:\n%s", want, &text)
		}
	}
}

func TestDiagnosis(t *testing.T) {
	for want, r := range map[Bottleneck]Report{
		Launch:      {Median: 300, Empty: 200, Bandwidth: 9, Ceiling: 10},
		Memory:      {Median: time.Second, Bandwidth: 9, Ceiling: 10, Occupancy: 0.5, Threads: 2},
		Parallelism: {Median: time.Second, Bandwidth: 1, Ceiling: 10, Occupancy: 0.5, Threads: 2},
		Compute:     {Median: time.Second, Threads: 2},
	} {
		if got, _ := r.diagnose(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestEveryMixHasAStreamKernel(t *testing.T) {
	for _, like := range []interp.Traffic{{}, {OnlyRead: 1}, {OnlyWritten: 1}, {Updated: 1}, {OnlyRead: 1, OnlyWritten: 1, Updated: 1}} {
		k, err := streamKernel(like)
		if err != nil {
			t.Fatal(err)
		}
		for _, p := range k.Params {
			if p.Read != (p.Name[0] != 'w') || p.Written != (p.Name[0] != 'r') {
				t.Errorf("for %v the compiler dropped an access to %s", like, p.Name)
			}
		}
	}
}

func TestTuning(t *testing.T) {
	launch := launchOf(t, "for range x[i] { y[i]++ }")
	_, untuned, _ := program.Prepare(launch.Kernel, new(scripted).Info(), 0)
	for _, c := range []struct {
		atFour time.Duration
		want   int
	}{{500, 4}, {990, untuned.Lanes}} {
		device := &scripted{time: func(lanes int) time.Duration { return map[bool]time.Duration{true: c.atFour, false: 1000}[lanes == 4] }}
		if r, err := Run(t.Context(), device, launch, Options{Runs: 1, Tune: true}); err != nil || r.Tuning.Lanes != c.want || r.Lanes != c.want {
			t.Errorf("got %+v, %v; want %d lanes", r, err, c.want)
		}
	}
	device := new(scripted)
	if got, err := Tune(t.Context(), device, launchOf(t, "y[i] = int32(t.Local())")); err != nil || got.Skipped == "" || device.runs > 0 {
		t.Errorf("a kernel with groups gave %+v, %v", got, err)
	}
}
