package ringloop

import "github.com/granary/granary/internal/ring/layout"

// A call is the memory of one run of a handler. Package lower knows its fields by their names.
type call struct {
	state, key     *words
	message, reply *byte
	// outgoing has the payloads of sends and publications.
	outgoing *byte
	clock    *layout.Clock
}

// A host is what a handler calls on. Package lower knows its methods by their names, and gives
// them constants for rings, buffers, outputs and the words of keys.
type host interface {
	// add starts an outgoing message, which nobody sees before the handler has succeeded.
	// It returns the offset of the payload in call.outgoing, or 0 if there is no room.
	add(op layout.Op, ring uint32) int
	// address gives a publication its output and its actor's key, and setKey gives a send one word of its key.
	address(c call, payload int, ring, output uint32)
	setKey(c call, payload, i int, word uint64)
	// fits reports whether a handler's Key, by its first word, is one of the ring's.
	fits(ring uint32, first uint64) bool
	// keyWord returns a word of the handler's own Key.
	keyWord(c call, ring uint32, i int) uint64
	buffer(i int) (start *byte, length int64)
	// save comes before a write to the state that a fault may follow.
	save(c call, ring uint32, offset int)
	// spend takes a step of the budget, and reports whether there was none.
	spend() bool
	remove()
	blame(site uint32, a, b int64)
}

// A worker has what the lanes' loop and passes both know, mostly of the message in hand.
type worker struct {
	scratch *byte
	buffers *[layout.MaxBuffers]layout.Buffer
	// now is in the ticks of deadlines.
	now uint32
	// steps is what is left of the budget, and saved has a bit for each block of state in the undo record.
	steps int64
	saved uint64
	// first is the head of the list of outgoing messages, or 0.
	first   uint32
	deletes bool
	// These describe the last fault.
	site uint32
	a, b int64
}

func (w *worker) begin() { w.saved, w.first, w.deletes = 0, 0, false }

func outgoingRecord(c call, payload int) *layout.Record {
	return at[layout.Record](c.outgoing, payload-sizes.PayloadAt)
}

func (*worker) address(c call, payload int, ring, output uint32) {
	r := outgoingRecord(c, payload)
	r.Hash = output
	copyWords(keyOf(r), c.key, sizesOf(ring).KeyWords)
}

func (*worker) setKey(c call, payload, i int, word uint64) {
	keyOf(outgoingRecord(c, payload))[i] = word
}

func (*worker) fits(ring uint32, first uint64) bool {
	longest := sizesOf(ring).MaxKeyLen
	return longest == 0 && first == layout.NumberTag || longest > 0 && first != layout.NumberTag && int(first&255) <= longest
}

// A handler's Key has a tag before a number, and a table keeps the number alone.
func (*worker) keyWord(c call, ring uint32, i int) uint64 {
	if r := sizesOf(ring); r.MaxKeyLen > 0 && i < r.KeyWords {
		return c.key[i]
	} else if r.MaxKeyLen > 0 || i > 1 {
		return 0
	}
	if i == 0 {
		return layout.NumberTag
	}
	return c.key[0]
}

func (w *worker) buffer(i int) (*byte, int64) {
	return at[byte](argument(layout.BoundArg+i), w.buffers[i].Offset), w.buffers[i].Len
}

func (w *worker) spend() bool {
	w.steps--
	return w.steps < 0
}

func (w *worker) remove() { w.deletes = true }

func (w *worker) blame(site uint32, a, b int64) { w.site, w.a, w.b = site, a, b }

func (w *worker) describe(r *layout.Reply, status layout.Status) {
	*r = layout.Reply{Status: status, Site: w.site}
	*at[[2]int64](r, layout.Header) = [2]int64{w.a, w.b}
}

// undoRecord takes the state in up to 64 blocks, each before its first write.
func (w *worker) undoRecord() *words { return at[words](w.scratch, sizes.ReplyBytes) }

func (r RingSizes) copyBlock(to, from *words, block int) {
	size := 1 << (r.UndoShift & 63)
	start := block * size
	if size == 8 { // a handler has a copy of this for each write, so most are spared the loop
		to[block] = from[block]
	} else {
		copyWords(at[words](to, start), at[words](from, start), min(size, 8*r.StateWords-start)>>3)
	}
}

func (w *worker) save(c call, ring uint32, offset int) {
	r := sizesOf(ring)
	block := offset >> r.UndoShift & 63
	if bit := uint64(1) << block; w.saved&bit == 0 {
		w.saved |= bit
		r.copyBlock(w.undoRecord(), c.state, block)
	}
}

func (w *worker) undo(r RingSizes, state *words) {
	for block, saved := 0, w.saved; saved != 0; block, saved = block+1, saved>>1 {
		if saved&1 != 0 {
			r.copyBlock(state, w.undoRecord(), block)
		}
	}
}
