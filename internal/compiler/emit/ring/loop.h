/* The resident loop. All that it knows between two messages is in device memory,
   so the kernel may return there and be launched again. No worker waits for
   another: a lane that cannot go on ends its turn. */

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
			s->Mark = (s->Mark & ~FIXED) | (s->Deadline ? FIXED : 0) | DIRTY;
			if (!s->Deadline && T->G->Tables[ring].Idle) set_deadline(T, s, T->now + T->G->Tables[ring].Idle);
		}
		return STATUS_OK;
	}
	if (UNLIKELY(fresh)) {
		if ((status = admit(T, ring)) != STATUS_OK) return status;
		for (u32 w = 0; w < STATE_WORDS(ring); w++) PLACE(u64, state, 0)[w] = 0;
	}
	T->saved = T->first = T->posts = T->leaves = 0;
	if (UNLIKELY(op == OP_WRITE)) {
		copy_words(state, transfer, STATE_WORDS(ring));
	} else {
		T->L->Tally.Messages[ring]++;
		status = HANDLE(T, ring, state, key, payload, reply);
	}
	if (UNLIKELY(op == OP_BROADCAST)) {
		s->Mark &= ~OWED;
		T->L->Owed--;
	}
	if (UNLIKELY(status != STATUS_OK)) {
		roll_back(T, ring, state);
		if (fresh) ADD_DEVICE(&T->C->Keys[ring], ~0u);
		return status;
	}
	if (T->posts) commit(T, ring, key);
	if (UNLIKELY(fresh)) {
		copy_words(SLOT_KEY(s), key, KEY_WORDS(ring));
		s->Mark = (hash & ~FLAGS) | LIVE;
		T->L->Tally.Keys[ring]++;
	}
	s->Mark |= DIRTY;
	if (UNLIKELY(T->G->Tables[ring].Idle != 0) && !(s->Mark & FIXED) && op != OP_BROADCAST) set_deadline(T, s, T->now + T->G->Tables[ring].Idle);
	if (T->leaves) erase(T, ring, i);
	return STATUS_OK;
}

/* Counts the lane's actors and finds their first deadline, after deleting those
   that have expired if asked to. */
INLINE void survey(PRIVATE Turn *T, bool sweep) {
	T->L->Tally.NextExpiry = 0;
	for (u32 ring = 0; ring < RINGS; ring++) {
		for (u32 i = 0; sweep && i < T->slots[ring]; i++)
			while (expired(T, SLOT(ring, i))) erase(T, ring, i);
		u32 keys = 0;
		for (u32 i = 0; i < T->slots[ring]; i++) {
			keys += SLOT(ring, i)->Mark != 0;
			set_deadline(T, SLOT(ring, i), SLOT(ring, i)->Deadline);
		}
		T->L->Tally.Keys[ring] = keys;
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
INLINE GLOBAL Slot *next_owed(PRIVATE Turn *T, u32 ring) {
	GLOBAL Lane *L = T->L;
	if (!L->Casting) {
		for (u32 i = 0; i < T->slots[ring]; i++)
			if (SLOT(ring, i)->Mark) SLOT(ring, i)->Mark |= OWED;
		L->Owed = L->Tally.Keys[ring];
		L->Cursor = 0;
	}
	if (!(L->Casting = L->Owed != 0)) return 0;
	while (!(SLOT(ring, L->Cursor)->Mark & OWED)) L->Cursor = next_slot(T, ring, L->Cursor);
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

INLINE void describe(PRIVATE Turn *T, GLOBAL Reply *reply, u32 status) {
	reply->Status = status;
	reply->Site = T->site;
	PLACE(i64, reply, sizeof(Reply))[0] = T->a;
	PLACE(i64, reply, sizeof(Reply))[1] = T->b;
}

/* Where the dialect has memory that is NEAR a group, a short input is copied there. */
#if defined NEAR && RECORD_BYTES <= 128
#define NEAR_WORDS (RECORD_BYTES / 8)
#else
#define NEAR_WORDS 0
#endif

#define QUEUED(type, start, bytes, position) PLACE(type, T->mapped, T->G->start + ((u64)T->lane * T->G->Queue + ((position) & (T->G->Queue - 1))) * (bytes))
#define INPUT(position) QUEUED(Record, Inputs, RECORD_BYTES, position)
#define NEW_EVENT QUEUED(Record, Events, EVENT_BYTES, L->Tally.EventTail++)

/* Runs a lane's messages until it has none, must wait, or has spent its fuel. */
INLINE void take_turn(PRIVATE Turn *T, bool look) {
	GLOBAL Lane *L = T->L;
	GLOBAL Door *door = PLACE(Door, T->mapped, T->G->Doors + (u64)T->lane * DOOR_BYTES);
	/* On a GPU each load from the host crosses the bus, so a lane makes few. */
	if (look) L->Seen.Tail = LOAD_HOST(&door->Tail);
	const u32 tail = L->Seen.Tail;
	u32 head = L->Tally.Head, fetched = head, moves = 0, timed = L->Tally.NextExpiry;
	if (head == tail && !(look && timed) && !(POSTS && (L->Pending || L->Ready || LOAD_DEVICE(INBOX(T->lane))))) return;
	if (!CHAINS || L->Tally.EventTail - L->Seen.EventHead > T->G->Queue / 2) L->Seen.EventHead = LOAD_HOST(&door->EventHead);
	const u32 event_end = L->Seen.EventHead + T->G->Queue;
	for (u32 ring = 0; ring < RINGS; ring++) timed |= T->G->Tables[ring].Idle;
	if (T->relayed && T->now) {
		if (timed && HINT(&T->C->Now) > T->now) T->now = HINT(&T->C->Now);
	} else if (!CHAINS || timed) {
		T->now = LOAD_HOST(&PLACE(Control, T->mapped, 0)->Now);
	}
	if (UNLIKELY(L->Tally.NextExpiry - 1 < T->now) && L->NextSweep <= T->now) {
		survey(T, 1);
		L->NextSweep = T->now + SWEEP_GAP;
		moves++;
	}
	for (i64 fuel = TURN_FUEL; fuel > 0; moves++) {
		/* A message starts only with room for its fault, and no posts pending. */
		if (UNLIKELY(L->Tally.EventTail == event_end)) break;
		fuel -= MESSAGE_FUEL;
		if (POSTS && L->Pending) {
			copy_words(NEW_EVENT, NODE_RECORD(NODE(L->Pending)), (NODE_BYTES - sizeof(Node)) / 8);
			L->Pending = free_node(T, L->Pending);
			L->Tally.Received++;
			continue;
		}
		if (POSTS && !L->Ready && LOAD_DEVICE(INBOX(T->lane))) open_inbox(T);

		/* The host and other actors take turns, but the host waits out a spill. */
		const bool input = head != tail && !(POSTS && (LOAD_DEVICE(&T->C->Spilled) || (L->Ready && (L->HostsTurn ^= 1) == 0)));
		if (!input && !(POSTS && L->Ready)) break;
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
#if NEAR_WORDS
		/* Each word that is read as it is needed would be a trip of its own. */
		u64 words[NEAR_WORDS];
		for (u32 i = 0; i < NEAR_WORDS; i++) words[i] = input ? PLACE(const u64, r, 0)[i] : 0;
		for (u32 i = 0; input && i < NEAR_WORDS; i++) T->record[i] = words[i];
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
			GLOBAL const Slot *s = next_owed(T, ring);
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
			L->Tally.Crowded = ring + 1;
			break;
		}
		if (UNLIKELY(status > STATUS_ABSENT)) {
			L->Tally.Faults[ring]++;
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
			L->Tally.Received++;
		}
	}
	L->Tally.Head = head;
	L->Tally.Moves += moves;
}

/* Tells the host. What a message caused is published before its end is. A
   releasing store waits for the bus, so only the words that need one get it. */
INLINE void report(PRIVATE Turn *T, bool events) {
	GLOBAL const Report *tally = &T->L->Tally;
	for (u32 ring = 0; ring < RINGS; ring++) {
		STORE_HOST64(&T->R->Messages[ring], tally->Messages[ring]);
		STORE_HOST64(&T->R->Faults[ring], tally->Faults[ring]);
		STORE_HOST32(&T->R->Keys[ring], tally->Keys[ring]);
	}
	STORE_HOST32(&T->R->NextExpiry, tally->NextExpiry);
	STORE_HOST32(&T->R->Crowded, tally->Crowded);
	if (events) STORE_HOST(&T->R->EventTail, tally->EventTail);
	if (POSTS) STORE_HOST(&T->R->Received, tally->Received);
	STORE_HOST(&T->R->Head, tally->Head);
	STORE_HOST(&T->R->Moves, tally->Moves);
}

/* Copies the host's words to device memory until the kernel must return. Reads of
   one line of the host's go one after another, about 2 us each, so all workers
   cannot do so themselves, and even a relay reads the first line seldom. */
INLINE void relay(GLOBAL Control *host, GLOBAL Common *C, u32 bell) {
	for (u32 round = 1, stop = 0; !stop; round++) {
		if (round % 4 == 0) stop = HINT(round % 8 ? &host->Stop : &host->Yield);
		HINT(&C->Bells[bell]) = HINT(&host->Bells[bell]);
		if (round % 1024 == 0 && bell == 0) HINT(&C->Now) = HINT(&host->Now);
		PAUSE();
	}
	HINT(&C->Stays[bell]) = C->Stays[bell] + 1;
}

#define RING_PARAMETERS GLOBAL char *mapped, GLOBAL char *work, GLOBAL char *table, GLOBAL char *old, GLOBAL char *chains, \
	GLOBAL char *b0, GLOBAL char *b1, GLOBAL char *b2, GLOBAL char *b3, \
	GLOBAL char *b4, GLOBAL char *b5, GLOBAL char *b6, GLOBAL char *b7, u64 task

RING_KERNEL(RING_PARAMETERS) {
	GLOBAL const Geometry *G = PLACE(Geometry, work, 0);
	GLOBAL char *const bound[MAX_BUFFERS] = {b0, b1, b2, b3, b4, b5, b6, b7};
	Turn turn;
	PRIVATE Turn *T = &turn;
	GLOBAL Lane *near = 0;
#ifdef NEAR
	/* Each look at the host empties the cache, and these are needed right after.
	   Odd lengths keep neighbours out of one bank. */
	NEAR u64 geometry[sizeof(Geometry) / 8], lanes[BELLS][sizeof(Lane) / 8 | 1], records[BELLS][NEAR_WORDS | 1];
	if (WORKER % BELLS == 0) copy_words(geometry, G, sizeof(Geometry) / 8);
	BARRIER();
	G = PLACE(Geometry, geometry, 0);
	T->record = records[WORKER % BELLS];
	if (G->Lanes == G->Workers) near = PLACE(Lane, lanes[WORKER % BELLS], 0);
#endif
	T->mapped = mapped;
	T->work = work;
	T->chains = chains;
	T->G = G;
	T->C = PLACE(Common, work, G->Common);
	T->a = T->b = T->site = T->last = T->now = 0;
	for (u32 i = 0; i < MAX_BUFFERS; i++) T->bound[i] = bound[i] + G->Buffers[i].Offset;
	GLOBAL Control *host = PLACE(Control, mapped, 0);
	const bool bells = T->relayed = CHAINS && task == TASK_STAY && G->Relays;
	if (bells && WORKER - G->Relays < BELLS) relay(host, T->C, WORKER - G->Relays);
	if (WORKER >= G->Workers) return;
	GLOBAL Lane *const first = PLACE(Lane, work, G->LaneStates + (u64)WORKER * sizeof(Lane));
	const u32 bell = WORKER * BELLS / G->Workers, stay = bells ? ++first->Stays : 0;
	if (near) copy_words(near, first, sizeof(Lane) / 8);
	for (u32 round = 1, quiet = 0, heard = 0;; round++) {
		/* Thousands of idle workers would fill the bus with their looks at the host.
		   So one that has been quiet for a while listens to its bell instead. It still
		   looks now and then, and so depends on no other. */
		const u32 rung = bells ? HINT(&T->C->Bells[bell]) : 0, ended = bells ? HINT(&T->C->Stays[bell]) : 0;
		const bool direct = !bells || (round + WORKER / BELLS * 64) % DEAF_ROUNDS == 0;
		const bool look = direct || quiet < EAGER_ROUNDS || rung != heard;
		bool moved = 0;
		heard = rung;
		for (T->lane = WORKER; T->lane < G->Lanes; T->lane += G->Workers) {
			T->L = near ? near : PLACE(Lane, work, G->LaneStates + (u64)T->lane * sizeof(Lane));
			T->R = PLACE(Report, mapped, G->Reports + (u64)T->lane * sizeof(Report));
			for (u32 ring = 0; ring < RINGS; ring++) {
				T->slots[ring] = G->Tables[ring].Slots;
				T->part[ring] = table + G->Tables[ring].Offset + (u64)T->lane * T->slots[ring] * SLOT_BYTES(ring);
			}
			const u32 moves = T->L->Tally.Moves, crowded = T->L->Tally.Crowded, events = T->L->Tally.EventTail;
			T->L->Tally.Crowded = 0;
			if (task == TASK_MOVE) move(T, old);
			else if (task == TASK_COUNT) survey(T, 0);
			else take_turn(T, look);
			moved |= moves != T->L->Tally.Moves;
			if (moves != T->L->Tally.Moves || crowded != T->L->Tally.Crowded || task == TASK_COUNT) report(T, events != T->L->Tally.EventTail);
		}
		if (task != TASK_STAY ? !moved || task == TASK_TURN || round == BATCH_ROUNDS
			: (bells && ended == stay) || (direct && (bells || moved || round % 8 == 0) && (LOAD_HOST(&host->Stop) || LOAD_HOST(&host->Yield)))) break;
		quiet = moved ? 0 : round == 1 ? EAGER_ROUNDS : quiet + (quiet < EAGER_ROUNDS);
		if (bells ? quiet == EAGER_ROUNDS : !moved) PAUSE();
	}
	if (near) copy_words(first, near, sizeof(Lane) / 8);
}
