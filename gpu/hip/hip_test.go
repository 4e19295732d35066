package hip_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/gpu/hip"
	"github.com/granary/granary/internal/device/selftest"
	"github.com/granary/granary/internal/driver/cuda/driver"
	"github.com/granary/granary/internal/testing/standin"
	"github.com/granary/granary/internal/testing/testdevice"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
	"github.com/granary/granary/kernels/raw"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/ringkernel"
)

func ok(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

//go:generate go tool kernelgen

//granary:ring
func total(_ ringkernel.Context, sum *int64, x int64) int64 {
	*sum += x
	return *sum
}

// The whole conformance kit runs on the stand-in in "make test-long".
func TestARingStaysResident(t *testing.T) {
	machine := standin.InstallHIP(t)
	d := testdevice.Open(t, "hip", actors.Options{})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	r, err := ringkernel.Open[uint64](ctx, d, totalRing, ringkernel.Options{ParkAfter: time.Hour})
	ok(t, err)
	for want := int64(1); want < 100 || machine.Count("resident") == 0; want++ {
		got, err := r.Ask(ctx, 7, 1)
		if ok(t, err); got != want {
			t.Fatalf("reply %d is %d", want, got)
		}
	}
	_, err = selftest.Exercise(ctx, d) // which allocates and loads, and so must park it
	ok(t, err, r.Close(ctx))
}

func TestDiscoveryClaimsWhatTheCardHas(t *testing.T) {
	const always = gpu.Float64 | gpu.Exact | gpu.Atomics64 | gpu.Compiles | gpu.Accelerator
	standin.InstallHIP(t, standin.TwoCards, standin.PeerAccess)
	want := gpu.Info{
		ID: "hip:1", Backend: "hip", Name: standin.Name, Units: 2, Memory: 4 << 30, Dialect: gpu.HIPC, Capability: "gfx90a", MaxGroup: 1024,
		Features: always | gpu.MappedMemory | gpu.UnifiedMemory | gpu.PeerMemory,
	}
	if devices, err := hip.Backend().Devices(t.Context()); err != nil || len(devices) != 2 || devices[1] != want {
		t.Errorf("got %+v and %v, want %+v last", devices, err, want)
	}
	standin.InstallHIP(t, standin.NoBusAtomics)
	if info := testdevice.Open(t, "hip", actors.Options{}).Info(); info.Features != always || !strings.Contains(info.Note, "PCIe atomics") {
		t.Errorf("with no atomics on the bus, got %+v", info)
	}
}

func TestAutoTakesACardThatGivesTheCPUsBits(t *testing.T) {
	machine := standin.InstallHIP(t)
	d := testdevice.Open(t, "auto", actors.Options{})
	if d.Info().ID != "hip:0" || machine.Count("cuLaunchKernel") == 0 || d.Stats().Launches != 0 {
		t.Errorf("auto took %s after %d launches, and counts %d", d.Info().ID, machine.Count("cuLaunchKernel"), d.Stats().Launches)
	}
}

func TestACardThatGivesOtherBitsIsRefused(t *testing.T) {
	for name, flaw := range map[string]standin.Setting{
		"fusing": standin.AlwaysFuses, "ballots": standin.MixesHalves, "roots": standin.RoughRoots, "atomics": standin.LosesAtomics,
	} {
		t.Run(name, func(t *testing.T) {
			standin.InstallHIP(t, flaw)
			var log bytes.Buffer
			opts := actors.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))}
			if _, err := actors.Open(t.Context(), "hip", opts); !errors.Is(err, gpu.ErrFailed) || !strings.Contains(err.Error(), "the CPU makes") {
				t.Errorf("by its name, it gave %v", err)
			}
			d, err := actors.Open(t.Context(), "auto", opts)
			ok(t, err)
			if ok(t, d.Close(context.Background())); d.Info().Backend == "hip" || !strings.Contains(log.String(), "fails the self-test") {
				t.Errorf("auto took %s, and logged %s", d.Info().ID, &log)
			}
		})
	}
}

func TestAMissingBackEndSaysWhy(t *testing.T) {
	for words, setUp := range map[string]func(*testing.T){
		"set it to a folder that has lib/libamdhip64": func(t *testing.T) { t.Setenv(driver.HIPVariable, t.TempDir()) },
		"check that rocminfo works":                   func(t *testing.T) { standin.InstallHIP(t, standin.InitResult(999)) },
		"hiprtc, the run-time compiler, does not load": func(t *testing.T) {
			standin.InstallHIP(t)
			ok(t, os.Remove(filepath.Join(os.Getenv(driver.HIPVariable), "lib", "libhiprtc.so.6")))
		},
	} {
		t.Run(words, func(t *testing.T) {
			setUp(t)
			_, missing := actors.Discover(t.Context())
			if !slices.ContainsFunc(missing, func(m gpu.Missing) bool { return m.Backend == "hip" && strings.Contains(m.Reason, words) }) {
				t.Errorf("missing are %+v", missing)
			}
			if _, err := actors.Open(t.Context(), "hip", actors.Options{}); !errors.Is(err, actors.ErrNoDevice) || !strings.Contains(err.Error(), words) {
				t.Errorf("opening it gave %v", err)
			}
		})
	}
}

// To get so far, it must export every function. It needs a process that has loaded no older C++ library.
func TestTheRealRuntimeFindsNoCard(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^ExampleBackend$")
	cmd.Env = append(os.Environ(), driver.HIPVariable+"="+standin.FindROCm(t).Root, "HIP_VISIBLE_DEVICES=-1")
	want := "sees no card"
	if err := driver.CheckAMDKernel(); err != nil {
		want = err.Error()
	}
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), want) {
		t.Errorf("got %v: %s", err, out)
	}
}

func TestCopiesAndAdviceNameTheRightCard(t *testing.T) {
	machine := standin.InstallHIP(t, standin.TwoCards, standin.PeerAccess)
	first, second := testdevice.Open(t, "hip:0", actors.Options{}), testdevice.Open(t, "hip:1", actors.Options{})
	text, got := []byte("there and back"), make([]byte, 14)
	here, err := memory.From(t.Context(), first, text)
	ok(t, err)
	there, err := memory.New[byte](t.Context(), second, len(text))
	ok(t, err, memory.Copy(t.Context(), there, here), here.Fill(t.Context(), 0), memory.Copy(t.Context(), here, there))
	if ok(t, here.Read(t.Context(), got), here.Free(), there.Free()); !bytes.Equal(got, text) || machine.Count("cuMemcpyPeerAsync") != 2 {
		t.Errorf("got %q by %d direct copies", got, machine.Count("cuMemcpyPeerAsync"))
	}
	d, err := hip.Backend().Open(t.Context(), "hip:1", gpu.Options{})
	ok(t, err)
	m, err := d.Alloc(4096, gpu.Unified)
	ok(t, err)
	ok(t, m.(gpu.Advisee).Advise(0, 4096, gpu.PrefetchToDevice), m.(gpu.Advisee).Advise(0, 4096, gpu.PreferHost), m.Free(), d.Close())
	if machine.Count("prefetch 1") != 1 || machine.Count("advice 3 -1") != 1 {
		t.Error("the advice did not arrive")
	}
}

// From its third run on, a sequence would be a graph on CUDA.
func TestASequenceRunsAgainAndAgain(t *testing.T) {
	d := testdevice.Open(t, testdevice.HIPStandIn, actors.Options{})
	const n = 20_000
	x, err := memory.New[int32](t.Context(), d, n)
	ok(t, err)
	sum, err := memory.New[int32](t.Context(), d, 1)
	ok(t, err)
	for i := range int32(6) {
		got := []int32{0}
		if ok(t, x.Fill(t.Context(), i), d.Run(t.Context(), std.Sum(sum, x)), sum.Read(t.Context(), got)); got[0] != i*n {
			t.Errorf("run %d gave %d", i, got[0])
		}
	}
	ok(t, x.Free(), sum.Free())
}

func TestWhatIsOnlyCUDAsIsRefused(t *testing.T) {
	d := testdevice.Open(t, testdevice.HIPStandIn, actors.Options{})
	single := func() std.Matrix[float32] {
		return std.Matrix[float32]{Rows: 1, Columns: 1, Values: memory.Host([]float32{0})}
	}
	half := std.Matrix[kmath.Float16]{Rows: 1, Columns: 1, Values: memory.Host(make([]kmath.Float16, 1))}
	for name, m := range map[string]kernels.Message{
		"tensor cores": std.MatMulTensor(single(), half, half),
		"BLAS":         std.MatMulBLAS(single(), single(), single()),
		"PTX":          raw.Launch{Kernel: raw.PTX("k", ".version 7.0"), Over: kernels.Range(1)},
	} {
		if err := d.Run(t.Context(), m); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("%s gave %v", name, err)
		}
	}
	if _, err := d.Sense(t.Context()); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("its sensors gave %v", err)
	}
}

func TestALostCardStaysLost(t *testing.T) {
	machine := standin.InstallHIP(t)
	d, err := hip.Backend().Open(t.Context(), "hip:0", gpu.Options{})
	ok(t, err)
	machine.Poison(700)
	_, err = d.Alloc(8, gpu.Device)
	_ = d.Close() // which may fail likewise
	if _, later := hip.Backend().Devices(t.Context()); !errors.Is(err, gpu.ErrDeviceLost) || !strings.Contains(fmt.Sprint(later), "hipErrorIllegalAddress; HIP cannot be used again") {
		t.Errorf("got %v, and then %v", err, later)
	}
}
