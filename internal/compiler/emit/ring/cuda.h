/* The macros that cpu.h describes, in CUDA C++. */

#if __CUDA_ARCH__ >= 700
INLINE u32 LOAD_HOST(const u32 *p) {
	u32 v;
	asm volatile("ld.acquire.sys.u32 %0, [%1];" : "=r"(v) : "l"(p) : "memory");
	return v;
}
INLINE void STORE_HOST(u32 *p, u32 v) {
	asm volatile("st.release.sys.u32 [%0], %1;" :: "l"(p), "r"(v) : "memory");
}
#define PAUSE() __nanosleep(20)
#else
INLINE u32 LOAD_HOST(const u32 *p) {
	const u32 v = *(volatile const u32 *)p;
	__threadfence_system();
	return v;
}
INLINE void STORE_HOST(u32 *p, u32 v) {
	__threadfence_system();
	*(volatile u32 *)p = v;
}
#define PAUSE()
#endif
#define STORE_HOST32(p, v) (*(volatile u32 *)(p) = (v))
#define STORE_HOST64(p, v) (*(volatile u64 *)(p) = (v))

/* CUDA's atomics order nothing by themselves. */
#define FENCED_WORD(name, parameters, operation) \
	INLINE u32 name parameters { \
		__threadfence(); \
		const u32 old = operation; \
		__threadfence(); \
		return old; \
	}
INLINE u32 LOAD_DEVICE(const u32 *p) {
	const u32 v = *(volatile const u32 *)p;
	__threadfence();
	return v;
}
FENCED_WORD(ADD_DEVICE, (u32 *p, u32 v), atomicAdd(p, v))
FENCED_WORD(SWAP_DEVICE, (u32 *p, u32 v), atomicExch(p, v))
FENCED_WORD(COMPARE_SWAP_DEVICE, (u32 *p, u32 expected, u32 v), atomicCAS(p, expected, v))
#define STORE_DEVICE SWAP_DEVICE

/* A block has at most DOORBELLS threads. */
#define ON_CHIP __shared__
#define AHEAD 0
#define PREFETCH(p)
#define RING_KERNEL(parameters) extern "C" __global__ void granary_ring(parameters)
#define WORKER ((u32)(blockIdx.x * blockDim.x + threadIdx.x))

/* All address spaces are one. */
#undef AT
#define AT(type, base, offset) (*(type *)((char *)(base) + (offset)))
