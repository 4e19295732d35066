/* The resident loop. All that it knows between two messages is in device memory,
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
	GLOBAL char *state = STATE(ring, s), *transfer = T->mapped + T->G->Transfer;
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

/* Where the dialect has ON_CHIP memory for a group, a short input is copied there. */
#if defined ON_CHIP && RECORD_BYTES <= 128
#define ON_CHIP_WORDS (RECORD_BYTES / 8)
#else
#define ON_CHIP_WORDS 0
#endif

#define QUEUED(type, start, bytes, position) PLACE(type, T->mapped, T->G->start + ((u64)T->lane * T->G->Queue + ((position) & (T->G->Queue - 1))) * (bytes))
#define INPUT(position) QUEUED(Record, Inputs, RECORD_BYTES, position)
#define NEW_EVENT QUEUED(Record, Events, EVENT_BYTES, L->Progress.EventTail++)

/* Runs a lane's messages until it has none, must wait, or has spent its fuel. */
INLINE void take_turn(PRIVATE Turn *T, bool look) {
	GLOBAL Lane *L = T->L;
	GLOBAL Positions *positions = PLACE(Positions, T->mapped, T->G->Positions + (u64)T->lane * POSITIONS_BYTES);
	/* On a GPU each load from the host crosses the bus, so a lane makes few. */
	if (look) L->Seen.Tail = LOAD_HOST(&positions->Tail);
	const u32 tail = L->Seen.Tail;
	u32 head = L->Progress.Head, fetched = head, moves = 0, timed = L->Progress.NextExpiry;
	if (head == tail && !(look && timed) && !(OUTGOING && (L->Pending || L->Ready || LOAD_DEVICE(INBOX(T->lane))))) return;
	if (!CHAINS || L->Progress.EventTail - L->Seen.EventHead > T->G->Queue / 2) L->Seen.EventHead = LOAD_HOST(&positions->EventHead);
	const u32 event_end = L->Seen.EventHead + T->G->Queue;
	for (u32 ring = 0; ring < RINGS; ring++) timed |= T->G->Tables[ring].Idle;
	if (T->polled && T->now) {
		if (timed && HINT(&T->C->Now) > T->now) T->now = HINT(&T->C->Now);
	} else if (!CHAINS || timed) {
		T->now = LOAD_HOST(&PLACE(Control, T->mapped, 0)->Now);
	}
	if (UNLIKELY(L->Progress.NextExpiry - 1 < T->now) && L->NextSweep <= T->now) {
		recount(T, 1);
		L->NextSweep = T->now + SWEEP_GAP;
		moves++;
	}
	for (i64 fuel = TURN_FUEL; fuel > 0; moves++) {
		/* A message starts only with room for its fault, and no publications pending. */
		if (UNLIKELY(L->Progress.EventTail == event_end)) break;
		fuel -= MESSAGE_FUEL;
		if (OUTGOING && L->Pending) {
			copy_words(NEW_EVENT, NODE_RECORD(NODE(L->Pending)), (NODE_BYTES - sizeof(Node)) / 8);
			L->Pending = free_node(T, L->Pending);
			L->Progress.Received++;
			continue;
		}
		if (OUTGOING && !L->Ready && LOAD_DEVICE(INBOX(T->lane))) open_inbox(T);

		/* The host and other actors take turns, but the host waits out a spill. */
		const bool input = head != tail && !(OUTGOING && (LOAD_DEVICE(&T->C->Spilled) || (L->Ready && (L->HostsTurn ^= 1) == 0)));
		if (!input && !(OUTGOING && L->Ready)) break;
		for (; AHEAD && fetched != tail && fetched - head < AHEAD; fetched++) {
			GLOBAL const Record *later = INPUT(fetched);
			const u32 ring = RINGS > 1 ? later->Ring : 0;
			GLOBAL const char *at = PLACE(char, SLOT(ring, home(T, ring, later->Hash)), 0);
			PREFETCH(at);
			PREFETCH(at + LINE);
			PREFETCH(at + 2 * LINE);
		}
		const u32 link = CHAINS && input ? L->Link : 0;
		GLOBAL const Record *r = link ? PLACE(Record, T->chains, (u64)(link - 1) * RECORD_BYTES) : input ? INPUT(head) : NODE_RECORD(NODE(L->Ready));
#if ON_CHIP_WORDS
		/* Each word that is read as it is needed would be a trip of its own. */
		u64 words[ON_CHIP_WORDS];
		for (u32 i = 0; i < ON_CHIP_WORDS; i++) words[i] = input ? PLACE(const u64, r, 0)[i] : 0;
		for (u32 i = 0; input && i < ON_CHIP_WORDS; i++) T->record[i] = words[i];
		if (input) r = PLACE(Record, T->record, 0);
#endif
		const u32 op = link ? L->Batch.Op : r->Op, ring = RINGS == 1 ? 0 : link ? L->ChainRing : r->Ring;
		if (CHAINS && op == OP_CHAIN) {
			L->Link = r->Hash;
			L->ChainRing = ring;
			L->Batch.Op = PLACE(Chain, r, PAYLOAD_AT)->Op;
			L->Batch.Replies = PLACE(Chain, r, PAYLOAD_AT)->Replies;
			QUEUED(Reply, Replies, REPLY_BYTES, head)->Status = STATUS_OK;
			continue;
		}
		const bool asked = op != OP_TELL && op != OP_BROADCAST;
		GLOBAL Reply *reply = !asked ? PLACE(Reply, SCRATCH, 0)
			: link ? PLACE(Reply, T->chains, L->Batch.Replies + (u64)(link - 1) * REPLY_BYTES)
			: QUEUED(Reply, Replies, REPLY_BYTES, head);
		GLOBAL const u64 *key = RECORD_KEY(r);
		u32 hash = r->Hash;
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
		const u32 status = apply(T, op, ring, hash, key, PAYLOAD(r), PLACE(char, reply, sizeof(Reply)));
		fuel -= T->G->Budget - T->steps;
		reply->Status = status;
		if (UNLIKELY(status == STATUS_CROWDED)) {
			L->Progress.Crowded = ring + 1;
			break;
		}
		if (UNLIKELY(status > STATUS_ABSENT)) {
			L->Progress.Faults[ring]++;
			if (!asked) {
				GLOBAL Record *event = NEW_EVENT;
				event->Op = OP_FAULT;
				event->Ring = (u16)ring;
				copy_words(RECORD_KEY(event), key, KEY_WORDS(ring));
				reply = PLACE(Reply, event, PAYLOAD_AT);
			}
			describe(T, reply, status);
		}
		if (link) {
			head += !(L->Link = PLACE(Link, r, 0)->Next);
		} else if (input) {
			head += op != OP_BROADCAST;
		} else {
			L->Ready = free_node(T, L->Ready);
			L->Progress.Received++;
		}
	}
	L->Progress.Head = head;
	L->Progress.Moves += moves;
}

/* Tells the host. What a message caused is published before its end is. A
   releasing store waits for the bus, so only the words that need one get it. */
INLINE void report(PRIVATE Turn *T, bool events) {
	GLOBAL const Report *progress = &T->L->Progress;
	for (u32 ring = 0; ring < RINGS; ring++) {
		STORE_HOST64(&T->R->Messages[ring], progress->Messages[ring]);
		STORE_HOST64(&T->R->Faults[ring], progress->Faults[ring]);
		STORE_HOST32(&T->R->Keys[ring], progress->Keys[ring]);
	}
	STORE_HOST32(&T->R->NextExpiry, progress->NextExpiry);
	STORE_HOST32(&T->R->Crowded, progress->Crowded);
	if (events) STORE_HOST(&T->R->EventTail, progress->EventTail);
	if (OUTGOING) STORE_HOST(&T->R->Received, progress->Received);
	STORE_HOST(&T->R->Head, progress->Head);
	STORE_HOST(&T->R->Moves, progress->Moves);
}

/* Copies the host's words to device memory until the kernel must return. Reads of
   one line of the host's go one after another, about 2 us each, so all workers
   cannot do so themselves, and even a poller reads the first line seldom. */
INLINE void poll_doorbells(GLOBAL Control *host, GLOBAL Common *C, u32 doorbell) {
	for (u32 round = 1, stop = 0; !stop; round++) {
		if (round % 4 == 0) stop = HINT(round % 8 ? &host->Stop : &host->Yield);
		HINT(&C->Doorbells[doorbell]) = HINT(&host->Doorbells[doorbell]);
		if (round % 1024 == 0 && doorbell == 0) HINT(&C->Now) = HINT(&host->Now);
		PAUSE();
	}
	HINT(&C->Launches[doorbell]) = C->Launches[doorbell] + 1;
}

RING_KERNEL(RING_PARAMETERS) {
	GLOBAL const Geometry *G = PLACE(Geometry, work, 0);
	GLOBAL char *const bound[MAX_BUFFERS] = {b0, b1, b2, b3, b4, b5, b6, b7};
	Turn turn;
	PRIVATE Turn *T = &turn;
	GLOBAL Lane *on_chip = 0;
#ifdef ON_CHIP
	/* Each look at the host empties the cache, and these are needed right after.
	   Odd lengths keep neighbours out of one bank. */
	ON_CHIP u64 geometry[sizeof(Geometry) / 8], lanes[DOORBELLS][sizeof(Lane) / 8 | 1], records[DOORBELLS][ON_CHIP_WORDS | 1];
	if (WORKER % DOORBELLS == 0) copy_words(geometry, G, sizeof(Geometry) / 8);
	BARRIER();
	G = PLACE(Geometry, geometry, 0);
	T->record = records[WORKER % DOORBELLS];
	if (G->Lanes == G->Workers) on_chip = PLACE(Lane, lanes[WORKER % DOORBELLS], 0);
#endif
	T->mapped = mapped;
	T->work = work;
	T->chains = chains;
	T->G = G;
	T->C = PLACE(Common, work, G->Common);
	T->a = T->b = T->site = T->last = T->now = 0;
	for (u32 i = 0; i < MAX_BUFFERS; i++) T->bound[i] = bound[i] + G->Buffers[i].Offset;
	GLOBAL Control *host = PLACE(Control, mapped, 0);
	const bool doorbells = T->polled = CHAINS && task == TASK_STAY && G->Pollers;
	if (doorbells && WORKER - G->Pollers < DOORBELLS) poll_doorbells(host, T->C, WORKER - G->Pollers);
	if (WORKER >= G->Workers) return;
	GLOBAL Lane *const first = PLACE(Lane, work, G->LaneStates + (u64)WORKER * sizeof(Lane));
	const u32 doorbell = WORKER * DOORBELLS / G->Workers, launch_number = doorbells ? ++first->Launches : 0;
	if (on_chip) copy_words(on_chip, first, sizeof(Lane) / 8);
	for (u32 round = 1, idle = 0, last_flag = 0;; round++) {
		/* Thousands of idle workers would fill the bus with their looks at the host.
		   So one that has been idle for a while checks its doorbell flag instead. It still
		   looks now and then, and so depends on no other. */
		const u32 flag = doorbells ? HINT(&T->C->Doorbells[doorbell]) : 0, ended = doorbells ? HINT(&T->C->Launches[doorbell]) : 0;
		const bool direct = !doorbells || (round + WORKER / DOORBELLS * 64) % IDLE_ROUNDS == 0;
		const bool look = direct || idle < EAGER_ROUNDS || flag != last_flag;
		bool moved = 0;
		last_flag = flag;
		for (T->lane = WORKER; T->lane < G->Lanes; T->lane += G->Workers) {
			T->L = on_chip ? on_chip : PLACE(Lane, work, G->LaneStates + (u64)T->lane * sizeof(Lane));
			T->R = PLACE(Report, mapped, G->Reports + (u64)T->lane * sizeof(Report));
			for (u32 ring = 0; ring < RINGS; ring++) {
				T->slots[ring] = G->Tables[ring].Slots;
				T->part[ring] = table + G->Tables[ring].Offset + (u64)T->lane * T->slots[ring] * SLOT_BYTES(ring);
			}
			const u32 moves = T->L->Progress.Moves, crowded = T->L->Progress.Crowded, events = T->L->Progress.EventTail;
			T->L->Progress.Crowded = 0;
			if (task == TASK_MOVE) move(T, old);
			else if (task == TASK_COUNT) recount(T, 0);
			else take_turn(T, look);
			moved |= moves != T->L->Progress.Moves;
			if (moves != T->L->Progress.Moves || crowded != T->L->Progress.Crowded || task == TASK_COUNT) report(T, events != T->L->Progress.EventTail);
		}
		if (task != TASK_STAY ? !moved || task == TASK_TURN || round == BATCH_ROUNDS
			: (doorbells && ended == launch_number) || (direct && (doorbells || moved || round % 8 == 0) && (LOAD_HOST(&host->Stop) || LOAD_HOST(&host->Yield)))) break;
		idle = moved ? 0 : round == 1 ? EAGER_ROUNDS : idle + (idle < EAGER_ROUNDS);
		if (doorbells ? idle == EAGER_ROUNDS : !moved) PAUSE();
	}
	if (on_chip) copy_words(first, on_chip, sizeof(Lane) / 8);
}
