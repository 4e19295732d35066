package sharded

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/kernels"
)

var errMalformed = errors.New("its bytes are cut short or malformed")

// A writer appends varints, and bytes after their length.
type writer []byte

func (w *writer) number(n uint64) { *w = binary.AppendUvarint(*w, n) }
func (w *writer) count(n int)     { w.number(uint64(n)) }

func (w *writer) bytes(b []byte) {
	w.count(len(b))
	*w = append(*w, b...)
}

func (w *writer) text(s string) {
	w.count(len(s))
	*w = append(*w, s...)
}

func (w *writer) flag(set bool) {
	if *w = append(*w, 0); set {
		(*w)[len(*w)-1] = 1
	}
}

// A reader undoes a writer. After the first mistake it gives zeros.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) fail() { r.rest, r.err = nil, errMalformed }

func (r *reader) number() uint64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 {
		r.fail()
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// below reads a number that must be less than limit.
func (r *reader) below(limit int) int {
	n := r.number()
	if n >= uint64(limit) {
		r.fail()
		return 0
	}
	return int(n)
}

// count reads the length of a list, whose elements take at least a byte each.
func (r *reader) count() int { return r.below(len(r.rest)) }

func (r *reader) bytes() []byte {
	n := r.number()
	if n > uint64(len(r.rest)) {
		r.fail()
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

func (r *reader) text() string { return string(r.bytes()) }
func (r *reader) flag() bool   { return r.below(2) == 1 }

// A parcel is some messages of one producer for one shard, with one operation.
type parcel struct {
	// first counts the producer's messages to the shard before these n.
	first uint64
	n     int
	op    layout.Op
	ring  int
	// A key is 8 bytes, or a string after its length. A broadcast has none.
	keys, messages []byte

	// call, in a producer, waits for the answer. The messages are at those indexes of it.
	call    *Call
	indexes []int32
	base    int
}

func (p *parcel) end() uint64 { return p.first + uint64(p.n) }

// size is what a parcel counts for in a limit.
func (p *parcel) size() int { return len(p.keys) + len(p.messages) + 160 }

func answered(op layout.Op) bool { return op != layout.OpTell && op != layout.OpBroadcast }

func (w *writer) parcel(p *parcel) {
	w.number(p.first)
	w.count(p.n)
	w.count(int(p.op))
	w.count(p.ring)
	w.bytes(p.keys)
	w.bytes(p.messages)
}

func (r *reader) parcel() *parcel {
	return &parcel{
		first: uint64(r.below(maxSequence)), n: r.below(maxStep + 1), op: layout.Op(r.below(int(layout.OpExpire) + 1)), ring: r.below(layout.MaxRings),
		keys: r.bytes(), messages: r.bytes(),
	}
}

// An answer is the outcome of a parcel.
type answer struct {
	first uint64
	n     int
	// repeats counts the messages, from the first, that an earlier run of the producer
	// had sent. The replies are those of the rest.
	repeats  int
	replies  []byte
	failures []failure
}

type failure struct {
	index int
	*ring.Fault
}

// maxReason keeps the receipts of a frame whose every message faults within one reply.
const maxReason = 400

// causes numbers the causes of faults, in the store too.
var causes = []error{kernels.ErrFault, ring.ErrBudget, ring.ErrOverflow, ring.ErrTableFull, ring.ErrKey, ring.ErrNoActor}

func (w *writer) failures(all []failure) {
	w.count(len(all))
	for _, f := range all {
		w.count(f.index)
		w.count(max(slices.Index(causes, f.Err), 0))
		w.text(f.Ring)
		w.text(f.Key)
		w.text(f.File)
		w.count(f.Line)
		w.text(f.Reason[:min(len(f.Reason), maxReason)])
	}
}

func (r *reader) failures(indexes int) (all []failure) {
	for n := r.count(); n > 0 && r.err == nil; n-- {
		all = append(all, failure{r.below(indexes), &ring.Fault{
			Err: causes[r.below(len(causes))], Ring: r.text(), Key: r.text(), File: r.text(), Line: int(r.number()), Reason: r.text(),
		}})
	}
	return all
}

func (w *writer) answers(all []*answer) {
	w.count(len(all))
	for _, a := range all {
		w.number(a.first)
		w.count(a.n)
		w.count(a.repeats)
		w.bytes(a.replies)
		w.failures(a.failures)
	}
}

func (r *reader) answers() (all []*answer) {
	for n := r.count(); n > 0 && r.err == nil; n-- {
		a := &answer{first: r.number(), n: r.below(maxStep + 1)}
		a.repeats, a.replies, a.failures = r.below(a.n+1), r.bytes(), r.failures(a.n)
		all = append(all, a)
	}
	return all
}

// A header starts a frame, which is what one sender has for one node at a time.
// Sections follow, to its end.
type header struct {
	// version is that of the definition that the sender knows, and signature that of its messages.
	version, signature uint64
	// hurry asks for a checkpoint soon.
	hurry bool
}

func (w *writer) header(h header) {
	w.number(h.version)
	w.number(h.signature)
	w.flag(h.hurry)
}

func (r *reader) header() header { return header{r.number(), r.number(), r.flag()} }

// A section is one producer's parcels for one shard. With none it only asks for a receipt.
type section struct {
	shard       int
	producer    string
	incarnation uint64
	// covered is how many messages the producer has let go of, and heard how many
	// it needs no answer to.
	covered, heard uint64
	parcels        []*parcel

	receipt // the node's answer
}

func (w *writer) section(s *section) {
	w.count(s.shard)
	w.text(s.producer)
	w.number(s.incarnation)
	w.number(s.covered)
	w.number(s.heard)
	w.count(len(s.parcels))
	for _, p := range s.parcels {
		w.parcel(p)
	}
}

// sections reads a frame to its end, and refuses one that no sender would make.
func (r *reader) sections() (all []*section) {
	for room := 2 * maxStep; len(r.rest) > 0; {
		if all = append(all, r.section(&room)); len(all) > maxSections {
			r.fail()
		}
	}
	return all
}

func (r *reader) section(room *int) *section {
	s := &section{shard: r.below(MaxShards), producer: r.text(), incarnation: r.number(), covered: uint64(r.below(maxSequence)), heard: r.number()}
	for n := r.count(); n > 0 && r.err == nil; n-- {
		p := r.parcel()
		if s.parcels, *room = append(s.parcels, p), *room-max(p.n, 1); *room < 0 {
			r.fail()
		}
	}
	if s.producer == "" || len(s.producer) > maxName+1 {
		r.fail()
	}
	return s
}

type verdict int

const (
	taken   verdict = iota
	held            // the rest of the receipt holds, but the shard takes no parcels now
	later           // the shard is here, and takes nothing now
	moved           // the shard is not here
	refused         // for good
)

// A receipt answers a section.
type receipt struct {
	verdict verdict
	reason  string
	// count is the shard's mark for the producer, and saved that mark in its last checkpoint.
	count, saved uint64
	answers      []*answer
}

func (w *writer) receipt(c *receipt) {
	w.count(int(c.verdict))
	w.text(c.reason)
	w.number(c.count)
	w.number(c.saved)
	w.answers(c.answers)
}

func (r *reader) receipt() receipt {
	return receipt{verdict(r.below(int(refused) + 1)), r.text(), r.number(), r.number(), r.answers()}
}
