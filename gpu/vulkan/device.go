package vulkan

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"strings"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler/abi"
	"github.com/granary/granary/internal/driver/accel"
	"github.com/granary/granary/internal/driver/vk"
)

// Vulkan has no way to ask for a GPU's watchdog or its compute units. These are assumed.
const (
	watchdog                       = 500 * time.Millisecond
	discreteUnits, integratedUnits = 32, 8
)

// A device is one that Granary can use.
type device struct {
	*vk.Physical
	mends  bool
	info   gpu.Info
	limits accel.Limits
}

func (d *device) note(text string) { d.info.Note = strings.TrimPrefix(d.info.Note+"; "+text, "; ") }

// describe's error completes a sentence that starts with the device's name.
func describe(p *vk.Physical, probe func(p *vk.Physical, mends bool) (findings, error)) (*device, error) {
	if len(p.Lacks) > 0 {
		return nil, errors.New("lacks " + strings.Join(p.Lacks, ", "))
	}
	found, err := probe(p, false)
	mends := err == nil && (found[0].loose || found[1].loose)
	if mends {
		found, err = probe(p, true)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot run a small kernel (%w)", err)
	}
	if wrong := found[0].wrong; len(wrong) > 0 {
		return nil, errors.New("would give wrong results: it " + strings.Join(wrong, ", and "))
	}
	threads := min(p.Threads, abi.MaxThreads)
	d := &device{
		Physical: p, mends: mends,
		info: gpu.Info{
			Backend: name, Name: p.Name, Features: gpu.Compiles | gpu.MappedMemory, Units: runtime.NumCPU(), Memory: int64(min(p.Memory, math.MaxInt64)),
			Dialect: gpu.SPIRV, Capability: fmt.Sprintf("%d.%d", p.Major, p.Minor), MaxGroup: threads,
		},
		limits: accel.Limits{Compiler: fmt.Sprint(p.Model, mends), Group: [3]int{threads, threads, threads}, Groups: p.Groups, Items: math.MaxInt32, Offsets: true, SharedHost: p.SharedHost},
	}
	if p.Kind != vk.Software {
		d.info.Features |= gpu.Accelerator
		d.info.Units, d.limits.Watchdog = map[vk.Kind]int{vk.Discrete: discreteUnits, vk.Integrated: integratedUnits}[p.Kind], watchdog
	}
	if p.SharedHost {
		d.info.Features |= gpu.UnifiedMemory
	}
	if p.Atomics64 {
		d.info.Features |= gpu.Atomics64
	}
	if wrong := found[1].wrong; len(wrong) > 0 {
		d.note("float64 is not used, as the driver " + strings.Join(wrong, ", and "))
	} else if p.Float64 {
		d.info.Features |= gpu.Float64
	}
	var flushed []string
	for i, name := range []string{"float32", "float64"} {
		if found[i].flushes && len(found[i].wrong) == 0 {
			flushed = append(flushed, name)
		}
	}
	if len(flushed) == 0 {
		d.info.Features |= gpu.Exact
	} else {
		d.note("it is not exact: the driver takes denormals of " + strings.Join(flushed, " and ") + " for zero")
	}
	return d, nil
}
