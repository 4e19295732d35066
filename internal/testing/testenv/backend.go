package testenv

import (
	"testing"

	"github.com/granary/granary/gpu"
)

// Backend ends the test as Missing does if the back end has no device.
func Backend(t testing.TB, b gpu.Backend) {
	t.Helper()
	if _, err := b.Devices(t.Context()); err != nil {
		Missing(t, "device %s: %v", b.Name(), err)
	}
}
