/* A vector has WIDTH numbers of 32 bits, or half as many of 64. Narrower integers are held in 32 bits,
   and a truth is all ones. It needs the vector extensions of gcc 9 or clang. */

#define VECTOR(type, bytes) type __attribute__((vector_size(bytes)))
#define VECTORS_OF(type) \
	typedef VECTOR(type, 4 * WIDTH) v##type; \
	typedef v##type loose_##type __attribute__((aligned(1))); \
	typedef VECTOR(type, sizeof(type) * WIDTH) whole_##type;
VECTORS_OF(u8) VECTORS_OF(u16) VECTORS_OF(i32) VECTORS_OF(u32) VECTORS_OF(f32) VECTORS_OF(i64) VECTORS_OF(u64) VECTORS_OF(f64)
typedef VECTOR(f32, 16) piece;
typedef piece loose_piece __attribute__((aligned(1)));

/* gcc makes slow code of some portable forms, so there they are spelt as instructions. */
#if defined(__clang__)
#elif WIDTH <= 8 && defined(__AVX2__) && defined(__FMA__)
#define REGISTER "x"
#define ROUND "vround"
#elif WIDTH == 16 && defined(__AVX512BW__) && defined(__AVX512DQ__)
#define REGISTER "v"
#define ROUND "vrndscale"
#define MASK_REGISTERS
#endif

#define LOOK_AHEAD(last, address, step) \
	for (u64 l = 0; l < LANES * step; l += 64) __builtin_prefetch((char *)(2 * (u64)(address) - last + l)); \
	last = (u64)(address)
#define SPLAT(type, x) ((type)(x) - (v##type){0})
#define BLEND(type, mask, a, b) (v##type)(((vi32)(mask) & (vi32)(a)) | (~(vi32)(mask) & (vi32)(b)))
#define WIDEN(type, x, half) ((union { whole_##type all; v##type part[2]; }){__builtin_convertvector(x, whole_##type)}).part[half]
#define NARROW(type, from, a, b) __builtin_convertvector(((union { v##from part[2]; whole_##from all; }){{a, b}}).all, v##type)
#ifdef __clang__
#define SHUFFLE(index, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#define EVERY(v) _Pragma("unroll") for (int l = 0; l < sizeof v / sizeof v[0]; l++)
#else
#define SHUFFLE(index, a, b, ...) __builtin_shuffle(a, b, (index){__VA_ARGS__})
#define EVERY(v) for (int l = 0; l < sizeof v / sizeof v[0]; l++)
#endif
#define EACH_SET(bits) for (u64 left = bits, l; left && (l = __builtin_ctzll(left), 1); left &= left - 1)

/* The low halves of 64-bit integers. */
INLINE vi32 low_halves(vi64 a, vi64 b) {
#if defined(REGISTER) && WIDTH == 8
	const vi64 mixed = (vi64)SHUFFLE(vi32, (vf32)a, (vf32)b, 0, 2, 8, 10, 4, 6, 12, 14);
	vi32 r;
	__asm__("vpermq $0xd8, %1, %0" : "=x"(r) : "x"(mixed));
	return r;
#else
	return NARROW(i32, i64, a, b);
#endif
}

/* A bit for each true lane. */
INLINE u64 bits_of(vi32 mask) {
#if WIDTH == 16 && defined(__AVX512DQ__)
	return (u16)__builtin_ia32_cvtd2mask512(mask);
#elif WIDTH == 8 && defined(__AVX__)
	return (u32)__builtin_ia32_movmskps256((vf32)mask);
#elif WIDTH == 4 && defined(__SSE__)
	return (u32)__builtin_ia32_movmskps((vf32)mask);
#else
	u32 bits = 0;
	EVERY(mask) bits |= (u32)mask[l] >> 31 << l;
	return bits;
#endif
}
#define ALL_SET(mask) (bits_of((vi32)(mask)) == (1u << WIDTH) - 1)

#define LANEWISE(type, name, result, ...) \
	INLINE v##type v##type##_##name(__VA_ARGS__) { v##type r; EVERY(r) r[l] = result; return r; }
#ifdef REGISTER
#define UNARY(type, name, instruction, neon) \
	INLINE v##type v##type##_##name(v##type a) { v##type r; __asm__(instruction " %1, %0" : "=" REGISTER(r) : REGISTER(a)); return r; }
#define BINARY(type, name, instruction, result) \
	INLINE v##type v##type##_##name(v##type a, v##type b) { \
		v##type r; __asm__(instruction " %2, %1, %0" : "=" REGISTER(r) : REGISTER(a), REGISTER "m"(b)); return r; \
	}
#define WIDENING(type, to, instruction) \
	INLINE v##to load_##type(const char *p) { \
		v##to r; __asm__(instruction " %1, %0" : "=" REGISTER(r) : "m"(*(const char(*)[WIDTH * sizeof(type)])p)); return r; \
	}
#ifdef MASK_REGISTERS
#define FUSED(type, p) INLINE v##type v##type##_fma(v##type a, v##type b, v##type c) { return __builtin_ia32_vfmadd##p##512_mask(a, b, c, -1, 4); }
#elif WIDTH == 8
#define FUSED(type, p) INLINE v##type v##type##_fma(v##type a, v##type b, v##type c) { return __builtin_ia32_vfmadd##p##256(a, b, c); }
#else
#define FUSED(type, p) INLINE v##type v##type##_fma(v##type a, v##type b, v##type c) { return __builtin_ia32_vfmadd##p(a, b, c); }
#endif
#else
#define BINARY(type, name, instruction, result) INLINE v##type v##type##_##name(v##type a, v##type b) { return result; }
#define WIDENING(type, to, instruction) INLINE v##to load_##type(const char *p) { v##to r; EVERY(r) r[l] = ((const type *)p)[l]; return r; }
#if WIDTH == 4 && defined(__aarch64__)
#define NEON_f32 ".4s"
#define NEON_f64 ".2d"
#define UNARY(type, name, instruction, neon) \
	INLINE v##type v##type##_##name(v##type a) { v##type r; __asm__(neon " %0" NEON_##type ", %1" NEON_##type : "=w"(r) : "w"(a)); return r; }
#define FUSED(type, p) \
	INLINE v##type v##type##_fma(v##type a, v##type b, v##type c) { \
		__asm__("fmla %0" NEON_##type ", %1" NEON_##type ", %2" NEON_##type : "+w"(c) : "w"(a), "w"(b)); return c; \
	}
#else
#define UNARY(type, name, instruction, neon) LANEWISE(type, name, type##_##name(a[l]), v##type a)
#define FUSED(type, p) LANEWISE(type, fma, type##_fma(a[l], b[l], c[l]), v##type a, v##type b, v##type c)
#endif
#endif

#define FLOAT_VECTORS(type, word, p) \
	UNARY(type, sqrt, "vsqrt" #p, "fsqrt") \
	UNARY(type, round_even, ROUND #p " $8,", "frintn") \
	UNARY(type, floor, ROUND #p " $9,", "frintm") \
	UNARY(type, ceil, ROUND #p " $10,", "frintp") \
	UNARY(type, trunc, ROUND #p " $11,", "frintz") \
	FUSED(type, p) \
	INLINE v##type v##type##_abs(v##type a) { return (v##type)((v##word)a & ((word)-1 >> 1)); }
FLOAT_VECTORS(f32, u32, ps)
FLOAT_VECTORS(f64, u64, pd)

BINARY(i32, min, "vpminsd", BLEND(i32, a < b, a, b))
BINARY(u32, min, "vpminud", BLEND(u32, a < b, a, b))
BINARY(i32, max, "vpmaxsd", BLEND(i32, a > b, a, b))
BINARY(u32, max, "vpmaxud", BLEND(u32, a > b, a, b))
/* These are a < b ? a : b and its mirror, not Go's min and max. */
BINARY(f32, min, "vminps", BLEND(f32, a < b, a, b))
BINARY(f64, min, "vminpd", BLEND(f64, a < b, a, b))
BINARY(f32, max, "vmaxps", BLEND(f32, a > b, a, b))
BINARY(f64, max, "vmaxpd", BLEND(f64, a > b, a, b))
/* The product of the low halves. */
BINARY(u64, mul_low, "vpmuludq", (a & 0xffffffffu) * (b & 0xffffffffu))
BINARY(i64, mul_low, "vpmuldq", (a << 32 >> 32) * (b << 32 >> 32))
#define WIDE_EXTREMES(type) \
	INLINE v##type v##type##_min(v##type a, v##type b) { return BLEND(type, a < b, a, b); } \
	INLINE v##type v##type##_max(v##type a, v##type b) { return BLEND(type, a > b, a, b); }
WIDE_EXTREMES(i64)
WIDE_EXTREMES(u64)

#define ONES_COUNT(type) \
	INLINE v##type v##type##_ones_count(v##type a) { \
		const type ones = -1; \
		a -= a >> 1 & ones / 3; \
		a = (a & ones / 5) + (a >> 2 & ones / 5); \
		a = (a + (a >> 4)) & ones / 17; \
		for (int by = 8; by < 8 * sizeof ones; by *= 2) a += a >> by; \
		return a & 127; \
	} \
	INLINE v##type v##type##_leading_zeros(v##type a) { \
		for (int by = 1; by < 8 * sizeof(type); by *= 2) a |= a >> by; \
		return v##type##_ones_count(~a); \
	}
ONES_COUNT(u32)
ONES_COUNT(u64)
INLINE vu64 vu64_mul_high(vu64 a, vu64 b) {
	const vu64 t = vu64_mul_low(a >> 32, b) + (vu64_mul_low(a, b) >> 32), u = vu64_mul_low(a, b >> 32) + (t & 0xffffffffu);
	return vu64_mul_low(a >> 32, b >> 32) + (t >> 32) + (u >> 32);
}

/* An integer below 2⁵¹ in size lies in the low bits of its sum with MAGIC. */
#define MAGIC SPLAT(f64, 0x1.8p52)
#define IS_SMALL(x) (vf64_abs(x) < 0x1p51)
#if defined(__AVX2__) && !defined(__AVX512DQ__)
#define TO_DOUBLE(type, sign) \
	INLINE vf64 v##type##_to_f64(v##type a) { \
		const vf64 high = (vf64)(((vu64)a >> 32 ^ sign) | (vu64)SPLAT(f64, 0x1p84)); \
		return high - (0x1p84 + 0x1p32 * sign + 0x1p52) + (vf64)(((vu64)a & 0xffffffffu) | (vu64)SPLAT(f64, 0x1p52)); \
	}
#else
#define TO_DOUBLE(type, sign) INLINE vf64 v##type##_to_f64(v##type a) { return __builtin_convertvector(a, vf64); }
#endif
TO_DOUBLE(i64, 0x80000000u)
TO_DOUBLE(u64, 0u)

#define RARELY static __attribute__((noinline, cold, unused))
/* `exactly` gives a float64 that rounds to the same float32 as the integer does. */
#define WIDE_INTEGERS(type, low, high, least, greatest) \
	INLINE vf64 v##type##_exactly(v##type a) { \
		const vf64 near = v##type##_to_f64(a); \
		return ALL_SET(IS_SMALL(near)) ? near : BLEND(f64, IS_SMALL(near), near, v##type##_to_f64((a | ((a & 0x7ff) + 0x7ff)) & ~(type)0x7ff)); \
	} \
	RARELY v##type v##type##_saturated(vf64 a) { v##type r; EVERY(r) r[l] = SATURATE(type, a[l], low, high, least, greatest); return r; } \
	INLINE v##type v##type##_from_f64(vf64 a) { \
		if (UNLIKELY(!ALL_SET(IS_SMALL(a) & (a >= low)))) return v##type##_saturated(a); \
		return (v##type)(vf64_trunc(a) + MAGIC) - (v##type)MAGIC; \
	} \
	INLINE v##type v##type##_div(v##type a, v##type b) { \
		const vf64 x = v##type##_to_f64(a), y = v##type##_to_f64(b); \
		v##type r = (v##type)(vf64_trunc(x / y) + MAGIC) - (v##type)MAGIC; \
		if (!ALL_SET(IS_SMALL(x) & IS_SMALL(y))) EVERY(r) r[l] = b[l] == 0 ? 0 : low < 0 && b[l] == -1 ? -a[l] : a[l] / b[l]; \
		return r & (v##type)(b != 0); \
	}
WIDE_INTEGERS(i64, -0x1p63, 0x1p63, (i64)0x8000000000000000u, (i64)0x7fffffffffffffff)
WIDE_INTEGERS(u64, 0.0, 0x1p64, (u64)0, (u64)-1)

/* A float64 has bits enough for the quotient of two of these to be exact. */
#define NARROW_DIVISION(type) \
	INLINE v##type v##type##_div(v##type a, v##type b) { \
		const vi32 negates = (type)-1 < 0 ? b == (type)-1 : (vi32){0}; \
		const v##type by = BLEND(type, negates | (b == 0), SPLAT(type, 1), b); \
		const v##type q = NARROW(type, f64, WIDEN(f64, a, 0) / WIDEN(f64, by, 0), WIDEN(f64, a, 1) / WIDEN(f64, by, 1)); \
		return BLEND(type, negates, -a, q) & (v##type)(b != 0); \
	}
NARROW_DIVISION(i32)
NARROW_DIVISION(u32)

WIDENING(u8, u32, "vpmovzxbd")
WIDENING(i8, i32, "vpmovsxbd")
WIDENING(u16, u32, "vpmovzxwd")
WIDENING(i16, i32, "vpmovsxwd")

INLINE void store_u16(char *p, vu32 v) {
	const whole_u16 narrow = __builtin_convertvector(v, whole_u16);
	__builtin_memcpy(p, &narrow, sizeof narrow);
}
INLINE void store_u8(char *p, vu32 v) {
#if defined(REGISTER) && WIDTH == 8
	const vu32 packed = (vu32)__builtin_ia32_pshufb256((VECTOR(char, 32))v, (VECTOR(char, 32))SPLAT(u32, 0x0c080400));
	const u64 narrow = ((vu64)SHUFFLE(vi32, packed, packed, 0, 4, 0, 4, 0, 4, 0, 4))[0];
#else
	const whole_u8 narrow = __builtin_convertvector(v, whole_u8);
#endif
	__builtin_memcpy(p, &narrow, sizeof narrow);
}

/* Lanes that are masked off touch no memory. */
#ifdef MASK_REGISTERS
#define STORE_SOME(type, lane, all, instruction, bits) \
	INLINE void store_some_##type(char *p, v##lane v, v##lane mask) { \
		__asm__(instruction " %1, %0%{%2%}" : "+m"(*(char(*)[sizeof v / sizeof v[0] * sizeof(type)])p) : "v"(v), "Yk"((u16)bits)); \
	}
#else
#define STORE_SOME(type, lane, all, instruction, bits) \
	static __attribute__((noinline, unused)) void store_few_##type(char *p, v##lane v, v##lane mask) { \
		type spare; \
		if (sizeof(type) < 4) EVERY(v) *(mask[l] ? (type *)p + l : &spare) = v[l]; \
		else _Pragma("omp simd") for (int l = 0; l < sizeof v / sizeof v[0]; l++) if (mask[l]) ((type *)p)[l] = v[l]; \
	} \
	INLINE void store_some_##type(char *p, v##lane v, v##lane mask) { \
		if (ALL_SET(mask)) all; \
		else if (bits_of((vi32)mask)) store_few_##type(p, v, mask); \
	}
#endif
STORE_SOME(u8, u32, store_u8(p, v), "vpmovdb", bits_of((vi32)mask))
STORE_SOME(u16, u32, store_u16(p, v), "vpmovdw", bits_of((vi32)mask))
STORE_SOME(u32, u32, *(loose_u32 *)p = v, "vmovdqu32", bits_of((vi32)mask))
STORE_SOME(u64, u64, *(loose_u64 *)p = v, "vmovdqu64", __builtin_ia32_cvtq2mask512((VECTOR(long long, 64))mask))

/* A vector from pieces of 16 bytes, and back. */
INLINE vf32 join(const piece *pieces) {
#if WIDTH == 4
	return pieces[0];
#elif defined(REGISTER)
	vf32 r;
#ifdef MASK_REGISTERS
	__asm__("vinsertf32x4 $1, %2, %g1, %0" : "=v"(r) : "v"(pieces[0]), "vm"(pieces[1]));
	__asm__("vinsertf32x4 $2, %2, %1, %0" : "=v"(r) : "v"(r), "vm"(pieces[2]));
	__asm__("vinsertf32x4 $3, %2, %1, %0" : "=v"(r) : "v"(r), "vm"(pieces[3]));
#else
	__asm__("vinsertf128 $1, %2, %t1, %0" : "=x"(r) : "x"(pieces[0]), "xm"(pieces[1]));
#endif
	return r;
#else
	vf32 r;
	EVERY(r) r[l] = pieces[l / 4][l % 4];
	return r;
#endif
}
#define JOIN(...) join((const piece[]){__VA_ARGS__})
#define PIECE(v, i) ((union { vf32 all; piece part[WIDTH / 4]; }){(vf32)(v)}).part[i]
INLINE piece load_piece(const char *p, int bytes) {
	if (bytes == 16) return *(const loose_piece *)p;
	VECTOR(u32, 16) words = (VECTOR(u32, 16))(VECTOR(u64, 16)){AT(u64, p, 0)};
	if (bytes == 12) words[2] = AT(u32, p, 8);
	return (piece)words;
}
INLINE void store_piece(char *p, piece v, int bytes) {
	if (bytes == 16) *(loose_piece *)p = v;
	else AT(u64, p, 0) = ((VECTOR(u64, 16))v)[0];
	if (bytes == 12) AT(u32, p, 8) = ((VECTOR(u32, 16))v)[2];
}

/* Returns where each lane can read some bytes at its offset: in the region or, if one would leave that, in `spare`. */
RARELY char *clip_rows(const char *region, u64 size, u64 *from, u64 bytes, char *spare) {
	for (int l = 0; l < LANES; from[l] = bytes * l, l++)
		if (from[l] < size && size - from[l] >= bytes) for (u64 i = 0; i < bytes; i += 16) AT(loose_piece, spare, bytes * l + i) = AT(loose_piece, region, from[l] + i);
		else for (u64 i = 0; i < bytes; i++) spare[bytes * l + i] = from[l] + i < size ? region[from[l] + i] : 0;
	return spare;
}
INLINE const char *rows_inside(const char *region, u64 size, vu64 *from, u64 bytes, char *spare) {
	vu64 signs = {0};
	for (int i = 0; i < 2 * LANES / WIDTH; i++) signs |= from[i] | size - bytes - from[i];
	return UNLIKELY(bits_of((vi32)signs) & 0xaaaa) ? clip_rows(region, size, (u64 *)from, bytes, spare) : region;
}

/* A word for each lane from a table of at most 2 * WIDTH. */
INLINE vu32 look_up(vu32 low, vu32 high, vu32 index) {
#ifdef __clang__
	EVERY(index) index[l] = (index[l] & WIDTH ? high : low)[index[l] % WIDTH];
	return index;
#else
	return __builtin_shuffle(low, high, index);
#endif
}
