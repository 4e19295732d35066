/* A pass's outgoing messages go to one area, each with the number of its cause. The
   host takes those whose cause succeeded, and puts them in order. */

/* Returns the offset of the payload, or 0 if the area is full. */
INLINE i64 add_outgoing(PRIVATE Turn *T, u32 op, u32 ring) {
	if (LOAD_DEVICE(&T->G->Sent) >= T->G->Outgoing) return 0;
	if ((T->last = ADD_DEVICE(&T->G->Sent, 1)) >= T->G->Outgoing) return 0;
	GLOBAL Node *node = PLACE(Node, T->work, (u64)T->last * NODE_BYTES);
	node->Next = T->cause;
	NODE_RECORD(node)->Op = (u16)op;
	NODE_RECORD(node)->Ring = (u16)ring;
	return PAYLOAD(NODE_RECORD(node)) - T->work;
}

INLINE i64 publication(PRIVATE Turn *T, u32 ring, GLOBAL const u64 *key, u32 output) {
	const i64 payload = add_outgoing(T, OP_PUBLISH, ring);
	if (!payload) return 0;
	NODE_RECORD(PLACE(Node, T->work, (u64)T->last * NODE_BYTES))->Hash = output;
	copy_words(OUTGOING_KEY(payload), key, KEY_WORDS(ring));
	return payload;
}
