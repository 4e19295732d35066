package gpucheck_test

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/driver/cuda/nvrtc"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/internal/testing/randkernel"
	"github.com/granary/granary/internal/testing/standin"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/raw"
	"github.com/granary/granary/memory"
)

var (
	poison        = flag.Bool("poison", false, "let a test poison a real card's context, after which this process cannot use CUDA")
	randomSources = flag.Uint("sources", 4, "how many random kernels to give the real NVRTC")
)

func openCUDA(t *testing.T) *actors.Device {
	t.Helper()
	d := open(t)
	if d.Info().Backend != "cuda" {
		t.Skipf("%s is not a CUDA device", d.Info().ID)
	}
	return d
}

// reverseText turns each block's elements round, through the far end of 64 KiB of
// dynamic shared memory, which is more than a kernel gets without asking.
const reverseText = `
struct line { float slope; double offset; };
extern "C" __global__ void reverse(line l, unsigned char extra, const float *in, double *out) {
	extern __shared__ float tile[];
	const int i = blockIdx.x * blockDim.x + threadIdx.x, last = 16383;
	tile[last - threadIdx.x] = in[i];
	__syncthreads();
	out[i] = SIGN * (l.slope * tile[last - (blockDim.x - 1 - threadIdx.x)] + l.offset + extra);
}`

var reverse = raw.CUDA("reverse", reverseText, "SIGN=-1")

type line struct {
	Slope  float32
	Offset float64
}

func reversal(in []float32, out []float64) raw.Launch {
	return raw.Launch{
		Kernel: reverse, Over: kernels.Range(len(in)), Group: kernels.Range(4), SharedBytes: 64 << 10,
		Args: []raw.Arg{raw.Value(line{2, 0.5}), raw.Value(uint8(10)), raw.In(memory.Host(in)), raw.InOut(memory.Host(out))},
	}
}

func checkReversal(t *testing.T, d *actors.Device) {
	t.Helper()
	out := make([]float64, 8)
	var elapsed time.Duration
	ok(t, d.Run(t.Context(), program.Tuned{Message: reversal([]float32{0, 1, 2, 3, 4, 5, 6, 7}, out), Elapsed: &elapsed}))
	if want := []float64{-16.5, -14.5, -12.5, -10.5, -24.5, -22.5, -20.5, -18.5}; !slices.Equal(out, want) || elapsed <= 0 {
		t.Errorf("got %v in %v, want %v", out, elapsed, want)
	}
}

func TestCUDARawKernels(t *testing.T) {
	d := openCUDA(t)
	checkReversal(t, d)
	for words, spoil := range map[string]func(*raw.Launch){
		"has 4 parameters and was given 3": func(l *raw.Launch) { l.Args = l.Args[:3] },
		"argument 2 has 4 bytes":           func(l *raw.Launch) { l.Args[1] = raw.Value(int32(1)) },
		"dynamic shared memory":            func(l *raw.Launch) { l.SharedBytes = 1 << 32 },
		"2048":                             func(l *raw.Launch) { l.Group = kernels.Range(64, 32) },
		"SIGN":                             func(l *raw.Launch) { l.Kernel = raw.CUDA("reverse", reverseText) },
		`declare it extern "C"`:            func(l *raw.Launch) { l.Kernel = raw.CUDA("k", "__global__ void k() {}") },
		"no .version directive":            func(l *raw.Launch) { l.Kernel = raw.PTX("k", "\x7fELF") },
		"PTX":                              func(l *raw.Launch) { l.Kernel = raw.PTX("k", ".version 7.0\nnonsense") },
	} {
		l := reversal(make([]float32, 4), make([]float64, 4))
		spoil(&l)
		if err := d.Run(t.Context(), l); !strings.Contains(fmt.Sprint(err), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
	if checkReversal(t, d); d.Stats().Generation != 1 {
		t.Errorf("a user's mistake restarted the device: %+v", d.Stats())
	}
}

// The ranges are so large that each thread has up to eight work-items.
func TestCUDAThreadsWithSeveralWorkItems(t *testing.T) {
	d := openCUDA(t)
	one := d.Info().Units * 4096
	for _, size := range [][2]int{{2*one + 1, 1}, {3*one + 33, 1}, {5*one + 127, 1}, {20*one + 225, 1}, {2049, one / 128}, {300, one / 16}} {
		for _, group := range []int{0, 7, 48} {
			over := kernels.Range(size[:]...)
			out := make([]int32, over.Len()+300)
			ok(t, d.Run(t.Context(), program.Tuned{Message: markMsg{Over: over, Out: memory.Host(out)}, Lanes: group, Elapsed: new(time.Duration)}))
			for i, got := range out {
				if i < over.Len() && int(got) != 1+i%size[0] || i >= over.Len() && got != 0 {
					t.Fatalf("over %v in groups of %d, element %d is %d", size, group, i, got)
				}
			}
		}
	}
	n := 16 * one
	out, err := memory.New[int32](t.Context(), d, n)
	ok(t, err)
	defer func() { ok(t, out.Free()) }()
	for _, short := range []int{1, 40, 70, 100} {
		part, _ := out.View(0, n-short)
		if f, is := errors.AsType[*kernels.Fault](d.Run(t.Context(), markMsg{Over: kernels.Range(n), Out: part})); !is || f.Item[0] < n-short {
			t.Errorf("with %d elements too few, got the fault %+v", short, f)
		}
	}
	if err := d.Run(t.Context(), readMaskedMsg{Over: kernels.Range(n), Table: memory.Host(make([]int32, 64)), Out: out}); !errors.Is(err, kernels.ErrFault) {
		t.Errorf("an index beyond the table gave %v", err)
	}
}

const storePTX = `.version 7.0
.target sm_70
.address_size 64
.visible .entry store(.param .u64 out, .param .u32 value) {
	.reg .b32 %v;
	.reg .b64 %p;
	ld.param.u64 %p, [out];
	ld.param.u32 %v, [value];
	st.u32 [%p], %v;
	ret;
}`

func TestCUDARawPTX(t *testing.T) {
	d := openCUDA(t)
	out := []int32{0}
	err := d.Run(t.Context(), raw.Launch{Kernel: raw.PTX("store", storePTX), Over: kernels.Range(1), Args: []raw.Arg{raw.InOut(memory.Host(out)), raw.Value(int32(7))}})
	if d.Info().Name == standin.Name {
		if refusal, ok := errors.AsType[*gpu.CompileError](err); !ok || !strings.Contains(refusal.Log, "the stand-in does not run PTX") {
			t.Errorf("the driver's log did not come back: %v", err)
		}
	} else if err != nil || out[0] != 7 {
		t.Errorf("got %d and %v", out[0], err)
	}
}

// A mistake in a source here would otherwise show first on a real card.
func TestTheRealNVRTCTakesTheseSources(t *testing.T) {
	sources := []nvrtc.Source{{Name: "reverse.cu", Text: reverseText, Defines: []string{"SIGN=-1"}}, {Name: "wild.cu", Text: wildText}}
	for seed := range uint64(*randomSources) {
		k, err := randkernel.Generate(seed, 14).Compile()
		ok(t, err)
		code, err := k.Emit(compiler.Options{Dialect: compiler.CUDA})
		ok(t, err)
		sources = append(sources, nvrtc.Source{Name: fmt.Sprintf("seed%d.cu", seed), Text: code.Source})
	}
	standin.CompilesForACard(t, sources...)
}

const wildText = `extern "C" __global__ void wild(unsigned long long address) { *(volatile int *)address = 1; }`

func TestPoison(t *testing.T) {
	if *deviceName != "" && !*poison {
		t.Skip("it would end this process's use of CUDA; run it alone, with -poison")
	}
	d := openCUDA(t)
	checkReversal(t, d)
	wild := raw.CUDA("wild", wildText)
	first := d.Run(t.Context(), raw.Launch{Kernel: wild, Over: kernels.Range(1), Args: []raw.Arg{raw.Value(uint64(256))}})
	later := d.Run(t.Context(), reversal(make([]float32, 4), make([]float64, 4)))
	if !errors.Is(first, gpu.ErrDeviceLost) || !strings.Contains(first.Error(), "ILLEGAL_ADDRESS") || !errors.Is(later, gpu.ErrDeviceLost) {
		t.Errorf("got %v and then %v", first, later)
	}
	if _, err := actors.Open(t.Context(), d.Info().ID, actors.Options{}); !errors.Is(err, actors.ErrNoDevice) {
		t.Errorf("opening the card again gave %v", err)
	}
}
