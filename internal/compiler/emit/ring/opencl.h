/* The macros that cpu.h describes, in OpenCL C. */

#if defined GRANARY_SVM && (__OPENCL_C_VERSION__ == 200 || defined __opencl_c_atomic_order_acq_rel && defined __opencl_c_atomic_scope_device)

#define WORD(p) ((volatile __global atomic_uint *)(p))
#define LOAD_DEVICE(p) atomic_load_explicit(WORD(p), memory_order_acquire, memory_scope_device)
#define STORE_DEVICE(p, v) atomic_store_explicit(WORD(p), (u32)(v), memory_order_release, memory_scope_device)
#define ADD_DEVICE(p, v) atomic_fetch_add_explicit(WORD(p), (u32)(v), memory_order_acq_rel, memory_scope_device)
#define SWAP_DEVICE(p, v) atomic_exchange_explicit(WORD(p), (u32)(v), memory_order_acq_rel, memory_scope_device)
INLINE u32 COMPARE_SWAP_DEVICE(GLOBAL u32 *p, u32 old, u32 v) {
	atomic_compare_exchange_strong_explicit(WORD(p), &old, v, memory_order_acq_rel, memory_order_acquire, memory_scope_device);
	return old;
}

#else

/* OpenCL 1.2 has no acquire and release, and a compute unit's cache may hold a
   stale line of another's send. Volatile accesses go past that cache. */
#if OUTGOING
#undef GLOBAL
#define GLOBAL volatile __global
#endif
#ifdef __NV_CL_C_VERSION /* whose mem_fence reaches only the group */
#define DEVICE_FENCE() asm volatile("membar.gl;" ::: "memory")
#else
#define DEVICE_FENCE() mem_fence(CLK_GLOBAL_MEM_FENCE)
#endif
#define FENCED_WORD(name, parameters, operation) \
	INLINE u32 name parameters { \
		DEVICE_FENCE(); \
		const u32 old = operation; \
		DEVICE_FENCE(); \
		return old; \
	}
FENCED_WORD(ADD_DEVICE, (volatile __global u32 *p, u32 v), atomic_add(p, v))
FENCED_WORD(SWAP_DEVICE, (volatile __global u32 *p, u32 v), atomic_xchg(p, v))
FENCED_WORD(COMPARE_SWAP_DEVICE, (volatile __global u32 *p, u32 expected, u32 v), atomic_cmpxchg(p, expected, v))
#define LOAD_DEVICE(p) ADD_DEVICE(p, 0)
#define STORE_DEVICE SWAP_DEVICE

#endif

#define PEEK_DEVICE LOAD_DEVICE
#define LOAD_MAPPED(p) (*(volatile __global u64 *)(p))
#define STORE_MAPPED(p, v) (*(volatile __global u64 *)(p) = (v))
#define RING_KERNEL(...) __kernel void granary_ring(__VA_ARGS__)
#define WORKER ((u32)get_global_id(0))

/* Overloads find the address space of a region or a Ref. */
#define AT_IN(space, type) INLINE space type##_any *type##_at(space const void *base, i64 offset) { return (space type##_any *)((space char *)base + offset); }
#define AT_ANY(type) typedef type __attribute__((may_alias)) type##_any; AT_IN(GLOBAL, type) AT_IN(PRIVATE, type) AT_IN(CONSTANT, type)
AT_ANY(i8) AT_ANY(i16) AT_ANY(i32) AT_ANY(i64) AT_ANY(u8) AT_ANY(u16) AT_ANY(u32) AT_ANY(u64) AT_ANY(f32)
#ifdef cl_khr_fp64
AT_ANY(f64)
#endif
#undef AT
#define AT(type, base, offset) (*type##_at(base, offset))
