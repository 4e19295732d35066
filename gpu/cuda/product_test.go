package cuda_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/internal/driver/blas"
	"github.com/granary/granary/internal/testing/gpucheck/linalg"
	"github.com/granary/granary/internal/testing/standin"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
)

func TestCUBLAS(t *testing.T) {
	standin.Install(t)
	linalg.RunBLAS(t, openDevice(t, "cuda"))
}

// square has cuBLAS square a number.
func square(t *testing.T, d *actors.Device, x float32) error {
	t.Helper()
	values := []float32{x, 0}
	at := func(i int) std.Matrix[float32] {
		return std.Matrix[float32]{Rows: 1, Columns: 1, Values: memory.Host(values[i : i+1])}
	}
	err := d.Run(t.Context(), std.MatMulBLAS(at(1), at(0), at(0)))
	if err == nil && values[1] != x*x {
		t.Errorf("the square of %v is %v", x, values[1])
	}
	return err
}

// The later products allocate and load nothing of ours, which would park the ring anyway.
func TestARingMakesWayForCUBLAS(t *testing.T) {
	machine := standin.Install(t)
	d := openDevice(t, "cuda")
	r := resident(t, machine, d)
	for x := range 4 {
		_, err := r.Ask(t.Context(), 7, 1)
		ok(t, err, square(t, d, float32(x)))
	}
	ok(t, r.Close(t.Context()))
}

func TestNothingStandsInForAMissingCUBLAS(t *testing.T) {
	standin.Install(t)
	t.Setenv(blas.CUVariable, filepath.Join(t.TempDir(), "absent.so"))
	d := openDevice(t, "cuda")
	if err := square(t, d, 3); !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), blas.CUVariable) {
		t.Errorf("got %v, want the remedy", err)
	}
	ok(t, countOn(t, d))
}

func TestCUBLASSuitsCardAndDriver(t *testing.T) {
	for name, c := range map[string]struct {
		setting standin.Setting
		refused bool
	}{"Hopper": {standin.Capability(9), false}, "Volta": {standin.Capability(7), true}, "an older driver": {standin.Version(12080), true}} {
		t.Run(name, func(t *testing.T) {
			standin.Install(t, standin.CUBLAS(13), c.setting)
			err := square(t, openDevice(t, "cuda"), 3)
			if c.refused != (err != nil) || c.refused != strings.Contains(fmt.Sprint(err), "is cuBLAS 13, and this card and driver take 12") {
				t.Errorf("got %v", err)
			}
		})
	}
}

// The 13 here is a library with no context, which fails every product.
func TestVoltaTakesTheOlderOfTwoCUBLASes(t *testing.T) {
	standin.Install(t, standin.Capability(7))
	folder := t.TempDir()
	ok(t, os.Symlink(os.Getenv(blas.CUVariable), filepath.Join(folder, "libcublas.so.12")), os.Symlink(standin.Build(t, 13), filepath.Join(folder, "libcublas.so.13")))
	t.Setenv(blas.CUVariable, folder)
	ok(t, square(t, openDevice(t, "cuda"), 3))
}
