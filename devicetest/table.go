package devicetest

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/testing/conformance"
	"github.com/granary/granary/internal/testing/flushing"
	"github.com/granary/granary/kernels/kmath"
	"github.com/granary/granary/memory"
)

// exactCases compare the last bits of floats.
var exactCases = []string{"floats", "saturation", "kmath float32", "kmath float64", "math", "special functions", "complex", "cmplx"}

// runKernels runs the one table of the kernel language, faults included.
func runKernels(parent *testing.T, name string) {
	all := newTrial(parent, name)
	device, plain := all.open(actors.Options{}), all.openNamed("go", actors.Options{})
	info := device.Info()
	var compiled *actors.Device // stands in for device go where that is no reference
	if info.Features.Has(gpu.Compiles) && goFuses() {
		compiled = all.openNamed("cpu", actors.Options{})
	}
	for _, c := range conformance.Cases() {
		if c.Compiled && !info.Features.Has(gpu.Compiles) {
			continue // only compiled devices make the promise
		}
		parent.Run(c.Name, func(test *testing.T) {
			t := newTrial(test, name)
			got, err := c.Run(t.ctx, device, 0)
			if lack := (gpu.Float64 | gpu.Atomics64) &^ info.Features; lack != 0 && errors.Is(err, errors.ErrUnsupported) {
				t.Skipf("%s lacks %v", info.ID, lack)
			}
			t.ok(err)
			want, err := c.Reference(t.ctx, plain)
			if compiled != nil {
				want, err = c.Run(t.ctx, compiled, 1)
			}
			t.ok(err)
			if err = got.Compare(want); err != nil && info.Features.Has(gpu.Compiles) && !info.Features.Has(gpu.Exact) {
				flushed, failure := c.Run(t.ctx, flushing.Runner{}, 0)
				t.ok(failure)
				if err = got.Excused(want, flushed).Compare(want); err != nil && slices.Contains(exactCases, c.Name) {
					t.Skipf("%s lacks %v, and denormals do not explain this: %v", info.ID, gpu.Exact, err)
				}
			}
			t.ok(err)
		})
	}
	parent.Run("philox", func(t *testing.T) { checkPhilox(newTrial(t, name), device) })
	if s := device.Stats(); s.Generation != 1 {
		parent.Errorf("the kernels' own faults restarted the device: %+v", s)
	}
}

// goFuses reports whether plain Go rounds a product and a sum once, as it does on
// arm64. Its bits are then not those of the compiled devices.
func goFuses() bool { return multiplyAdd(1+0x1p-30, 1-0x1p-30, -1) != 0 }

//go:noinline
func multiplyAdd(a, b, c float64) float64 { return a*b + c }

func checkPhilox(t *trial, device *actors.Device) {
	const ones = math.MaxUint32
	counters, keys := [][4]uint32{{}, {ones, ones, ones, ones}}, [][2]uint32{{}, {ones, ones}}
	random := rand.New(rand.NewPCG(1, 2)).Uint32
	for range 1000 {
		counters, keys = append(counters, [4]uint32{random(), random(), random(), random()}), append(keys, [2]uint32{random(), random()})
	}
	want := make([][4]uint32, len(counters))
	for i := range want {
		want[i] = kmath.Philox(counters[i], keys[i])
	}
	got, err := conformance.Philox(t.ctx, device, 0, counters, keys)
	t.ok(err)
	expect(t, "Philox", memory.Host(got), want)
}
