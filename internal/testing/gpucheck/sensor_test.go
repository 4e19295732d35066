//go:build nvml

package gpucheck_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/gpu/cuda"
	"github.com/granary/granary/internal/testing/standin"
)

func TestSensors(t *testing.T) {
	info := openCUDA(t).Info()
	d, err := cuda.Backend().Open(t.Context(), info.ID, gpu.Options{})
	ok(t, err)
	r, err := d.(gpu.Sensor).Sense(t.Context())
	ok(t, d.Close())
	if info.Name == standin.Name {
		if !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("a card that NVML does not know gave %+v and %v", r, err)
		}
		return
	}
	fmt.Printf("device: %+v\n", r)
	if err != nil || r.Celsius < 1 || r.Celsius > 120 || r.Load > 1 {
		t.Errorf("got %+v and %v", r, err)
	}
}
