package driver

// An Attribute is a CUdevice_attribute.
type Attribute int32

// The attributes that we read. Those of y and z follow MaxBlockX and MaxGridX.
const (
	MaxThreadsPerBlock      Attribute = 1
	MaxBlockX               Attribute = 2
	MaxGridX                Attribute = 5
	Multiprocessors         Attribute = 16
	KernelTimeout           Attribute = 17
	CanMapHostMemory        Attribute = 19
	ComputeMode             Attribute = 20
	UnifiedAddressing       Attribute = 41
	CapabilityMajor         Attribute = 75
	CapabilityMinor         Attribute = 76
	HostAtomics             Attribute = 86
	ConcurrentManagedAccess Attribute = 89
	MaxSharedBytes          Attribute = 97
)

// The values of ComputeMode in which nobody may compute on a card, and in which one process may.
const (
	ComputeModeProhibited = 2
	ComputeModeExclusive  = 3
)

// A FunctionAttribute is a CUfunction_attribute.
type FunctionAttribute int32

// The attributes of a function that we read or set.
const (
	FunctionMaxThreads    FunctionAttribute = 0
	FunctionSharedBytes   FunctionAttribute = 1
	FunctionLocalBytes    FunctionAttribute = 3
	FunctionDynamicShared FunctionAttribute = 8
)

// Advice is a CUmem_advise.
type Advice int32

// The advice that we give.
const (
	ReadMostly        Advice = 1
	PreferredLocation Advice = 3
)

// EventFlags are CUevent_flags.
type EventFlags uint32

// The kinds of event that we use.
const (
	// TimingEvent records the card's clock.
	TimingEvent EventFlags = 0
	// SleepingEvent records no time, and a thread that waits for it sleeps.
	SleepingEvent EventFlags = eventBlockingSync | eventDisableTiming
)

const (
	eventBlockingSync  = 1
	eventDisableTiming = 2
	streamNonBlocking  = 1
	hostAllocPortable  = 1
	hostAllocDeviceMap = 2
	memAttachGlobal    = 1
	limitStackSize     = 0
	jitErrorLog        = 5
	jitErrorLogSize    = 6
	jitInputPTX        = 1
	locationDevice     = 1
	locationHost       = 2
)

// Host names the host where a Device is a place for memory. It is CU_DEVICE_CPU.
const Host Device = -1

// location packs a CUmemLocation, a struct of two ints that is passed by value.
// On amd64 and arm64 that is one integer register with the first field low.
func location(d Device) uintptr {
	if d == Host {
		return locationHost
	}
	return uintptr(locationDevice | uint64(d)<<32)
}
