package actors

import (
	"testing"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/device"
)

func TestAVulkanGPUComesBeforeTheCPUOnlyIfItDoesAsMuch(t *testing.T) {
	const all = gpu.Accelerator | gpu.Exact | gpu.Float64 | gpu.Atomics64
	of := func(backend string, features gpu.Feature) int {
		return rank(device.Candidate{Info: gpu.Info{ID: backend, Backend: backend, Features: features}})
	}
	cpu, software := of("cpu", all&^gpu.Accelerator), of("vulkan", all&^gpu.Accelerator)
	if of("vulkan", all) >= cpu || of("cuda", gpu.Accelerator) >= cpu || software >= of("go", 0) {
		t.Error("a full GPU must come before cpu, and a software driver before go")
	}
	for _, lack := range []gpu.Feature{gpu.Exact, gpu.Float64, gpu.Atomics64} {
		if got := of("vulkan", all&^lack); got <= cpu || got >= software {
			t.Errorf("without %v it ranks %d, beside %d for cpu and %d for a software driver", lack, got, cpu, software)
		}
	}
}
