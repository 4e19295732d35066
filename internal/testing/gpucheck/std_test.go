package gpucheck_test

import (
	"testing"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/testing/standin"
	"github.com/granary/granary/internal/testing/stdcheck"
)

// A card gets lengths at which a group counts several tiles and a scan has three
// levels. The stand-in is slow, and gets a few operations on little data.
func TestStd(t *testing.T) {
	d := open(t)
	if d.Info().Name == standin.Name {
		stdcheck.Long(t, d, 125_001)
		return
	}
	t.Run("types", func(t *testing.T) {
		stdcheck.Run(t, stdcheck.Plan{Runner: d, Types: []string{"uint8", "int16", "uint32", "int64", "float32", "float64"}, Lengths: stdcheck.Lengths,
			Flushes: !d.Info().Features.Has(gpu.Exact)})
	})
	t.Run("long", func(t *testing.T) { stdcheck.Long(t, d, 1<<24+12345) })
}
