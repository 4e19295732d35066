package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler/abi"
	"github.com/granary/granary/internal/driver/accel"
	"github.com/granary/granary/internal/driver/cuda/nvrtc"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/kernels"
)

// A countedKernel has a twin in cudaBaselines. Each work-item stores once.
type countedKernel struct {
	name, twin string
	message    kernels.Message
}

var countedKernels = []countedKernel{
	{"saxpy", "saxpy", saxpyMsg{}},
	{"blackscholes", "black_scholes", blackScholesMsg[float32]{}},
	{"stencil", "stencil", stencilMsg{}},
}

func init() {
	add := func(name, baseline string, among ...countedKernel) {
		register(row{name: name, unit: unit{"per item", true}, baseline: baseline, target: 0.85, samples: 1, prepare: func(ctx context.Context) (*contest, error) {
			return countInstructions(ctx, among)
		}})
	}
	add("cuda/instructions", "hand-written CUDA C, same flags; the worst of three", countedKernels...)
	for _, k := range countedKernels {
		add("cuda/sass-"+k.name, "hand-written CUDA C, same flags", k)
	}
}

// countInstructions needs no card. It counts what a thread executes on sm_90, from entry to
// exit, for each of its work-items. Where branches leave a choice it takes our longest
// path and the baseline's shortest.
func countInstructions(ctx context.Context, among []countedKernel) (*contest, error) {
	type tally struct{ ours, theirs float64 }
	var tallies []tally
	var unlike error
	baselines, err := disassemble(ctx, cudaBaselines)
	if err != nil {
		return nil, err
	}
	for _, k := range among {
		var sealed launch.Sealed
		k.message.BindLaunch((*kernels.Launch)(&sealed))
		_, code, err := program.Prepare(sealed.Call().Kernel, gpu.Info{Dialect: gpu.CUDAC, Features: gpu.Compiles}, 0)
		if err != nil {
			return nil, err
		}
		emitted, err := disassemble(ctx, code.Source)
		if err != nil {
			return nil, err
		}
		items := accel.MostItemsPerThread(&code)
		ours, theirs := emitted.hotPath(abi.GPUEntry, items, (items-1)/abi.Unroll, true), baselines.hotPath(k.twin, 1, 0, false)
		if ours == (path{}) || theirs == (path{}) {
			return nil, fmt.Errorf("%s has no hot path: ours is %+v and the baseline's %+v", k.name, ours, theirs)
		}
		// Our one more is of the word that ends a sequence.
		if ours.loads != items*theirs.loads+1 {
			unlike = errors.Join(unlike, fmt.Errorf("%s loads %d times for %d work-items, and the baseline %d times for one", k.name, ours.loads, items, theirs.loads))
		}
		tallies = append(tallies, tally{float64(ours.instructions) / float64(items), float64(theirs.instructions)})
	}
	worst := slices.MinFunc(tallies, func(a, b tally) int { return cmp.Compare(a.theirs/a.ours, b.theirs/b.ours) })
	return &contest{
		ours:     func(context.Context) (float64, error) { return worst.ours, nil },
		baseline: func(context.Context) (float64, error) { return worst.theirs, nil },
		check:    func(context.Context) error { return unlike },
	}, nil
}

// countingCompiler prefers the NVRTC of "make cuda-toolkits", so that counts compare over time.
var countingCompiler = sync.OnceValues(func() (nvrtc.Compiler, error) {
	const arch, driver = 90, 13000
	installed, _ := filepath.Abs("bin/cuda/13/lib/libnvrtc.so.13") // without it, the search decides
	if library, err := nvrtc.Open(installed); err == nil {
		return library.For(arch, driver)
	}
	return nvrtc.Find(arch, driver)
})

func disassemble(ctx context.Context, text string) (sass, error) {
	tool, missing := exec.LookPath("bin/cuda/nvdisasm/bin/nvdisasm")
	if missing != nil {
		tool, missing = exec.LookPath("nvdisasm")
	}
	compiler, err := countingCompiler()
	if err = cmp.Or(err, missing); err != nil {
		return sass{}, fmt.Errorf("%w: %w; run \"make cuda-toolkits\"", errNoBaseline, err)
	}
	cubin, _, err := compiler.Compile(nvrtc.Source{Name: "counted.cu", Text: text})
	if err != nil {
		return sass{}, err
	}
	file, err := os.CreateTemp("", "granary-*.cubin")
	if err != nil {
		return sass{}, err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(cubin)
	if err = errors.Join(err, file.Close()); err != nil {
		return sass{}, err
	}
	out, err := exec.CommandContext(ctx, tool, "-c", file.Name()).CombinedOutput()
	if err != nil {
		return sass{}, fmt.Errorf("%s: %w: %.400s", tool, err, out)
	}
	return parseSASS(string(out)), nil
}
