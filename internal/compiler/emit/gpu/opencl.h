/* OpenCL C 1.2 or later. For the same bits as other devices, build with
   -cl-fp32-correctly-rounded-divide-sqrt. */

#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif

typedef char i8;
typedef short i16;
typedef int i32;
typedef long i64;
typedef uchar u8;
typedef ushort u16;
typedef uint u32;
typedef ulong u64;
typedef float f32;

#define INLINE static inline __attribute__((overloadable))
#define GLOBAL __global
#define LOCAL __local
#define PRIVATE __private
#define CONSTANT __constant
#define SHARED __local
#define IN_PLACE
#define EACH_SPACE(define, type, word) define(GLOBAL, type, word) define(LOCAL, type, word) define(PRIVATE, type, word)
#define KERNEL __kernel void

#define LOCAL_ID(name, number) (i64)get_local_id(number)
#define LOCAL_SIZE(name, number) (i64)get_local_size(number)
#define GROUP_ID(name, number) (i64)get_group_id(number)
#define MEET() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#ifdef GRANARY_ONE_BARRIER
/* PoCL copies the rest of a kernel for each barrier in a loop or a branch, so six
   reductions take it hours. There the body is a coroutine, which leaves for the
   one barrier and is resumed after it. */
#define PHASES int phase = 0; do { switch (phase) { case 0:
#define END_PHASES } phase = 0; meet: MEET(); } while (phase);
#define BARRIER() RESUME_AT(__COUNTER__ + 1)
#define RESUME_AT(n) { phase = n; goto meet; case n:; }
/* A loop that is resumed on only some trips would have two entries, and PoCL's
   compiler runs out of stack on those. */
#define EVERY_TRIP() BARRIER()
#else
#define EVERY_TRIP()
#define PHASES
#define END_PHASES
#define BARRIER() MEET()
#endif

/* From OpenCL C 2.0 on, mem_fence and the atomics of 1.2 reach only the work-group. */
#if __OPENCL_C_VERSION__ == 200 || defined __opencl_c_atomic_order_acq_rel && defined __opencl_c_atomic_scope_device
#define DEVICE_SCOPE
#if __OPENCL_C_VERSION__ == 200 || defined __opencl_c_atomic_order_seq_cst
#define FENCE_ORDER memory_order_seq_cst
#else
#define FENCE_ORDER memory_order_acq_rel
#endif
#define MEMORY_FENCE() atomic_work_item_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE, FENCE_ORDER, memory_scope_device)
#elif defined __NV_CL_C_VERSION
#define MEMORY_FENCE() __asm__ volatile("membar.gl;" ::: "memory")
#else
#define MEMORY_FENCE() mem_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#if FENCED /* No fence here empties a compute unit's cache. Volatile accesses go past it. */
#undef GLOBAL
#define GLOBAL volatile __global
#endif
#endif
#define HOST_FENCE() MEMORY_FENCE()

#define FLOAT_FUNCTIONS(type, word, native, native_word) \
	INLINE word type##_bits(type v) { return as_##native_word(v); } \
	INLINE type type##_from_bits(word v) { return as_##native(v); } \
	INLINE type type##_sqrt(type v) { return sqrt(v); } \
	INLINE type type##_abs(type v) { return fabs(v); } \
	INLINE type type##_floor(type v) { return floor(v); } \
	INLINE type type##_ceil(type v) { return ceil(v); } \
	INLINE type type##_trunc(type v) { return trunc(v); } \
	INLINE type type##_round_even(type v) { return rint(v); } \
	INLINE type type##_fma(type a, type b, type c) { return fma(a, b, c); }
FLOAT_FUNCTIONS(f32, u32, float, uint)
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64;
FLOAT_FUNCTIONS(f64, u64, double, ulong)
#endif

#define f32_hardware_exp native_exp
#define f32_hardware_exp2 native_exp2
#define f32_hardware_log native_log
#define f32_hardware_log2 native_log2
#define f32_hardware_sin native_sin
#define f32_hardware_cos native_cos
#define f32_hardware_rsqrt native_rsqrt

#define u32_ones_count popcount
#define u64_ones_count popcount
#define u32_leading_zeros clz
#define u64_leading_zeros clz
#define u64_mul_high mul_hi

/* The two atomics that all others are made from. Each returns the old value. */
#define WORD_ATOMICS(space, word, prefix) \
	INLINE word compare_swap(volatile space word *p, word old, word v) { return prefix##_cmpxchg(p, old, v); } \
	INLINE word fetch_add(volatile space word *p, word v) { return prefix##_add(p, v); }
#define PRIVATE_ATOMICS(word) \
	INLINE word compare_swap(volatile PRIVATE word *p, word old, word v) { const word was = *p; *p = was == old ? v : was; return was; } \
	INLINE word fetch_add(volatile PRIVATE word *p, word v) { return (*p += v) - v; }
#ifdef DEVICE_SCOPE
#define GLOBAL_ATOMICS(word, prefix, cell) \
	INLINE word compare_swap(volatile GLOBAL word *p, word old, word v) { \
		atomic_compare_exchange_strong_explicit((volatile GLOBAL cell *)p, &old, v, memory_order_relaxed, memory_order_relaxed, memory_scope_device); \
		return old; \
	} \
	INLINE word fetch_add(volatile GLOBAL word *p, word v) { return atomic_fetch_add_explicit((volatile GLOBAL cell *)p, v, memory_order_relaxed, memory_scope_device); }
#else
#define GLOBAL_ATOMICS(word, prefix, cell) WORD_ATOMICS(GLOBAL, word, prefix)
#endif
GLOBAL_ATOMICS(u32, atomic, atomic_uint)
WORD_ATOMICS(LOCAL, u32, atomic)
PRIVATE_ATOMICS(u32)
#ifdef cl_khr_int64_base_atomics
#ifdef cl_khr_int64_extended_atomics /* which atomic_ulong needs too */
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
GLOBAL_ATOMICS(u64, atom, atomic_ulong)
#else
WORD_ATOMICS(GLOBAL, u64, atom)
#endif
WORD_ATOMICS(LOCAL, u64, atom)
PRIVATE_ATOMICS(u64)
#endif
/* A plain read beside an atomic is a race in OpenCL, even as a first guess. */
#define PEEK(p, word) fetch_add(p, (word)0)
#define TRY_NATIVE(name, p, v, old) 0
