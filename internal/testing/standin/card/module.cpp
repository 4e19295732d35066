/* Modules, functions and launches. */

#include <link.h>

#include "card.h"

namespace standin {

static CUresult own(Call &call, CUfunction f) {
	return state.functions.count(f) && f->module->owner == current ? CUDA_SUCCESS : call.refuse("with a function that is not of the current context", CUDA_ERROR_INVALID_HANDLE);
}

static int max_threads(CUfunction f) { return f->kernel->bound ?: threads_each; }
static int active_blocks(CUfunction f, int threads) { return threads > max_threads(f) ? 0 : min(blocks_each, threads_each / threads); }

/* A resident kernel holds its share of the card, and any other waits until one of its blocks fits. */
static void run(const Grid &g) {
	const CUcontext c = g.function->module->owner;
	const uint64_t blocks = uint64_t(g.grid.x) * g.grid.y * g.grid.z;
	const int share = max<int>(g.block.x * g.block.y * g.block.z, threads_each / blocks_each), room = multiprocessors * threads_each;
	const int workers = min<uint64_t>(blocks, g.resident ? room / share : multiprocessors), held = g.resident ? workers * share : 0;
	unique_lock lock(state.lock);
	state.changed.wait(lock, [&] { return state.poison || c->held_threads + max(held, share) <= room; });
	c->held_threads += held;
	lock.unlock();

	atomic<uint64_t> next{0};
	vector<thread> others;
	for (int i = 1; i < workers; i++) others.push_back(spawn([&] { run_blocks(g, next); }));
	run_blocks(g, next);
	for (thread &t : others) t.join();

	lock.lock();
	c->held_threads -= held, c->resident_kernels -= g.resident, state.counts["residing"] -= g.resident;
}

static CUresult launch(Call &call, Grid g, unsigned shared_bytes, CUstream s, void **arguments) {
	TRY(own(call, g.function));
	TRY(call.own(s));
	const Kernel &k = *g.function->kernel;
	const uint64_t threads = uint64_t(g.block.x) * g.block.y * g.block.z, blocks = uint64_t(g.grid.x) * g.grid.y * g.grid.z;
	if (!threads || !blocks || threads > threads_each || g.block.z > 64 || g.grid.x > INT32_MAX || g.grid.y > 65535 || g.grid.z > 65535)
		return call.refuse("with a grid or block out of range");
	if (shared_bytes > unsigned(g.function->dynamic_bytes)) return call.refuse("with more shared memory than the function asked for");
	if (threads > unsigned(max_threads(g.function))) return call.refuse("past the function's bounds", CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
	if (const size_t stack = g.function->module->local_bytes; stack > current->stack) {
		TRY(call.synchronise(current));
		current->stack = stack;
	}
	for (int i = 0; i < k.count; i++) {
		void *value = g.values.emplace_back(k.sizes[i] / sizeof(max_align_t) + 1).data();
		memcpy(value, arguments[i], k.sizes[i]);
		if (!k.pointers[i] || !*(CUdeviceptr *)value) continue;
		const Allocation *a = find(*(CUdeviceptr *)value, 0, *(char **)value);
		if (!a || (a->kind == device_memory && a->owner != current && !current->peer)) {
			call.refuse("with an address that the card cannot reach");
			return call.enqueue(s, [] { lock_guard(state.lock), poison(CUDA_ERROR_ILLEGAL_ADDRESS); });
		}
		if (pinned(a)) g.host_ranges.emplace_back(a->bytes, a->bytes + a->size);
	}
	if ((g.resident = g.function->ring && !g.host_ranges.empty())) state.counts["resident"]++;
	current->resident_kernels += g.resident, state.counts["residing"] += g.resident;
	return call.enqueue(s, [g = move(g)] { run(g); });
}

}

struct CUlinkState_st {
	map<CUjit_option, void *> given;
	string image;
	CUlinkState_st(unsigned count, CUjit_option *options, void **values) {
		for (unsigned i = 0; i < count; i++) given[options[i]] = values[i];
	}
	CUresult refuse() {
		snprintf((char *)given[CU_JIT_ERROR_LOG_BUFFER], (size_t)given[CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES], "the stand-in does not run PTX");
		return CUDA_ERROR_INVALID_PTX;
	}
};

CUresult cuLinkCreate(unsigned count, CUjit_option *options, void **values, CUlinkState *out) { IN_CONTEXT; return *out = new CUlinkState_st(count, options, values), CUDA_SUCCESS; }
CUresult cuLinkComplete(CUlinkState l, void **image, size_t *size) { IN_CONTEXT; return *image = l->image.data(), *size = l->image.size(), CUDA_SUCCESS; }
CUresult cuLinkDestroy(CUlinkState l) { IN_CONTEXT; return fill(l->image.begin(), l->image.end(), 0), delete l, CUDA_SUCCESS; }

/* It takes only what its own NVRTC made. */
CUresult cuLinkAddData(CUlinkState l, CUjitInputType type, void *data, size_t size, const char *, unsigned, CUjit_option *, void **) {
	IN_CONTEXT;
	const char *text = (const char *)data;
	if (type != CU_JIT_INPUT_PTX || !size || text[size - 1]) return call.refuse("with other than PTX that ends in NUL");
	if (strncmp(text, ptx_head, strlen(ptx_head))) return l->refuse();
	for (text += strlen(ptx_head); text[0] && text[1]; text += 2) l->image += char((text[0] - 'a') * 16 + text[1] - 'a');
	return CUDA_SUCCESS;
}

CUresult cuModuleLoadDataEx(CUmodule *out, const void *image, unsigned count, CUjit_option *options, void **values) {
	IN_CONTEXT;
	if (memcmp(image, ELFMAG, SELFMAG)) return CUlinkState_st(count, options, values).refuse();
	TRY(call.synchronise(current));
	const auto &elf = *(const Elf64_Ehdr *)image;
	const ssize_t size = elf.e_shoff + elf.e_shnum * sizeof(Elf64_Shdr);
	/* The loader knows a library by its path, so the file stays open while it is loaded. */
	CUmod_st m{current, nullptr, memfd_create("cubin", MFD_CLOEXEC)};
	if (write(m.file, image, size) == size) m.library = dlopen(("/proc/self/fd/" + to_string(m.file)).c_str(), RTLD_NOW);
	if (!m.library) return close(m.file), call.refuse(string("of a bad image: ") + (dlerror() ?: ""), CUDA_ERROR_INVALID_IMAGE);
	*(const Runtime **)dlsym(m.library, "standin_runtime") = &runtime;
	memcpy(&m.local_bytes, (const char *)image + size, sizeof m.local_bytes);
	for (int i = 0; i < elf.e_phnum; i++)
		if (const auto &segment = ((const Elf64_Phdr *)((const char *)image + elf.e_phoff))[i]; segment.p_type == PT_TLS) m.thread_bytes = segment.p_memsz;
	m.shared_bytes = max(0, m.thread_bytes - 16 - (dlsym(m.library, "standin_dynamic") ? max_shared_bytes : 0));
	return state.modules.insert(*out = new CUmod_st(m)), CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule m) {
	IN_CONTEXT;
	if (!state.modules.count(m) || m->owner != current) return call.refuse("of a module that is not of the current context", CUDA_ERROR_INVALID_HANDLE);
	TRY(call.synchronise(current));
	for (auto &[_, f] : m->functions) state.functions.erase(&f);
	return dlclose(m->library), close(m->file), state.modules.erase(m), delete m, CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *out, CUmodule m, const char *name) {
	IN_CONTEXT;
	if (!state.modules.count(m)) return call.refuse("with no such module", CUDA_ERROR_INVALID_HANDLE);
	TRY(call.synchronise(current));
	const auto kernel = (const Kernel *)dlsym(m->library, ("standin_kernel_" + string(name)).c_str());
	if (!kernel || !dlsym(m->library, name)) return CUDA_ERROR_NOT_FOUND;
	*out = &(m->functions[name] = {m, kernel, strstr(name, "granary_ring") != nullptr, max(0, (48 << 10) - m->shared_bytes)});
	return state.functions.insert(*out), CUDA_SUCCESS;
}

#define WITH_FUNCTION(f) IN_CONTEXT; TRY(own(call, f))

CUresult cuFuncLoad(CUfunction f) { WITH_FUNCTION(f); return call.synchronise(current); }

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction f) {
	WITH_FUNCTION(f);
	switch (attribute) {
	case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return *value = max_threads(f), CUDA_SUCCESS;
	case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return *value = f->module->shared_bytes, CUDA_SUCCESS;
	case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return *value = f->module->local_bytes, CUDA_SUCCESS;
	default: return call.refuse("with an attribute that the stand-in lacks");
	}
}

CUresult cuFuncSetAttribute(CUfunction f, CUfunction_attribute attribute, int value) {
	WITH_FUNCTION(f);
	if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value < 0 || value + f->module->shared_bytes > max_shared_bytes) return call.refuse("out of range");
	return f->dynamic_bytes = value, CUDA_SUCCESS;
}

CUresult cuFuncGetParamInfo(CUfunction f, size_t index, size_t *offset, size_t *size) {
	WITH_FUNCTION(f);
	if (index >= size_t(f->kernel->count)) return CUDA_ERROR_INVALID_VALUE;
	for (size_t i = *offset = 0; i < index; i++) *offset += round_up(f->kernel->sizes[i], 8);
	return *size = f->kernel->sizes[index], CUDA_SUCCESS;
}

CUresult cuOccupancyMaxPotentialBlockSize(int *grid, int *block, CUfunction f, CUoccupancyB2DSize, size_t, int limit) {
	WITH_FUNCTION(f);
	*block = min(limit ?: threads_each, max_threads(f));
	return *grid = multiprocessors * active_blocks(f, *block), CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared, CUstream s, void **arguments, void **extra) {
	IN_CONTEXT;
	return extra ? call.refuse("with extra options") : launch(call, {f, {gx, gy, gz}, {bx, by, bz}}, shared, s, arguments);
}
