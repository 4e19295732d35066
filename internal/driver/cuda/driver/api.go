package driver

import "github.com/granary/granary/internal/driver/cuda/symbol"

// api holds the driver's functions under the names that it exports. cuda.h maps
// many a plain name to one with a suffix, and the plain one is then an older
// function with other arguments.
type api struct {
	table symbol.Table
	// hip says that they are AMD's. Those that it lacks are then nil.
	hip bool

	init, version, errorName, errorString *symbol.Func

	deviceCount, device, deviceName, deviceMemory, deviceAttribute, deviceBus, deviceUUID, deviceProperties, canAccessPeer *symbol.Func

	retain, release, setCurrent, enablePeer, limit, setLimit *symbol.Func

	memoryInfo, alloc, allocManaged, free, allocHost, hostPointer, freeHost *symbol.Func

	upload, download, copy, copyPeer, set8, set16, set32 *symbol.Func

	prefetch, prefetchOld, advise, adviseOld *symbol.Func

	streamCreate, streamDestroy, streamQuery, streamWait *symbol.Func

	eventCreate, eventDestroy, eventRecord, eventWait, eventElapsed *symbol.Func

	moduleLoad, moduleUnload, function, functionLoad, functionAttribute, setFunctionAttribute, parameter *symbol.Func

	linkCreate, linkAdd, linkComplete, linkDestroy *symbol.Func

	bestBlock, launch *symbol.Func

	graphCreate, graphDestroy, graphAddKernel, graphInstantiate, graphLaunch, graphExecDestroy *symbol.Func
}

func declare() (a api) {
	t := &a.table
	a.init = t.Add("cuInit", "unsigned")
	a.version = t.Add("cuDriverGetVersion", "int *")
	a.errorName = t.Add("cuGetErrorName", "CUresult, const char **")
	a.errorString = t.Add("cuGetErrorString", "CUresult, const char **")

	a.deviceCount = t.Add("cuDeviceGetCount", "int *")
	a.device = t.Add("cuDeviceGet", "CUdevice *, int")
	a.deviceName = t.Add("cuDeviceGetName", "char *, int, CUdevice")
	a.deviceMemory = t.Add("cuDeviceTotalMem_v2", "size_t *, CUdevice")
	a.deviceAttribute = t.Add("cuDeviceGetAttribute", "int *, CUdevice_attribute, CUdevice")
	a.deviceBus = t.Add("cuDeviceGetPCIBusId", "char *, int, CUdevice")
	a.deviceUUID = t.Add("cuDeviceGetUuid_v2", "CUuuid *, CUdevice")
	a.canAccessPeer = t.Add("cuDeviceCanAccessPeer", "int *, CUdevice, CUdevice")

	// The primary context is the one that other CUDA libraries in the process
	// use, and the calls for it are the same in CUDA 12 and 13.
	a.retain = t.Add("cuDevicePrimaryCtxRetain", "CUcontext *, CUdevice")
	a.release = t.Add("cuDevicePrimaryCtxRelease_v2", "CUdevice")
	a.setCurrent = t.Add("cuCtxSetCurrent", "CUcontext")
	a.enablePeer = t.Add("cuCtxEnablePeerAccess", "CUcontext, unsigned")
	a.limit = t.Add("cuCtxGetLimit", "size_t *, CUlimit")
	a.setLimit = t.Add("cuCtxSetLimit", "CUlimit, size_t")

	a.memoryInfo = t.Add("cuMemGetInfo_v2", "size_t *, size_t *")
	a.alloc = t.Add("cuMemAlloc_v2", "CUdeviceptr *, size_t")
	a.allocManaged = t.Add("cuMemAllocManaged", "CUdeviceptr *, size_t, unsigned")
	a.free = t.Add("cuMemFree_v2", "CUdeviceptr")
	a.allocHost = t.Add("cuMemHostAlloc", "void **, size_t, unsigned")
	a.hostPointer = t.Add("cuMemHostGetDevicePointer_v2", "CUdeviceptr *, void *, unsigned")
	a.freeHost = t.Add("cuMemFreeHost", "void *")

	a.upload = t.Add("cuMemcpyHtoDAsync_v2", "CUdeviceptr, const void *, size_t, CUstream")
	a.download = t.Add("cuMemcpyDtoHAsync_v2", "void *, CUdeviceptr, size_t, CUstream")
	a.copy = t.Add("cuMemcpyDtoDAsync_v2", "CUdeviceptr, CUdeviceptr, size_t, CUstream")
	a.copyPeer = t.Add("cuMemcpyPeerAsync", "CUdeviceptr, CUcontext, CUdeviceptr, CUcontext, size_t, CUstream")
	a.set8 = t.Add("cuMemsetD8Async", "CUdeviceptr, unsigned char, size_t, CUstream")
	a.set16 = t.Add("cuMemsetD16Async", "CUdeviceptr, unsigned short, size_t, CUstream")
	a.set32 = t.Add("cuMemsetD32Async", "CUdeviceptr, unsigned, size_t, CUstream")

	// The first of each pair came with CUDA 12.2, and is all that 13 declares.
	a.prefetch = t.AddOptional("cuMemPrefetchAsync_v2", "CUdeviceptr, size_t, CUmemLocation, unsigned, CUstream")
	a.prefetchOld = t.Add("cuMemPrefetchAsync", "CUdeviceptr, size_t, CUdevice, CUstream")
	a.advise = t.AddOptional("cuMemAdvise_v2", "CUdeviceptr, size_t, CUmem_advise, CUmemLocation")
	a.adviseOld = t.Add("cuMemAdvise", "CUdeviceptr, size_t, CUmem_advise, CUdevice")

	a.streamCreate = t.Add("cuStreamCreate", "CUstream *, unsigned")
	a.streamDestroy = t.Add("cuStreamDestroy_v2", "CUstream")
	a.streamQuery = t.Add("cuStreamQuery", "CUstream")
	a.streamWait = t.Add("cuStreamSynchronize", "CUstream")

	a.eventCreate = t.Add("cuEventCreate", "CUevent *, unsigned")
	a.eventDestroy = t.Add("cuEventDestroy_v2", "CUevent")
	a.eventRecord = t.Add("cuEventRecord", "CUevent, CUstream")
	a.eventWait = t.Add("cuEventSynchronize", "CUevent")
	a.eventElapsed = t.Add("cuEventElapsedTime", "float *, CUevent, CUevent")

	a.moduleLoad = t.Add("cuModuleLoadDataEx", "CUmodule *, const void *, unsigned, CUjit_option *, void **")
	a.moduleUnload = t.Add("cuModuleUnload", "CUmodule")
	a.function = t.Add("cuModuleGetFunction", "CUfunction *, CUmodule, const char *")
	a.functionAttribute = t.Add("cuFuncGetAttribute", "int *, CUfunction_attribute, CUfunction")
	a.setFunctionAttribute = t.Add("cuFuncSetAttribute", "CUfunction, CUfunction_attribute, int")
	// These two came with CUDA 12.4.
	a.functionLoad = t.AddOptional("cuFuncLoad", "CUfunction")
	a.parameter = t.AddOptional("cuFuncGetParamInfo", "CUfunction, size_t, size_t *, size_t *")

	a.linkCreate = t.Add("cuLinkCreate_v2", "unsigned, CUjit_option *, void **, CUlinkState *")
	a.linkAdd = t.Add("cuLinkAddData_v2", "CUlinkState, CUjitInputType, void *, size_t, const char *, unsigned, CUjit_option *, void **")
	a.linkComplete = t.Add("cuLinkComplete", "CUlinkState, void **, size_t *")
	a.linkDestroy = t.Add("cuLinkDestroy", "CUlinkState")

	a.bestBlock = t.Add("cuOccupancyMaxPotentialBlockSize", "int *, int *, CUfunction, CUoccupancyB2DSize, size_t, int")
	a.launch = t.Add("cuLaunchKernel", "CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream, void **, void **")

	a.graphCreate = t.Add("cuGraphCreate", "CUgraph *, unsigned")
	a.graphDestroy = t.Add("cuGraphDestroy", "CUgraph")
	a.graphAddKernel = t.Add("cuGraphAddKernelNode_v2", "CUgraphNode *, CUgraph, const CUgraphNode *, size_t, const CUDA_KERNEL_NODE_PARAMS *")
	a.graphInstantiate = t.Add("cuGraphInstantiateWithFlags", "CUgraphExec *, CUgraph, unsigned long long")
	a.graphLaunch = t.Add("cuGraphLaunch", "CUgraphExec, CUstream")
	a.graphExecDestroy = t.Add("cuGraphExecDestroy", "CUgraphExec")
	return a
}
