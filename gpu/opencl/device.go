package opencl

import (
	"errors"
	"fmt"
	"math"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/driver/accel"
)

// watchdog is assumed of every GPU, since OpenCL has no way to ask.
const watchdog = 500 * time.Millisecond

// A device is one that Granary can use.
type device struct {
	platform, id uintptr
	// model names the device and its driver, alike in every process.
	model      string
	info       gpu.Info
	limits     accel.Limits
	maxAlloc   uint64
	localBytes uint64
	// flags are the compiler's options for emitted code, and atomicFlags for that
	// which shares atomics with the host.
	flags, atomicFlags string
}

// rank puts a GPU with its own memory before one without, and both before a CPU.
func (d *device) rank() int {
	switch {
	case !d.info.Features.Has(gpu.Accelerator):
		return 2
	case d.limits.SharedHost:
		return 1
	}
	return 0
}

// properties are what a driver says of a device.
type properties struct {
	name, version, driver, profile            string
	extensions                                []string
	kind, floats, svm                         uint64
	memory, maxAlloc, localBytes              uint64
	units, maxGroup                           int
	group                                     [3]int
	available, compiles, littleEndian, shared bool
}

func readProperties(platform, id uintptr) properties {
	d, p := about(cl.GetDeviceInfo, id), about(cl.GetPlatformInfo, platform)
	word := func(property uintptr) int { return int(known[uint32](d, property)) }
	wide := func(property uintptr) uint64 { return known[uint64](d, property) }
	sizes := known[[maxListed]int](d, clDeviceMaxWorkItemSizes)
	props := properties{
		name: d.text(clDeviceName), version: d.text(clDeviceVersion), profile: d.text(clDeviceProfile),
		driver:     fmt.Sprintf("%q %q %q", p.text(clPlatformName), p.text(clPlatformVersion), d.text(clDriverVersion)),
		extensions: strings.Fields(d.text(clDeviceExtensions)),
		kind:       wide(clDeviceType), floats: wide(clDeviceSingleFPConfig),
		memory: wide(clDeviceGlobalMemSize), maxAlloc: wide(clDeviceMaxMemAllocSize), localBytes: wide(clDeviceLocalMemSize),
		units:    word(clDeviceMaxComputeUnits),
		maxGroup: known[int](d, clDeviceMaxWorkGroupSize), group: [3]int(sizes[:]),
		available: word(clDeviceAvailable) != 0, compiles: word(clDeviceCompilerAvailable) != 0,
		littleEndian: word(clDeviceEndianLittle) != 0, shared: word(clDeviceHostUnifiedMemory) != 0,
	}
	if cl.SVMAlloc != 0 && cl.SVMFree != 0 && cl.SetKernelArgSVMPointer != 0 {
		props.svm = wide(clDeviceSVMCapabilities)
	}
	return props
}

func (p *properties) has(extension string) bool { return slices.Contains(p.extensions, extension) }

func (p *properties) isPoCL() bool { return strings.Contains(p.driver, "Portable Computing Language") }

// hasLinker is asked beforehand because PoCL, which runs ld for each kernel, aborts
// the process if it cannot.
func hasLinker() bool {
	_, err := exec.LookPath("ld")
	return err == nil
}

// describe's error completes a sentence that starts with the device's name.
func (p *properties) describe() (*device, error) {
	var major, minor int
	_, _ = fmt.Sscanf(p.version, "OpenCL %d.%d", &major, &minor) // anything else is too old
	switch {
	case major < 1 || major == 1 && minor < 2:
		return nil, fmt.Errorf("has %q, and OpenCL 1.2 is the oldest that works", p.version)
	case !p.available:
		return nil, errors.New("is not available")
	case !p.compiles:
		return nil, errors.New("has no compiler")
	case !p.littleEndian:
		return nil, errors.New("is big-endian")
	case p.profile != "FULL_PROFILE" && !p.has("cles_khr_int64"):
		return nil, errors.New("has no 64-bit integers")
	case min(p.units, p.maxGroup, p.group[0], p.group[1], p.group[2]) < 1:
		return nil, errors.New("cannot run a range of three dimensions")
	case p.isPoCL() && p.kind&clDeviceTypeCPU != 0 && !hasLinker():
		return nil, errors.New("needs the linker ld on PATH (on Debian, binutils)")
	}
	d := &device{
		info: gpu.Info{
			Backend: name, Name: p.name, Features: gpu.Compiles, Units: p.units, Memory: int64(min(p.memory, math.MaxInt64)),
			Dialect: gpu.OpenCLC, Capability: fmt.Sprintf("%d.%d", major, minor), MaxGroup: p.maxGroup,
		},
		// Drivers count groups, and some count work-items, in 32 bits.
		limits:   accel.Limits{Group: p.group, Groups: [3]int{math.MaxInt32, math.MaxUint16, math.MaxUint16}, Items: math.MaxInt32, SharedHost: p.shared},
		maxAlloc: p.maxAlloc, localBytes: p.localBytes, flags: "-cl-std=CL1.2",
	}
	if major >= 2 { // for fences that reach the whole device
		d.flags = fmt.Sprintf("-cl-std=CL%d.0", min(major, 3))
	}
	if p.kind&clDeviceTypeCPU != 0 {
		d.limits.Groups, d.limits.SharedHost = [3]int{math.MaxInt32, math.MaxInt32, math.MaxInt32}, true
		// A whole group runs on one thread, and its arrays lie on that thread's stack. The
		// other half is for the values that the driver saves there at each barrier.
		d.limits.GroupPrivate = threadStack() / 2
	} else if p.kind&(clDeviceTypeGPU|clDeviceTypeAccelerator) != 0 {
		d.info.Features |= gpu.Accelerator
		d.limits.Watchdog = watchdog
	}
	if p.has("cl_khr_fp64") {
		d.info.Features |= gpu.Float64
	}
	if p.has("cl_khr_int64_base_atomics") {
		d.info.Features |= gpu.Atomics64
	}
	if p.isPoCL() {
		d.flags += " -DGRANARY_ONE_BARRIER"
	}
	const rounded = " -cl-fp32-correctly-rounded-divide-sqrt"
	d.atomicFlags = d.flags
	if shares := uint64(clDeviceSVMFineGrainBuffer | clDeviceSVMAtomics); major >= 2 && p.svm&shares == shares {
		d.info.Features |= gpu.MappedMemory | gpu.UnifiedMemory
		d.atomicFlags = fmt.Sprintf("-cl-std=CL%d.0 -DGRANARY_SVM", min(major, 3))
	}
	if p.floats&clFPCorrectlyRoundedDivideSqrt != 0 {
		d.flags, d.atomicFlags = d.flags+rounded, d.atomicFlags+rounded
	}
	// The standard demands all this of float64, and leaves it open for float32.
	if exact := uint64(clFPDenorm | clFPInfNaN | clFPRoundToNearest | clFPCorrectlyRoundedDivideSqrt); p.floats&exact == exact {
		d.info.Features |= gpu.Exact
	} else {
		d.info.Note = "float32 lacks denormals or correctly rounded division here, so results may differ from other devices' in the last bits"
	}
	d.model = fmt.Sprintf("%s %q %q", p.driver, p.name, p.version)
	d.limits.Compiler = fmt.Sprintf("%s %q %q %q", d.model, d.flags, d.atomicFlags, imageForm)
	return d, nil
}
