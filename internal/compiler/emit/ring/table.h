/* The key table and the undo record, which the lanes' loop and passes share. The types
   and sizes come from Go package layout, which says who writes each word. Package linked
   is the same in Go, and must change with this. */

/* What a worker knows during a turn of one lane. */
typedef struct {
#if PASSES
	GLOBAL char *part, *scratch;
	GLOBAL Pass *G;
	GLOBAL Cursor *L;
	/* at is the slot of the record's key, or the free one that it would take. */
	u32 slots, slot_bytes, cause, at;
#else
	GLOBAL char *queues, *rounds, *part[RINGS];
	GLOBAL const Geometry *G;
	GLOBAL Common *C;
	GLOBAL Lane *L;
	GLOBAL Report *R;
	/* The message that came on the line, and then its reply; or 0. */
	GLOBAL char *asked;
	u32 worker, lane, slots[RINGS];
#endif
	/* Outgoing messages are at offsets in work. */
	GLOBAL char *work, *bound[MAX_BUFFERS];
	/* Of the message in hand: its budget, the blocks of state that are in the
	   undo record, the list of its outgoing messages, and its fault. */
	i64 steps;
	u64 saved;
	u32 now, first, last, outgoing, deletes, site;
	i64 a, b;
} Turn;

#define PLACE(type, base, offset) ((GLOBAL type *)((GLOBAL char *)(base) + (offset)))
#define HANDLER_PARAMETERS PRIVATE Turn *T, GLOBAL char *state, GLOBAL const u64 *key, GLOBAL const char *message, GLOBAL char *reply
#define REFUSE(status, at, x, y) return T->site = at, T->a = (i64)(x), T->b = (i64)(y), status

/* A handler's Key has a tag before a number, and a table keeps the number alone. */
#define KEY_WORD(ring, key, i) (STRING_KEYS(ring) ? ((i) < KEY_WORDS(ring) ? (key)[i] : 0) : (i) == 0 ? NUMBER_TAG : (i) == 1 ? (key)[0] : 0)
#define KEY_FITS(ring, first) (STRING_KEYS(ring) ? (first) != NUMBER_TAG && ((first) & 255) <= MAX_KEY_LEN(ring) : (first) == NUMBER_TAG)
#define OUTGOING_KEY(payload) PLACE(u64, T->work, (payload) - PAYLOAD_AT + sizeof(Record))

#define RECORD_KEY(r) PLACE(u64, r, sizeof(Record))
#define PAYLOAD(r) PLACE(char, r, PAYLOAD_AT)
#define SLOT(ring, i) PLACE(Slot, PART(ring), (u64)(i) * STRIDE(ring))
#define SLOT_KEY(s) PLACE(u64, s, sizeof(Slot))
#define STATE(ring, s) PLACE(char, s, sizeof(Slot) + 8 * KEY_WORDS(ring))
#define NODE_RECORD(node) PLACE(Record, node, sizeof(Node))

#if PASSES
/* A pass that runs no handler may be over the table of an earlier one, with another state. */
#define PART(ring) T->part
#define SLOTS(ring) T->slots
#define STRIDE(ring) T->slot_bytes
#define SCRATCH T->scratch
#define CLOCK PLACE(Clock, SCRATCH, SCRATCH_BYTES - sizeof(Clock))
#else
#define PART(ring) T->part[ring]
#define SLOTS(ring) T->slots[ring]
#define STRIDE(ring) SLOT_BYTES(ring)
#define SCRATCH PLACE(char, T->work, T->G->Scratch + (u64)T->lane * SCRATCH_BYTES)
#endif

#define RING_PARAMETERS GLOBAL char *queues, GLOBAL char *work, GLOBAL char *table, GLOBAL char *old, GLOBAL char *rounds, \
	GLOBAL char *b0, GLOBAL char *b1, GLOBAL char *b2, GLOBAL char *b3, \
	GLOBAL char *b4, GLOBAL char *b5, GLOBAL char *b6, GLOBAL char *b7, u64 task

#if PASSES
/* Adds to a counter of the pass, and returns the old value. A lone worker needs no atomics. */
INLINE u32 count_up(PRIVATE Turn *T, GLOBAL u32 *counter, u32 n) { return T->G->Workers == 1 ? (*counter += n) - n : ADD_DEVICE(counter, n); }
#endif

INLINE void copy_words(GLOBAL void *to, GLOBAL const void *from, u32 words) {
	for (u32 i = 0; i < words; i++) ((GLOBAL ANY(u64) *)to)[i] = ((GLOBAL const ANY(u64) *)from)[i];
}

/* Maps a hash to [0, n) by its high bits. */
INLINE u32 scale(u32 hash, u32 n) { return (u32)((u64)hash * n >> 32); }

INLINE u32 used_words(u32 ring, GLOBAL const u64 *key) { return STRING_KEYS(ring) ? (u32)(key[0] & 255) / 8 + 1 : 1; }

INLINE u64 hash_key(u64 h, u32 ring, GLOBAL const u64 *key) {
	for (u32 i = 0, n = used_words(ring, key); i < n; i++) {
		h ^= key[i];
		h = (h ^ h >> 32) * MIXER;
		h = (h ^ h >> 32) * MIXER;
		h ^= h >> 32;
	}
	return h;
}

INLINE u32 home(PRIVATE Turn *T, u32 ring, u32 hash) { return scale(hash & ~FLAGS, SLOTS(ring)); }
INLINE u32 next_slot(PRIVATE Turn *T, u32 ring, u32 i) { return i + 1 == SLOTS(ring) ? 0 : i + 1; }
INLINE bool expired(PRIVATE Turn *T, GLOBAL const Slot *s) { return s->Deadline && s->Deadline <= T->now; }

/* Asks the cache for the first few slots in which a key may be. Most probes end within four. */
INLINE void fetch(PRIVATE Turn *T, u32 ring, u32 hash) {
	for (u32 at = 0; at < 4 * SLOT_BYTES(ring) && at < 6 * LINE; at += LINE) PREFETCH(PLACE(char, SLOT(ring, home(T, ring, hash)), at));
}

/* Returns the key's slot, or the free one that it would take. One is always free. */
INLINE u32 find(PRIVATE Turn *T, u32 ring, u32 hash, GLOBAL const u64 *key) {
	for (u32 i = home(T, ring, hash);; i = next_slot(T, ring, i)) {
		GLOBAL const Slot *s = SLOT(ring, i);
		if (!s->Mark) return i;
		if ((s->Mark ^ hash) & ~FLAGS) continue;
		u64 differ = 0;
		for (u32 w = 0, n = used_words(ring, key); w < n; w++) differ |= SLOT_KEY(s)[w] ^ key[w];
		if (!differ) return i;
	}
}

/* Empties a slot and moves its followers back, so there are no tombstones. */
INLINE void vacate(PRIVATE Turn *T, u32 ring, u32 hole) {
	for (u32 i = next_slot(T, ring, hole); SLOT(ring, i)->Mark; i = next_slot(T, ring, i)) {
		const u32 wanted = home(T, ring, SLOT(ring, i)->Mark);
		if (hole < i ? wanted > hole && wanted <= i : wanted > hole || wanted <= i) continue;
		copy_words(SLOT(ring, hole), SLOT(ring, i), STRIDE(ring) / 8);
		hole = i;
	}
	*PLACE(ANY(u64), SLOT(ring, hole), 0) = 0;
}

/* The undo record takes the state in up to 64 blocks, each before its first write. */
INLINE void copy_block(u32 ring, GLOBAL char *to, GLOBAL const char *from, u32 block) {
	const u32 at = block << UNDO_SHIFT(ring), size = 1u << UNDO_SHIFT(ring), left = 8 * STATE_WORDS(ring) - at;
	copy_words(to + at, from + at, (size < left ? size : left) / 8);
}

INLINE void save(PRIVATE Turn *T, u32 ring, GLOBAL const char *state, i64 offset) {
	const u32 block = (u32)offset >> UNDO_SHIFT(ring);
	if (T->saved >> block & 1) return;
	T->saved |= (u64)1 << block;
	copy_block(ring, SCRATCH + REPLY_BYTES, state, block);
}

INLINE void undo(PRIVATE Turn *T, u32 ring, GLOBAL char *state) {
	for (u32 block = 0; T->saved; block++, T->saved >>= 1)
		if (T->saved & 1) copy_block(ring, state, SCRATCH + REPLY_BYTES, block);
}

INLINE void describe(PRIVATE Turn *T, GLOBAL Reply *reply, u32 status) {
	reply->Status = status;
	reply->Site = T->site;
	PLACE(i64, reply, sizeof(Reply))[0] = T->a;
	PLACE(i64, reply, sizeof(Reply))[1] = T->b;
}
