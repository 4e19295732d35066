package gemm_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/internal/driver/cuda/nvrtc"
	"github.com/granary/granary/internal/testing/standin"
	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std/internal/gemm"
	"github.com/granary/granary/memory"
)

// Package std tests what it picks for this machine. These are what it picks for
// other processors, and for matrices too large to test.
func TestOtherTilingsKeepTheBits(t *testing.T) {
	testenv.Program(t, "cc")
	d, err := actors.Open(t.Context(), "cpu", actors.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := d.Close(context.Background()); err != nil {
			t.Error(err)
		}
	})
	s, r := gemm.Shape{M: 70, N: 37, K: 21}, rand.New(rand.NewPCG(8, 2))
	values := make([]float64, (s.M+s.N)*s.K)
	for i := range values {
		values[i] = r.NormFloat64()
	}
	a, b, want, got := values[:s.M*s.K], values[s.M*s.K:], make([]float64, s.M*s.N), make([]float64, s.M*s.N)
	for item := range kernels.Range(s.N, s.M).Threads() {
		gemm.Plain(item, s, a, b, want)
	}
	inA, inB, out := memory.Host(a), memory.Host(b), memory.Host(got)
	const width = 16
	panels := memory.Host(make([]float64, 3*s.K*width))
	pack := gemm.PackMsg[float64]{Over: kernels.Range(width, 3, s.K), S: s, B: inB, Panels: panels}
	sweep := func(rows, count int) gemm.TallPanelsMsg[float64] {
		pass := gemm.Pass{Shape: s, Depth: s.K, Panel: 2 * (2 - count), Edge: count == 1}
		return gemm.TallPanelsMsg[float64]{Over: kernels.Range(width, s.M/rows+1, count), P: pass, A: inA, Panels: panels, C: out}
	}
	short := func(count int) kernels.Message { return gemm.ShortPanelsMsg[float64](sweep(gemm.ShortRows, count)) }
	for name, messages := range map[string][]kernels.Message{
		"tall panels":  {pack, sweep(gemm.TallRows, 2), sweep(gemm.TallRows, 1)},
		"short panels": {pack, short(2), short(1)},
		"64-bit tiles": {gemm.SmallTilesMsg[float64, uint64]{Over: kernels.Range(2*gemm.GroupX, 2*gemm.GroupY), S: s, A: inA, B: inB, C: out}},
	} {
		clear(got)
		for _, m := range messages {
			if err := d.Run(t.Context(), m); err != nil {
				t.Fatal(err)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s give other bits than Plain", name)
		}
	}
}

func TestNVRTCTakesTheKernelForTensorCores(t *testing.T) {
	for _, c := range []struct {
		release, capability int
		format              string
	}{{12, 80, "bf16"}, {13, 90, "f16"}} {
		t.Setenv(nvrtc.Variable, standin.FindToolkit(t, c.release).Root)
		compiler, err := nvrtc.Find(c.capability, 1000*c.release)
		if err == nil {
			_, _, err = compiler.Compile(nvrtc.Source{Name: "tensor.cu", Text: gemm.TensorSource(c.format), Defaults: true})
		}
		if err != nil {
			t.Errorf("%v: %v", c, err)
		}
	}
}
