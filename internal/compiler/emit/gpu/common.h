typedef u64 ref;

#define UNLIKELY(c) (c)
#define AT(type, base, offset) (*(SPACE_##base type *)((SPACE_##base char *)(base) + (offset)))

/* The cast is of a value that is in range; C leaves any other undefined. */
#define SATURATE(type, v, low, high, least, greatest) \
	((v) <= low ? least : (v) >= high ? greatest : (type)((((v) > low) & ((v) < high)) ? (v) : 0))

#if FENCED
#define FENCE() MEMORY_FENCE()
#else
#define FENCE()
#endif

/* Each atomic returns the old value. to and from take a value to its word and back. */
#define ATOMIC_UPDATE(space, type, word, to, from, name, native, result) \
	INLINE type name(space type *p, type v) { \
		type old; \
		FENCE(); \
		if (!TRY_NATIVE(native, p, v, old)) \
			for (word seen = PEEK((volatile space word *)p, word), was;; seen = was) { \
				old = from(seen); \
				if ((was = compare_swap((volatile space word *)p, seen, (word)to(result))) == seen) break; \
			} \
		FENCE(); \
		return old; \
	}
#define ATOMIC_ACCESS(space, type, word, to, from) \
	ATOMIC_UPDATE(space, type, word, to, from, type##_atomic_swap, native_swap, v) \
	INLINE type type##_atomic_load(space type *p) { \
		FENCE(); \
		const word old = PEEK((volatile space word *)p, word); \
		FENCE(); \
		return from(old); \
	}
#define INTEGER_ATOMICS(space, type, word) \
	ATOMIC_ACCESS(space, type, word, (word), (type)) \
	ATOMIC_UPDATE(space, type, word, (word), (type), type##_atomic_min, native_min, v < old ? v : old) \
	ATOMIC_UPDATE(space, type, word, (word), (type), type##_atomic_max, native_max, v > old ? v : old) \
	ATOMIC_UPDATE(space, type, word, (word), (type), type##_atomic_and, native_and, old & v) \
	ATOMIC_UPDATE(space, type, word, (word), (type), type##_atomic_or, native_or, old | v) \
	INLINE type type##_atomic_add(space type *p, type v) { \
		FENCE(); \
		const word old = fetch_add((volatile space word *)p, (word)v); \
		FENCE(); \
		return (type)old; \
	} \
	INLINE type type##_atomic_compare_swap(space type *p, type expected, type v) { \
		FENCE(); \
		const word old = compare_swap((volatile space word *)p, (word)expected, (word)v); \
		FENCE(); \
		return (type)old; \
	}
/* As in Go's min, NaN wins and -0 is less than +0. */
#define FLOAT_MIN(type, a, b) type##_from_bits(type##_bits(a < b ? a : b) | type##_bits(b < a ? b : a))
#define FLOAT_ATOMICS(space, type, word) \
	ATOMIC_ACCESS(space, type, word, type##_bits, type##_from_bits) \
	ATOMIC_UPDATE(space, type, word, type##_bits, type##_from_bits, type##_atomic_add, native_add, old + v) \
	ATOMIC_UPDATE(space, type, word, type##_bits, type##_from_bits, type##_atomic_min, native_min, FLOAT_MIN(type, old, v)) \
	ATOMIC_UPDATE(space, type, word, type##_bits, type##_from_bits, type##_atomic_max, native_max, -FLOAT_MIN(type, -old, -v))
