/* Start-up, cards and contexts, and the controls that tests use. */

#include "card.h"

extern "C" {

int granary_stand_in;

void standin_set(const char *name, long value) { lock_guard(state.lock), state.settings.at(name) = value; }
long standin_get(const char *name) { return lock_guard(state.lock), state.settings.at(name); }
void standin_violate(const char *what) { lock_guard(state.lock), violation(what, CUDA_SUCCESS); }
void standin_fail(const char *call, int result) { lock_guard(state.lock), state.failures[call] = CUresult(result); }
void standin_poison(int result) { lock_guard(state.lock), poison(CUresult(result)); }

int standin_count(const char *call) { return lock_guard(state.lock), state.counts[call]; }

/* Takes the violations so far, as many as fit. */
void standin_violations(char *text, size_t size) {
	lock_guard held(state.lock);
	snprintf(text, size, "%s", state.violations.c_str());
	state.violations.clear();
}

}

CUresult cuDriverGetVersion(int *version) { return lock_guard(state.lock), *version = state.settings["version"], CUDA_SUCCESS; }

/* The names are left to the caller, as NVIDIA's stub leaves them. */
CUresult cuGetErrorName(CUresult, const char **name) { return *name = nullptr, CUDA_ERROR_INVALID_VALUE; }
CUresult cuGetErrorString(CUresult, const char **words) { return *words = nullptr, CUDA_ERROR_INVALID_VALUE; }

CUresult cuInit(unsigned flags) {
	lock_guard held(state.lock);
	if (flags) return CUDA_ERROR_INVALID_VALUE;
	TRY(CUresult(state.settings["init"]));
	if (!state.started) catch_faults();
	return state.started = true, CUDA_SUCCESS;
}

#define ON_CARD(d) ANYWHERE; if (d < 0 || d >= state.settings["cards"]) return call.refuse("with no such card", CUDA_ERROR_INVALID_DEVICE)

CUresult cuDeviceGetCount(int *count) { ANYWHERE; return *count = state.settings["cards"], CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *d, int ordinal) { ON_CARD(ordinal); return *d = ordinal, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char *name, int size, CUdevice d) { ON_CARD(d); return snprintf(name, size, "Granary's stand-in, not a GPU"), CUDA_SUCCESS; }
CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice d) { ON_CARD(d); return snprintf(id, size, "FFFF:F%d:00.0", d), CUDA_SUCCESS; }
CUresult cuDeviceGetUuid_v2(CUuuid *id, CUdevice d) { ON_CARD(d); return memset(id, 0xF0 + d, sizeof *id), CUDA_SUCCESS; }
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice d) { ON_CARD(d); return *bytes = state.settings["memory"], CUDA_SUCCESS; }
CUresult cuDeviceCanAccessPeer(int *can, CUdevice d, CUdevice peer) { ON_CARD(d); return *can = d != peer && state.settings["peers"], CUDA_SUCCESS; }

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice d) {
	ON_CARD(d);
	switch (attribute) {
	case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
	case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
	case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: *value = threads_each; break;
	case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: *value = 64; break;
	case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: *value = INT32_MAX; break;
	case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
	case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: *value = 65535; break;
	case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = multiprocessors; break;
	case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = max_shared_bytes; break;
	case CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT: *value = state.settings["watchdog"]; break;
	case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = state.settings["major"]; break;
	case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = 0; break;
	case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE: *value = state.settings["mode"]; break;
	case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
	case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
	case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS: *value = 1; break;
	default: return call.refuse("with an attribute that the stand-in lacks");
	}
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice d) {
	ON_CARD(d);
	TRY(state.poison.load());
	return (*context = &state.contexts[d])->references++, CUDA_SUCCESS;
}

/* The real one frees what is left. Here that is a leak, since another holder of the context would keep it. */
CUresult cuDevicePrimaryCtxRelease(CUdevice d) {
	ON_CARD(d);
	const CUcontext c = &state.contexts[d];
	if (!c->references) return call.refuse("with no reference", CUDA_ERROR_INVALID_CONTEXT);
	if (--c->references || state.poison) return CUDA_SUCCESS;
	int left = 0;
	for (auto &[_, a] : state.allocations) left += a.owner == c;
	for (auto &[s, _] : state.streams) left += s->owner == c;
	for (CUevent e : state.events) left += e->owner == c;
	for (CUmodule m : state.modules) left += m->owner == c;
	if (left) call.refuse("leaves " + to_string(left) + " allocations, streams, events or modules");
	for (CUctx_st &each : state.contexts) each.peer = false;
	c->stack = CUctx_st{}.stack;
	return call.synchronise(c);
}

CUresult cuCtxSetCurrent(CUcontext context) {
	ANYWHERE;
	if (context && context != &state.contexts[0] && context != &state.contexts[1]) return call.refuse("with no such context", CUDA_ERROR_INVALID_CONTEXT);
	return current = context, CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
	IN_CONTEXT;
	if (flags || peer == current || !peer->references) return call.refuse("with a bad peer", CUDA_ERROR_INVALID_CONTEXT);
	if (!state.settings["peers"]) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
	if (current->peer) return CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
	TRY(call.synchronise(nullptr));
	return current->peer = true, CUDA_SUCCESS;
}

CUresult cuCtxGetLimit(size_t *value, CUlimit limit) {
	IN_CONTEXT;
	return *value = current->stack, limit == CU_LIMIT_STACK_SIZE ? CUDA_SUCCESS : call.refuse("with a limit that the stand-in lacks");
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
	IN_CONTEXT;
	if (limit != CU_LIMIT_STACK_SIZE || value > 512 << 10) return CUDA_ERROR_INVALID_VALUE;
	TRY(call.synchronise(current));
	return current->stack = value, CUDA_SUCCESS;
}
