/* The key table, the undo record and the nodes that carry outgoing messages: a
   handler's sends and publications. The types and sizes come from Go package layout,
   which says who writes each word. Package linked is the same in Go, and must change
   with this. */

/* What a worker knows during a turn of one lane. */
typedef struct {
	GLOBAL char *mapped, *work, *chains, *part[RINGS], *bound[MAX_BUFFERS];
	GLOBAL const Geometry *G;
	GLOBAL Common *C;
	GLOBAL Lane *L;
	GLOBAL Report *R;
	GLOBAL u64 *record;
	u32 lane, now, polled, slots[RINGS];
	/* Of the message in hand: its budget, the blocks of state that are in the
	   undo record, the list of its outgoing messages, and its fault. */
	i64 steps;
	u64 saved;
	u32 first, last, outgoing, deletes, site;
	i64 a, b;
} Turn;

#define PLACE(type, base, offset) ((GLOBAL type *)((GLOBAL char *)(base) + (offset)))
/* A word that orders nothing, and whose staleness costs only time. */
#define HINT(p) (*(volatile GLOBAL u32 *)(p))
#define HANDLER_PARAMETERS PRIVATE Turn *T, GLOBAL char *state, GLOBAL const u64 *key, GLOBAL const char *message, GLOBAL char *reply
#define REFUSE(status, at, x, y) return T->site = at, T->a = (i64)(x), T->b = (i64)(y), status

/* A handler's Key has a tag before a number, and a table keeps the number alone. */
#define KEY_WORD(ring, key, i) (STRING_KEYS(ring) ? ((i) < KEY_WORDS(ring) ? (key)[i] : 0) : (i) == 0 ? NUMBER_TAG : (i) == 1 ? (key)[0] : 0)
#define KEY_FITS(ring, first) (STRING_KEYS(ring) ? (first) != NUMBER_TAG && ((first) & 255) <= MAX_KEY_LEN(ring) : (first) == NUMBER_TAG)
#define OUTGOING_KEY(payload) PLACE(u64, T->work, (payload) - PAYLOAD_AT + sizeof(Record))

#define RECORD_KEY(r) PLACE(u64, r, sizeof(Record))
#define PAYLOAD(r) PLACE(char, r, PAYLOAD_AT)
#define SLOT(ring, i) PLACE(Slot, T->part[ring], (u64)(i) * SLOT_BYTES(ring))
#define SLOT_KEY(s) PLACE(u64, s, sizeof(Slot))
#define STATE(ring, s) PLACE(char, s, sizeof(Slot) + 8 * KEY_WORDS(ring))
#define NODE(n) PLACE(Node, T->work, T->G->Nodes + (u64)((n) - 1) * NODE_BYTES)
#define NODE_RECORD(node) PLACE(Record, node, sizeof(Node))
#define INBOX(lane) PLACE(u32, T->work, T->G->Inboxes + (u64)(lane) * LINE)
#define SCRATCH PLACE(char, T->work, T->G->Scratch + (u64)T->lane * SCRATCH_BYTES)
#define SHARD(ring, key) PLACE(Shard, T->work, T->G->ShardTable + sizeof(Shard) * (u64)scale((u32)(hash_key(0, ring, key) >> 32), T->G->Shards))

INLINE void copy_words(GLOBAL void *to, GLOBAL const void *from, u32 words) {
	for (u32 i = 0; i < words; i++) ((GLOBAL u64 *)to)[i] = ((GLOBAL const u64 *)from)[i];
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

INLINE u32 home(PRIVATE Turn *T, u32 ring, u32 hash) { return scale(hash & ~FLAGS, T->slots[ring]); }
INLINE u32 next_slot(PRIVATE Turn *T, u32 ring, u32 i) { return i + 1 == T->slots[ring] ? 0 : i + 1; }
INLINE bool expired(PRIVATE Turn *T, GLOBAL const Slot *s) { return s->Deadline && s->Deadline <= T->now; }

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

/* Deletes an actor and moves its followers back, so there are no tombstones. */
INLINE void erase(PRIVATE Turn *T, u32 ring, u32 hole) {
	if (SLOT(ring, hole)->Mark & UNREACHED) T->L->Unreached--;
	if (T->G->Shards) STORE_DEVICE(&SHARD(ring, SLOT_KEY(SLOT(ring, hole)))->HasDeletions, 1);
	for (u32 i = next_slot(T, ring, hole); SLOT(ring, i)->Mark; i = next_slot(T, ring, i)) {
		const u32 wanted = home(T, ring, SLOT(ring, i)->Mark);
		if (hole < i ? wanted > hole && wanted <= i : wanted > hole || wanted <= i) continue;
		copy_words(SLOT(ring, hole), SLOT(ring, i), SLOT_BYTES(ring) / 8);
		hole = i;
	}
	*PLACE(u64, SLOT(ring, hole), 0) = 0;
	T->L->Progress.Keys[ring]--;
	ADD_DEVICE(&T->C->Keys[ring], ~0u);
}

/* Counts a new actor against the ring's limit. */
INLINE u32 reserve_key(PRIVATE Turn *T, u32 ring) {
	GLOBAL const Table *table = &T->G->Tables[ring];
	if (LOAD_DEVICE(&T->C->Keys[ring]) >= table->MaxKeys) return STATUS_FULL;
	if (T->L->Progress.Keys[ring] >= table->Room) return table->Final ? STATUS_FULL : STATUS_CROWDED;
	if (ADD_DEVICE(&T->C->Keys[ring], 1) < table->MaxKeys) return STATUS_OK;
	ADD_DEVICE(&T->C->Keys[ring], ~0u);
	return STATUS_FULL;
}

INLINE void set_deadline(PRIVATE Turn *T, GLOBAL Slot *s, u32 deadline) {
	s->Deadline = deadline;
	if (deadline - 1 < T->L->Progress.NextExpiry - 1) T->L->Progress.NextExpiry = deadline; /* 0 is never */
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

/* Takes the next of the lane's own nodes or, if that is still in use, one of the
   spill area. It returns 0 past the spill limit. A worker that has counted
   itself in is sure to find a free node, so it waits for nobody. */
INLINE u32 take_node(PRIVATE Turn *T) {
	u32 n = T->lane * T->G->Queue + T->L->NextNode + 1;
	if (!LOAD_DEVICE(&NODE(n)->Busy)) {
		STORE_DEVICE(&NODE(n)->Busy, 1);
		T->L->NextNode = (T->L->NextNode + 1) & (T->G->Queue - 1);
		return n;
	}
	if (ADD_DEVICE(&T->C->Spilled, 1) >= T->G->Spill) {
		ADD_DEVICE(&T->C->Spilled, ~0u);
		return 0;
	}
	do n = T->G->Lanes * T->G->Queue + ADD_DEVICE(&T->C->SpillCursor, 1) % T->G->SpillNodes + 1;
	while (COMPARE_SWAP_DEVICE(&NODE(n)->Busy, 0, 1));
	return n;
}

/* Frees a node, and returns the next of its list. */
INLINE u32 free_node(PRIVATE Turn *T, u32 n) {
	const u32 next = NODE(n)->Next;
	STORE_DEVICE(&NODE(n)->Busy, 0);
	if (n > T->G->Lanes * T->G->Queue) ADD_DEVICE(&T->C->Spilled, ~0u);
	return next;
}

/* Adds a node to the handler's outgoing messages, which nobody sees until commit. It
   returns the offset of the payload, or 0. */
INLINE i64 add_outgoing(PRIVATE Turn *T, u32 op, u32 ring) {
	const u32 n = take_node(T);
	if (!n) return 0;
	GLOBAL Record *r = NODE_RECORD(NODE(n));
	r->Op = (u16)op;
	r->Ring = (u16)ring;
	NODE(n)->Next = 0;
	if (T->outgoing++) NODE(T->last)->Next = n;
	else T->first = n;
	T->last = n;
	return PAYLOAD(r) - T->work;
}

INLINE i64 publication(PRIVATE Turn *T, u32 ring, GLOBAL const u64 *key, u32 output) {
	const i64 payload = add_outgoing(T, OP_PUBLISH, ring);
	if (!payload) return 0;
	NODE_RECORD(NODE(T->last))->Hash = output;
	copy_words(OUTGOING_KEY(payload), key, KEY_WORDS(ring));
	return payload;
}

/* Pushes each send on its lane's inbox, and lines up the rest for the host. All
   are counted first, so that the host never sees more received than sent. */
INLINE void commit(PRIVATE Turn *T, u32 ring, GLOBAL const u64 *key) {
	STORE_HOST(&T->R->Sent, T->L->Progress.Sent += T->outgoing);
	for (u32 n = T->first, next, pending = 0; n; n = next) {
		GLOBAL Node *node = NODE(n);
		GLOBAL Record *r = NODE_RECORD(node);
		next = node->Next;
		if (r->Op == OP_TELL && T->G->Shards && SHARD(r->Ring, RECORD_KEY(r))->Remote) {
			r->Op = OP_OUTBOX;
			r->Hash = scale((u32)(hash_key(0, ring, key) >> 32), T->G->Shards);
		}
		if (r->Op == OP_TELL) {
			const u64 hash = hash_key(T->G->Seed, r->Ring, RECORD_KEY(r));
			GLOBAL u32 *inbox = INBOX(scale((u32)(hash >> 32), T->G->Lanes));
			r->Hash = (u32)hash;
			u32 top = LOAD_DEVICE(inbox), seen;
			do node->Next = seen = top;
			while ((top = COMPARE_SWAP_DEVICE(inbox, seen, n)) != seen);
		} else {
			node->Next = 0;
			if (pending) NODE(pending)->Next = n;
			else T->L->Pending = n;
			pending = n;
		}
	}
}

INLINE void roll_back(PRIVATE Turn *T, u32 ring, GLOBAL char *state) {
	for (u32 block = 0; T->saved; block++, T->saved >>= 1)
		if (T->saved & 1) copy_block(ring, state, SCRATCH + REPLY_BYTES, block);
	for (u32 n = T->first; n;) n = free_node(T, n);
}
