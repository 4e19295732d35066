/* c = a b on tensor cores, from sm_80 on. The matrices are row-major and not empty. a and b hold
   16-bit floats of the PTX type FORMAT, and c holds float32.

   A block of four warps makes one TILE by TILE part of c, and each warp a quarter of that. The block
   goes along k a slab at a time, with the next STAGES - 1 on their way to shared memory. */

typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;

#define INLINE static __device__ __forceinline__
#define UNROLLED _Pragma("unroll")

/* A chunk is 16 bytes: what one thread copies at once, and one row of what ldmatrix loads. */
constexpr u32 CHUNK = 8, SLAB_BYTES = 2 * TILE * DEPTH;
static_assert(TILE == 128 && DEPTH == 32 && THREADS == 128, "the indexes below are for these");

/* Where a chunk lies in a slab with rows of that width. Eight below one another lie in different banks. */
template <u32 width> INLINE u32 place(u32 row, u32 chunk) {
	return 2 * width * row + 16 * (chunk ^ (width == DEPTH ? row / 2 % 4 : row % 8));
}

/* One thread's share in bringing slabs of a matrix to shared memory. */
template <u32 width> struct Feed {
	static constexpr u32 across = width / CHUNK, down = THREADS / across, chunks = TILE * DEPTH / CHUNK / THREADS;
	const u16 *next[chunks];

	/* Rows and columns past the edge of c repeat the last, and their results are not stored. */
	__device__ __forceinline__ Feed(const u16 *x, u32 rows, u32 columns, u32 top, u32 left) {
		const u32 column = left + threadIdx.x % across * CHUNK;
		UNROLLED for (u32 i = 0; i < chunks; i++) {
			const u32 row = top + threadIdx.x / across + i * down;
			next[i] = x + (u64)(row < rows ? row : rows - 1) * columns + (column < columns ? column : 0);
		}
	}

	/* For a whole slab of a matrix whose rows are aligned to a chunk. */
	__device__ __forceinline__ void start(u32 slab, u64 step) {
		UNROLLED for (u32 i = 0; i < chunks; i++) {
			const u32 to = slab + place<width>(threadIdx.x / across, threadIdx.x % across) + i * down * 2 * width;
			asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(next[i]) : "memory");
			next[i] += step;
		}
	}
};

/* For any other slab. It has zeros past the matrix's edges. */
template <u32 width> INLINE void copy(char *slab, const u16 *x, u32 rows, u32 columns, u32 top, u32 left) {
	_Pragma("unroll 4") for (u32 i = threadIdx.x; i < TILE * DEPTH; i += THREADS) {
		const u32 row = i / width, column = i % width;
		const bool inside = top + row < rows && left + column < columns;
		((u16 *)(slab + place<width>(row, column / CHUNK)))[column % CHUNK] = inside ? x[(u64)(top + row) * columns + left + column] : 0;
	}
}

/* A warp's 64 rows of a and 64 columns of b, for 16 values of k, as mma takes them. */
struct Fragments { u32 a[4][4], b[4][4]; };

INLINE void load(Fragments &f, u32 stage, u32 half) {
	const u32 lane = threadIdx.x % 32, warp = threadIdx.x / 32;
	UNROLLED for (u32 i = 0; i < 4; i++) {
		u32 *a = f.a[i], *b = f.b[i];
		const u32 in_a = stage + place<DEPTH>(warp / 2 * 64 + lane % 16, 2 * half + lane / 16) + i * 16 * 2 * DEPTH;
		const u32 in_b = stage + SLAB_BYTES + place<TILE>(lane % 16, warp % 2 * 8 + 2 * i + lane / 16) + half * 16 * 2 * TILE;
		asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
			: "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3]) : "r"(in_a) : "memory");
		asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
			: "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3]) : "r"(in_b) : "memory");
	}
}

INLINE void multiply(float (&sums)[4][8][4], const Fragments &f) {
	UNROLLED for (u32 i = 0; i < 4; i++)
		UNROLLED for (u32 j = 0; j < 8; j++) {
			float *s = sums[i][j];
			const u32 *a = f.a[i], *b = &f.b[j / 2][j % 2 * 2];
			asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." FORMAT "." FORMAT ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
				: "+f"(s[0]), "+f"(s[1]), "+f"(s[2]), "+f"(s[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
		}
}

INLINE void await_slab() {
	asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
	__syncthreads();
}

struct __align__(8) Pair { float first, second; };

extern "C" __global__ void __launch_bounds__(THREADS) product(u32 m, u32 n, u32 k, const u16 *a, const u16 *b, float *c) {
	extern __shared__ __align__(128) char stages[];
	const u32 base = __cvta_generic_to_shared(stages);

	/* Blocks go down a band of eight tiles and then across, so that those which run together share what they read. */
	const u32 down = (m - 1) / TILE + 1, across = (n - 1) / TILE + 1;
	const u32 band = blockIdx.x / (8 * across) * 8, in_band = blockIdx.x % (8 * across), height = down - band < 8 ? down - band : 8;
	const u32 top = (band + in_band % height) * TILE, left = in_band / height * TILE;

	const bool aligned = ((u64)a | (u64)b) % 16 == 0 && (k | n) % CHUNK == 0;
	const u32 slabs = (k - 1) / DEPTH + 1, whole = aligned ? k / DEPTH : 0;
	Feed<DEPTH> from_a(a, m, k, top, 0);
	Feed<TILE> from_b(b, k, n, 0, left);
	const auto stage = [](u32 slab) { return slab % STAGES * 2 * SLAB_BYTES; };
	const auto fetch = [&](u32 slab, bool is_whole) {
		if (is_whole) {
			from_a.start(base + stage(slab), DEPTH);
			from_b.start(base + stage(slab) + SLAB_BYTES, (u64)DEPTH * n);
		} else if (slab < slabs) {
			copy<DEPTH>(stages + stage(slab), a, m, k, top, slab * DEPTH);
			copy<TILE>(stages + stage(slab) + SLAB_BYTES, b, k, n, slab * DEPTH, left);
		}
		asm volatile("cp.async.commit_group;" ::: "memory");
	};

	float sums[4][8][4] = {};
	Fragments first, second;
	_Pragma("unroll 1") for (u32 slab = 0; slab < STAGES - 1; slab++) fetch(slab, slab < whole);
	await_slab();
	load(first, base, 0);
	/* Each half is loaded while the one before is multiplied. What the last step loads is not used. */
	const auto step = [&](u32 slab, bool is_whole) {
		load(second, base + stage(slab), 1);
		fetch(slab + STAGES - 1, is_whole);
		multiply(sums, first);
		await_slab();
		load(first, base + stage(slab + 1), 0);
		multiply(sums, second);
	};
	u32 slab = 0;
	_Pragma("unroll 1") for (; slab + STAGES - 1 < whole; slab++) step(slab, true);
	_Pragma("unroll 1") for (; slab < slabs; slab++) step(slab, false);

	const u32 lane = threadIdx.x % 32, warp = threadIdx.x / 32;
	const bool paired = (u64)c % 8 == 0 && n % 2 == 0;
	UNROLLED for (u32 i = 0; i < 8; i++)
		UNROLLED for (u32 j = 0; j < 8; j++) {
			const u32 row = top + warp / 2 * 64 + 8 * i + lane / 4, column = left + warp % 2 * 64 + 8 * j + lane % 4 * 2;
			if (row >= m || column >= n) continue;
			const float *s = &sums[i / 2][j][i % 2 * 2];
			float *to = c + (u64)row * n + column;
			if (paired) {
				*(Pair *)to = {s[0], s[1]};
				continue;
			}
			to[0] = s[0];
			if (column + 1 < n) to[1] = s[1];
		}
}
