package gemm

import (
	_ "embed" // for the source
	"fmt"

	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
	"github.com/granary/granary/kernels/raw"
	"github.com/granary/granary/memory"
)

// The kernel for tensor cores is in CUDA C: their instructions round in their own way,
// and the kernel language has only what gives the same bits everywhere.
//
//go:embed tensor.cu
var tensorText string

const tensorTile, tensorDepth, tensorStages, tensorThreads = 128, 32, 4, 128

// TensorSource returns the kernel for a PTX type, f16 or bf16.
func TensorSource(format string) string {
	return fmt.Sprintf("#define FORMAT %q\n#define TILE %d\n#define DEPTH %d\n#define STAGES %d\n#define THREADS %d\n%s",
		format, tensorTile, tensorDepth, tensorStages, tensorThreads, tensorText)
}

var forFloat16, forBFloat16 = raw.CUDA("product", TensorSource("f16")), raw.CUDA("product", TensorSource("bf16"))

// OnTensorCores returns the launch of c = a b, for sides from 1 to 2³¹ - 1.
func OnTensorCores[T kmath.Float16 | kmath.BFloat16](s Shape, a, b memory.Slice[T], c memory.Slice[float32]) kernels.Message {
	kernel := forFloat16
	if _, ok := any(T(0)).(kmath.BFloat16); ok {
		kernel = forBFloat16
	}
	tiles := ((s.M-1)/tensorTile + 1) * ((s.N-1)/tensorTile + 1)
	return raw.Launch{
		Kernel: kernel, Over: kernels.Range(tiles * tensorThreads), Group: kernels.Range(tensorThreads),
		SharedBytes: tensorStages * 2 * 2 * tensorTile * tensorDepth,
		Args:        []raw.Arg{raw.Value(uint32(s.M)), raw.Value(uint32(s.N)), raw.Value(uint32(s.K)), raw.In(a), raw.In(b), raw.InOut(c)},
	}
}
