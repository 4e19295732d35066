/* The nodes that carry the lanes' outgoing messages: a handler's sends and publications. */

#define NODE(n) PLACE(Node, T->work, T->G->Nodes + (u64)((n) - 1) * NODE_BYTES)
#define INBOX(lane) PLACE(u32, T->work, T->G->Inboxes + (u64)(lane) * LINE)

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
	r->Ring = (u8)ring;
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
INLINE void commit(PRIVATE Turn *T) {
	T->L->Progress.Sent += T->outgoing;
#if !MAIL
	STORE_HOST(&T->R->Sent, T->L->Progress.Sent);
#endif
	for (u32 n = T->first, next, pending = 0; n; n = next) {
		GLOBAL Node *node = NODE(n);
		GLOBAL Record *r = NODE_RECORD(node);
		next = node->Next;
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
