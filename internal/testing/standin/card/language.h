/* As much of CUDA C as a host compiler needs to run kernels. Like NVRTC, it has no
   standard headers. __global__, __launch_bounds__, __shared__ and asm are left for
   compiler.cpp to rewrite once the macros are expanded. */

#define __device__
#define __host__
#define __constant__
#ifndef __HIP__
#define __grid_constant__
#endif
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

/* Tensor cores, with the layouts of the PTX ISA. An address in shared memory is a distance from the anchor. */
static inline size_t __cvta_generic_to_shared(const void *p) { return (const char *)p - (const char *)&standin_anchor; }

namespace standin {

static inline char *in_shared(unsigned address) { return (char *)&standin_anchor + (int)address; }
static inline bool says(const char *text, const char *part) { return __builtin_strstr(text, part); }
static inline unsigned lane() { return ((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x) % warp_size; }

static inline void ptx_cp(const char *text, unsigned to, const void *from) {
	says(text, "], 16;") ? standin_runtime->copy_later(in_shared(to), from) : __trap();
}
static inline void ptx_cp(const char *text) { says(text, "commit_group") ? standin_runtime->commit_copies() : __trap(); }
static inline void ptx_cp(const char *text, int left) { says(text, "wait_group") ? standin_runtime->await_copies(left) : __trap(); }

/* Each eight lanes give the rows of one matrix. Each four then hold a row of it, or with .trans a column. */
static inline void ptx_ldmatrix(const char *text, unsigned &r0, unsigned &r1, unsigned &r2, unsigned &r3, unsigned address) {
	if (!says(text, ".m8n8.x4") || (size_t)in_shared(address) % 16) __trap();
	Offer row;
	__builtin_memcpy(row.words, in_shared(address), 16);
	const Offer *rows = standin_runtime->meet(row);
	const unsigned group = lane() / 4, member = lane() % 4;
	const bool transposed = says(text, ".trans");
	unsigned *results[] = {&r0, &r1, &r2, &r3};
	for (unsigned *r : results) {
		const auto element = [&](unsigned i) -> unsigned { return ((const unsigned short *)rows[i].words)[group]; };
		*r = transposed ? element(2 * member) | element(2 * member + 1) << 16 : rows[group].words[member];
		rows += 8;
	}
}

static inline float widen(bool brain, unsigned short h) {
	if (brain) return __builtin_bit_cast(float, (unsigned)h << 16);
	const unsigned bits = (h & 0x8000u) << 16 | (h & 0x7FFFu) << 13;
	return (h & 0x7C00) == 0x7C00 ? __builtin_bit_cast(float, bits | 0x7F800000) : __builtin_bit_cast(float, bits) * 0x1p112f;
}

/* The documents leave the rounding open. This adds in double, and rounds once. */
static inline void ptx_mma(const char *text, float &d0, float &d1, float &d2, float &d3, unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1) {
	const bool brain = says(text, ".m16n8k16.row.col.f32.bf16.bf16.f32");
	if (!brain && !says(text, ".m16n8k16.row.col.f32.f16.f16.f32")) __trap();
	const unsigned packed[] = {a0, a1, a2, a3, b0, b1};
	Offer mine; /* the elements a0 to a7, and b0 to b3 */
	for (int i = 0; i < 12; i++) ((float *)mine.words)[i] = widen(brain, packed[i / 2] >> i % 2 * 16);
	const Offer *all = standin_runtime->meet(mine);
	const unsigned me = lane();
	float *results[] = {&d0, &d1, &d2, &d3};
	for (unsigned i = 0; i < 4; i++) {
		const unsigned row = me / 4 + i / 2 * 8, column = me % 4 * 2 + i % 2;
		double sum = *results[i];
		for (unsigned k = 0; k < 16; k++) {
			const float *a = (const float *)all[row % 8 * 4 + k % 8 / 2].words, *b = (const float *)all[column * 4 + k % 8 / 2].words + 8;
			sum += (double)a[k % 2 + row / 8 * 2 + k / 8 * 4] * b[k % 2 + k / 8 * 2];
		}
		*results[i] = sum;
	}
}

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

#ifdef __HIP__
/* A warp here is one half of a wavefront of 64, and what the other half brings is rubbish. */
static inline unsigned __lane_id() { return ((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x) % 64; }
static inline int __shfl(int v, int from, int width = 64) {
	const int mine = __shfl_sync(~0u, v, from), source = (__lane_id() & -width) + (from & (width - 1));
	return source / 32 == __lane_id() / 32 ? mine : ~mine;
}
static inline unsigned long long __ballot(int vote) {
	const unsigned long long mine = __ballot_sync(~0u, vote), others = ~unsigned(mine);
	return __lane_id() < 32 || STANDIN_FLAW == 2 ? others << 32 | mine : mine << 32 | others;
}
static inline bool __builtin_amdgcn_is_private(const void *p) { return __isLocal(p); }
static inline bool __builtin_amdgcn_is_shared(const void *p) { return __cvta_generic_to_shared(p) + standin::max_shared_bytes < 2 * standin::max_shared_bytes; }
static inline void __builtin_amdgcn_s_sleep(int) { standin_runtime->pause(); }
#if STANDIN_FLAW == 3
#define sqrtf(v) (1 / rsqrtf(v))
#elif STANDIN_FLAW == 4
#define atomicAdd(p, v) *(p)
#endif
/* HIP has none of these. */
#define __isLocal __isLocal_is_not_in_HIP
#define __shfl_sync __shfl_sync_is_not_in_HIP
#define __ballot_sync __ballot_sync_is_not_in_HIP
#define __nanosleep __nanosleep_is_not_in_HIP
#endif
