package driver

const (
	// hipInvalidDevice is what hipInit returns where there is none.
	hipInvalidDevice Result = 101
	// hipHostCoherent asks for memory that the card does not cache. In any other, it and
	// the host may see each other's writes only when a kernel has ended.
	hipHostCoherent = 0x40000000
)

// hipAttributes has the hipDeviceAttribute_t of those that we read of AMD's cards. The
// other constants of this package are the same in HIP.
var hipAttributes = map[Attribute]struct {
	name   string
	number Attribute
}{
	CanMapHostMemory:        {"CanMapHostMemory", 3},
	ConcurrentManagedAccess: {"ConcurrentManagedAccess", 9},
	HostAtomics:             {"HostNativeAtomicSupported", 15},
	MaxBlockX:               {"MaxBlockDimX", 26},
	MaxBlockX + 1:           {"MaxBlockDimY", 27},
	MaxBlockX + 2:           {"MaxBlockDimZ", 28},
	MaxGridX:                {"MaxGridDimX", 29},
	MaxGridX + 1:            {"MaxGridDimY", 30},
	MaxGridX + 2:            {"MaxGridDimZ", 31},
	MaxThreadsPerBlock:      {"MaxThreadsPerBlock", 56},
	Multiprocessors:         {"MultiprocessorCount", 63},
}

// declareHIP leaves out graphs, whose nodes differ from CUDA's, and which only save time.
func declareHIP() (a api) {
	t := &a.table
	a.hip = true
	a.init = t.Add("hipInit", "unsigned")
	a.version = t.Add("hipRuntimeGetVersion", "int *")
	a.errorName = t.Add("hipGetErrorName", "hipError_t")

	a.deviceCount = t.Add("hipGetDeviceCount", "int *")
	a.device = t.Add("hipDeviceGet", "hipDevice_t *, int")
	a.deviceName = t.Add("hipDeviceGetName", "char *, int, hipDevice_t")
	a.deviceMemory = t.Add("hipDeviceTotalMem", "size_t *, hipDevice_t")
	a.deviceAttribute = t.Add("hipDeviceGetAttribute", "int *, hipDeviceAttribute_t, int")
	a.deviceProperties = t.Add("hipGetDeviceProperties", "hipDeviceProp_t *, int")
	a.canAccessPeer = t.Add("hipDeviceCanAccessPeer", "int *, int, int")
	a.setCurrent = t.Add("hipSetDevice", "int")
	a.enablePeer = t.Add("hipDeviceEnablePeerAccess", "int, unsigned")

	a.memoryInfo = t.Add("hipMemGetInfo", "size_t *, size_t *")
	a.alloc = t.Add("hipMalloc", "void **, size_t")
	a.allocManaged = t.Add("hipMallocManaged", "void **, size_t, unsigned")
	a.free = t.Add("hipFree", "void *")
	a.allocHost = t.Add("hipHostMalloc", "void **, size_t, unsigned")
	a.hostPointer = t.Add("hipHostGetDevicePointer", "void **, void *, unsigned")
	a.freeHost = t.Add("hipHostFree", "void *")

	a.upload = t.Add("hipMemcpyHtoDAsync", "hipDeviceptr_t, void *, size_t, hipStream_t")
	a.download = t.Add("hipMemcpyDtoHAsync", "void *, hipDeviceptr_t, size_t, hipStream_t")
	a.copy = t.Add("hipMemcpyDtoDAsync", "hipDeviceptr_t, hipDeviceptr_t, size_t, hipStream_t")
	a.copyPeer = t.Add("hipMemcpyPeerAsync", "void *, int, const void *, int, size_t, hipStream_t")
	a.set8 = t.Add("hipMemsetD8Async", "hipDeviceptr_t, unsigned char, size_t, hipStream_t")
	a.set16 = t.Add("hipMemsetD16Async", "hipDeviceptr_t, unsigned short, size_t, hipStream_t")
	a.set32 = t.Add("hipMemsetD32Async", "hipDeviceptr_t, int, size_t, hipStream_t")
	a.prefetchOld = t.Add("hipMemPrefetchAsync", "const void *, size_t, int, hipStream_t")
	a.adviseOld = t.Add("hipMemAdvise", "const void *, size_t, hipMemoryAdvise, int")

	a.streamCreate = t.Add("hipStreamCreateWithFlags", "hipStream_t *, unsigned")
	a.streamDestroy = t.Add("hipStreamDestroy", "hipStream_t")
	a.streamQuery = t.Add("hipStreamQuery", "hipStream_t")
	a.streamWait = t.Add("hipStreamSynchronize", "hipStream_t")

	a.eventCreate = t.Add("hipEventCreateWithFlags", "hipEvent_t *, unsigned")
	a.eventDestroy = t.Add("hipEventDestroy", "hipEvent_t")
	a.eventRecord = t.Add("hipEventRecord", "hipEvent_t, hipStream_t")
	a.eventWait = t.Add("hipEventSynchronize", "hipEvent_t")
	a.eventElapsed = t.Add("hipEventElapsedTime", "float *, hipEvent_t, hipEvent_t")

	a.moduleLoad = t.Add("hipModuleLoadData", "hipModule_t *, const void *")
	a.moduleUnload = t.Add("hipModuleUnload", "hipModule_t")
	a.function = t.Add("hipModuleGetFunction", "hipFunction_t *, hipModule_t, const char *")
	a.functionAttribute = t.Add("hipFuncGetAttribute", "int *, hipFunction_attribute, hipFunction_t")
	a.bestBlock = t.Add("hipModuleOccupancyMaxPotentialBlockSize", "int *, int *, hipFunction_t, size_t, int")
	a.launch = t.Add("hipModuleLaunchKernel", "hipFunction_t, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, hipStream_t, void **, void **")
	return a
}
