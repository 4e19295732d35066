package sharded

import (
	"slices"
	"time"

	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/kernels"
)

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

// End counts the producer's messages to the shard, up to and including these.
func (p *Batch) End() uint64 { return p.First + uint64(p.N) }

// size is what a batch counts for in a limit.
func (p *Batch) size() int { return len(p.Keys) + len(p.Messages) + 160 }

// HasReply reports whether a producer waits for an operation's outcome.
func HasReply(op layout.Op) bool { return op != layout.OpTell && op != layout.OpBroadcast }

// Batch appends a batch.
func (w *Writer) Batch(p *Batch) {
	w.Number(p.First)
	w.Count(p.N)
	w.Count(int(p.Op))
	w.Count(p.Ring)
	w.Bytes(p.Keys)
	w.Bytes(p.Messages)
}

// Batch reads a batch, whose bytes stay part of the input.
func (r *Reader) Batch() *Batch {
	return &Batch{
		First: uint64(r.Below(maxSequence)), N: r.Below(maxStep + 1), Op: layout.Op(r.Below(int(layout.OpExpire) + 1)), Ring: r.Below(layout.MaxRings),
		Keys: r.Bytes(), Messages: r.Bytes(),
	}
}

// An Answer is the outcome of a batch.
type Answer struct {
	First uint64
	N     int
	// Repeats counts the messages, from the first, that an earlier run of the producer
	// had sent. The replies are those of the rest.
	Repeats  int
	Replies  []byte
	Failures []Failure
}

// A Failure is a fault with the index of its message, or of its ring.
type Failure struct {
	Index int
	*ring.Fault
}

// maxReason keeps the receipts of a frame whose every message faults within one reply.
const maxReason = 400

// causes numbers the causes of faults, in the store too.
var causes = []error{kernels.ErrFault, ring.ErrBudget, ring.ErrOverflow, ring.ErrTableFull, ring.ErrKey, ring.ErrNoActor}

// Failures appends a list.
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

// Failures reads a list whose indexes are below a limit.
func (r *Reader) Failures(indexes int) (all []Failure) {
	for n := r.Count(); n > 0 && r.Err == nil; n-- {
		all = append(all, Failure{r.Below(indexes), &ring.Fault{
			Err: causes[r.Below(len(causes))], Ring: r.Text(), Key: r.Text(), File: r.Text(), Line: int(r.Number()), Reason: r.Text(),
		}})
	}
	return all
}

// Answers appends a list.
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

// Answers reads a list.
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

// Header reads the start of a frame.
func (r *Reader) Header() Header { return Header{r.Number(), r.Number(), r.Flag()} }

// A Section is one producer's batches for one shard. With none it only asks for a receipt.
type Section struct {
	Shard       int
	Producer    string
	Incarnation uint64
	// Covered is how many messages the producer has let go of, and Heard how many
	// it needs no answer to.
	Covered, Heard uint64
	Batches        []*Batch

	Receipt // the node's answer
}

func (w *Writer) section(s *Section) {
	w.Count(s.Shard)
	w.Text(s.Producer)
	w.Number(s.Incarnation)
	w.Number(s.Covered)
	w.Number(s.Heard)
	w.Count(len(s.Batches))
	for _, p := range s.Batches {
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
		if s.Batches, *room = append(s.Batches, p), *room-max(p.N, 1); *room < 0 {
			r.fail()
		}
	}
	if s.Producer == "" || len(s.Producer) > maxName+1 {
		r.fail()
	}
	return s
}

type verdict int

// What a shard did with a section.
const (
	Taken   verdict = iota
	Held            // the rest of the receipt holds, but the shard takes no batches now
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

// Receipt appends a receipt.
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

// MessageBytes returns the size of the message of an operation that a batch may have.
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

// A producer's name starts with its sort.
const (
	ShardProducer     = 's'
	namedProducer     = 'n'
	AnonymousProducer = 'p'
)

// FrameMethod takes a frame for any of the ring's shards on the node.
const FrameMethod = "frame"
