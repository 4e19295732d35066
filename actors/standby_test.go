package actors

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/gpu/cpu"
	"github.com/granary/granary/internal/device"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

// renamed is device go in the guise of another.
type renamed struct {
	name     string
	features gpu.Feature
	memory   int64
}

func (r renamed) Name() string { return r.name }

func (r renamed) info() gpu.Info {
	return gpu.Info{ID: r.name + ":0", Backend: r.name, Features: r.features, Memory: r.memory}
}

func (r renamed) Devices(context.Context) ([]gpu.Info, error) { return []gpu.Info{r.info()}, nil }

func (r renamed) Open(ctx context.Context, _ string, opts gpu.Options) (gpu.Driver, error) {
	driver, err := cpu.Go().Open(ctx, "go", opts)
	return renamedDriver{driver, r.info()}, err
}

type renamedDriver struct {
	gpu.Driver
	info gpu.Info
}

func (d renamedDriver) Info() gpu.Info { return d.info }

func TestOpenTakesTheBestDeviceThatMeetsTheNeeds(t *testing.T) {
	unsound := &faulty{Backend: renamed{"unsound", gpu.Accelerator, 0}}
	unsound.on("open", func() error { panic("no firmware") })
	all := []gpu.Backend{cpu.Go(), renamed{"host", gpu.Exact, 0}, unsound, renamed{"small", gpu.Accelerator, 10}, renamed{"big", gpu.Accelerator | gpu.Float64, 20}}
	for _, c := range []struct {
		name   string
		needs  gpu.Feature
		memory int64
		want   string
	}{
		{"auto", 0, 0, "small:0"}, {"auto", gpu.Float64, 0, "big:0"}, {"auto", 0, 11, "big:0"},
		{"auto", gpu.Exact, 0, "host:0"}, {"auto", gpu.Atomics64, 0, "go"}, {"host", 0, 0, "host:0"},
		{"small", gpu.Accelerator | gpu.Float64, 0, "small:0 lacks float64"},
		{"small:0", 0, 11, "has 10 bytes of memory, and 11 are needed"}, {"small:1", 0, 0, "there is small:0"},
		{"auto", gpu.Exact | gpu.Accelerator, 0, "host:0 lacks accelerator"},
	} {
		opts := brisk
		opts.Needs, opts.NeedsMemory = c.needs, c.memory
		if d, err := open(t.Context(), all, c.name, opts); err != nil {
			wantError(t, err, ErrNoDevice, c.want)
		} else if closeAtEnd(t, d); d.Info().ID != c.want {
			t.Errorf("%+v gave %s", c, d.Info().ID)
		}
	}
}

func TestRegisterRefusesBadNames(t *testing.T) {
	for _, b := range []gpu.Backend{nil, renamed{}, renamed{name: "auto"}, renamed{name: "cpu"}, renamed{name: "a:b"}} {
		if Register(b) == nil {
			t.Errorf("%+v was accepted", b)
		}
	}
}

func TestHostWorkMovesAndTakesEffectOnce(t *testing.T) {
	second := &faulty{Backend: renamed{name: "b"}}
	d := must(open(t.Context(), []gpu.Backend{renamed{name: "a"}, second, renamed{name: "c"}}, "auto", brisk))
	closeAtEnd(t, d)
	v := []int64{10, 0, 0}
	mustRun(t, d, nothing)
	if second.drivers.Load() != 0 {
		t.Error("a standby is open before it is needed")
	}
	d.Inject(Injection{})
	second.once("launch", func() error {
		v[0], v[2] = -1, -1 // half a result
		return broken()
	})
	mustRun(t, d, shiftMsg{Over: kernels.Range(1), From: memory.Host(v), To: memory.Host(v[1:])})
	if !slices.Equal(v, []int64{10, 11, 0}) || d.Stats().Moved != 2 {
		t.Errorf("got %v, with %+v", v, d.Stats())
	}

	awaitState(t, d, Ready)
	b := must(memory.From(t.Context(), d, []int{1}))
	wantError(t, d.Run(t.Context(), doubleMsg[int]{Over: kernels.Range(2), V: memory.Host([]int{1})}), kernels.ErrFault, "")
	d.Inject(Injection{})
	wantError(t, d.Run(t.Context(), doubleMsg[int]{Over: kernels.Range(1), V: b}), gpu.ErrDeviceLost, "injected")
	if moved := d.Stats().Moved; moved != 2 {
		t.Errorf("a fault or a buffer moved: %d", moved)
	}
}

func TestWorkInPlaceMovesOnlyIfItsInputIsIntact(t *testing.T) {
	openDevice(t, "cpu", brisk)
	for name, launch := range map[string]func(v []int64) kernels.Message{
		"read and written": func(v []int64) kernels.Message { return doubleMsg[int64]{Over: kernels.Range(2), V: memory.Host(v)} },
		"one slice twice": func(v []int64) kernels.Message {
			return shiftMsg{Over: kernels.Range(2), From: memory.Host(v), To: memory.Host(v)}
		},
	} {
		d, v := must(open(t.Context(), []gpu.Backend{cpu.Compiled(), cpu.Go()}, "auto", brisk)), []int64{1, 1}
		closeAtEnd(t, d)
		d.Inject(Injection{})
		wantError(t, d.Run(t.Context(), launch(v)), gpu.ErrDeviceLost, "injected")
		if d.Stats().Moved != 0 {
			t.Errorf("%s: it ran again: %+v", name, d.Stats())
		}
	}
	d, to := must(open(t.Context(), []gpu.Backend{cpu.Compiled(), cpu.Go()}, "auto", brisk)), []int64{0}
	closeAtEnd(t, d)
	d.Inject(Injection{})
	if mustRun(t, d, shiftMsg{Over: kernels.Range(1), From: memory.Host([]int64{1}), To: memory.Host(to)}); to[0] != 2 || d.Stats().Moved != 1 {
		t.Errorf("got %v, with %+v", to, d.Stats())
	}
}

func TestWorkWithNowhereToGoFailsWithItsInputIntact(t *testing.T) {
	second := &faulty{Backend: renamed{name: "b"}}
	second.on("open", broken)
	d, v := must(open(t.Context(), []gpu.Backend{renamed{name: "a"}, second}, "auto", brisk)), []int{1}
	closeAtEnd(t, d)
	d.Inject(Injection{})
	m := doubleMsg[int]{Over: kernels.Range(1), V: memory.Host(v)}
	wantError(t, d.Run(t.Context(), m), gpu.ErrDeviceLost, "no other device could take over")
	if mustRun(t, d, m); v[0] != 2 {
		t.Errorf("got %v", v)
	}
}

func TestAStartedLaunchHoldsItsBuffersButNoRestart(t *testing.T) {
	d, other := openDevice(t, "go", brisk), openDevice(t, "go", brisk)
	flag, y := make([]int32, 1), []float32{1}
	gate := other.Start(t.Context(), spinMsg{Over: kernels.Range(1), Started: memory.Host([]int32{0}), Flag: memory.Host(flag)})
	x := must(memory.From(t.Context(), d, []float32{3}))
	m := saxpyMsg{Over: kernels.Range(1), A: 2, X: x, Y: memory.Host(y)}
	stuck := d.Start(t.Context(), m, gate)
	d.Inject(Injection{Delay: 10 * time.Millisecond})
	l := d.Start(t.Context(), m, d.Start(t.Context(), nothing))
	if err := errors.Join(x.Free(), l.Wait(t.Context())); err != nil || y[0] != 7 || l.Elapsed() <= 0 || stuck.Elapsed() != 0 {
		t.Errorf("got %v and %v in %v", y, err, l.Elapsed())
	}
	wantError(t, d.Start(t.Context(), m).Wait(t.Context()), memory.ErrFreed, "kernel saxpy: argument x")
	wantError(t, d.Start(t.Context(), nil).Wait(t.Context()), kernels.ErrMessage, "nil")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	wantError(t, stuck.Wait(ended), context.Canceled, "")

	d.Inject(Injection{})
	wantError(t, d.Run(t.Context(), nothing), gpu.ErrDeviceLost, "")
	wantError(t, stuck.Wait(t.Context()), gpu.ErrDeviceLost, "injected")
	mustRun(t, d, nothing)
	gate.Cancel()
	wantError(t, gate.Wait(t.Context()), context.Canceled, "")
}

func TestStartedLaunchesAreBounded(t *testing.T) {
	d := openDevice(t, "go", brisk)
	d.Inject(Injection{Delay: time.Hour})
	gate := d.Start(t.Context(), nothing)
	var last *Launch
	for range device.MaxStarted - 1 {
		last = d.Start(t.Context(), nothing, gate)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	wantError(t, d.Start(ctx, nothing).Wait(t.Context()), context.DeadlineExceeded, "waiting among 4096")
	gate.Cancel()
	wantError(t, last.Wait(t.Context()), context.Canceled, "an earlier launch failed")
}
