package std_test

import (
	"context"
	"flag"
	"log/slog"
	"testing"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/gpu/cpu"
	"github.com/granary/granary/gpu/opencl"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/internal/testing/standin"
	"github.com/granary/granary/internal/testing/stdcheck"
	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kerneltest"
)

var everyType = flag.Bool("every-type", false, "check every element type, which takes minutes")

func deviceNamed(t *testing.T, name string) *actors.Device {
	t.Helper()
	switch name {
	case "cpu":
		testenv.Backend(t, cpu.Compiled())
	case "opencl":
		testenv.Backend(t, opencl.Backend())
	}
	d, err := actors.Open(t.Context(), name, actors.Options{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if inUse := d.Stats().Memory.InUse; inUse != 0 {
			t.Errorf("%d bytes are still in use", inUse)
		}
		if err := d.Close(context.Background()); err != nil {
			t.Error(err)
		}
	})
	return d
}

func types(few ...string) []string {
	if *everyType {
		return nil
	}
	return few
}

func TestAgreesWithPlainGo(t *testing.T) {
	t.Run("go", func(t *testing.T) {
		stdcheck.Run(t, stdcheck.Plan{Runner: deviceNamed(t, "go"), Types: types("int8", "uint64", "float64"), Lengths: []int{0, 1, 2, 17, 601}})
	})
	for _, name := range []string{"cpu", "opencl"} {
		t.Run(name, func(t *testing.T) {
			d := deviceNamed(t, name)
			stdcheck.Run(t, stdcheck.Plan{Runner: d, Types: types("float32"), Lengths: stdcheck.Lengths})
			t.Run("long", func(t *testing.T) { stdcheck.Long(t, d, 150_001) })
		})
	}
}

// The CUDA stand-in runs the kernels that a GPU gets. So can PoCL, but it takes
// minutes to compile the sort's.
func TestGroupsAgreeWithPlainGo(t *testing.T) {
	standin.Install(t)
	d := deviceNamed(t, "cuda")
	t.Run("cuda", func(t *testing.T) {
		stdcheck.Run(t, stdcheck.Plan{Runner: d, Types: types("uint8"), Lengths: []int{0, 3840}, Brief: !*everyType})
	})
	if *everyType {
		t.Run("opencl", func(t *testing.T) {
			stdcheck.Run(t, stdcheck.Plan{Runner: asGPU{deviceNamed(t, "opencl")}, Types: []string{"float32"}, Lengths: stdcheck.Lengths})
		})
	}
}

type asGPU struct{ kernels.Runner }

func (g asGPU) Run(ctx context.Context, m kernels.Message) error {
	return g.Runner.Run(ctx, script.Through(m, func(d script.Device) script.Device { return accelerator{d} }))
}

type accelerator struct{ script.Device }

func (a accelerator) Info() gpu.Info {
	info := a.Device.Info()
	info.Features |= gpu.Accelerator
	return info
}

// The interpreter runs the kernels that a GPU gets. Keys of one byte take one pass.
func TestGroupsHaveNoRaces(t *testing.T) {
	stdcheck.Run(t, stdcheck.Plan{Runner: kerneltest.Runner{}, Types: []string{"uint8"}, Lengths: []int{4201}, Brief: true})
}
