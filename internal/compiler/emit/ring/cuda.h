/* The macros that cpu.h describes, in CUDA C++. */

/* CUDA's atomics order nothing by themselves. */
#define FENCED_WORD(name, parameters, operation) \
	INLINE u32 name parameters { \
		__threadfence(); \
		const u32 old = operation; \
		__threadfence(); \
		return old; \
	}
#define PEEK_DEVICE(p) (*(volatile const u32 *)(p))
INLINE u32 LOAD_DEVICE(const u32 *p) {
	const u32 v = PEEK_DEVICE(p);
	__threadfence();
	return v;
}
FENCED_WORD(ADD_DEVICE, (u32 *p, u32 v), atomicAdd(p, v))
FENCED_WORD(SWAP_DEVICE, (u32 *p, u32 v), atomicExch(p, v))
FENCED_WORD(COMPARE_SWAP_DEVICE, (u32 *p, u32 expected, u32 v), atomicCAS(p, expected, v))
#define STORE_DEVICE SWAP_DEVICE

#define LOAD_MAPPED(p) (*(volatile u64 *)(p))
#define STORE_MAPPED(p, v) (*(volatile u64 *)(p) = (v))

/* One warp watches the line, as the ringloop.Target has Warp. */
#define GROUP_LEN (i64)blockDim.x
#define VOTE(holds) (__syncthreads_or(holds) != 0)
#if __CUDA_ARCH__ >= 700 || defined(__HIP__)
#define PAUSE() __nanosleep(20)
#else
#define PAUSE()
#endif

#define RING_KERNEL(...) extern "C" __global__ void granary_ring(__VA_ARGS__)
#define WORKER ((u32)(blockIdx.x * blockDim.x + threadIdx.x))

#define ALIAS(type) typedef type __attribute__((may_alias)) type##_any;
ALIAS(i8) ALIAS(i16) ALIAS(i32) ALIAS(i64) ALIAS(u8) ALIAS(u16) ALIAS(u32) ALIAS(u64) ALIAS(f32) ALIAS(f64)

/* All address spaces are one. */
#undef AT
#define AT(type, base, offset) (*(type##_any *)((char *)(base) + (offset)))
