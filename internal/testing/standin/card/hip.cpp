/* AMD's HIP runtime and hiprtc, over the same cards. It is a translation unit of its own,
   since AMD's header takes names that the others use. A card is an ordinal here, and its
   context lasts until standin_end. */

#define __HIP_PLATFORM_AMD__
#include <cuda.h>
#include <hip/hip_runtime_api.h>
#include <nvrtc.h>

#include <cstdio>
#include <cstring>
#include <string>
#include <vector>

/* The plain name has the properties as ROCm 5 had them. */
#if HIP_VERSION_MAJOR >= 6
#include <hip/hip_deprecated.h>
typedef hipDeviceProp_tR0000 Properties;
#undef hipGetDeviceProperties
#else
typedef hipDeviceProp_t Properties;
#endif
#if HIP_VERSION_MAJOR >= 7
typedef const void *Source;
#else
typedef void *Source;
#endif

#undef cuMemPrefetchAsync
#undef cuMemAdvise
#undef cuEventElapsedTime

extern "C" {
long standin_get(const char *name);
void standin_violate(const char *what);
CUresult cuMemPrefetchAsync(CUdeviceptr, size_t, CUdevice, CUstream);
CUresult cuMemAdvise(CUdeviceptr, size_t, CUmem_advise, CUdevice);
CUresult cuEventElapsedTime(float *, CUevent, CUevent);
}

static hipError_t refuse(const char *what) { return standin_violate(what), hipErrorInvalidValue; }

static CUcontext contexts[2];

static CUcontext context(int d) { return d >= 0 && d < 2 && contexts[d] ? contexts[d] : (refuse("there is no such card"), nullptr); }

/* Defines a function by a call of the CUDA stand-in, whose results HIP numbers alike. */
#define AS(call) { return hipError_t(call); }
#define AT(p) CUdeviceptr(p)

extern "C" {

/* A launch takes the stack that it needs, so the most is there from the start. */
hipError_t hipInit(unsigned flags) {
	if (CUresult failure = cuInit(flags)) AS(failure)
	for (int d = 0; d < standin_get("cards"); d++)
		cuDevicePrimaryCtxRetain(&contexts[d], d), cuCtxSetCurrent(contexts[d]), cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 512 << 10);
	AS(cuCtxSetCurrent(nullptr))
}

void standin_end() {
	for (int d = 0; d < 2; d++)
		if (contexts[d]) cuDevicePrimaryCtxRelease(d);
}

const char *hipGetErrorName(hipError_t e) { return e == hipErrorIllegalAddress ? "hipErrorIllegalAddress" : "hipErrorUnknown"; }
hipError_t hipRuntimeGetVersion(int *version) { return *version = 60342134, hipSuccess; }
hipError_t hipGetDeviceCount(int *count) AS(cuDeviceGetCount(count))
hipError_t hipDeviceGet(hipDevice_t *d, int ordinal) AS(cuDeviceGet(d, ordinal))
hipError_t hipDeviceGetName(char *name, int size, hipDevice_t d) AS(cuDeviceGetName(name, size, d))
hipError_t hipDeviceTotalMem(size_t *bytes, hipDevice_t d) AS(cuDeviceTotalMem(bytes, d))
hipError_t hipDeviceCanAccessPeer(int *can, int d, int peer) AS(cuDeviceCanAccessPeer(can, d, peer))
hipError_t hipSetDevice(int d) AS(cuCtxSetCurrent(context(d)))
hipError_t hipDeviceEnablePeerAccess(int peer, unsigned flags) AS(cuCtxEnablePeerAccess(context(peer), flags))

/* The compiler, which is in another process, learns the card's flaw from its architecture. */
hipError_t hipGetDeviceProperties(Properties *p, int) {
	memset(p, 0xA5, sizeof *p);
	return snprintf(p->gcnArchName, sizeof p->gcnArchName, "gfx90a:flaw%ld", standin_get("flaw")), hipSuccess;
}

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int d) {
#define SAME(hip, cuda) case hipDeviceAttribute##hip: AS(cuDeviceGetAttribute(value, CU_DEVICE_ATTRIBUTE_##cuda, d))
	switch (attribute) {
	SAME(MaxThreadsPerBlock, MAX_THREADS_PER_BLOCK)
	SAME(MaxBlockDimX, MAX_BLOCK_DIM_X) SAME(MaxBlockDimY, MAX_BLOCK_DIM_Y) SAME(MaxBlockDimZ, MAX_BLOCK_DIM_Z)
	SAME(MaxGridDimX, MAX_GRID_DIM_X) SAME(MaxGridDimY, MAX_GRID_DIM_Y) SAME(MaxGridDimZ, MAX_GRID_DIM_Z)
	SAME(MultiprocessorCount, MULTIPROCESSOR_COUNT)
	SAME(CanMapHostMemory, CAN_MAP_HOST_MEMORY)
	SAME(ConcurrentManagedAccess, CONCURRENT_MANAGED_ACCESS)
	case hipDeviceAttributeHostNativeAtomicSupported: return *value = standin_get("atomics"), hipSuccess;
	default: return refuse("hipDeviceGetAttribute with an attribute that the stand-in lacks");
	}
}

hipError_t hipMemGetInfo(size_t *free, size_t *total) AS(cuMemGetInfo(free, total))
hipError_t hipMalloc(void **p, size_t size) AS(cuMemAlloc((CUdeviceptr *)p, size))
hipError_t hipMallocManaged(void **p, size_t size, unsigned flags) AS(cuMemAllocManaged((CUdeviceptr *)p, size, flags))
hipError_t hipFree(void *p) AS(cuMemFree(AT(p)))
hipError_t hipHostGetDevicePointer(void **p, void *host, unsigned flags) AS(cuMemHostGetDevicePointer((CUdeviceptr *)p, host, flags))
hipError_t hipHostFree(void *p) AS(cuMemFreeHost(p))

hipError_t hipHostMalloc(void **p, size_t size, unsigned flags) {
	if (flags & hipHostMallocMapped && !(flags & hipHostMallocCoherent)) return refuse("hipHostMalloc of mapped memory that the card may cache");
	AS(cuMemHostAlloc(p, size, flags & ~hipHostMallocCoherent))
}

hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, Source from, size_t size, hipStream_t s) AS(cuMemcpyHtoDAsync(AT(to), from, size, CUstream(s)))
hipError_t hipMemcpyDtoHAsync(void *to, hipDeviceptr_t from, size_t size, hipStream_t s) AS(cuMemcpyDtoHAsync(to, AT(from), size, CUstream(s)))
hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t to, hipDeviceptr_t from, size_t size, hipStream_t s) AS(cuMemcpyDtoDAsync(AT(to), AT(from), size, CUstream(s)))
hipError_t hipMemcpyPeerAsync(void *to, int d, const void *from, int peer, size_t size, hipStream_t s)
	AS(cuMemcpyPeerAsync(AT(to), context(d), AT(from), context(peer), size, CUstream(s)))
hipError_t hipMemsetD8Async(hipDeviceptr_t p, unsigned char value, size_t count, hipStream_t s) AS(cuMemsetD8Async(AT(p), value, count, CUstream(s)))
hipError_t hipMemsetD16Async(hipDeviceptr_t p, unsigned short value, size_t count, hipStream_t s) AS(cuMemsetD16Async(AT(p), value, count, CUstream(s)))
hipError_t hipMemsetD32Async(hipDeviceptr_t p, int value, size_t count, hipStream_t s) AS(cuMemsetD32Async(AT(p), value, count, CUstream(s)))
hipError_t hipMemPrefetchAsync(const void *p, size_t size, int d, hipStream_t s) AS(cuMemPrefetchAsync(AT(p), size, d, CUstream(s)))
hipError_t hipMemAdvise(const void *p, size_t size, hipMemoryAdvise advice, int d) AS(cuMemAdvise(AT(p), size, CUmem_advise(advice), d))

hipError_t hipStreamCreateWithFlags(hipStream_t *s, unsigned flags) AS(cuStreamCreate((CUstream *)s, flags))
hipError_t hipStreamDestroy(hipStream_t s) AS(cuStreamDestroy(CUstream(s)))
hipError_t hipStreamQuery(hipStream_t s) AS(cuStreamQuery(CUstream(s)))
hipError_t hipStreamSynchronize(hipStream_t s) AS(cuStreamSynchronize(CUstream(s)))
hipError_t hipEventCreateWithFlags(hipEvent_t *e, unsigned flags) AS(cuEventCreate((CUevent *)e, flags))
hipError_t hipEventDestroy(hipEvent_t e) AS(cuEventDestroy(CUevent(e)))
hipError_t hipEventRecord(hipEvent_t e, hipStream_t s) AS(cuEventRecord(CUevent(e), CUstream(s)))
hipError_t hipEventSynchronize(hipEvent_t e) AS(cuEventSynchronize(CUevent(e)))
hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t start, hipEvent_t end) AS(cuEventElapsedTime(milliseconds, CUevent(start), CUevent(end)))

hipError_t hipModuleLoadData(hipModule_t *m, const void *image) AS(cuModuleLoadDataEx((CUmodule *)m, image, 0, nullptr, nullptr))
hipError_t hipModuleUnload(hipModule_t m) AS(cuModuleUnload(CUmodule(m)))
hipError_t hipModuleGetFunction(hipFunction_t *f, hipModule_t m, const char *name) AS(cuModuleGetFunction((CUfunction *)f, CUmodule(m), name))
hipError_t hipFuncGetAttribute(int *value, hipFunction_attribute attribute, hipFunction_t f) AS(cuFuncGetAttribute(value, CUfunction_attribute(attribute), CUfunction(f)))
hipError_t hipModuleOccupancyMaxPotentialBlockSize(int *grid, int *block, hipFunction_t f, size_t shared, int limit)
	AS(cuOccupancyMaxPotentialBlockSize(grid, block, CUfunction(f), nullptr, shared, limit))

hipError_t hipModuleLaunchKernel(hipFunction_t f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared, hipStream_t s, void **arguments, void **extra) {
	if ((uint64_t(gx) * bx | uint64_t(gy) * by | uint64_t(gz) * bz) >> 32) return refuse("hipModuleLaunchKernel with 2^32 work-items along an axis");
	AS(cuLaunchKernel(CUfunction(f), gx, gy, gz, bx, by, bz, shared, CUstream(s), arguments, extra))
}

int hiprtcCreateProgram(nvrtcProgram *p, const char *source, const char *name, int count, const char **headers, const char **names) {
	return nvrtcCreateProgram(p, source, name, count, headers, names);
}
int hiprtcDestroyProgram(nvrtcProgram *p) { return nvrtcDestroyProgram(p); }
int hiprtcGetProgramLogSize(nvrtcProgram p, size_t *size) { return nvrtcGetProgramLogSize(p, size); }
int hiprtcGetProgramLog(nvrtcProgram p, char *log) { return nvrtcGetProgramLog(p, log); }
int hiprtcGetCodeSize(nvrtcProgram p, size_t *size) { return nvrtcGetCUBINSize(p, size); }
int hiprtcGetCode(nvrtcProgram p, char *code) { return nvrtcGetCUBIN(p, code); }

/* It fuses unless told not to, and with flaw 1 even then. language.h has the other flaws. */
int hiprtcCompileProgram(nvrtcProgram p, int count, const char **options) {
	std::vector<std::string> texts{"--define-macro=__HIP__"};
	char flaw = '0';
	for (const std::string &option : std::vector<std::string>(options, options + count)) {
		if (option.rfind("--offload-arch=", 0) == 0) texts.push_back(std::string("--define-macro=STANDIN_FLAW=") + (flaw = option.back()));
		if (option.rfind("-D", 0) == 0) texts.push_back("--define-macro=" + option.substr(2));
		if (option == "-ffp-contract=off" && flaw != '1') texts.push_back("--fmad=false");
	}
	std::vector<const char *> translated;
	for (const std::string &text : texts) translated.push_back(text.c_str());
	return nvrtcCompileProgram(p, translated.size(), translated.data());
}

}
