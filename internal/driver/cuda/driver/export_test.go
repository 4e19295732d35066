package driver

import (
	"unsafe"

	"github.com/granary/granary/internal/driver/cuda/symbol"
)

func Table() symbol.Table { return declare().table }

func HIPTable() symbol.Table { return declareHIP().table }

// HIPConstants gives each of ours that HIP gets under its name in hip_runtime_api.h.
func HIPConstants() map[string]any {
	constants := map[string]any{
		"hipSuccess": Success, "hipErrorInvalidValue": InvalidValue, "hipErrorNoDevice": NoDevice, "hipErrorInvalidDevice": hipInvalidDevice,
		"hipErrorNotFound": NotFound, "hipErrorNotReady": NotReady, "hipErrorPeerAccessAlreadyEnabled": PeerAlreadyOpen,
		"HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK": FunctionMaxThreads, "HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES": FunctionLocalBytes,
		"hipMemAdviseSetReadMostly": ReadMostly, "hipMemAdviseSetPreferredLocation": PreferredLocation, "hipCpuDeviceId": Host,
		"hipMemAttachGlobal": memAttachGlobal, "hipHostMallocPortable": hostAllocPortable, "hipHostMallocMapped": hostAllocDeviceMap,
		"hipHostMallocCoherent": hipHostCoherent, "hipStreamNonBlocking": streamNonBlocking,
		"hipEventDefault": TimingEvent, "hipEventBlockingSync": eventBlockingSync, "hipEventDisableTiming": eventDisableTiming,
		"offsetof(PROPERTIES, gcnArchName)":      unsafe.Offsetof(hipProperties{}.architecture),
		"sizeof(((PROPERTIES *)0)->gcnArchName)": len(hipProperties{}.architecture),
	}
	for _, a := range hipAttributes {
		constants["hipDeviceAttribute"+a.name] = a.number
	}
	return constants
}

const HIPPropertiesBytes = unsafe.Sizeof(hipProperties{})

var Location = location

// Before returns the library as a driver for CUDA 12.0 has it.
func (l *Library) Before() *Library {
	old := *l
	old.prefetch, old.advise, old.functionLoad, old.parameter = new(symbol.Func), new(symbol.Func), new(symbol.Func), new(symbol.Func)
	return &old
}

// Results gives the name of each result that has a class.
func Results() map[Result]string {
	names := map[Result]string{}
	for r, known := range classes {
		names[r] = known.name
	}
	return names
}

// Constants gives each of ours under its name in cuda.h.
var Constants = map[string]any{
	"sizeof(CUDA_KERNEL_NODE_PARAMS)":                   unsafe.Sizeof(kernelNode{}),
	"offsetof(CUDA_KERNEL_NODE_PARAMS, func)":           unsafe.Offsetof(kernelNode{}.function),
	"offsetof(CUDA_KERNEL_NODE_PARAMS, gridDimX)":       unsafe.Offsetof(kernelNode{}.grid),
	"offsetof(CUDA_KERNEL_NODE_PARAMS, blockDimX)":      unsafe.Offsetof(kernelNode{}.block),
	"offsetof(CUDA_KERNEL_NODE_PARAMS, sharedMemBytes)": unsafe.Offsetof(kernelNode{}.sharedBytes),
	"offsetof(CUDA_KERNEL_NODE_PARAMS, kernelParams)":   unsafe.Offsetof(kernelNode{}.arguments),

	"CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK":             MaxThreadsPerBlock,
	"CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X":                   MaxBlockX,
	"CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y":                   MaxBlockX + 1,
	"CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z":                   MaxBlockX + 2,
	"CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X":                    MaxGridX,
	"CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y":                    MaxGridX + 1,
	"CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z":                    MaxGridX + 2,
	"CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT":              Multiprocessors,
	"CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT":               KernelTimeout,
	"CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY":               CanMapHostMemory,
	"CU_DEVICE_ATTRIBUTE_COMPUTE_MODE":                      ComputeMode,
	"CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING":                UnifiedAddressing,
	"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR":          CapabilityMajor,
	"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR":          CapabilityMinor,
	"CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS":         ConcurrentManagedAccess,
	"CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": MaxSharedBytes,
	"CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED":      HostAtomics,
	"CU_COMPUTEMODE_PROHIBITED":                             ComputeModeProhibited,
	"CU_COMPUTEMODE_EXCLUSIVE_PROCESS":                      ComputeModeExclusive,

	"CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK":         FunctionMaxThreads,
	"CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES":             FunctionSharedBytes,
	"CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES":              FunctionLocalBytes,
	"CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES": FunctionDynamicShared,

	"CU_MEM_ADVISE_SET_READ_MOSTLY":        ReadMostly,
	"CU_MEM_ADVISE_SET_PREFERRED_LOCATION": PreferredLocation,
	"CU_MEM_LOCATION_TYPE_DEVICE":          locationDevice,
	"CU_MEM_LOCATION_TYPE_HOST":            locationHost,
	"CU_DEVICE_CPU":                        Host,
	"CU_MEM_ATTACH_GLOBAL":                 memAttachGlobal,
	"CU_MEMHOSTALLOC_PORTABLE":             hostAllocPortable,
	"CU_MEMHOSTALLOC_DEVICEMAP":            hostAllocDeviceMap,
	"CU_EVENT_DEFAULT":                     TimingEvent,
	"CU_EVENT_BLOCKING_SYNC":               eventBlockingSync,
	"CU_EVENT_DISABLE_TIMING":              eventDisableTiming,
	"CU_STREAM_NON_BLOCKING":               streamNonBlocking,
	"CU_LIMIT_STACK_SIZE":                  limitStackSize,
	"CU_JIT_ERROR_LOG_BUFFER":              jitErrorLog,
	"CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES":   jitErrorLogSize,
	"CU_JIT_INPUT_PTX":                     jitInputPTX,

	"CUDA_SUCCESS":                              Success,
	"CUDA_ERROR_INVALID_VALUE":                  InvalidValue,
	"CUDA_ERROR_STUB_LIBRARY":                   StubLibrary,
	"CUDA_ERROR_NO_DEVICE":                      NoDevice,
	"CUDA_ERROR_NOT_FOUND":                      NotFound,
	"CUDA_ERROR_NOT_READY":                      NotReady,
	"CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED":    PeerAlreadyOpen,
	"CUDA_ERROR_SYSTEM_NOT_READY":               SystemNotReady,
	"CUDA_ERROR_SYSTEM_DRIVER_MISMATCH":         DriverMismatch,
	"CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE": CompatUnsupported,
}
