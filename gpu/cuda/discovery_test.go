package cuda_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/gpu/cuda"
	"github.com/granary/granary/internal/driver/cuda/driver"
	"github.com/granary/granary/internal/driver/cuda/nvrtc"
	"github.com/granary/granary/internal/testing/standin"
	"github.com/granary/granary/internal/testing/testenv"
)

func TestDiscoveryGivesCapabilities(t *testing.T) {
	standin.Install(t, standin.TwoCards, standin.PeerAccess, standin.Watchdog, standin.Memory(1<<33))
	devices, err := cuda.Backend().Devices(t.Context())
	want := gpu.Info{
		ID: "cuda:1", Backend: "cuda", Name: standin.Name, Units: 2, Memory: 1 << 33, Dialect: gpu.CUDAC, Capability: "9.0", MaxGroup: 1024,
		Features: gpu.Float64 | gpu.Exact | gpu.Atomics64 | gpu.Compiles | gpu.Accelerator | gpu.MappedMemory | gpu.UnifiedMemory | gpu.PeerMemory,
		Note:     "it drives a display, whose watchdog ends long kernels",
	}
	if err != nil || len(devices) != 2 || devices[1] != want {
		t.Errorf("got %+v and %v, want %+v last", devices, err, want)
	}
	if _, err := cuda.Backend().Open(t.Context(), "cuda:2", gpu.Options{}); !strings.Contains(fmt.Sprint(err), "the last is cuda:1") {
		t.Errorf("a third card gave %v", err)
	}
}

func TestAMissingBackEndSaysWhy(t *testing.T) {
	with := func(settings ...standin.Setting) func(*testing.T) {
		return func(t *testing.T) { standin.Install(t, settings...) }
	}
	naming := func(variable string, major int, file string, settings ...standin.Setting) func(*testing.T) {
		return func(t *testing.T) {
			standin.Install(t, settings...)
			t.Setenv(variable, filepath.Join(standin.FindToolkit(t, major).Lib, file))
		}
	}
	for _, c := range []struct {
		name  string
		setUp func(*testing.T)
		words string
	}{
		{"no driver", naming(driver.Variable, 13, "absent.so"), "set it to the path of libcuda.so.1"},
		{"not a driver", naming(driver.Variable, 13, "libnvrtc.so.13"), "is not a CUDA driver; install"},
		{"the stub of 12", naming(driver.Variable, 12, "stubs/libcuda.so"), "is the toolkit's stub"},
		{"the stub of 13", naming(driver.Variable, 13, "stubs/libcuda.so"), "is the toolkit's stub"},
		{"an old driver", with(standin.Version(11080)), "supports CUDA 11.8, and 12.0 is the oldest"},
		{"no card", with(standin.InitResult(driver.NoDevice)), "CUDA_VISIBLE_DEVICES"},
		{"an upgrade under way", with(standin.InitResult(driver.DriverMismatch)), "restart the machine"},
		{"no fabric", with(standin.InitResult(driver.SystemNotReady)), "fabricmanager"},
		{"a broken driver", with(standin.InitResult(999)), "check that nvidia-smi works"},
		{"an old card", with(standin.Capability(6)), "capability 6.0, and 7.0 is the oldest"},
		{"PTX for a card that is one process's", with(standin.Capability(10), standin.Exclusive), "install a later NVRTC"},
		{"no NVRTC", naming(nvrtc.Variable, 13, "absent"), "install NVRTC 13"},
		{"NVRTC's stub", naming(nvrtc.Variable, 13, "stubs/libnvrtc.so"), "may be a stub"},
		{"too new an NVRTC", naming(nvrtc.Variable, 13, ".", standin.Version(12040)), "a driver for CUDA 12.4 cannot load); install NVRTC 12"},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.setUp(t)
			devices, missing := actors.Discover(t.Context())
			i := slices.IndexFunc(missing, func(m gpu.Missing) bool { return m.Backend == "cuda" })
			if len(devices) == 0 || i < 0 || !strings.Contains(missing[i].Reason, c.words) {
				t.Errorf("found %d devices, and missing are %+v; want %q", len(devices), missing, c.words)
			}
			if _, err := actors.Open(t.Context(), "cuda", actors.Options{}); !errors.Is(err, actors.ErrNoDevice) || !strings.Contains(err.Error(), c.words) {
				t.Errorf("opening it gave %v", err)
			}
		})
	}
}

func TestAProgramRefusesTheStandIn(t *testing.T) {
	standin.Install(t)
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "go"), "run", "./testdata/list")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil || !strings.HasPrefix(string(out), "0 ") || !strings.Contains(string(out), "is the stand-in of Granary's tests") {
		t.Errorf("got %v: %s", err, out)
	}
}
