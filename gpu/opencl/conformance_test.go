package opencl_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/devicetest"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/gpu/opencl"
	"github.com/granary/granary/internal/driver/accel"
	"github.com/granary/granary/internal/testing/randkernel"
	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/raw"
	"github.com/granary/granary/memory"
)

var (
	randomKernels = flag.Int("kernels", 8, "how many random kernels to run")
	firstSeed     = flag.Uint64("seed", 1, "the seed of the first")
	child         = flag.Bool("child", false, "run the tests that another test starts in a process of their own")
)

func TestMain(m *testing.M) {
	var err error
	for name, change := range map[string]func(*gpu.Info, *accel.Limits){
		// A card behind a bus, with OpenCL 1.2.
		"discrete": func(info *gpu.Info, limits *accel.Limits) {
			info.Features = info.Features&^(gpu.MappedMemory|gpu.UnifiedMemory) | gpu.Accelerator
			limits.SharedHost = false
		},
		"cramped": func(info *gpu.Info, limits *accel.Limits) {
			info.Features &^= gpu.Float64
			limits.Groups = [3]int{3, 2, 2}
		},
	} {
		err = errors.Join(err, actors.Register(opencl.Disguised{As: name, Change: change}))
	}
	if err != nil {
		panic(err)
	}
	m.Run()
}

func need(t *testing.T) {
	t.Helper()
	testenv.Backend(t, opencl.Backend())
}

func open(t *testing.T, name string) *actors.Device {
	t.Helper()
	need(t)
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

// onlyAsChild leaves a test out of a run that no other test started. That is no
// skip, as its parent runs it.
func onlyAsChild(test func()) {
	if *child {
		test()
	}
}

func TestConformance(t *testing.T) {
	need(t)
	t.Parallel()
	devicetest.Run(t, "opencl")
}

func TestRandomKernelsAgreeWithPlainGo(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "go")
	d, list := open(t, "opencl"), make([]randkernel.Kernel, *randomKernels)
	for i := range list {
		list[i] = randkernel.Generate(*firstSeed+uint64(i), 14)
	}
	outcomes, err := randkernel.Reference(t.Context(), testenv.Root(t), list)
	must(t, err)
	for i, k := range list {
		if err := k.Compare(t.Context(), d, outcomes[i]); err != nil {
			t.Errorf("-seed %d: %v\n%s", k.Seed, err, k.Source)
		}
	}
}

// Staging, a ring with no line, and its atomics in OpenCL 1.2.
func TestAsADiscreteCard(t *testing.T) {
	need(t)
	t.Parallel()
	if *child {
		devicetest.Run(t, "discrete")
		return
	}
	testenv.Rerun(t, "TestAsADiscreteCard/(memory|rings)", 10)
}

// Oclgrind exits with 0 whatever it finds, so its output is the verdict.
func TestOclgrindFindsNothing(t *testing.T) {
	env := testenv.Oclgrind(t)
	t.Parallel()
	findings := func(pattern string, least int) string {
		return testenv.Findings(testenv.Rerun(t, pattern, least, env...))
	}
	if found := findings("TestCarelessKernel", 1); !strings.Contains(found, "Invalid write") || !strings.Contains(found, "data race") {
		t.Fatalf("Oclgrind missed a careless kernel's faults:\n%s", found)
	}
	for pattern, least := range map[string]int{
		"TestConformance/kernels/^(control|values|pointers|functions|overlap|groups|collectives|subgroups|atomics|faults|fault_before_a_barrier|philox)$": 14,
		"TestConformance/rings/^(faults|step_budget|snapshot)$": 5,
		"TestRandomKernels": 1,
	} {
		if found := findings(pattern, least); found != "" {
			t.Errorf("%s:\n%.8000s", pattern, found)
		}
	}
}

func TestCarelessKernel(t *testing.T) {
	onlyAsChild(func() {
		d := open(t, "opencl")
		v, err := memory.New[int32](t.Context(), d, 4)
		must(t, err)
		k := raw.OpenCL("careless", "__kernel void careless(__global int *v) { v[0] = get_global_id(0); v[1 << 20] = 1; }")
		must(t, d.Run(t.Context(), raw.Launch{Kernel: k, Over: kernels.Range(2), Args: []raw.Arg{raw.InOut(v)}}))
	})
}

func TestAMissingDriverIsExplained(t *testing.T) {
	if !*child {
		need(t)
		testenv.Rerun(t, t.Name(), 1, "OCL_ICD_VENDORS="+t.TempDir())
		return
	}
	_, missing := actors.Discover(t.Context())
	_, err := actors.Open(t.Context(), "opencl", actors.Options{})
	if !errors.Is(err, actors.ErrNoDevice) || !strings.Contains(err.Error(), "finds no driver; install") || !strings.Contains(fmt.Sprint(missing), "finds no driver") {
		t.Errorf("got %v, and %v are missing", err, missing)
	}
}

func TestPoCLWithNoLinkerIsPassedOver(t *testing.T) {
	if !*child {
		need(t)
		testenv.Rerun(t, t.Name(), 1, "PATH="+t.TempDir(), "CC=")
		return
	}
	d, err := actors.Open(t.Context(), "auto", actors.Options{Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	seen := make([]int32, 1)
	if must(t, d.Run(t.Context(), visitMsg{Over: kernels.Range(1), Seen: memory.Host(seen)}), d.Close(t.Context())); seen[0] != 1 {
		t.Errorf("got %d, want 1", seen[0])
	}
	if _, missing := actors.Discover(t.Context()); d.Info().Backend == "go" && !strings.Contains(fmt.Sprint(missing), "needs the linker ld on PATH") {
		t.Errorf("the reasons are %v", missing)
	}
}
