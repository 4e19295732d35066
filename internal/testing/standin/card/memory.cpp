/* Memory, copies and advice. */

#include "card.h"

namespace standin {

/* Past any address that a process has, so the host faults on device memory. None is used twice. */
static CUdeviceptr next_address = 1ULL << 52;

static size_t round_up(size_t n, size_t to) { return (n + to - 1) / to * to; }

/* The bytes end at a guard page, as nearly as their alignment allows, and start as rubbish. */
static CUresult allocate(Call &call, CUdeviceptr *p, size_t size, Kind kind) {
	const size_t page = getpagesize(), total = state.settings["memory"];
	const bool on_card = kind == device_memory || kind == managed_memory;
	if (!size) return call.refuse("of no bytes");
	if (size > total - (on_card ? current->used : 0))
		return kind == managed_memory ? call.refuse("of more than the card has free", CUDA_ERROR_OUT_OF_MEMORY) : CUDA_ERROR_OUT_OF_MEMORY;
	TRY(call.synchronise(kind == device_memory ? current : nullptr));
	const size_t span = round_up(size, page);
	char *mapping = (char *)mmap(nullptr, span + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (mapping == MAP_FAILED || mprotect(mapping + page, span, PROT_READ | PROT_WRITE)) return CUDA_ERROR_OUT_OF_MEMORY;
	char *bytes = mapping + page + span - round_up(size, 256);
	memset(bytes, 0xA5, min<size_t>(size, 1 << 20));
	*p = (CUdeviceptr)bytes;
	if (kind == device_memory) *p = next_address, next_address += span + page, current->used += size;
	state.allocations[*p] = {current, kind, size, bytes, mapping, span + 2 * page};
	return CUDA_SUCCESS;
}

static bool pinned(const Allocation *a) { return a && (a->kind == host_memory || a->kind == mapped_memory); }

static CUresult release(Call &call, CUdeviceptr p, bool host) {
	auto found = state.allocations.find(p);
	if (found == state.allocations.end() || pinned(&found->second) != host) return call.refuse("of what is not such an allocation");
	const Allocation a = found->second;
	TRY(call.synchronise(a.kind == device_memory ? a.owner : nullptr));
	if (a.kind == device_memory) a.owner->used -= a.size;
	return state.allocations.erase(p), munmap(a.mapping, a.mapping_size), CUDA_SUCCESS;
}

static CUresult on_card(Call &call, CUdeviceptr p, size_t size, CUcontext owner, char *&bytes) {
	const Allocation *a = find(p, size, bytes);
	if (!a) return call.refuse("outside any allocation");
	return a->kind == device_memory && a->owner != owner ? call.refuse("on another context's memory") : CUDA_SUCCESS;
}

/* With any other host memory, an asynchronous copy may wait. */
static CUresult on_host(Call &call, const void *p, size_t size, char *&bytes) {
	return pinned(find((CUdeviceptr)p, size, bytes)) ? CUDA_SUCCESS : call.refuse("with host memory that is not pinned");
}

static CUresult copy(Call &call, CUstream s, char *to, char *from, size_t size) {
	if (to < from + size && from < to + size) return call.refuse("between ranges that overlap");
	return call.enqueue(s, [=] { memcpy(to, from, size); });
}

template <class T> static CUresult fill(Call &call, CUstream s, CUdeviceptr p, T value, size_t count) {
	char *to;
	if (p % sizeof value) return call.refuse("at a misaligned address");
	TRY(on_card(call, p, count * sizeof value, current, to));
	return call.enqueue(s, [=] { fill_n((T *)to, count, value); });
}

/* Counts advice by what it says, as in "prefetch -1" for a move to the host. */
static CUresult advise(Call &call, const string &what, CUdeviceptr p, size_t size, CUmemLocation place) {
	char *bytes;
	const Allocation *a = find(p, size, bytes);
	if (!a || a->kind != managed_memory || !size) return call.refuse("outside managed memory");
	if (place.type == CU_MEM_LOCATION_TYPE_HOST) place.id = CU_DEVICE_CPU;
	else if (place.type != CU_MEM_LOCATION_TYPE_DEVICE || place.id < 0 || place.id >= state.settings["cards"]) return call.refuse("with no such place");
	return state.counts[what + " " + to_string(place.id)]++, CUDA_SUCCESS;
}

static CUmemLocation location(CUdevice d) { return {d == CU_DEVICE_CPU ? CU_MEM_LOCATION_TYPE_HOST : CU_MEM_LOCATION_TYPE_DEVICE, d}; }

}

/* Managed memory does not show here, as on a card until its pages move. */
CUresult cuMemGetInfo(size_t *free, size_t *total) { IN_CONTEXT; return *total = state.settings["memory"], *free = *total - current->used, CUDA_SUCCESS; }

CUresult cuMemAlloc(CUdeviceptr *p, size_t size) { IN_CONTEXT; return allocate(call, p, size, device_memory); }
CUresult cuMemFree(CUdeviceptr p) { IN_CONTEXT; return release(call, p, false); }
CUresult cuMemFreeHost(void *p) { IN_CONTEXT; return release(call, (CUdeviceptr)p, true); }

CUresult cuMemAllocManaged(CUdeviceptr *p, size_t size, unsigned flags) {
	IN_CONTEXT;
	return flags == CU_MEM_ATTACH_GLOBAL ? allocate(call, p, size, managed_memory) : call.refuse("with bad flags");
}

CUresult cuMemHostAlloc(void **p, size_t size, unsigned flags) {
	IN_CONTEXT;
	if ((flags | CU_MEMHOSTALLOC_DEVICEMAP) != (CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP)) return call.refuse("with flags that the stand-in lacks");
	return allocate(call, (CUdeviceptr *)p, size, flags & CU_MEMHOSTALLOC_DEVICEMAP ? mapped_memory : host_memory);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *p, void *host, unsigned flags) {
	IN_CONTEXT;
	char *bytes;
	const Allocation *a = find((CUdeviceptr)host, 1, bytes);
	return *p = (CUdeviceptr)host, a && a->kind == mapped_memory && !flags ? CUDA_SUCCESS : call.refuse("of memory that is not mapped");
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dst, const void *src, size_t size, CUstream s) {
	IN_CONTEXT;
	char *to, *from;
	TRY(on_card(call, dst, size, current, to));
	TRY(on_host(call, src, size, from));
	return copy(call, s, to, from, size);
}

CUresult cuMemcpyDtoHAsync(void *dst, CUdeviceptr src, size_t size, CUstream s) {
	IN_CONTEXT;
	char *to, *from;
	TRY(on_host(call, dst, size, to));
	TRY(on_card(call, src, size, current, from));
	return copy(call, s, to, from, size);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dst, CUdeviceptr src, size_t size, CUstream s) {
	IN_CONTEXT;
	char *to, *from;
	TRY(on_card(call, dst, size, current, to));
	TRY(on_card(call, src, size, current, from));
	return copy(call, s, to, from, size);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr dst, CUcontext dst_context, CUdeviceptr src, CUcontext src_context, size_t size, CUstream s) {
	IN_CONTEXT;
	char *to, *from;
	TRY(on_card(call, dst, size, dst_context, to));
	TRY(on_card(call, src, size, src_context, from));
	/* The real one then stages through the host, with buffers that it may have to pin. */
	if (!dst_context->peer || !src_context->peer) TRY(call.synchronise(nullptr));
	return copy(call, s, to, from, size);
}

CUresult cuMemsetD8Async(CUdeviceptr p, unsigned char value, size_t count, CUstream s) { IN_CONTEXT; return fill(call, s, p, value, count); }
CUresult cuMemsetD16Async(CUdeviceptr p, unsigned short value, size_t count, CUstream s) { IN_CONTEXT; return fill(call, s, p, value, count); }
CUresult cuMemsetD32Async(CUdeviceptr p, unsigned value, size_t count, CUstream s) { IN_CONTEXT; return fill(call, s, p, value, count); }

/* A driver exports both forms of these, and CUDA 13's header declares only the second. */
#undef cuMemPrefetchAsync
#undef cuMemPrefetchAsync_v2
#undef cuMemAdvise

extern "C" CUresult cuMemPrefetchAsync(CUdeviceptr p, size_t size, CUdevice d, CUstream s) {
	IN_CONTEXT;
	TRY(call.own(s));
	return advise(call, "prefetch", p, size, location(d));
}

CUresult cuMemPrefetchAsync_v2(CUdeviceptr p, size_t size, CUmemLocation place, unsigned flags, CUstream s) {
	IN_CONTEXT;
	TRY(call.own(s));
	return flags ? call.refuse("with flags") : advise(call, "prefetch", p, size, place);
}

extern "C" CUresult cuMemAdvise(CUdeviceptr p, size_t size, CUmem_advise advice, CUdevice d) {
	IN_CONTEXT;
	return advise(call, "advice " + to_string(advice), p, size, location(d));
}

CUresult cuMemAdvise_v2(CUdeviceptr p, size_t size, CUmem_advise advice, CUmemLocation place) {
	IN_CONTEXT;
	return advise(call, "advice " + to_string(advice), p, size, place);
}
