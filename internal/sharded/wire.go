package sharded

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/kernels"
)

var errMalformed = errors.New("its bytes are cut short or malformed")

// A Writer appends varints, and bytes after their length.
type Writer []byte

func (w *Writer) Number(n uint64) { *w = binary.AppendUvarint(*w, n) }
func (w *Writer) Count(n int)     { w.Number(uint64(n)) }

func (w *Writer) Bytes(b []byte) {
	w.Count(len(b))
	*w = append(*w, b...)
}

func (w *Writer) Text(s string) {
	w.Count(len(s))
	*w = append(*w, s...)
}

func (w *Writer) Flag(set bool) {
	if *w = append(*w, 0); set {
		(*w)[len(*w)-1] = 1
	}
}

// A Reader undoes a writer. After the first mistake it gives zeros.
type Reader struct {
	Rest []byte
	Err  error
}

func (r *Reader) fail() { r.Rest, r.Err = nil, errMalformed }

func (r *Reader) Number() uint64 {
	n, size := binary.Uvarint(r.Rest)
	if size <= 0 {
		r.fail()
		return 0
	}
	r.Rest = r.Rest[size:]
	return n
}

// Below reads a number that must be less than limit.
func (r *Reader) Below(limit int) int {
	n := r.Number()
	if n >= uint64(limit) {
		r.fail()
		return 0
	}
	return int(n)
}

// Count reads the length of a list, whose elements take at least a byte each.
func (r *Reader) Count() int { return r.Below(len(r.Rest)) }

func (r *Reader) Bytes() []byte {
	n := r.Number()
	if n > uint64(len(r.Rest)) {
		r.fail()
		return nil
	}
	b := r.Rest[:n:n]
	r.Rest = r.Rest[n:]
	return b
}

func (r *Reader) Text() string { return string(r.Bytes()) }
func (r *Reader) Flag() bool   { return r.Below(2) == 1 }

// A Batch is some messages of one producer for one shard, with one operation.
type Batch struct {
	// First counts the producer's messages to the shard before these n.
	First uint64
	N     int
	Op    layout.Op
	Ring  int
	// A key is 8 bytes, or a string after its length. A broadcast has none.
	Keys, Messages []byte

	// call, in a producer, waits for the answer. The messages are at those indexes of it.
	call    *Call
	indexes []int32
	base    int
}

func (p *Batch) End() uint64 { return p.First + uint64(p.N) }

// size is what a parcel counts for in a limit.
func (p *Batch) size() int { return len(p.Keys) + len(p.Messages) + 160 }

func HasReply(op layout.Op) bool { return op != layout.OpTell && op != layout.OpBroadcast }

func (w *Writer) Batch(p *Batch) {
	w.Number(p.First)
	w.Count(p.N)
	w.Count(int(p.Op))
	w.Count(p.Ring)
	w.Bytes(p.Keys)
	w.Bytes(p.Messages)
}

func (r *Reader) Batch() *Batch {
	return &Batch{
		First: uint64(r.Below(maxSequence)), N: r.Below(maxStep + 1), Op: layout.Op(r.Below(int(layout.OpExpire) + 1)), Ring: r.Below(layout.MaxRings),
		Keys: r.Bytes(), Messages: r.Bytes(),
	}
}

// An Answer is the outcome of a parcel.
type Answer struct {
	First uint64
	N     int
	// Repeats counts the messages, from the first, that an earlier run of the producer
	// had sent. The replies are those of the rest.
	Repeats  int
	Replies  []byte
	Failures []Failure
}

type Failure struct {
	Index int
	*ring.Fault
}

// maxReason keeps the receipts of a frame whose every message faults within one reply.
const maxReason = 400

// causes numbers the causes of faults, in the store too.
var causes = []error{kernels.ErrFault, ring.ErrBudget, ring.ErrOverflow, ring.ErrTableFull, ring.ErrKey, ring.ErrNoActor}

func (w *Writer) Failures(all []Failure) {
	w.Count(len(all))
	for _, f := range all {
		w.Count(f.Index)
		w.Count(max(slices.Index(causes, f.Err), 0))
		w.Text(f.Ring)
		w.Text(f.Key)
		w.Text(f.File)
		w.Count(f.Line)
		w.Text(f.Reason[:min(len(f.Reason), maxReason)])
	}
}

func (r *Reader) Failures(indexes int) (all []Failure) {
	for n := r.Count(); n > 0 && r.Err == nil; n-- {
		all = append(all, Failure{r.Below(indexes), &ring.Fault{
			Err: causes[r.Below(len(causes))], Ring: r.Text(), Key: r.Text(), File: r.Text(), Line: int(r.Number()), Reason: r.Text(),
		}})
	}
	return all
}

func (w *Writer) Answers(all []*Answer) {
	w.Count(len(all))
	for _, a := range all {
		w.Number(a.First)
		w.Count(a.N)
		w.Count(a.Repeats)
		w.Bytes(a.Replies)
		w.Failures(a.Failures)
	}
}

func (r *Reader) Answers() (all []*Answer) {
	for n := r.Count(); n > 0 && r.Err == nil; n-- {
		a := &Answer{First: r.Number(), N: r.Below(maxStep + 1)}
		a.Repeats, a.Replies, a.Failures = r.Below(a.N+1), r.Bytes(), r.Failures(a.N)
		all = append(all, a)
	}
	return all
}

// A Header starts a frame, which is what one sender has for one node at a time.
// Sections follow, to its end.
type Header struct {
	// Version is that of the definition that the sender knows, and Signature that of its messages.
	Version, Signature uint64
	// Hurry asks for a checkpoint soon.
	Hurry bool
}

func (w *Writer) header(h Header) {
	w.Number(h.Version)
	w.Number(h.Signature)
	w.Flag(h.Hurry)
}

func (r *Reader) Header() Header { return Header{r.Number(), r.Number(), r.Flag()} }

// A Section is one producer's parcels for one shard. With none it only asks for a receipt.
type Section struct {
	Shard       int
	Producer    string
	Incarnation uint64
	// Covered is how many messages the producer has let go of, and Heard how many
	// it needs no answer to.
	Covered, Heard uint64
	Parcels        []*Batch

	Receipt // the node's answer
}

func (w *Writer) section(s *Section) {
	w.Count(s.Shard)
	w.Text(s.Producer)
	w.Number(s.Incarnation)
	w.Number(s.Covered)
	w.Number(s.Heard)
	w.Count(len(s.Parcels))
	for _, p := range s.Parcels {
		w.Batch(p)
	}
}

// Sections reads a frame to its end, and refuses one that no sender would make.
func (r *Reader) Sections() (all []*Section) {
	for room := 2 * maxStep; len(r.Rest) > 0; {
		if all = append(all, r.section(&room)); len(all) > maxSections {
			r.fail()
		}
	}
	return all
}

func (r *Reader) section(room *int) *Section {
	s := &Section{Shard: r.Below(MaxShards), Producer: r.Text(), Incarnation: r.Number(), Covered: uint64(r.Below(maxSequence)), Heard: r.Number()}
	for n := r.Count(); n > 0 && r.Err == nil; n-- {
		p := r.Batch()
		if s.Parcels, *room = append(s.Parcels, p), *room-max(p.N, 1); *room < 0 {
			r.fail()
		}
	}
	if s.Producer == "" || len(s.Producer) > maxName+1 {
		r.fail()
	}
	return s
}

type verdict int

const (
	Taken   verdict = iota
	Held            // the rest of the receipt holds, but the shard takes no parcels now
	Later           // the shard is here, and takes nothing now
	Moved           // the shard is not here
	Refused         // for good
)

// A Receipt answers a section.
type Receipt struct {
	Verdict verdict
	Reason  string
	// Count is the shard's mark for the producer, and Saved that mark in its last checkpoint.
	Count, Saved uint64
	Answers      []*Answer
}

func (w *Writer) Receipt(c *Receipt) {
	w.Count(int(c.Verdict))
	w.Text(c.Reason)
	w.Number(c.Count)
	w.Number(c.Saved)
	w.Answers(c.Answers)
}

func (r *Reader) receipt() Receipt {
	return Receipt{verdict(r.Below(int(Refused) + 1)), r.Text(), r.Number(), r.Number(), r.Answers()}
}

// MessageBytes returns the size of the message of an operation that a parcel may have.
func MessageBytes(shape *layout.Ring, op layout.Op) (size int, known bool) {
	switch op {
	case layout.OpTell, layout.OpAsk, layout.OpBroadcast:
		return shape.Message, true
	case layout.OpWrite:
		return shape.State, true
	case layout.OpExpire:
		return layout.SizeOf[time.Duration](), true
	}
	return 0, op == layout.OpDelete
}

func ShardOfNumber(key uint64, shards uint32) int {
	return int(layout.Scale(uint32(layout.Mix(0, key)>>32), shards))
}

func ShardOfString(shape *layout.Ring, s string, shards uint32) int {
	var key ring.Key
	layout.PutString(key[:len(s)/8+1], s)
	return int(shape.Shard(key[:], shards))
}

// A producer's name starts with its sort.
const (
	ShardProducer, namedProducer, PassingProducer = 's', 'n', 'p'
)

// FrameMethod takes a frame for any of the ring's shards on the node.
const FrameMethod = "frame"
