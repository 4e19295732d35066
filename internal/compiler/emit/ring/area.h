/* A pass's outgoing messages go to one area, each with the number of its cause. The
   host puts them in order. */

#define AREA_NODE(n) PLACE(Node, T->work, (u64)(n) * NODE_BYTES)

/* Returns the offset of the payload, or 0 if the area is full. */
INLINE i64 add_outgoing(PRIVATE Turn *T, u32 op, u32 ring) {
	if (LOAD_DEVICE(&T->G->Sent) >= T->G->Outgoing) return 0;
	if ((T->last = count_up(T, &T->G->Sent, 1)) >= T->G->Outgoing) return 0;
	GLOBAL Node *node = AREA_NODE(T->last);
	node->Next = T->cause;
	node->Busy = T->first;
	T->first = T->last + 1;
	NODE_RECORD(node)->Op = (u16)op;
	NODE_RECORD(node)->Ring = (u8)ring;
	return PAYLOAD(NODE_RECORD(node)) - T->work;
}

INLINE i64 publication(PRIVATE Turn *T, u32 ring, GLOBAL const u64 *key, u32 output) {
	const i64 payload = add_outgoing(T, OP_PUBLISH, ring);
	if (!payload) return 0;
	NODE_RECORD(AREA_NODE(T->last))->Hash = output;
	copy_words(OUTGOING_KEY(payload), key, KEY_WORDS(ring));
	return payload;
}

/* Takes back the messages of a handler that has failed, or says when and whence they come. */
INLINE void settle_outgoing(PRIVATE Turn *T, bool failed, u32 ring, GLOBAL const u64 *key) {
	for (; T->first; T->first = AREA_NODE(T->first - 1)->Busy) {
		GLOBAL Node *node = AREA_NODE(T->first - 1);
		if (failed) NODE_RECORD(node)->Op = (u16)UNDONE;
#if TIMED
		PLACE(Cause, node, NODE_BYTES - sizeof(Cause))->Time = CLOCK->Time;
		PLACE(Cause, node, NODE_BYTES - sizeof(Cause))->Origin = hash_key(ring, ring, key);
#endif
	}
}
