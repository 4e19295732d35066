package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/cpu"
	gonumblas "gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/internal/driver/blas"
	"github.com/granary/granary/internal/driver/cuda/driver"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/testing/gpucheck/linalg"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
)

var gigaflops = unit{"GFLOP/s", false}

func init() {
	register(row{name: "std/gemm", unit: gigaflops, baseline: "gonum, one thread", target: 4, samples: 5, prepare: gemmOnCPU(gonumProduct)})
	register(row{name: "std/gemm-openblas", unit: gigaflops, baseline: "OpenBLAS, one thread", target: 0.5, prepare: gemmOnCPU(openBLASProduct)})
	register(row{name: "cuda/gemm", unit: gigaflops, baseline: "cuBLAS SGEMM, no TF32", target: 0.8, onGPU: true, prepare: onCard(gemmOnCard(newGemmJob))})
	register(row{name: "cuda/gemm-tensor", unit: gigaflops, baseline: "cuBLAS GemmEx, float16 into float32", onGPU: true, prepare: onCard(gemmOnCard(newTensorJob))})
}

// A gemmJob multiplies square matrices, into one of float32.
type gemmJob[T kernels.Number] struct {
	side int
	a, b []T
	// theirs is for the baseline's product, and slack is how far from it an element may be, for each of its terms.
	theirs []float32
	slack  float64

	multiply func(c std.Matrix[float32], a, b std.Matrix[T]) kernels.Message
	// element returns what multiply promises, within a bound.
	element func(a, b []T, k, row, column int) (sum, bound float64)
}

// newGemmJob allows float32's rounding, and not TF32's.
func newGemmJob(side int) gemmJob[float32] {
	n := side * side
	return gemmJob[float32]{
		side, uniform[float32](1, n, -1, 1), uniform[float32](2, n, -1, 1), make([]float32, n), 4e-7, std.MatMul[float32],
		func(a, b []float32, k, row, column int) (sum, bound float64) {
			return float64(linalg.Element(a, b, k, row, column)), 0
		},
	}
}

func newTensorJob(side int) gemmJob[kmath.Float16] {
	wide := newGemmJob(side)
	a, b := make([]kmath.Float16, side*side), make([]kmath.Float16, side*side)
	for i := range a {
		a[i], b[i] = kmath.ToFloat16(wide.a[i]), kmath.ToFloat16(wide.b[i])
	}
	return gemmJob[kmath.Float16]{side, a, b, wide.theirs, 4e-6, std.MatMulTensor[kmath.Float16], linalg.TensorElement[kmath.Float16]}
}

func (j gemmJob[T]) shape() blas.Shape {
	side := int32(j.side)
	return blas.Shape{M: side, N: side, K: side}
}

func (j gemmJob[T]) speed(work func(context.Context) error) sample {
	return gigabytes(2*j.side*j.side*j.side, work)
}

// contest has our side, and a check that looks at theirs after it has called fetch.
func (j gemmJob[T]) contest(ctx context.Context, device *actors.Device, fetch func() error) (*contest, error) {
	a, aErr := memory.From(ctx, device, j.a)
	b, bErr := memory.From(ctx, device, j.b)
	c, cErr := memory.From(ctx, device, j.theirs)
	if err := errors.Join(aErr, bErr, cErr); err != nil {
		return nil, err
	}
	product := j.multiply(std.Matrix[float32]{Rows: j.side, Columns: j.side, Values: c},
		std.Matrix[T]{Rows: j.side, Columns: j.side, Values: a}, std.Matrix[T]{Rows: j.side, Columns: j.side, Values: b})
	return &contest{
		ours: j.speed(func(ctx context.Context) error { return device.Run(ctx, product) }),
		check: func(ctx context.Context) error {
			ours := make([]float32, len(j.theirs))
			if err := errors.Join(c.Read(ctx, ours), fetch(), a.Free(), b.Free(), c.Free()); err != nil {
				return err
			}
			return j.compare(ours)
		},
	}, nil
}

// compare wants every element to agree with the baseline's, and one in each row and column to be as promised.
func (j gemmJob[T]) compare(ours []float32) error {
	for i, got := range ours {
		if !(math.Abs(float64(got-j.theirs[i])) <= j.slack*float64(j.side)) {
			return fmt.Errorf("element %d is %v, and the baseline has %v", i, got, j.theirs[i])
		}
	}
	for row := range j.side {
		column := row * 37 % j.side
		got := float64(ours[row*j.side+column])
		if want, bound := j.element(j.a, j.b, j.side, row, column); !(math.Abs(got-want) <= bound) {
			return fmt.Errorf("row %d has %v in column %d, want %v", row, got, column, want)
		}
	}
	return nil
}

func gemmOnCPU(baseline func(gemmJob[float32]) (func(), error)) func(context.Context) (*contest, error) {
	return func(ctx context.Context) (*contest, error) {
		j := newGemmJob(1024)
		multiply, err := baseline(j)
		if err != nil {
			return nil, err
		}
		device, err := actors.Open(ctx, "cpu", actors.Options{Threads: 1})
		if err != nil {
			return nil, err
		}
		c, err := j.contest(ctx, device, func() error { return nil })
		if err != nil {
			return nil, errors.Join(err, device.Close(ctx))
		}
		c.close = func() error { return device.Close(ctx) }
		c.baseline = j.speed(func(context.Context) error {
			multiply()
			return nil
		})
		return c, nil
	}
}

func gonumProduct(j gemmJob[float32]) (func(), error) {
	return func() {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
		gonum.Implementation{}.Sgemm(gonumblas.NoTrans, gonumblas.NoTrans, j.side, j.side, j.side, 1, j.a, j.side, j.b, j.side, 0, j.theirs, j.side)
	}, nil
}

// openBLASProduct names the kernels for OpenBLAS to use, since it takes a processor
// that is newer than itself for a very old one.
func openBLASProduct(j gemmJob[float32]) (func(), error) {
	var best []string
	if cpu.X86.HasAVX512F {
		best = []string{"SkylakeX", "Cooperlake", "SapphireRapids"}
	} else if cpu.X86.HasAVX2 {
		best = []string{"Haswell", "Zen"}
	}
	const variable = "OPENBLAS_CORETYPE"
	if best != nil && os.Getenv(variable) == "" {
		if err := os.Setenv(variable, best[0]); err != nil {
			return nil, err
		}
	}
	library, err := blas.Open()
	if err != nil {
		return nil, err
	}
	if core := library.Core(); best != nil && !slices.Contains(best, core) {
		return nil, fmt.Errorf("OpenBLAS has chosen its kernels for %s, which would flatter us; set %s=%s", core, variable, best[0])
	}
	return func() {
		library.Multiply(1, 4, j.shape(), unsafe.Pointer(&j.a[0]), unsafe.Pointer(&j.b[0]), unsafe.Pointer(&j.theirs[0]))
	}, nil
}

func gemmOnCard[T kernels.Number](newJob func(side int) gemmJob[T]) func(context.Context, *card) (*contest, error) {
	return func(ctx context.Context, c *card) (*contest, error) {
		return newJob(max(72, 4096/cudaShrink)).onCard(ctx, c)
	}
}

func (j gemmJob[T]) onCard(ctx context.Context, c *card) (*contest, error) {
	library, err := blas.FindCUBLAS(c.Version, c.arch)
	if err != nil {
		return nil, err
	}
	handle, err := library.NewHandle()
	if err != nil {
		return nil, err
	}
	c.undo = append(c.undo, handle.Close)
	staging, _, err := c.mapped(4 * j.side * j.side)
	if err != nil {
		return nil, err
	}
	var at [3]driver.Pointer
	for i, values := range [][]byte{pool.Bytes(j.a), pool.Bytes(j.b), pool.Bytes(j.theirs)} {
		if at[i], err = c.alloc(copy(staging, values)); err != nil {
			return nil, err
		}
		if err := c.finish(c.Upload(c.stream, at[i], staging[:len(values)])); err != nil {
			return nil, err
		}
	}
	made, err := j.contest(ctx, c.device, func() error {
		defer copy(pool.Bytes(j.theirs), staging)
		return c.bound(func() error { return c.finish(c.Download(c.stream, staging, at[2])) })
	})
	if err != nil {
		return nil, err
	}
	made.baseline = c.bare(j.speed(func(context.Context) error {
		return c.finish(handle.Multiply(c.stream, pool.SizeOf[T](), j.shape(), at[0], at[1], at[2]))
	}))
	return made, nil
}
