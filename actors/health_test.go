package actors

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/gpu/cpu"
	"github.com/granary/granary/internal/device"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

func supervised(s Supervision) Options {
	opts := brisk
	opts.Supervision, opts.Supervision.Backoff = s, time.Millisecond
	return opts
}

func awaitState(t *testing.T, d *Device, want State) Health {
	t.Helper()
	for {
		h := d.Health()
		if h.State == want {
			return h
		}
		select {
		case <-h.Changed:
		case <-time.After(time.Minute):
			t.Fatalf("the device stays %s, want %s", h.State, want)
		}
	}
}

func TestASelfTestThatHangsRestartsAnIdleDeviceOnly(t *testing.T) {
	t.Parallel()
	d := openDevice(t, "go", supervised(Supervision{SelfTestEvery: time.Millisecond, Timeout: time.Second}))
	s := startSpinner(t.Context(), t, d)
	d.Inject(Injection{On: OnSelfTest, Delay: 1300 * time.Millisecond})
	passed := d.Stats().SelfTests + 1 // one may have begun before the injection
	eventually(t, "the slow test ends", func() bool { return d.Stats().SelfTests > passed || d.Stats().Failures > 0 })
	if err := s.release(); err != nil {
		t.Fatalf("a self-test that waited behind a launch ended it: %v", err)
	}
	old := must(memory.New[int](t.Context(), d, 1))
	d.Inject(Injection{On: OnSelfTest, Delay: time.Hour})
	eventually(t, "it restarts", func() bool { return d.Stats().Generation == 2 })
	wantError(t, old.Fill(t.Context(), 1), gpu.ErrDeviceLost, "self-test: no answer in 1s")
}

func TestASlowCompilerIsNoFailureOfTheDevice(t *testing.T) {
	t.Parallel()
	f := &faulty{Backend: cpu.Go()}
	f.once("load", func() error {
		time.Sleep(1300 * time.Millisecond)
		return nil
	})
	d := must(open(t.Context(), []gpu.Backend{f}, "go", supervised(Supervision{SelfTestEvery: time.Millisecond, Timeout: time.Second})))
	closeAtEnd(t, d)
	eventually(t, "a self-test passes", func() bool { return d.Stats().SelfTests > 0 })
	if s := d.Stats(); s.Failures != 0 {
		t.Errorf("stats: %+v", s)
	}
}

func TestSelfTestsLeaveUsersCountsAloneAndTrimIdleMemory(t *testing.T) {
	opts := supervised(Supervision{SelfTestEvery: time.Millisecond})
	opts.MemoryLimit = 1024
	d := openDevice(t, "go", opts)
	full := must(memory.New[byte](t.Context(), d, 1024))
	eventually(t, "a full device is tested", func() bool { return d.Stats().SelfTests > 2 })
	if s := d.Stats(); s.Launches != 0 || s.Loads != 0 || s.Memory.Misses != 1 || full.Free() != nil {
		t.Errorf("stats: %+v", s)
	}
	eventually(t, "the cache is trimmed", func() bool { return d.Stats().Memory.Cached == 0 })
}

func TestADeviceThatFailsItsTestAfterARestartIsNeverReady(t *testing.T) {
	d := openDevice(t, "go", brisk)
	d.Inject(Injection{On: OnSelfTest, Times: -1})
	d.Inject(Injection{})
	wantError(t, d.Run(t.Context(), nothing), gpu.ErrDeviceLost, "injected")
	wantError(t, awaitState(t, d, Lost).Err, gpu.ErrDeviceLost, "self-test")
	if s := d.Stats(); s.Generation != 1 || s.Failures != device.MaxRestarts+1 {
		t.Errorf("stats: %+v", s)
	}
}

func TestADriverThatHangsInOpenIsLostAndClosedLater(t *testing.T) {
	f, gate := &faulty{Backend: cpu.Go()}, make(chan struct{})
	d := must(open(t.Context(), []gpu.Backend{f}, "go", supervised(Supervision{Timeout: 50 * time.Millisecond})))
	f.once("open", func() error {
		<-gate
		return nil
	})
	d.Inject(Injection{})
	wantError(t, d.Run(t.Context(), nothing), gpu.ErrDeviceLost, "injected")
	wantError(t, d.Run(t.Context(), nothing), gpu.ErrDeviceLost, "cannot be restarted")
	close(gate)
	if err := d.Close(t.Context()); err != nil || f.drivers.Load() != 0 || d.Stats().Generation != 1 {
		t.Errorf("Close gave %v and left %d drivers: %+v", err, f.drivers.Load(), d.Stats())
	}
}

func TestAPanicInAnAllocationIsTheDriversFailure(t *testing.T) {
	d, f := openFaulty(t)
	f.once("alloc", func() error { panic("bus error") })
	_, err := memory.New[int](t.Context(), d, 1)
	wantError(t, err, gpu.ErrDeviceLost, "bus error")
	mustRun(t, d, nothing)
}

func TestInjectionsCountCalls(t *testing.T) {
	d, full := openDevice(t, "go", brisk), errors.New("full")
	d.Inject(Injection{Skip: 1, Times: 2, Err: full})
	d.Inject(Injection{Times: -1})()
	var got []bool
	for range 4 {
		got = append(got, errors.Is(d.Run(t.Context(), nothing), full))
	}
	if !slices.Equal(got, []bool{false, true, true, false}) || d.Stats().Failures != 0 {
		t.Errorf("struck %v, with %+v", got, d.Stats())
	}
	d.Inject(Injection{Delay: time.Hour})
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	wantError(t, d.Run(ctx, nothing), context.DeadlineExceeded, "")
}

func TestAScopeOwnsItsBuffersAndLeaksAreLogged(t *testing.T) {
	var log bytes.Buffer
	d := openDevice(t, "go", Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	scope := d.Scope()
	mine, theirs := must(memory.New[int](t.Context(), scope, 1)), must(memory.New[int](t.Context(), d.Scope(), 3))
	mustRun(t, d, doubleMsg[int]{Over: kernels.Range(1), V: mine})
	if err := scope.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	wantError(t, mine.Fill(t.Context(), 1), memory.ErrFreed, "")
	_, err := memory.New[int](t.Context(), scope, 1)
	wantError(t, err, ErrClosed, "this scope")
	mustRun(t, d, doubleMsg[int]{Over: kernels.Range(1), V: theirs})
	if buffers := d.Stats().Memory.Buffers; buffers != 1 || d.Close(t.Context()) != nil {
		t.Errorf("%d buffers", buffers)
	}
	if text := log.String(); strings.Count(text, "never freed") != 1 || !strings.Contains(text, "health_test.go:") || !strings.Contains(text, "bytes=24") {
		t.Errorf("logged %q", text)
	}
}

// Every call must end, with a right answer or one of two errors, and nothing may stay open.
func TestCloseAndFailuresAmidAllKindsOfWork(t *testing.T) {
	for round := range 30 {
		first, second := &faulty{Backend: renamed{name: "a", features: gpu.Accelerator}}, &faulty{Backend: renamed{name: "b"}}
		d := must(open(t.Context(), []gpu.Backend{first, second}, "auto", supervised(Supervision{SelfTestEvery: 50 * time.Microsecond})))
		d.Inject(Injection{On: Operation(round % 6), Skip: round / 6, Times: 2})
		var callers sync.WaitGroup
		for caller := range 4 {
			callers.Go(func() {
				for scope := d.Scope(); d.State() != Closed; {
					if got, err := quadruple(t.Context(), scope, caller%2 == 0); err == nil && got != 4 || err != nil && !errors.Is(err, gpu.ErrDeviceLost) && !errors.Is(err, ErrClosed) {
						t.Errorf("got %d and %v", got, err)
					}
				}
			})
		}
		eventually(t, "there has been work", func() bool { return d.Stats().Launches+d.Stats().Moved >= int64(round*3) })
		err := d.Close(t.Context())
		callers.Wait()
		if left := first.drivers.Load() + first.modules.Load() + second.drivers.Load() + second.modules.Load(); err != nil || left != 0 || d.Stats().Memory.InUse != 0 {
			t.Fatalf("Close gave %v, and left %d drivers and modules: %+v", err, left, d.Stats())
		}
	}
}

func quadruple(ctx context.Context, d *Device, onHost bool) (int, error) {
	got := []int{1}
	v := memory.Host(got)
	if !onHost {
		b, err := memory.From(ctx, d, got)
		if err != nil {
			return 0, err
		}
		defer func() { _ = b.Free() }() // it fails only the second time
		v = b
	}
	m := doubleMsg[int]{Over: kernels.Range(1), V: v}
	first := d.Start(ctx, m)
	err := errors.Join(d.Start(ctx, m, first).Wait(ctx), first.Wait(ctx))
	if err == nil {
		err = memory.Copy(ctx, memory.Host(got), v)
	}
	return got[0], err
}
