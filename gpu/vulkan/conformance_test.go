package vulkan_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/devicetest"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/gpu/vulkan"
	"github.com/granary/granary/internal/driver/vk"
	"github.com/granary/granary/internal/testing/testenv"
)

var child = flag.Bool("child", false, "run the tests that another test starts in a process of their own")

func TestMain(m *testing.M) {
	err := errors.Join(
		// A card behind a bus.
		actors.Register(vulkan.Disguised{As: "discrete", Accelerator: true, Change: func(p *vk.Physical) { p.SharedHost, p.Resets = false, true }}),
		// What Metal has, with a small grid.
		actors.Register(vulkan.Disguised{As: "cramped", Change: func(p *vk.Physical) { p.Float64, p.Atomics64, p.Groups = false, false, [3]int{3, 2, 2} }}),
	)
	if err != nil {
		panic(err)
	}
	m.Run()
}

func open(t *testing.T, name string) *actors.Device {
	t.Helper()
	testenv.Lavapipe(t)
	testenv.Backend(t, vulkan.Backend())
	d, err := actors.Open(t.Context(), name, actors.Options{Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() {
		if failures := d.Stats().Failures; failures != 0 {
			t.Errorf("the device failed %d times", failures)
		}
		must(t, d.Close(context.WithoutCancel(t.Context())))
	})
	return d
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// rerun is testenv.Rerun on lavapipe.
func rerun(t *testing.T, pattern string, least int, env ...string) (output string) {
	t.Helper()
	testenv.Lavapipe(t)
	testenv.Backend(t, vulkan.Backend())
	return testenv.Rerun(t, pattern, least, env...)
}

// validated reruns tests under Khronos's layer, which only prints what it finds. It runs spirv-val on each module too.
func validated(t *testing.T, pattern string, least int) (findings, output string) {
	t.Helper()
	output = rerun(t, pattern, least, testenv.VulkanValidation(t)...)
	return testenv.Findings(output), output
}

func TestConformance(t *testing.T) {
	if *child {
		devicetest.Run(t, "vulkan")
		return
	}
	t.Parallel()
	found, output := validated(t, "TestConformance", 80)
	if found != "" {
		t.Errorf("%.8000s", found)
	}
	// Gamma of a denormal is neither Go's nor that of zero.
	if skipped := strings.Count(output, "--- SKIP"); skipped > strings.Count(output, "--- SKIP: TestConformance/kernels/special_functions") {
		t.Errorf("%d cases were skipped:\n%s", skipped, output)
	}
}

// Staging, copies and fills as commands, and mended quotients.
func TestAsADiscreteCard(t *testing.T) {
	if *child {
		devicetest.Run(t, "discrete")
		return
	}
	t.Parallel()
	if found, _ := validated(t, "TestAsADiscreteCard/(kernels|memory|rings)/^(floats|overlap|new_|views|fill|copy|large_(host|buffers)|order|faults$|sends)", 20); found != "" {
		t.Errorf("%.8000s", found)
	}
}

func TestAsMetal(t *testing.T) {
	if *child {
		devicetest.Run(t, "cramped")
		return
	}
	t.Parallel()
	found, output := validated(t, "TestAsMetal/(kernels|rings)/^(ranges|groups|atomics|kmath_float64|snapshot)$", 5)
	if found != "" || !strings.Contains(output, "cramped lacks float64,atomics64") {
		t.Errorf("%.8000s", output)
	}
}

func TestTheLayerFindsALeak(t *testing.T) {
	if !*child {
		if found, _ := validated(t, t.Name(), 1); !strings.Contains(found, "VUID-vkDestroyDevice") {
			t.Errorf("it said only %q", found)
		}
		return
	}
	all, err := vk.List()
	must(t, err)
	d, err := all[0].Open()
	must(t, err)
	_, err = d.Alloc(1, vk.OnHost)
	must(t, err)
	d.Close()
}

// explained checks, in a child, why there is no device.
func explained(t *testing.T, words ...string) {
	t.Helper()
	_, missing := actors.Discover(t.Context())
	_, err := actors.Open(t.Context(), "vulkan", actors.Options{})
	for _, w := range words {
		if !errors.Is(err, actors.ErrNoDevice) || !strings.Contains(err.Error(), w) || !strings.Contains(fmt.Sprint(missing), w) {
			t.Errorf("got %v, and %v are missing; want %q", err, missing, w)
		}
	}
}

func TestAMissingDriverIsExplained(t *testing.T) {
	if *child {
		explained(t, "finds no driver with a device; install")
		return
	}
	rerun(t, t.Name(), 1, "VK_ICD_FILENAMES="+filepath.Join(t.TempDir(), "none.json"))
}

// That of Debian 12 is refused.
func TestAnOlderLavapipeIsRightOrRefused(t *testing.T) {
	if !*child {
		rerun(t, t.Name(), 1, testenv.OldLavapipe(t))
	} else if _, err := vulkan.Backend().Devices(t.Context()); err != nil {
		explained(t, "would give wrong results: it ends a long loop early", "install or update")
	} else {
		TestWhatDriversGetWrong(t)
	}
}

func TestASoftwareDriverRanksBelowTheCPU(t *testing.T) {
	if info := open(t, "vulkan").Info(); info.Features.Has(gpu.Accelerator) || info.Features.Has(gpu.Exact) || !strings.Contains(info.Note, "denormals of float32 and float64") {
		t.Errorf("lavapipe is %+v", info)
	}
	var order []string
	devices, _ := actors.Discover(t.Context())
	for _, d := range devices {
		if d.Backend == "vulkan" || d.Backend == "cpu" || d.Backend == "go" {
			order = append(order, d.ID)
		}
	}
	if got := strings.Join(order, " "); got != "cpu vulkan:0 go" && got != "vulkan:0 go" {
		t.Errorf("the order is %s", got)
	}
}
