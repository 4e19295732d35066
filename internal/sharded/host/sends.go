package host

import (
	"slices"

	"github.com/granary/granary/internal/sharded/producer"
	"github.com/granary/granary/internal/sharded/schema"
)

// The limits of a run's outboxes. Both are less on a node with little memory. Tests lower them.
var (
	// Past FullOutbox it takes only other shards' messages: to refuse those too could leave
	// two full outboxes waiting for each other.
	FullOutbox int64 = 64 << 20
	// Past MaxOutbox a handler that sends faults.
	MaxOutbox int64 = 1 << 30
)

// localBytes bounds what a round takes of one outbox, so that frames do not wait long for theirs.
const localBytes = 128 << 10

// A post is some sends for the sender, once the log has the round that made them.
type post struct {
	queue   *producer.Queue
	program uint64
	batches []*schema.Batch
}

// route sees to it that the sends to a shard get there, and reports whether that is here.
// Those for a shard here need not wait for the log, since it has both shards in order.
func (s *state) route(to int) (local bool) {
	r, o := s.run, s.ledger.Outbox(to)
	if o.Acked == o.End || s.final {
		return false
	}
	if receiver := r.states[to]; receiver != nil && !receiver.final {
		receiver.senders[s.number], r.fed[receiver] = true, true
		return true
	}
	q := s.queues[to]
	if q == nil {
		q = &queue{Queue: r.sender.Outbox(s.number, to, o.Acked)}
		s.queues[to] = q
	}
	if batches := o.From(q.posted); len(batches) > 0 {
		r.posts, q.posted = append(r.posts, post{q.Queue, s.program.Id, slices.Clone(batches)}), o.End
	}
	return false
}

func (s *state) routeAll() {
	for _, o := range s.ledger.Outboxes() {
		s.route(o.Shard)
	}
}

// localSends adds to a round what the shards here have for each other.
func (r *run) localSends(add func(*state, turn)) {
	for to := range r.fed {
		for number := range to.senders {
			from := r.states[number]
			if from == nil || from.final || len(from.ledger.Outbox(to.number).From(0)) == 0 {
				delete(to.senders, number)
				continue
			}
			section := from.ledger.Section(to.number, localBytes)
			section.Program = from.program.Id
			add(to, turn{Section: section, from: from})
		}
		if len(to.senders) == 0 {
			delete(r.fed, to)
		}
	}
}

func (s *state) ack(to int, count uint64) {
	s.ledger.Ack(to, count)
	s.count()
	s.signal()
}
