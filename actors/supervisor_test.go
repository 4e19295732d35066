package actors

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/gpu/cpu"
	"github.com/granary/granary/internal/device"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

// faulty is device go, with a hook that runs before each kind of driver call.
type faulty struct {
	gpu.Backend
	hooks            sync.Map // name of the call to func() error
	drivers, modules atomic.Int64
}

func (f *faulty) on(call string, hook func() error) { f.hooks.Store(call, hook) }

func (f *faulty) once(call string, hook func() error) {
	f.on(call, func() error {
		f.hooks.Delete(call)
		return hook()
	})
}

func (f *faulty) hook(call string) error {
	if hook, ok := f.hooks.Load(call); ok {
		return hook.(func() error)()
	}
	return nil
}

func (f *faulty) Open(ctx context.Context, id string, opts gpu.Options) (gpu.Driver, error) {
	if err := f.hook("open"); err != nil {
		return nil, err
	}
	f.drivers.Add(1)
	return faultyDriver{must(f.Backend.Open(ctx, id, opts)), f}, nil
}

type faultyDriver struct {
	gpu.Driver
	f *faulty
}

func (d faultyDriver) Alloc(size int, kind gpu.Kind) (gpu.Memory, error) {
	if err := d.f.hook("alloc"); err != nil {
		return nil, err
	}
	return d.Driver.Alloc(size, kind)
}

func (d faultyDriver) Load(ctx context.Context, code gpu.Code) (gpu.Module, error) {
	if err := d.f.hook("load"); err != nil {
		return nil, err
	}
	d.f.modules.Add(1)
	return faultyModule{must(d.Driver.Load(ctx, code)), d.f}, nil
}

func (d faultyDriver) Close() error {
	d.f.drivers.Add(-1)
	return d.Driver.Close()
}

type faultyModule struct {
	gpu.Module
	f *faulty
}

func (m faultyModule) Launch(ctx context.Context, l *gpu.Launch) error {
	if err := m.f.hook("launch"); err != nil {
		return err
	}
	return m.Module.Launch(ctx, l)
}

func (m faultyModule) Close() error {
	m.f.modules.Add(-1)
	return m.Module.Close()
}

// brisk restarts without a pause to speak of.
var brisk = Options{Logger: slog.New(slog.DiscardHandler), Supervision: Supervision{Backoff: time.Millisecond}}

func openFaulty(t *testing.T) (*Device, *faulty) {
	f := &faulty{Backend: cpu.Go()}
	t.Cleanup(func() {
		if drivers, modules := f.drivers.Load(), f.modules.Load(); drivers != 0 || modules != 0 {
			t.Errorf("%d drivers and %d modules stay open", drivers, modules)
		}
	})
	d := must(open(t.Context(), []gpu.Backend{f}, "go", brisk))
	closeAtEnd(t, d)
	return d, f
}

var nothing = emptyMsg{Over: kernels.Range(1)}

func broken() error { return fmt.Errorf("%w: bus error", gpu.ErrFailed) }

func TestADriverFailureRestartsTheDevice(t *testing.T) {
	for _, c := range []struct {
		call string
		hook func() error
	}{{"launch", broken}, {"load", broken}, {"alloc", broken}, {"launch", func() error { panic("bus error") }}} {
		t.Run(c.call, func(t *testing.T) {
			d, f := openFaulty(t)
			old, bystander := must(memory.From(t.Context(), d, []int{7})), startSpinner(t.Context(), t, d)
			f.once(c.call, c.hook)
			_, err := memory.New[int](t.Context(), d, 1)
			if err == nil {
				err = d.Run(t.Context(), nothing)
			}
			wantError(t, err, gpu.ErrDeviceLost, "bus error")
			wantError(t, <-bystander.done, gpu.ErrDeviceLost, "bus error")

			mustRun(t, d, nothing)
			wantError(t, old.Read(t.Context(), make([]int, 1)), memory.ErrDeviceLost, "generation 1 of go")
			wantError(t, d.Run(t.Context(), doubleMsg[int]{Over: kernels.Range(1), V: old}), memory.ErrDeviceLost, "argument v")
			if d.State() != Ready || d.Stats().Generation != 2 || f.drivers.Load() != 1 {
				t.Errorf("the device is %s with %d drivers: %+v", d.State(), f.drivers.Load(), d.Stats())
			}
		})
	}
}

func TestLaunchesWaitForARestart(t *testing.T) {
	d, f := openFaulty(t)
	gate := make(chan struct{})
	f.once("open", func() error {
		<-gate
		return errors.New("not yet")
	})
	f.once("launch", broken)
	wantError(t, d.Run(t.Context(), nothing), gpu.ErrFailed, "")
	if d.State() == Ready {
		t.Error("the device is ready right after it failed")
	}
	eventually(t, "it restarts", func() bool { return d.State() == Restarting })
	done := make(chan error)
	go func() { done <- d.Run(t.Context(), nothing) }()
	close(gate)
	if err := <-done; err != nil {
		t.Error(err)
	}
}

func TestADeviceIsLost(t *testing.T) {
	for name, arrange := range map[string]func(*faulty){
		"when it keeps failing":   func(f *faulty) { f.on("launch", broken) },
		"when it will not open":   func(f *faulty) { f.on("launch", broken); f.on("open", broken) },
		"when its driver says so": func(f *faulty) { f.once("launch", func() error { return gpu.ErrDeviceLost }) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d, f := openFaulty(t)
			arrange(f)
			for range device.MaxRestarts + 1 {
				wantError(t, d.Run(t.Context(), nothing), gpu.ErrDeviceLost, "")
			}
			_, err := memory.New[int](t.Context(), d, 1)
			wantError(t, err, gpu.ErrDeviceLost, "cannot be restarted")
			if d.State() != Lost {
				t.Errorf("the state is %s", d.State())
			}
		})
	}
}

func TestCloseDuringARestart(t *testing.T) {
	d, f := openFaulty(t)
	opening := make(chan struct{})
	f.once("open", func() error {
		close(opening)
		eventually(t, "it is closed", func() bool { return d.State() == Closed })
		return nil
	})
	f.once("launch", broken)
	wantError(t, d.Run(t.Context(), nothing), gpu.ErrFailed, "")
	<-opening
}

func TestAKernelIsLoadedOnceAndOffTheMailbox(t *testing.T) {
	d, f := openFaulty(t)
	loading, gate := make(chan struct{}), make(chan struct{})
	f.once("load", func() error {
		close(loading)
		<-gate
		return nil
	})
	impatient, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- d.Run(impatient, nothing) }()
	<-loading
	for range 8 {
		go func() { done <- d.Run(t.Context(), nothing) }()
	}
	mustRun(t, d, doubleMsg[int]{Over: kernels.Range(1), V: memory.Host([]int{1})})
	cancel()
	wantError(t, <-done, context.Canceled, "waiting for the compiler")
	close(gate)
	for range 8 {
		if err := <-done; err != nil {
			t.Error(err)
		}
	}
	if loads := d.Stats().Loads; loads != 2 {
		t.Errorf("two kernels took %d loads", loads)
	}
}

func TestAFailedLoadRestartsNothingAndIsTriedAgain(t *testing.T) {
	d, f := openFaulty(t)
	full := errors.New("disk full")
	f.once("load", func() error { return full })
	wantError(t, d.Run(t.Context(), nothing), full, "kernel empty")
	mustRun(t, d, nothing)
	if g := d.Stats().Generation; g != 1 {
		t.Errorf("generation %d", g)
	}
}

func TestIdleModulesAreUnloaded(t *testing.T) {
	defer func(n int) { device.MaxModules = n }(device.MaxModules)
	device.MaxModules = 2
	d, f := openFaulty(t)
	s := startSpinner(t.Context(), t, d)
	for range 2 {
		mustRun(t, d, nothing)
		mustRun(t, d, doubleMsg[int]{Over: kernels.Range(1), V: memory.Host([]int{1})})
	}
	if err := s.release(); err != nil || f.modules.Load() != 2 || d.Stats().Loads != 5 {
		t.Errorf("the running kernel gave %v, with %d modules after %d loads", err, f.modules.Load(), d.Stats().Loads)
	}
}

func TestFailuresAmidManyCallers(t *testing.T) {
	d, f := openFaulty(t)
	var launches atomic.Int64
	f.on("launch", func() error {
		if n := launches.Add(1); n%100 == 0 && n <= 400 {
			return broken()
		}
		return nil
	})
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for launches.Load() < 500 && !t.Failed() {
				got := []int{21}
				b, err := memory.From(t.Context(), d, got)
				if err == nil {
					err = errors.Join(d.Run(t.Context(), doubleMsg[int]{Over: kernels.Range(1), V: b}), b.Read(t.Context(), got), b.Free())
				}
				if err == nil && got[0] != 42 || err != nil && (!errors.Is(err, gpu.ErrDeviceLost) || d.State() == Lost) {
					t.Errorf("got %v and %v", got, err)
				}
			}
		})
	}
	callers.Wait()
}

func TestOnlyAutoFallsBack(t *testing.T) {
	defer func(all []gpu.Backend) { backends = all }(backends)
	backends = []gpu.Backend{cpu.Compiled(), cpu.Go()} // whatever GPUs this machine has
	t.Setenv("CC", "")
	t.Setenv("PATH", t.TempDir())
	var log bytes.Buffer
	d := openDevice(t, "auto", Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	devices, missing := Discover(t.Context())
	if d.Info().ID != "go" || len(devices) != 1 || len(missing) != 1 || missing[0].Backend != "cpu" {
		t.Fatalf("opened %v of %v, with %v missing", d.Info(), devices, missing)
	}
	for _, text := range []string{log.String(), d.Info().Note, devices[0].Note} {
		if !strings.Contains(text, "slower") || !strings.Contains(text, "install gcc or clang") {
			t.Errorf("no cost or no remedy in %q", text)
		}
	}
	for name, text := range map[string]string{"cpu": "no C compiler", "tpu": "use one of auto, ", "go:1": `"go:1"`} {
		_, err := Open(t.Context(), name, Options{})
		wantError(t, err, ErrNoDevice, text)
	}
}

func TestBadOptions(t *testing.T) {
	for _, opts := range []Options{{Threads: -1}, {Threads: 1 << 20}, {MemoryLimit: -1}, {MaxLaunches: -1}} {
		if _, err := Open(t.Context(), "go", opts); err == nil {
			t.Errorf("%+v was accepted", opts)
		}
	}
}
