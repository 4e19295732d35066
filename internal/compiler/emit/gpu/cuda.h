/* CUDA C++ for NVRTC. For the same bits as other devices, build with --fmad=false. */

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

#define INLINE static __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define PRIVATE
#define CONSTANT
#define SHARED __shared__
/* Without it, each thread puts a copy of its arguments together byte by byte. */
#define IN_PLACE __grid_constant__
#define EACH_SPACE(define, type, word) define(GLOBAL, type, word)
#if GROUPS
#define KERNEL extern "C" __global__ void __launch_bounds__(GROUP_x * GROUP_y * GROUP_z)
#else
#define KERNEL extern "C" __global__ void
#endif

#define LOCAL_ID(name, number) (i64)threadIdx.name
#define LOCAL_SIZE(name, number) (i64)blockDim.name
#define GROUP_ID(name, number) (i64)blockIdx.name
#define SEQUENCES
#define SEVERAL_ITEMS
/* NVRTC would move each load down to its first use. */
#define LOADED() asm volatile("" ::: "memory")
#define BARRIER() __syncthreads()
#define MEMORY_FENCE() __threadfence()
#define HOST_FENCE() __threadfence_system()

INLINE u32 f32_bits(f32 v) { return __float_as_uint(v); }
INLINE f32 f32_from_bits(u32 v) { return __uint_as_float(v); }
INLINE u64 f64_bits(f64 v) { return (u64)__double_as_longlong(v); }
INLINE f64 f64_from_bits(u64 v) { return __longlong_as_double((i64)v); }
#define FLOAT_FUNCTIONS(type, suffix) \
	INLINE type type##_sqrt(type v) { return sqrt##suffix(v); } \
	INLINE type type##_abs(type v) { return fabs##suffix(v); } \
	INLINE type type##_floor(type v) { return floor##suffix(v); } \
	INLINE type type##_ceil(type v) { return ceil##suffix(v); } \
	INLINE type type##_trunc(type v) { return trunc##suffix(v); } \
	INLINE type type##_round_even(type v) { return rint##suffix(v); } \
	INLINE type type##_fma(type a, type b, type c) { return fma##suffix(a, b, c); }
FLOAT_FUNCTIONS(f32, f)
FLOAT_FUNCTIONS(f64, )

#define f32_hardware_exp __expf
#define f32_hardware_exp2 exp2f
#define f32_hardware_log __logf
#define f32_hardware_log2 __log2f
#define f32_hardware_sin __sinf
#define f32_hardware_cos __cosf
#define f32_hardware_rsqrt rsqrtf

#define u32_ones_count(v) (u32)__popc(v)
#define u64_ones_count(v) (u64)__popcll(v)
#define u32_leading_zeros(v) (u32)__clz((i32)(v))
#define u64_leading_zeros(v) (u64)__clzll((i64)(v))
#define u64_mul_high __umul64hi

/* A warp is a subgroup. The threads that its last one lacks count as exited, so a full mask does not wait for them. */
#define u32_shuffle(v, from) __shfl_sync(~0u, v, (i32)(from))
#define u32_ballot(vote) __ballot_sync(~0u, vote)

/* The two atomics that all others are made from. Each returns the old value.
   The hardware has none on a thread's own memory, and none is needed there. */
template <typename word> INLINE word compare_swap(volatile word *p, word old, word v) {
	if (!__isLocal((const void *)p)) return atomicCAS((word *)p, old, v);
	const word was = *p;
	*p = was == old ? v : was;
	return was;
}
template <typename word> INLINE word fetch_add(volatile word *p, word v) {
	if (!__isLocal((const void *)p)) return atomicAdd((word *)p, v);
	const word was = *p;
	*p = was + v;
	return was;
}

#define PEEK(p, word) *(p)

/* Where one instruction has Go's meaning, it replaces the loop. Float addition
   flushes subnormals to zero, which cannot show when the addend is large enough. */
#ifndef TRY_NATIVE
#define TRY_NATIVE(name, p, v, old) (!__isLocal(p) && name(p, v, old))
#endif
#define NATIVE(name, function) \
	template <typename type> INLINE bool name(type *p, type v, type &old) { return old = function(p, v), true; }
#define NO_NATIVE(name, type) INLINE bool name(type *, type, type &) { return false; }
NATIVE(native_min, atomicMin)
NATIVE(native_max, atomicMax)
NATIVE(native_or, atomicOr)
NATIVE(native_and, atomicAnd)
NO_NATIVE(native_min, f32)
NO_NATIVE(native_min, f64)
NO_NATIVE(native_max, f32)
NO_NATIVE(native_max, f64)
NO_NATIVE(native_or, i64)
NO_NATIVE(native_and, i64)
INLINE bool native_add(f32 *p, f32 v, f32 &old) { return f32_abs(v) >= 0x1p-100f && (old = atomicAdd(p, v), true); }
INLINE bool native_add(f64 *p, f64 v, f64 &old) { return old = atomicAdd(p, v), true; }
template <typename type> INLINE bool native_swap(type *, type, type &) { return false; }
