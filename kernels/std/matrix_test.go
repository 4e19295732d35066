package std_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/internal/driver/blas"
	"github.com/granary/granary/internal/testing/gpucheck/linalg"
	"github.com/granary/granary/internal/testing/standin"
	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kerneltest"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
)

func zeros(rows, columns int) std.Matrix[float32] {
	return std.Matrix[float32]{Rows: rows, Columns: columns, Values: memory.Host(make([]float32, rows*columns))}
}

func TestLinearAlgebra(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"go", "cpu", "opencl"} {
		t.Run(name, func(t *testing.T) { linalg.Run(t, deviceNamed(t, name)) })
	}
}

func TestOpenBLAS(t *testing.T) {
	if _, err := blas.Open(); err != nil {
		testenv.Missing(t, "%v", err)
	}
	for _, name := range []string{"go", "cpu"} {
		t.Run(name, func(t *testing.T) { linalg.RunBLAS(t, deviceNamed(t, name)) })
	}
}

func TestNothingStandsInForAMissingLibrary(t *testing.T) {
	t.Setenv(blas.OpenVariable, "/nowhere/libopenblas.so.0")
	for name, words := range map[string]string{"go": "install it", "opencl": "has no BLAS library"} {
		t.Run(name, func(t *testing.T) {
			d := deviceNamed(t, name)
			err := d.Run(t.Context(), std.MatMulBLAS(zeros(2, 2), zeros(2, 2), zeros(2, 2)))
			if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), words) || d.State() != actors.Ready {
				t.Errorf("got %v and a device that is %v, want %q and one that is ready", err, d.State(), words)
			}
		})
	}
}

func TestMatrixKernelsHaveNoRaces(t *testing.T) {
	starts := make([]int, 131)
	for i := range starts {
		starts[i] = 9 * i
	}
	sparse := std.CSR[float32, int]{Rows: 130, Columns: 1, Starts: memory.Host(starts), Indexes: memory.Host(make([]int, 9*130)), Values: zeros(9, 130).Values}
	signals := memory.Host(make([]complex64, 18))
	for _, m := range []kernels.Message{
		std.MatMul(zeros(65, 5), zeros(65, 25), zeros(25, 5)),
		std.Transpose(zeros(35, 40), zeros(40, 35)),
		std.SparseMatVec(zeros(130, 1).Values, sparse, zeros(1, 1).Values),
		std.MatVecTransposed(zeros(9, 1).Values, zeros(70, 9), zeros(70, 1).Values),
		std.ArgMaxAlong(memory.Host(make([]int, 2)), zeros(2, 1030), 1),
		std.FFT(signals, signals, 9),
		std.Softmax(zeros(40, 3).Values, zeros(40, 3).Values, []int{40, 3}, 0),
	} {
		if err := kerneltest.Check(t.Context(), m); err != nil {
			t.Error(err)
		}
	}
}

func TestTensorCores(t *testing.T) {
	for _, major := range []int{7, 9} {
		t.Run(fmt.Sprint("capability ", major), func(t *testing.T) {
			standin.Install(t, standin.Capability(major))
			linalg.RunTensor(t, deviceNamed(t, "cuda"))
		})
	}
}
