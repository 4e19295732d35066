/* The lanes' loop. All that it knows between two messages is in device memory,
   so the kernel may return there and be launched again. No worker waits for
   another: a lane that cannot go on ends its turn. */

INLINE void erase(PRIVATE Turn *T, u32 ring, u32 i) {
	if (SLOT(ring, i)->Mark & UNREACHED) T->L->Unreached--;
	vacate(T, ring, i);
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

/* Does one operation on one key. With STATUS_CROWDED it has done nothing. */
INLINE u32 apply(PRIVATE Turn *T, u32 op, u32 ring, u32 hash, GLOBAL const u64 *key, GLOBAL const char *payload, GLOBAL char *reply) {
	u32 i = find(T, ring, hash, key);
	if (UNLIKELY(expired(T, SLOT(ring, i)))) {
		erase(T, ring, i);
		if (op == OP_BROADCAST) return STATUS_OK;
		i = find(T, ring, hash, key);
	}
	GLOBAL Slot *s = SLOT(ring, i);
	GLOBAL char *state = STATE(ring, s), *transfer = T->queues + T->G->Transfer;
	const bool fresh = !s->Mark;
	u32 status = STATUS_OK;
	if (UNLIKELY(op > OP_WRITE)) {
		if (fresh) return STATUS_ABSENT;
		if (op == OP_READ) copy_words(transfer, state, STATE_WORDS(ring));
		if (op == OP_DELETE) erase(T, ring, i);
		if (op == OP_EXPIRE) {
			set_deadline(T, s, *PLACE(const u32, payload, 0));
			s->Mark = (s->Mark & ~FIXED) | (s->Deadline ? FIXED : 0);
			if (!s->Deadline && T->G->Tables[ring].Idle) set_deadline(T, s, T->now + T->G->Tables[ring].Idle);
		}
		return STATUS_OK;
	}
	if (UNLIKELY(fresh)) {
		if ((status = reserve_key(T, ring)) != STATUS_OK) return status;
		for (u32 w = 0; w < STATE_WORDS(ring); w++) PLACE(u64, state, 0)[w] = 0;
	}
	T->saved = T->first = T->outgoing = T->deletes = 0;
	if (UNLIKELY(op == OP_WRITE)) {
		copy_words(state, transfer, STATE_WORDS(ring));
	} else {
		T->L->Progress.Messages[ring]++;
		status = HANDLE(T, ring, state, key, payload, reply);
	}
	if (UNLIKELY(op == OP_BROADCAST)) {
		s->Mark &= ~UNREACHED;
		T->L->Unreached--;
	}
	if (UNLIKELY(status != STATUS_OK)) {
		undo(T, ring, state);
		for (u32 n = T->first; n;) n = free_node(T, n);
		if (fresh) ADD_DEVICE(&T->C->Keys[ring], ~0u);
		return status;
	}
	if (T->outgoing) commit(T);
	if (UNLIKELY(fresh)) {
		copy_words(SLOT_KEY(s), key, KEY_WORDS(ring));
		s->Mark = (hash & ~FLAGS) | LIVE;
		T->L->Progress.Keys[ring]++;
	}
	if (UNLIKELY(T->G->Tables[ring].Idle != 0) && !(s->Mark & FIXED) && op != OP_BROADCAST) set_deadline(T, s, T->now + T->G->Tables[ring].Idle);
	if (T->deletes) erase(T, ring, i);
	return STATUS_OK;
}

/* Counts the lane's actors and finds their first deadline, after deleting those
   that have expired if asked to. */
INLINE void recount(PRIVATE Turn *T, bool sweep) {
	T->L->Progress.NextExpiry = 0;
	for (u32 ring = 0; ring < RINGS; ring++) {
		for (u32 i = 0; sweep && i < T->slots[ring]; i++)
			while (expired(T, SLOT(ring, i))) erase(T, ring, i);
		u32 keys = 0;
		for (u32 i = 0; i < T->slots[ring]; i++) {
			keys += SLOT(ring, i)->Mark != 0;
			set_deadline(T, SLOT(ring, i), SLOT(ring, i)->Deadline);
		}
		T->L->Progress.Keys[ring] = keys;
	}
}

/* Puts the lane's actors from the old table into the new. */
INLINE void move(PRIVATE Turn *T, GLOBAL char *old) {
	for (u32 ring = 0; ring < RINGS; ring++) {
		GLOBAL const Table *from = &T->G->Old[ring];
		for (u32 i = 0; i < from->Slots; i++) {
			GLOBAL const Slot *s = PLACE(Slot, old, from->Offset + ((u64)T->lane * from->Slots + i) * SLOT_BYTES(ring));
			if (s->Mark) copy_words(SLOT(ring, find(T, ring, s->Mark, SLOT_KEY(s))), s, SLOT_BYTES(ring) / 8);
		}
	}
	T->L->Cursor = 0;
}

/* Returns the next actor that a broadcast has yet to reach, or 0. A mark on each
   keeps the count right while others come, go and move. */
INLINE GLOBAL Slot *next_unreached(PRIVATE Turn *T, u32 ring) {
	GLOBAL Lane *L = T->L;
	if (!L->Broadcasting) {
		for (u32 i = 0; i < T->slots[ring]; i++)
			if (SLOT(ring, i)->Mark) SLOT(ring, i)->Mark |= UNREACHED;
		L->Unreached = L->Progress.Keys[ring];
		L->Cursor = 0;
	}
	if (!(L->Broadcasting = L->Unreached != 0)) return 0;
	while (!(SLOT(ring, L->Cursor)->Mark & UNREACHED)) L->Cursor = next_slot(T, ring, L->Cursor);
	return SLOT(ring, L->Cursor);
}

/* Takes the whole inbox, which is a stack, and turns it oldest first. */
INLINE void open_inbox(PRIVATE Turn *T) {
	for (u32 n = SWAP_DEVICE(INBOX(T->lane), 0), next; n; n = next) {
		next = NODE(n)->Next;
		NODE(n)->Next = T->L->Ready;
		T->L->Ready = n;
	}
}

/* Runs a lane's messages until it has none, must wait, or has spent its fuel. Returns how many
   more turns' fuel its last message took. */
INLINE u64 take_turn(PRIVATE Turn *T) {
	GLOBAL Lane *L = T->L;
	GLOBAL const Control *control = PLACE(Control, T->queues, 0);
	const bool watching = HAS_LINE && T->asked;
	u32 head = L->Progress.Head, fetched = head, moves = 0;
	const u32 tail = watching ? head + 1 : HOSTS_WORD(&POSITIONS->Tail), admitted = MAIL ? control->Admitted : 0;
	if (head == tail && L->Round == admitted && !L->Progress.NextExpiry && !(OUTGOING && (L->Pending || L->Ready || PEEK_DEVICE(INBOX(T->lane))))) return 0;
	const u32 event_end = HOSTS_WORD(&POSITIONS->EventHead) + T->G->Queue;
	T->now = watching ? PLACE(Ask, T->asked, RECORD_BYTES)->Now : HOSTS_WORD(&control->Now);
	if (UNLIKELY(L->Progress.NextExpiry - 1 < T->now) && L->NextSweep <= T->now && !watching) {
		recount(T, 1);
		L->NextSweep = T->now + SWEEP_GAP;
		moves++;
	}
	/* The lane's messages of a round are from at to end in its order. */
	GLOBAL const Round *round = control->Rounds;
	u32 at = 0, end = 0;
	i64 fuel = watching ? 1 : TURN_FUEL;
	for (; fuel > 0; moves++) {
		/* A message starts only with room for its fault, and no publications pending. */
		if (UNLIKELY(L->Progress.EventTail == event_end)) break;
		fuel -= MESSAGE_FUEL;
		if (OUTGOING && L->Pending) {
			copy_words(NEW_EVENT, NODE_RECORD(NODE(L->Pending)), (NODE_BYTES - sizeof(Node)) / 8);
			L->Pending = free_node(T, L->Pending);
			L->Progress.Received++;
			continue;
		}
		if (OUTGOING && !L->Ready && PEEK_DEVICE(INBOX(T->lane))) open_inbox(T);

		const bool queued = head != tail && (!MAIL || watching || (at == end && INPUT(head)->Round == (u8)L->Round));
		if (MAIL && !queued && at == end && L->Round != admitted) {
			round = &control->Rounds[L->Round % ROUND_PLACES];
			at = PLACE(u32, T->rounds, round->Starts)[T->lane] + L->Done;
			end = PLACE(u32, T->rounds, round->Starts)[T->lane + 1];
			if (at == end) {
				ADD_DEVICE(&TALLY->Finished[L->Round++ % ROUND_PLACES], 1);
				L->Done = 0;
				continue;
			}
		}
		/* The host and other actors take turns, but the host waits out a spill. */
		const bool hosts = (queued || at != end) && !(OUTGOING && (PEEK_DEVICE(&T->C->Spilled) || (L->Ready && (L->HostsTurn ^= 1) == 0)));
		if (!hosts && !(OUTGOING && L->Ready)) break;
		for (; AHEAD && !MAIL && fetched != tail && fetched - head < AHEAD; fetched++) fetch(T, RINGS > 1 ? INPUT(fetched)->Ring : 0, INPUT(fetched)->Hash);

		const bool of_round = MAIL && hosts && !queued;
		GLOBAL Reply *reply = PLACE(Reply, SCRATCH, 0);
		GLOBAL const u64 *key;
		GLOBAL const char *payload;
		GLOBAL char *result;
		u32 op, ring, hash, index = 0;
		if (of_round) {
			op = round->Op;
			ring = RINGS == 1 ? 0 : round->Ring;
			index = PLACE(u32, T->rounds, round->Order)[at];
			key = PLACE(u64, T->rounds, round->Keys) + (u64)index * KEY_WORDS(ring);
			payload = T->rounds + round->Messages + (u64)index * MESSAGE_BYTES(ring);
			result = T->rounds + round->Replies + (u64)index * RESULT_BYTES(ring);
			hash = (u32)hash_key(T->G->Seed, ring, key);
		} else {
			GLOBAL const Record *r = watching ? PLACE(Record, T->asked, 0) : hosts ? INPUT(head) : NODE_RECORD(NODE(L->Ready));
			op = r->Op;
			ring = RINGS == 1 ? 0 : r->Ring;
			key = RECORD_KEY(r);
			payload = PAYLOAD(r);
			hash = r->Hash;
			if (HAS_REPLY(op)) reply = watching ? PLACE(Reply, T->asked, 4 * ASK_WORDS) : REPLY(head);
			result = PLACE(char, reply, sizeof(Reply));
		}
		if (UNLIKELY(op == OP_BROADCAST)) {
			GLOBAL const Slot *s = next_unreached(T, ring);
			if (!s) {
				head++;
				continue;
			}
			key = SLOT_KEY(s);
			hash = s->Mark;
		}

		T->steps = T->G->Budget;
		const u32 status = apply(T, op, ring, hash, key, payload, result);
		fuel -= T->G->Budget - T->steps;
		if (!of_round) reply->Status = status;
		if (UNLIKELY(status == STATUS_CROWDED)) {
			L->Progress.Crowded = ring + 1;
			break;
		}
		if (UNLIKELY(status > STATUS_ABSENT)) {
			L->Progress.Faults[ring]++;
			if (of_round || !HAS_REPLY(op)) {
				GLOBAL Record *event = !HAS_REPLY(op) ? NEW_EVENT
					: PLACE(Record, T->rounds, round->Failures + (u64)(ADD_DEVICE(&TALLY->Failed[L->Round % ROUND_PLACES], 1) - round->Failed) * FAILURE_BYTES);
				event->Hash = index;
				event->Op = OP_FAULT;
				event->Ring = (u8)ring;
				copy_words(RECORD_KEY(event), key, KEY_WORDS(ring));
				reply = PLACE(Reply, event, PAYLOAD_AT);
			}
			describe(T, reply, status);
		}
		if (of_round) {
			at++;
			L->Done++;
		} else if (hosts) {
			head += op != OP_BROADCAST;
		} else {
			L->Ready = free_node(T, L->Ready);
			L->Progress.Received++;
		}
	}
	L->Progress.Head = head;
	L->Progress.Moves += moves;
	return fuel < 0 ? (u64)-fuel / TURN_FUEL : 0;
}

RING_KERNEL(RING_PARAMETERS) {
	GLOBAL const Geometry *G = PLACE(Geometry, work, 0);
	GLOBAL char *const bound[MAX_BUFFERS] = {b0, b1, b2, b3, b4, b5, b6, b7};
	const u32 kind = task & 255, turns = (u32)task >> 8;
	const bool watching = HAS_LINE && kind == TASK_WATCH;
	if (WORKER >= G->Workers && !watching) return;
	Turn turn;
	PRIVATE Turn *T = &turn;
	T->queues = queues;
	T->work = work;
	T->rounds = rounds;
	T->G = G;
	T->C = PLACE(Common, work, G->Common);
	T->worker = WORKER;
	T->asked = 0;
	T->a = T->b = T->site = T->last = T->now = 0;
	for (u32 i = 0; i < MAX_BUFFERS; i++) T->bound[i] = bound[i] + G->Buffers[i].Offset;
#if MAIL
	if (kind == TASK_UNPACK) {
		unpack(T, task >> 32);
		return;
	}
#endif
#if HAS_LINE
	LINE_MEMORY(asked);
	u32 tag = watching ? T->C->Served : 0;
#endif
	for (u64 n = 1;; n++) {
		u32 first = WORKER, step = G->Workers;
		bool moved = 0;
#if HAS_LINE
		/* No other launch runs beside the watchers, so the first of them has every lane. */
		if (watching) {
			if (!receive(T, PLACE(u64, old, 0), asked, ++tag)) return;
			T->asked = asked;
			first = WORKER ? G->Lanes : PLACE(Ask, asked, RECORD_BYTES)->Lane;
			step = G->Lanes;
		}
#endif
		for (T->lane = first; T->lane < G->Lanes; T->lane += step) {
			T->L = LANE(T->lane);
			T->R = REPORT(T->lane);
			for (u32 ring = 0; ring < RINGS; ring++) {
				T->slots[ring] = G->Tables[ring].Slots;
				T->part[ring] = table + G->Tables[ring].Offset + (u64)T->lane * T->slots[ring] * SLOT_BYTES(ring);
			}
			const u32 moves = T->L->Progress.Moves, crowded = T->L->Progress.Crowded;
			T->L->Progress.Crowded = 0;
#if HAS_LINE
			if (watching) note_change(T, -1);
#endif
			if (kind == TASK_MOVE) move(T, old);
			else if (kind == TASK_COUNT) recount(T, 0);
			else n += take_turn(T);
			moved |= moves != T->L->Progress.Moves;
#if !MAIL
			if (moves != T->L->Progress.Moves || crowded != T->L->Progress.Crowded || kind == TASK_COUNT) report(T);
#elif HAS_LINE
			if (watching) note_change(T, 1);
#endif
		}
#if HAS_LINE
		if (watching) answer(T, PLACE(u64, old, 0), tag);
#endif
		if (!watching && (!moved || n >= turns)) break;
	}
#if MAIL
	for (T->lane = WORKER; T->lane < G->Lanes; T->lane += G->Workers) post(T, task >> 32);
#endif
}
