/* As much of CUDA C as a host compiler needs to run kernels. Like NVRTC, it has no
   standard headers. __global__, __launch_bounds__, __shared__ and asm are left for
   compiler.cpp to rewrite once the macros are expanded. */

#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __align__(n) __attribute__((aligned(n)))

typedef __SIZE_TYPE__ size_t;

extern "C" {
const standin::Runtime *standin_runtime;
/* Touching this makes the calling thread's shared memory exist. */
static __thread volatile char standin_anchor;
void standin_touch() { standin_anchor = 0; }
}

namespace standin {

__attribute__((const, noinline)) static const Place *place() { return standin_runtime->place(); }

template <class T> constexpr bool is_pointer = false;
template <class T> constexpr bool is_pointer<T *> = true;
template <int...> struct Indexes {};

template <class... A, int... I> void apply(void (*f)(A...), void **arguments, Indexes<I...>) { f(*(A *)arguments[I]...); }

template <auto F, class... A> constexpr Kernel describe(void (*)(A...), int bound = 0, int = 0) {
	return {[](void **arguments) { apply(F, arguments, Indexes<__integer_pack(int(sizeof...(A)))...>{}); },
		bound, sizeof...(A), {sizeof(A)...}, {is_pointer<A>...}};
}

template <class T, class F> T update(T *p, F next) {
	standin_runtime->atomic(p);
	T old, now;
	__atomic_load(p, &old, __ATOMIC_RELAXED);
	do now = next(old);
	while (!__atomic_compare_exchange(p, &old, &now, true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));
	return old;
}

static inline float flush(float v) { return __builtin_fabsf(v) < __FLT_MIN__ ? __builtin_copysignf(0, v) : v; }

/* The inline PTX that has a meaning here. */
template <class T> void ptx_ld(T &v, const volatile void *p) { standin_runtime->fence(), v = __atomic_load_n((const T *)p, __ATOMIC_ACQUIRE); }
template <class T> void ptx_st(const volatile void *p, T v) { __atomic_store_n((T *)p, v, __ATOMIC_RELEASE); }
static inline void ptx_() {}
static inline void ptx_fence() { standin_runtime->fence(); }

}

#define threadIdx (standin::place()->thread)
#define blockIdx (standin::place()->block)
#define blockDim (standin::place()->block_size)
#define gridDim (standin::place()->grid_size)

static inline void __syncthreads() { standin_runtime->barrier(0); }
static inline int __syncthreads_count(int vote) { return standin_runtime->barrier(vote); }
static inline int __syncthreads_or(int vote) { return standin_runtime->barrier(vote) != 0; }
static inline int __syncthreads_and(int vote) { return standin_runtime->barrier(!vote) == 0; }
static inline void __threadfence_block() { standin_runtime->fence(); }
static inline void __threadfence() { standin_runtime->fence(); }
static inline void __threadfence_system() { standin_runtime->system_fence(); }
static inline void __nanosleep(unsigned) { standin_runtime->pause(); }
static inline void __trap() { standin_runtime->trap(); }
static inline unsigned __isLocal(const void *p) { return standin_runtime->is_local(p); }

/* Only for whole warps. */
static inline unsigned __shfl_sync(unsigned mask, unsigned v, int from) {
	if (mask != ~0u) __trap();
	return standin_runtime->meet({{v}})[from & 31].words[0];
}
static inline unsigned __ballot_sync(unsigned mask, int vote) {
	if (mask != ~0u) __trap();
	const standin::Offer *all = standin_runtime->meet({{vote != 0}});
	unsigned votes = 0;
	for (unsigned lane = 0; lane < standin::warp_size; lane++) votes |= (all[lane].words[0] & 1) << lane;
	return votes;
}

/* Just the overloads that CUDA has. */
#define STANDIN_ATOMIC(name, T, next) \
	static inline T name(T *p, T v) { return standin::update(p, [=](T old) -> T { return next; }); }
#define STANDIN_ORDERED(T) STANDIN_ATOMIC(atomicMin, T, v < old ? v : old) STANDIN_ATOMIC(atomicMax, T, v > old ? v : old)
#define STANDIN_INTEGER(T) \
	STANDIN_ORDERED(T) \
	STANDIN_ATOMIC(atomicAdd, T, (unsigned long long)old + v) \
	STANDIN_ATOMIC(atomicExch, T, v) \
	STANDIN_ATOMIC(atomicAnd, T, old & v) \
	STANDIN_ATOMIC(atomicOr, T, old | v) \
	STANDIN_ATOMIC(atomicXor, T, old ^ v) \
	static inline T atomicCAS(T *p, T expected, T v) { return standin::update(p, [=](T old) { return old == expected ? v : old; }); }
STANDIN_INTEGER(int)
STANDIN_INTEGER(unsigned)
STANDIN_INTEGER(unsigned long long)
STANDIN_ORDERED(long long)
STANDIN_ATOMIC(atomicSub, int, (unsigned)old - v)
STANDIN_ATOMIC(atomicSub, unsigned, old - v)
STANDIN_ATOMIC(atomicExch, float, v)
STANDIN_ATOMIC(atomicAdd, double, old + v)
/* In global memory this one flushes subnormals, whatever the compiler is told. */
STANDIN_ATOMIC(atomicAdd, float, standin::flush(standin::flush(old) + standin::flush(v)))

static inline unsigned __float_as_uint(float v) { return __builtin_bit_cast(unsigned, v); }
static inline float __uint_as_float(unsigned v) { return __builtin_bit_cast(float, v); }
static inline long long __double_as_longlong(double v) { return __builtin_bit_cast(long long, v); }
static inline double __longlong_as_double(long long v) { return __builtin_bit_cast(double, v); }
static inline int __popc(unsigned v) { return __builtin_popcount(v); }
static inline int __popcll(unsigned long long v) { return __builtin_popcountll(v); }
static inline int __clz(int v) { return v ? __builtin_clz(v) : 32; }
static inline int __clzll(long long v) { return v ? __builtin_clzll(v) : 64; }
static inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
static inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }

#define STANDIN_MATH(name) extern "C" double name(double); extern "C" float name##f(float);
STANDIN_MATH(sqrt) STANDIN_MATH(fabs) STANDIN_MATH(floor) STANDIN_MATH(ceil) STANDIN_MATH(trunc) STANDIN_MATH(rint)
STANDIN_MATH(exp) STANDIN_MATH(exp2) STANDIN_MATH(log) STANDIN_MATH(log2) STANDIN_MATH(sin) STANDIN_MATH(cos) STANDIN_MATH(erfc)
extern "C" double fma(double, double, double);
extern "C" float fmaf(float, float, float);
static inline float rsqrtf(float v) { return 1 / sqrtf(v); }
#define __expf expf
#define __logf logf
#define __log2f log2f
#define __sinf sinf
#define __cosf cosf
