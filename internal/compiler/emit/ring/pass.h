/* A pass: one operation on many keys of one table, in one launch. A lane that cannot
   go on stops, and the host sends the rest again. */

INLINE void erase(PRIVATE Turn *T, u32 ring, u32 hash, GLOBAL const u64 *key) {
	vacate(T, ring, T->at);
	T->at = find(T, ring, hash, key);
	T->L->Keys--;
	T->L->Erased = 1;
	count_up(T, &T->G->Made, ~0u);
}

/* The time at which the host will wake an actor, and after it the actor's timers. */
#define DUES(ring, s) PLACE(u64, STATE(ring, s), 8 * STATE_WORDS(ring))
#define DUE_AT(time) ((u64)(time) ^ (u64)1 << 63)

/* Returns a status, with CHANGED if the actor has changed and was not dirty before. */
INLINE u32 apply(PRIVATE Turn *T, u32 op, u32 ring, u32 hash, GLOBAL const u64 *key, GLOBAL const char *payload, GLOBAL char *reply) {
	if (UNLIKELY(expired(T, SLOT(ring, T->at)))) erase(T, ring, hash, key);
	GLOBAL Slot *s = SLOT(ring, T->at);
	GLOBAL char *state = STATE(ring, s);
	const bool fresh = !s->Mark;
	const u32 words = T->slot_bytes / 8 - 1 - KEY_WORDS(ring), done = s->Mark & DIRTY ? STATUS_OK : CHANGED;
	if (UNLIKELY(op == OP_LOAD) && !(PLACE(const Slot, payload, 0)->Mark & LIVE)) op = OP_DELETE;
	if (UNLIKELY(op > OP_WRITE && op != OP_LOAD)) {
		if (fresh) return STATUS_ABSENT;
		if (op == OP_DELETE) {
			erase(T, ring, hash, key);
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
		if ((i32)count_up(T, &T->G->Made, 1) >= (i32)T->G->Fresh) {
			count_up(T, &T->G->Made, ~0u);
			return STATUS_FULL;
		}
		for (u32 w = 0; w < words; w++) PLACE(u64, state, 0)[w] = 0;
	}
	T->saved = T->deletes = T->first = 0;
	if (UNLIKELY(op == OP_LOAD)) {
		copy_words(state, STATE(ring, payload), words);
	} else if (UNLIKELY(op == OP_WRITE)) {
		copy_words(state, payload, STATE_WORDS(ring));
	} else {
#if TIMED
		CLOCK->Fresh = fresh;
		CLOCK->Declined = 0;
		for (u32 t = 0; t < TIMERS(ring); t++) CLOCK->Timers[t] = t == CLOCK->Slot ? 0 : DUES(ring, s)[1 + t];
#endif
		u32 status = HANDLE(T, ring, state, key, payload, reply);
		if (TIMED && CLOCK->Declined) status = STATUS_ABSENT;
		if (OUTGOING && (TIMED || status != STATUS_OK)) settle_outgoing(T, status != STATUS_OK, ring, key);
		if (UNLIKELY(status != STATUS_OK)) {
			undo(T, ring, state);
			if (fresh) count_up(T, &T->G->Made, ~0u);
			return status;
		}
		for (u32 t = 0; TIMED && t < TIMERS(ring); t++) DUES(ring, s)[1 + t] = CLOCK->Timers[t];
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
	if (T->deletes) erase(T, ring, hash, key);
	return done;
}

#if TIMED
/* Returns the record's actor, if it has one that has not expired, or 0. */
INLINE GLOBAL Slot *look_up(PRIVATE Turn *T, u32 ring) {
	GLOBAL Slot *s = SLOT(ring, T->at);
	return s->Mark && !expired(T, s) ? s : 0;
}

/* Returns the slot of the actor's first timer, the lowest of those that tie. It may be clear. */
INLINE u32 first_timer(u32 ring, GLOBAL const Slot *s) {
	u32 first = 0;
	for (u32 t = 1; t < TIMERS(ring); t++)
		if (DUES(ring, s)[1 + t] - 1 < DUES(ring, s)[1 + first] - 1) first = t;
	return first;
}

INLINE u32 make_dirty(GLOBAL Slot *s) {
	const u32 changed = s->Mark & DIRTY ? 0 : CHANGED;
	s->Mark |= DIRTY;
	return changed;
}

/* Is apply for a handler's message or for OP_WAKE. It first fires the actor's timers that are due,
   each as a message of its own. One that faults is cleared, and its fault leaves as a node. If the
   lane stops, the record comes again, and what has fired by then stays so. */
INLINE u32 apply_in_time(PRIVATE Turn *T, u32 op, u32 ring, u32 hash, GLOBAL const u64 *key, GLOBAL const char *payload, GLOBAL char *reply,
		PRIVATE const Moment *at, PRIVATE u64 *wake) {
	u32 status = STATUS_OK, changed = 0;
	GLOBAL Slot *s = TIMERS(ring) ? look_up(T, ring) : 0;
	if (op == OP_WAKE && (!s || DUES(ring, s)[0] != DUE_AT(at->Time))) return STATUS_ABSENT;
	for (bool firing = 1; firing; s = TIMERS(ring) ? look_up(T, ring) : 0) {
		const u32 slot = s ? first_timer(ring, s) : 0;
		const u64 due = s ? DUES(ring, s)[1 + slot] : 0;
		firing = due && due <= DUE_AT(at->Watermark);
		if (!firing && op == OP_WAKE) break;
		CLOCK->Slot = firing ? (i64)slot : -1;
		CLOCK->Time = firing ? (i64)DUE_AT(due) : at->Time;
		CLOCK->Watermark = firing ? CLOCK->Time : at->Watermark;
		T->site = ~0u;
		const i64 spent = firing ? 0 : T->G->Budget - T->steps; /* by timers, and not of the message's own */
		T->steps += spent;
		status = firing && (T->steps -= TIMER_FUEL) < 0 ? STATUS_BUDGET : apply(T, firing ? OP_BROADCAST : op, ring, hash, key, payload, reply);
		T->steps -= spent;
		changed |= status & CHANGED;
		status &= ~CHANGED;
		if (status == STATUS_CROWDED || (status == STATUS_OVERFLOW && T->G->Outgoing)) return status | changed;
		if (!firing || status == STATUS_OK) continue;
		const i64 fault = publication(T, ring, key, 0);
		if (!fault && T->G->Outgoing) return STATUS_OVERFLOW | changed;
		DUES(ring, s)[1 + slot] = 0;
		changed |= make_dirty(s);
		if (!fault) break; /* and the record has the fault instead */
		NODE_RECORD(AREA_NODE(T->last))->Op = OP_FAULT;
		describe(T, PLACE(Reply, T->work, fault), status);
		T->first = 0;
		status = STATUS_OK;
	}
	if (!s) return status | changed;
	const u64 first = DUES(ring, s)[1 + first_timer(ring, s)];
	if (op == OP_WAKE || first - 1 < DUES(ring, s)[0] - 1) {
		*wake = DUES(ring, s)[0] = first;
		changed |= make_dirty(s);
	}
	return status | changed;
}
#endif

RING_KERNEL(RING_PARAMETERS) {
	GLOBAL Pass *G = PLACE(Pass, work, 0);
	if (WORKER >= G->Workers) return;
	GLOBAL char *const bound[MAX_BUFFERS] = {b0, b1, b2, b3, b4, b5, b6, b7};
	Turn turn;
	PRIVATE Turn *T = &turn;
	T->G = G;
	T->work = rounds;
	T->scratch = work + G->Scratch + (u64)WORKER * SCRATCH_BYTES;
	T->slots = G->Slots;
	T->slot_bytes = G->SlotBytes;
	T->now = G->Now;
	T->a = T->b = T->site = 0;
	for (u32 i = 0; i < MAX_BUFFERS; i++) T->bound[i] = bound[i];
	const u32 op = G->Op, ring = RINGS == 1 ? 0 : G->Ring, message_bytes = G->MessageBytes, reply_bytes = G->ReplyBytes, shift = G->Shift, listing = G->Listing;
	const i64 budget = G->Budget;
	const u64 seed = G->Seed;
	GLOBAL const u64 *keys = PLACE(u64, work, G->Keys);
	GLOBAL const u32 *order = G->Order ? PLACE(u32, work, G->Order) : 0;
	GLOBAL const char *messages = work + G->Messages;
	GLOBAL char *replies = reply_bytes ? work + G->Replies : T->scratch;
#define INDEX(at) (order ? order[at] : (at))
#define KEY(index) (keys + (u64)(index) * KEY_WORDS(ring))
#define HASH(index) (u32)(hash_key(seed, ring, KEY(index)) << shift >> 32)
	for (u32 lane = WORKER; lane < G->Lanes; lane += G->Workers) {
		T->L = PLACE(Cursor, work, sizeof(Pass) + (u64)lane * sizeof(Cursor));
		T->part = table + (u64)lane * T->slots * T->slot_bytes;
		const u32 start = PLACE(u32, work, G->Starts)[lane], end = PLACE(u32, work, G->Starts)[lane + 1];
		u32 at = start, fetched = start, hashes[AHEAD ? AHEAD : 1];
		for (i64 fuel = PASS_FUEL; at != end && fuel > 0; fuel -= budget - T->steps, at++) {
#if AHEAD
			for (; fetched != end && fetched - at < AHEAD; fetched++) fetch(T, ring, hashes[fetched % AHEAD] = HASH(INDEX(fetched)));
			const u32 index = INDEX(at), hash = hashes[at % AHEAD];
#else
			const u32 index = INDEX(at), hash = HASH(index);
#endif
			GLOBAL const char *payload = messages + (u64)index * message_bytes;
			GLOBAL char *result = replies + (u64)index * reply_bytes;
			u64 wake = 0;
			T->steps = budget;
			T->cause = index;
			T->at = find(T, ring, hash, KEY(index));
#if TIMED
			Moment moment;
			moment.Time = G->Times ? PLACE(i64, work, G->Times)[index] : G->At.Time;
			moment.Watermark = G->Watermarks ? PLACE(i64, work, G->Watermarks)[index] : G->At.Watermark;
			u32 status = op <= OP_BROADCAST || op == OP_WAKE ? apply_in_time(T, op, ring, hash, KEY(index), payload, result, &moment, &wake) :
#else
			u32 status =
#endif
				apply(T, op, ring, hash, KEY(index), payload, result);
			if (!((status &= ~CHANGED | listing) | wake)) continue;
			const u32 outcome = status & ~CHANGED;
			const bool stops = outcome == STATUS_CROWDED || (outcome == STATUS_OVERFLOW && G->Outgoing);
			GLOBAL Note *note = PLACE(Note, work, G->Notes) + count_up(T, &G->Noted, 1);
			note->Index = index;
			note->Wake = wake;
			describe(T, &note->Outcome, stops ? STATUS_CROWDED | (status & CHANGED) : status);
			if (UNLIKELY(stops)) {
				T->L->Stopped = outcome;
				break;
			}
		}
		T->L->Done = at - start;
	}
}
