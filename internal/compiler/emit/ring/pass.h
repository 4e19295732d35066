/* A pass: one operation on many keys of one table, in one launch. A lane that cannot
   go on stops, and the host sends the rest again. */

INLINE void erase(PRIVATE Turn *T, u32 ring, u32 i) {
	vacate(T, ring, i);
	T->L->Keys--;
	T->L->Erased = 1;
	ADD_DEVICE(&T->G->Made, ~0u);
}

/* Returns a status, with CHANGED if the actor has changed and was not dirty before. */
INLINE u32 apply(PRIVATE Turn *T, u32 op, u32 ring, u32 hash, GLOBAL const u64 *key, GLOBAL const char *payload, GLOBAL char *reply) {
	u32 i = find(T, ring, hash, key);
	if (UNLIKELY(expired(T, SLOT(ring, i)))) {
		erase(T, ring, i);
		i = find(T, ring, hash, key);
	}
	GLOBAL Slot *s = SLOT(ring, i);
	GLOBAL char *state = STATE(ring, s);
	const bool fresh = !s->Mark;
	const u32 words = T->slot_bytes / 8 - 1 - KEY_WORDS(ring), done = s->Mark & DIRTY ? STATUS_OK : CHANGED;
	if (UNLIKELY(op == OP_LOAD) && !(PLACE(const Slot, payload, 0)->Mark & LIVE)) op = OP_DELETE;
	if (UNLIKELY(op > OP_WRITE && op != OP_LOAD)) {
		if (fresh) return STATUS_ABSENT;
		if (op == OP_DELETE) {
			erase(T, ring, i);
			return done;
		}
		if (op == OP_EXPIRE) {
			s->Deadline = *PLACE(const u32, payload, 0);
			s->Mark = (s->Mark & ~FIXED) | (s->Deadline ? FIXED : 0) | DIRTY;
			if (!s->Deadline) s->Deadline = T->G->Idle;
			return done;
		}
		if (op == OP_COLLECT) s->Mark &= ~DIRTY;
		copy_words(reply, s, T->slot_bytes / 8);
		return STATUS_OK;
	}
	if (UNLIKELY(fresh)) {
		if (op == OP_BROADCAST) return STATUS_ABSENT;
		if (T->L->Keys >= T->G->Room) return T->G->Final ? STATUS_FULL : STATUS_CROWDED;
		if ((i32)ADD_DEVICE(&T->G->Made, 1) >= (i32)T->G->Fresh) {
			ADD_DEVICE(&T->G->Made, ~0u);
			return STATUS_FULL;
		}
		for (u32 w = 0; w < words; w++) PLACE(u64, state, 0)[w] = 0;
	}
	T->saved = T->deletes = 0;
	if (UNLIKELY(op >= OP_WRITE)) {
		copy_words(state, op == OP_LOAD ? payload + sizeof(Slot) : payload, words);
	} else {
		const u32 status = HANDLE(T, ring, state, key, payload, reply);
		if (UNLIKELY(status != STATUS_OK)) {
			undo(T, ring, state);
			if (fresh) ADD_DEVICE(&T->G->Made, ~0u);
			return status;
		}
	}
	if (UNLIKELY(fresh)) {
		copy_words(SLOT_KEY(s), key, KEY_WORDS(ring));
		s->Mark = (hash & ~FLAGS) | LIVE;
		T->L->Keys++;
	}
	if (UNLIKELY(op == OP_LOAD)) {
		s->Mark = (s->Mark & ~FLAGS) | (PLACE(const Slot, payload, 0)->Mark & FLAGS);
		s->Deadline = PLACE(const Slot, payload, 0)->Deadline;
		return STATUS_OK;
	}
	s->Mark |= DIRTY;
	if (UNLIKELY(T->G->Idle != 0) && !(s->Mark & FIXED) && op != OP_BROADCAST) s->Deadline = T->G->Idle;
	if (T->deletes) erase(T, ring, i);
	return done;
}

RING_KERNEL(RING_PARAMETERS) {
	GLOBAL Pass *G = PLACE(Pass, work, 0);
	if (WORKER >= G->Workers) return;
	GLOBAL char *const bound[MAX_BUFFERS] = {b0, b1, b2, b3, b4, b5, b6, b7};
	Turn turn;
	PRIVATE Turn *T = &turn;
	T->G = G;
	T->work = chains;
	T->scratch = work + G->Scratch + (u64)WORKER * SCRATCH_BYTES;
	T->slots = G->Slots;
	T->slot_bytes = G->SlotBytes;
	T->now = G->Now;
	T->a = T->b = T->site = 0;
	for (u32 i = 0; i < MAX_BUFFERS; i++) T->bound[i] = bound[i];
	const u32 op = G->Op, ring = RINGS == 1 ? 0 : G->Ring, count = G->Count, record_bytes = G->RecordBytes, reply_bytes = G->ReplyBytes;
	const bool in_order = G->Lanes == 1;
	const i64 budget = G->Budget;
	GLOBAL const char *records = work + G->Records, *shared = op == OP_BROADCAST ? work + G->Message : 0;
	GLOBAL char *replies = work + G->Replies;
	for (u32 lane = WORKER; lane < G->Lanes; lane += G->Workers) {
		T->L = PLACE(Cursor, work, sizeof(Pass) + (u64)lane * sizeof(Cursor));
		T->part = table + (u64)lane * T->slots * T->slot_bytes;
		u32 next = T->L->Next, fetched = 0;
		for (i64 fuel = PASS_FUEL; next && fuel > 0; fuel -= budget - T->steps) {
			for (; AHEAD && in_order && fetched < count && fetched < next + AHEAD; fetched++) {
				GLOBAL const char *at = PLACE(char, SLOT(ring, home(T, ring, PLACE(const Link, records, (u64)fetched * record_bytes)->Hash)), 0);
				PREFETCH(at);
				PREFETCH(at + LINE);
			}
			GLOBAL const Link *r = PLACE(const Link, records, (u64)(next - 1) * record_bytes);
			GLOBAL Reply *reply = PLACE(Reply, replies, (u64)(next - 1) * reply_bytes);
			T->steps = budget;
			T->cause = next - 1;
			const u32 status = apply(T, op, ring, r->Hash, RECORD_KEY(r), shared ? shared : STATE(ring, r), PLACE(char, reply, sizeof(Reply)));
			reply->Status = status;
			if (UNLIKELY((status & ~CHANGED) != STATUS_OK)) {
				describe(T, reply, status);
				if (status == STATUS_CROWDED || (status == STATUS_OVERFLOW && G->Outgoing)) {
					T->L->Stopped = status;
					break;
				}
			}
			next = r->Next;
		}
		T->L->Next = next;
	}
}
