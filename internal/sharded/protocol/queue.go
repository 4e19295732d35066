package protocol

import (
	"cmp"
	"slices"

	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded/schema"
)

// An Item is a batch in a queue.
type Item[C any] struct {
	*schema.Batch
	// Sequence orders the items of all of a producer's queues.
	Sequence uint64
	// Call, unless nil, waits for the answer. The messages are at those Indexes of it, from Base.
	Call    *C
	Indexes []int32
	Base    int
}

// A Queue is one producer's messages for one shard. Its numbers count messages from the first.
type Queue[C any] struct {
	Producer string
	Shard    int
	// Items are those that are not both in the shard's log and answered.
	Items []*Item[C]
	// End is how many there have been. The log is known to have Covered of them.
	End, Covered uint64

	totals *Totals
	// Items before sealed never change. The shard has said that it has taken some.
	sealed, taken uint64
	// No item before Items[answered] waits for its answer.
	answered int
	// Unless lost is set, the shard is thought to have had all before sent, and
	// Items[cursor] goes next. Otherwise it must be asked. epoch rises whenever that
	// changes, so that receipts from before mislead nobody.
	lost          bool
	sent          uint64
	cursor, epoch int
}

// Totals are those of some queues.
type Totals struct {
	Bytes int
	// Resent counts the messages that a shard had taken, and then lost with its node.
	Resent int64
}

// NewQueue returns the queue to a shard that has had so many of the producer's messages.
func NewQueue[C any](producer string, shard int, count uint64, totals *Totals) *Queue[C] {
	return &Queue[C]{Producer: producer, Shard: shard, End: count, Covered: count, sealed: count, sent: count, totals: totals}
}

// Add numbers an item, which may grow until it is first sent.
func (q *Queue[C]) Add(item *Item[C]) {
	item.First = q.End
	q.Items, q.End = append(q.Items, item), item.End()
	q.totals.Bytes += item.Size()
}

// AddNumbered appends a batch of an outbox. The shard has any that have been left out before it.
func (q *Queue[C]) AddNumbered(b *schema.Batch) {
	q.Items, q.End, q.sealed = append(q.Items, &Item[C]{Batch: b}), b.End(), b.End()
	q.totals.Bytes += b.Size()
}

// Open returns the last item if it can still grow, or nil.
func (q *Queue[C]) Open() *Item[C] {
	if n := len(q.Items); n > 0 && q.Items[n-1].First >= q.sealed {
		return q.Items[n-1]
	}
	return nil
}

// Grow adds a message to the open item.
func (q *Queue[C]) Grow(key, message, trail []byte) {
	b := q.Open().Batch
	b.Count, b.Keys, b.Messages, b.Trail = b.Count+1, append(b.Keys, key...), append(b.Messages, message...), append(b.Trail, trail...)
	q.End++
	q.totals.Bytes += len(key) + len(message) + len(trail)
}

// broadcastWeight keeps a frame from having so many broadcasts that its round would be long.
const broadcastWeight = BatchMessages / 64

// Load is what a frame has so far, counting the replies that it asks for.
type Load struct{ Bytes, Messages int }

// Ready reports whether the queue has a batch for a frame.
func (q *Queue[C]) Ready(l *Load) bool {
	return !q.lost && q.cursor < len(q.Items) && l.Bytes < BatchBytes && l.Messages < BatchMessages
}

// Lost reports whether the shard must be asked where it stands.
func (q *Queue[C]) Lost() bool { return q.lost }

// A Sent is what is remembered of a section until its receipt comes.
type Sent struct {
	epoch    int
	expected uint64
}

// Compose returns the next section, which has no batches unless the queue is ready.
func (q *Queue[C]) Compose(l *Load, shapes []layout.Ring) (*schema.Section, Sent) {
	s := &schema.Section{Shard: uint32(q.Shard), Producer: q.Producer, Covered: q.Covered, Heard: q.End}
	for ; q.Ready(l); q.cursor++ {
		b := q.Items[q.cursor].Batch
		if l.Bytes, l.Messages = l.Bytes+b.Size(), l.Messages+int(b.Count); b.Operation() == layout.OpAsk {
			l.Bytes += int(b.Count) * shapes[b.Ring].Reply
		} else if b.Operation() == layout.OpBroadcast {
			l.Messages += broadcastWeight
		}
		s.Batches, q.sealed, q.sent = append(s.Batches, b), max(q.sealed, b.End()), max(q.sent, b.End())
	}
	for q.answered < len(q.Items) && q.Items[q.answered].Call == nil {
		q.answered++
	}
	if q.answered < len(q.Items) {
		s.Heard = q.Items[q.answered].First
	}
	return s, Sent{q.epoch, q.sent}
}

// Current reports whether nothing has gone wrong since a section was sent.
func (q *Queue[C]) Current(s Sent) bool { return s.epoch == q.epoch }

// Lose has the queue ask where its shard stands before it sends more.
func (q *Queue[C]) Lose() { q.lost, q.epoch = true, q.epoch+1 }

// Receive acts on a receipt whose verdict is TAKEN or HELD. Receipts come in the order of their sections.
func (q *Queue[C]) Receive(s Sent, r *schema.Receipt, deliver func(*Item[C], *schema.Answer)) {
	q.Settle(r.Saved, r.Answers, deliver)
	if !q.Current(s) {
		return
	}
	q.totals.Resent += int64(min(q.taken, q.End) - min(q.taken, q.End, r.Count))
	switch q.taken = r.Count; {
	case r.Verdict == schema.Receipt_HELD:
		q.Lose()
	case q.lost || r.Count < s.expected:
		q.lost, q.sent, q.epoch = false, r.Count, q.epoch+1
		if q.cursor = slices.IndexFunc(q.Items, func(i *Item[C]) bool { return i.End() > r.Count || i.Call != nil }); q.cursor < 0 {
			q.cursor = len(q.Items)
		}
	}
}

// Settle delivers answers, and lets go of the answered items among the first saved messages.
func (q *Queue[C]) Settle(saved uint64, answers []*schema.Answer, deliver func(*Item[C], *schema.Answer)) {
	for _, a := range answers {
		i, found := slices.BinarySearchFunc(q.Items, a.First, func(i *Item[C], first uint64) int { return cmp.Compare(i.First, first) })
		if found && q.Items[i].Call != nil {
			deliver(q.Items[i], a)
			q.Items[i].Call, q.Items[i].Indexes = nil, nil
		}
	}
	q.Covered = max(q.Covered, saved)
	done := 0
	for done < len(q.Items) && q.Items[done].End() <= q.Covered && q.Items[done].Call == nil {
		done++
	}
	q.drop(done)
}

// Clear lets go of all items.
func (q *Queue[C]) Clear() {
	q.drop(len(q.Items))
	q.Lose()
}

func (q *Queue[C]) drop(n int) {
	for _, item := range q.Items[:n] {
		q.totals.Bytes -= item.Size()
	}
	clear(q.Items[:n])
	q.Items, q.cursor, q.answered = q.Items[n:], max(q.cursor-n, 0), max(q.answered-n, 0)
}
