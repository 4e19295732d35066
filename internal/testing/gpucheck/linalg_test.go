package gpucheck_test

import (
	"testing"

	"github.com/granary/granary/internal/testing/gpucheck/linalg"
)

func TestLinearAlgebra(t *testing.T) {
	if *deviceName == "" {
		t.Skip("it is for a real device, named by -device; package std runs it on the others")
	}
	d := open(t)
	linalg.Run(t, d)
	if d.Info().Backend == "cuda" {
		t.Run("cuBLAS", func(t *testing.T) { linalg.RunBLAS(t, d) })
	}
}
