package program

import (
	"slices"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/tuning"
)

// PrepareTuned is Prepare, except that 0 lanes means the count remembered for
// the kernel and device, if there is one.
func PrepareTuned(kernel any, device gpu.Info, lanes int) (*Program, gpu.Code, error) {
	p, code, err := Prepare(kernel, device, lanes)
	if err != nil || lanes != 0 || p.compiled == nil || code.UsesGroups {
		return p, code, err
	}
	if lanes = tuning.KeyOf(code, device).Lanes(); lanes != 0 && lanes != code.Lanes {
		if p, tuned, err := Prepare(kernel, device, lanes); err == nil { // or else the record is damaged
			return p, tuned, nil
		}
	}
	return p, code, nil
}

// LaneCounts returns the settings of Tuned.Lanes that give different code on a
// device, starting with the untuned one. On a GPU they are work-group sizes.
func LaneCounts(k *compiler.Kernel, device gpu.Info) (counts []int, err error) {
	wanted := []int{0, 32, 64, 128, 256}
	if device.Backend == "cpu" {
		wanted = []int{0, 1, 4, 8, 16, 32, 64}
	}
	if k.UsesGroups {
		wanted = wanted[:1]
	}
	for _, lanes := range wanted {
		_, code, err := Prepare(k, device, lanes)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(counts, code.Lanes) {
			counts = append(counts, code.Lanes)
		}
	}
	return counts, nil
}

// Overlap reports whether a slice that the kernel may write shares memory with another.
func (r Raw) Overlap() bool {
	regions := make([]pool.Region, len(r.Args))
	for i, arg := range r.Args {
		regions[i] = pool.HostRegion(arg)
	}
	return fromKernel(r.Kernel).Overlap(regions)
}
