package cuda_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/gpu/cuda"
	"github.com/granary/granary/internal/driver/cuda/driver"
	"github.com/granary/granary/internal/testing/standin"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/raw"
	"github.com/granary/granary/memory"
)

func ok(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func openDriver(t *testing.T, id string) gpu.Driver {
	t.Helper()
	d, err := cuda.Backend().Open(t.Context(), id, gpu.Options{})
	ok(t, err)
	t.Cleanup(func() { ok(t, d.Close()) })
	return d
}

func alloc(t *testing.T, d gpu.Driver, size int, kind gpu.Kind) gpu.Memory {
	t.Helper()
	m, err := d.Alloc(size, kind)
	ok(t, err)
	t.Cleanup(func() { ok(t, m.Free()) })
	return m
}

func openDevice(t *testing.T, id string) *actors.Device {
	t.Helper()
	opts := actors.Options{Logger: slog.New(slog.DiscardHandler)}
	opts.Supervision.Backoff = time.Millisecond
	d, err := actors.Open(t.Context(), id, opts)
	ok(t, err)
	t.Cleanup(func() {
		if err := d.Close(context.Background()); err != nil && d.State() != actors.Lost && !errors.Is(err, gpu.ErrDeviceLost) {
			t.Error(err)
		}
	})
	return d
}

func TestCopiesBetweenCards(t *testing.T) {
	for name, settings := range map[string][]standin.Setting{"direct": {standin.TwoCards, standin.PeerAccess}, "staged": {standin.TwoCards}} {
		t.Run(name, func(t *testing.T) {
			machine := standin.Install(t, settings...)
			text := []byte("there and back again")
			first := openDevice(t, "cuda:0")
			here, err := memory.From(t.Context(), first, text)
			ok(t, err)
			for range 2 { // the second card's context is new each time
				second := openDevice(t, "cuda:1")
				there, err := memory.New[byte](t.Context(), second, len(text))
				ok(t, err, memory.Copy(t.Context(), there, here), here.Fill(t.Context(), 0), memory.Copy(t.Context(), here, there))
				got := make([]byte, len(text))
				if ok(t, here.Read(t.Context(), got), there.Free(), second.Close(t.Context())); !bytes.Equal(got, text) {
					t.Errorf("got %q", got)
				}
			}
			if n, want := machine.Count("cuMemcpyPeerAsync"), 4*(len(settings)-1); n != want {
				t.Errorf("%d copies were direct, want %d", n, want)
			}
		})
	}
}

func TestAdviceReachesTheDriver(t *testing.T) {
	machine := standin.Install(t, standin.TwoCards)
	m := alloc(t, openDriver(t, "cuda:1"), 8192, gpu.Unified).(gpu.Advisee)
	for advice, counted := range map[gpu.Advice]string{
		gpu.PrefetchToDevice: "prefetch 1", gpu.PrefetchToHost: "prefetch -1",
		gpu.PreferDevice: "advice 3 1", gpu.PreferHost: "advice 3 -1", gpu.ReadMostly: "advice 1 1",
	} {
		before := machine.Count(counted)
		if ok(t, m.Advise(4096, 4096, advice)); machine.Count(counted) != before+1 {
			t.Errorf("advice %d did not come as %q", advice, counted)
		}
	}
}

func TestMemoryRunsOut(t *testing.T) {
	standin.Install(t, standin.Memory(64<<20))
	d := openDriver(t, "cuda:0")
	unified, err := d.Alloc(40<<20, gpu.Unified)
	ok(t, err)
	// The driver would grant the second, and the first does not show as taken.
	for kind, size := range map[gpu.Kind]int{gpu.Device: 65 << 20, gpu.Unified: 40 << 20} {
		if _, err := d.Alloc(size, kind); !errors.Is(err, gpu.ErrOutOfMemory) {
			t.Errorf("%v memory gave %v", kind, err)
		}
	}
	ok(t, unified.Free())
	alloc(t, d, 40<<20, gpu.Unified)
}

var count = raw.CUDA("count", `extern "C" __global__ void count(int *n) { atomicAdd(n, 1); }`)

func countOn(t *testing.T, d *actors.Device) error {
	n := []int32{0}
	err := d.Run(t.Context(), raw.Launch{Kernel: count, Over: kernels.Range(64), Group: kernels.Range(32), Args: []raw.Arg{raw.InOut(memory.Host(n))}})
	if err == nil && n[0] != 64 {
		t.Errorf("counted %d work-items", n[0])
	}
	return err
}

func TestOnlyTheDriversOwnFailureRestarts(t *testing.T) {
	machine := standin.Install(t)
	d := openDevice(t, "cuda")
	ok(t, countOn(t, d))
	for _, c := range []struct {
		result     driver.Result
		generation int
	}{{701, 1}, {2, 1}, {999, 2}} {
		machine.Fail("cuLaunchKernel", c.result)
		if err := countOn(t, d); err == nil && c.result != 2 { // want of memory may be tried again
			t.Errorf("result %d was not reported", c.result)
		}
		if ok(t, countOn(t, d)); int(d.Stats().Generation) != c.generation {
			t.Errorf("after result %d: %+v", c.result, d.Stats())
		}
	}
}

func TestAPoisonedContextIsLostForGood(t *testing.T) {
	machine := standin.Install(t)
	d := openDevice(t, "cuda")
	b, err := memory.New[int32](t.Context(), d, 4)
	ok(t, err)
	endless := raw.CUDA("endless", `extern "C" __global__ void endless() { for (;;) __nanosleep(100); }`)
	_, err = endless.Compile(t.Context(), d)
	ok(t, err)
	launches := machine.Count("cuLaunchKernel")
	running := d.Start(t.Context(), raw.Launch{Kernel: endless, Over: kernels.Range(1)})
	for machine.Count("cuLaunchKernel") == launches {
		time.Sleep(time.Millisecond)
	}
	machine.Poison(214)
	for what, err := range map[string]error{"the running kernel": running.Wait(t.Context()), "a read": b.Read(t.Context(), make([]int32, 4)), "a launch": countOn(t, d)} {
		if !errors.Is(err, gpu.ErrDeviceLost) {
			t.Errorf("%s gave %v", what, err)
		}
	}
	if _, err := cuda.Backend().Devices(t.Context()); !strings.Contains(fmt.Sprint(err), "ECC_UNCORRECTABLE; CUDA cannot be used again until the process is restarted") {
		t.Errorf("discovery gave %v", err)
	}
	if d.State() != actors.Lost || machine.Count("cuDevicePrimaryCtxRetain") != 1 {
		t.Errorf("the device is %s, and was opened %d times", d.State(), machine.Count("cuDevicePrimaryCtxRetain"))
	}
}

// Each call that takes something fails once. The stand-in objects to what is then left behind.
func TestAFailedCallLeavesNothingBehind(t *testing.T) {
	machine := standin.Install(t)
	for _, call := range strings.Fields(`cuStreamCreate cuEventCreate cuMemAlloc_v2 cuMemHostAlloc cuMemHostGetDevicePointer_v2 cuModuleLoadDataEx
		cuModuleGetFunction cuFuncLoad cuFuncGetParamInfo cuFuncGetAttribute cuFuncSetAttribute cuOccupancyMaxPotentialBlockSize cuLaunchKernel`) {
		d := openDevice(t, "cuda")
		before := machine.Count(call)
		machine.Fail(call, 2)
		if err := countOn(t, d); err != nil && !errors.Is(err, gpu.ErrOutOfMemory) || machine.Count(call) == before {
			t.Errorf("%s was called %d times, and the launch gave %v", call, machine.Count(call)-before, err)
		}
		ok(t, countOn(t, d), d.Close(t.Context()))
	}
}

// The driver that loads a kernel here gets only cubins: it refuses any PTX.
func TestPTXForAnUnknownCardIsAssembledInTheChild(t *testing.T) {
	t.Setenv("GRANARY_CACHE_DIR", t.TempDir())
	machine := standin.Install(t, standin.Capability(10))
	d := openDriver(t, "cuda:0")
	m, err := d.Load(t.Context(), gpu.Code{Name: "k", Source: `extern "C" __global__ void k() {}`, Raw: &gpu.Raw{Dialect: gpu.CUDAC}})
	ok(t, err)
	if ok(t, m.Close()); machine.Count("cuLinkCreate_v2") != 0 {
		t.Error("it was assembled in this process")
	}
}
