/* A lane's queues, and how the host hears of them. */

#define LANE(lane) PLACE(Lane, T->work, T->G->LaneStates + (u64)(lane) * sizeof(Lane))
#define REPORT(lane) PLACE(Report, T->queues, T->G->Reports + (u64)(lane) * sizeof(Report))
#define POSITIONS PLACE(Positions, T->queues, T->G->Positions + (u64)T->lane * POSITIONS_BYTES)
#define QUEUED(type, start, bytes, position) PLACE(type, T->queues, T->G->start + ((u64)T->lane * T->G->Queue + ((position) & (T->G->Queue - 1))) * (bytes))
#define INPUT(position) QUEUED(Record, Inputs, RECORD_BYTES, position)
#define REPLY(position) QUEUED(Reply, Replies, REPLY_BYTES, position)
#define EVENT(position) QUEUED(Record, Events, EVENT_BYTES, position)
#define NEW_EVENT EVENT(L->Progress.EventTail++)
#define TALLY PLACE(Tally, T->work, T->G->Tally)
#define HAS_REPLY(op) ((op) != OP_TELL && (op) != OP_BROADCAST)

#if !MAIL

#define HOSTS_WORD LOAD_HOST

/* Tells the host. What a message caused is published before its end is. */
INLINE void report(PRIVATE Turn *T) {
	GLOBAL const Report *progress = &T->L->Progress;
	for (u32 ring = 0; ring < RINGS; ring++) {
		STORE_HOST64(&T->R->Messages[ring], progress->Messages[ring]);
		STORE_HOST64(&T->R->Faults[ring], progress->Faults[ring]);
		STORE_HOST32(&T->R->Keys[ring], progress->Keys[ring]);
	}
	STORE_HOST32(&T->R->NextExpiry, progress->NextExpiry);
	STORE_HOST32(&T->R->Crowded, progress->Crowded);
	STORE_HOST(&T->R->EventTail, progress->EventTail);
	if (OUTGOING) STORE_HOST(&T->R->Received, progress->Received);
	STORE_HOST(&T->R->Head, progress->Head);
	STORE_HOST(&T->R->Moves, progress->Moves);
}

#else

#define HOSTS_WORD(p) (*(p))

INLINE void unpack(PRIVATE Turn *T, u32 count) {
	GLOBAL const Patch *patches = PLACE(Patch, T->work, T->G->Patches);
	for (u32 i = T->worker; i < count; i += T->G->Workers) PLACE(ANY(u64), T->queues, 0)[patches[i].Word] = patches[i].Value;
}

#define COUNT(field) \
	if (now->field != told->field) ADD_DEVICE(&TALLY->field, (u32)(now->field - told->field)), told->field = now->field

/* Ends a lane's launch. The lane's Report is what the host has been told so far. */
INLINE void post(PRIVATE Turn *T, u32 posted) {
	GLOBAL const Report *now = &LANE(T->lane)->Progress;
	GLOBAL Report *told = REPORT(T->lane);
	for (u32 ring = 0; ring < RINGS; ring++) {
		COUNT(Keys[ring]);
		COUNT(Messages[ring]);
		COUNT(Faults[ring]);
	}
	COUNT(Moves);
	COUNT(Sent);
	COUNT(Received);
	if (now->Head == told->Head && now->EventTail == told->EventTail && now->NextExpiry == told->NextExpiry && !now->Crowded && !told->Crowded) return;
	u32 words = 1 + LETTER_REPORT / 8 + (now->EventTail - told->EventTail) * (EVENT_BYTES / 8);
	for (u32 at = told->Head; at != now->Head; at++) words += HAS_REPLY(INPUT(at)->Op) ? REPLY_BYTES / 8 : 0;
	GLOBAL u64 *letter = PLACE(u64, TALLY, sizeof(Tally)) + (u32)(ADD_DEVICE(&TALLY->Posted, words) - posted);
	*letter = T->lane;
	copy_words(letter + 1, now, LETTER_REPORT / 8);
	letter += 1 + LETTER_REPORT / 8;
	for (u32 at = told->Head; at != now->Head; at++) {
		if (!HAS_REPLY(INPUT(at)->Op)) continue;
		copy_words(letter, REPLY(at), REPLY_BYTES / 8);
		letter += REPLY_BYTES / 8;
	}
	for (u32 at = told->EventTail; at != now->EventTail; at++, letter += EVENT_BYTES / 8) copy_words(letter, EVENT(at), EVENT_BYTES / 8);
	copy_words(told, now, LETTER_REPORT / 8);
}

#endif

#if HAS_LINE

#ifdef ON_CHIP
#define LINE_MEMORY(name) \
	ON_CHIP u64 name##_words[(ASK_WORDS + ANSWER_WORDS) / 2]; \
	char *const name = (char *)name##_words
#else
#define WATCHERS 1
#define ANY_WATCHER(holds) (holds)
#define LINE_MEMORY(name) GLOBAL char *const name = T->work + T->G->Asked
#endif
#define ANSWER PLACE(Answer, T->asked, 4 * ASK_WORDS + REPLY_BYTES)

/* Waits for the message that has a tag. Reads of one line of the host's go one after another, about
   2 us each, so the watchers read all of it at once. They give up on a host that may have been killed. */
INLINE bool receive(PRIVATE Turn *T, volatile GLOBAL const u64 *line, GLOBAL char *asked, u32 tag) {
	for (u32 patience = T->G->Patience; patience; patience--) {
		bool missing = 0, stop = 0;
		for (u32 i = T->worker; i <= ASK_WORDS; i += WATCHERS) {
			const u64 word = line[i];
			if (i == ASK_WORDS) stop = word != 0;
			else PLACE(ANY(u32), asked, 0)[i] = (u32)word, missing |= word >> 32 != tag;
		}
		if (ANY_WATCHER(stop)) break;
		if (!ANY_WATCHER(missing)) return 1;
		PAUSE();
	}
	return 0;
}

/* Makes the answer of the lane's counters after its message, less those before. */
INLINE void note_change(PRIVATE Turn *T, int sign) {
	GLOBAL const Report *now = &T->L->Progress;
	const u32 ring = RINGS == 1 ? 0 : PLACE(Record, T->asked, 0)->Ring;
	if (sign < 0) *PLACE(ANY(u64), ANSWER, 0) = 0;
	ANSWER->NextExpiry = now->NextExpiry;
	ANSWER->Ran += (u8)(sign * now->Head);
	ANSWER->Handled += (u8)(sign * (u32)now->Messages[ring]);
	ANSWER->Keys = (i8)(ANSWER->Keys + sign * now->Keys[ring]);
	if (sign < 0) return;
	ANSWER->Sent = now->Sent != T->R->Sent;
	T->R->Head = POSITIONS->Tail = now->Head;
	T->R->NextExpiry = now->NextExpiry;
}

INLINE void answer(PRIVATE Turn *T, volatile GLOBAL u64 *line, u32 tag) {
	(void)ANY_WATCHER(0);
	for (u32 i = T->worker; i < ANSWER_WORDS; i += WATCHERS) line[ANSWER_AT + i] = (u64)tag << 32 | PLACE(ANY(u32), T->asked, 0)[ASK_WORDS + i];
	if (!T->worker) T->C->Served = tag;
}

#endif
