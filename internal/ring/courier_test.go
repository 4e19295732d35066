package ring

import (
	"log/slog"
	"testing"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/gpu/cpu"
	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/testing/testenv"
)

type resident struct{ gpu.RingDriver }

func (resident) RingTraits() gpu.RingTraits {
	return gpu.RingTraits{Mode: gpu.RingResident, Workers: 1}
}

// Nobody sets Stop here, as when the process has been killed and the card's server lives on.
func TestAResidentKernelOutlivesItsHostOnlyBriefly(t *testing.T) {
	ok := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	testenv.Backend(t, cpu.Compiled())
	driver, err := cpu.Compiled().Open(t.Context(), "cpu", gpu.Options{})
	ok(err)
	file := source.File{Name: "r.go", Text: `package p; import "` + source.RingPath + `"
//granary:ring
func Count(_ ringkernel.Context, n *int, by int) { *n += by }`}
	bundle, err := source.Open(source.Package{Path: "example.com/p", Files: []source.File{file}}, source.Library).Bundle("Count")
	ok(err)
	code, err := compiler.CompileRing(bundle)
	ok(err)
	same := func(err error) error { return err }
	site := NewSite(t.Context(), pool.New(resident{driver.(gpu.RingDriver)}, 1<<30, pool.Hooks{Check: same}), same, nil, slog.New(slog.DiscardHandler))
	e, err := site.For(nil).Open(t.Context(), Spec{Code: code})
	ok(err)
	defer e.Abandon()
	k := e.runners.kernel
	launch := gpu.RingLaunch{Memory: append([]gpu.Memory(nil), k.args...), Task: layout.TaskWatch, Count: 1}
	launch.Memory[layout.LineArg] = k.line
	ok(k.module.Launch(&launch))
}
