package sharded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/messages"
)

// maxOpenParcel is the size up to which single tells share a parcel.
const maxOpenParcel, maxOpenMessages = 64 << 10, 4096

// A sender gets queues of messages to their shards, and keeps each message until a
// checkpoint covers it. While it keeps none it has no goroutine.
type sender struct {
	router      *route.Router
	definition  *Definition
	signature   uint64
	shapes      []layout.Ring
	incarnation uint64
	life        context.Context
	end         context.CancelCauseFunc
	tasks       sync.WaitGroup // added to only under the lock, while alive
	log         *slog.Logger   // an outbox's, which has no caller to tell

	// The lock guards the rest, the queues, and the calls that wait for them.
	monitor
	links map[route.Way]*link
	// bytes is the size of all queues. Past half of limit, unless that is 0, checkpoints are hurried.
	bytes, limit int
	// hurried counts those who wait for a checkpoint.
	hurried  int
	replayed int64
}

// A queue is one producer's messages for one shard. Its numbers count messages from the first.
type queue struct {
	producer string
	shard    int
	// log has the parcels that are not both covered and answered.
	log []*parcel
	// end is how many there have been. Parcels before sealed never change. In an outbox,
	// segments have those before saved. Those before released may leave.
	end, sealed, saved, released uint64
	// The shard has said that it has taken some, and that a checkpoint covers some.
	taken, covered uint64
	// settled is a count before which none waits for its answer.
	settled uint64

	// While known is set, the shard is thought to have had all before sent, and
	// log[cursor] goes next. Otherwise it must be asked. round rises whenever that
	// changes, so that receipts from before mislead nobody.
	known         bool
	sent          uint64
	cursor, round int
	link          *link
	finding       bool
	flying        int
	// asked is when it was last in a frame, and fed when with parcels.
	asked, fed time.Time
	// heard is when the shard last answered, or the log began. It has only the wall
	// clock, which runs while a machine is suspended.
	heard   time.Time
	pause   time.Duration
	trouble error
}

func newSender(life context.Context, r *route.Router, d *Definition, shapes []layout.Ring) *sender {
	s := &sender{router: r, definition: d, signature: d.signature(), shapes: shapes, links: map[route.Way]*link{}}
	s.life, s.end = context.WithCancelCause(life)
	return s
}

func (s *sender) close(cause error) {
	s.Lock()
	s.end(cause)
	s.Unlock()
	s.tasks.Wait()
}

// final reports whether an error means that the ring or the router is gone for good.
func final(err error) bool {
	return errors.Is(err, ring.ErrClosed) || errors.Is(err, messages.ErrBadMessage) || errors.Is(err, route.ErrClosed)
}

// add appends a parcel to a queue.
func (s *sender) add(q *queue, p *parcel) {
	if len(q.log) == 0 {
		q.heard = time.Now().Round(0)
	}
	p.first, q.end, q.log = q.end, q.end+uint64(p.n), append(q.log, p)
	s.bytes += p.size()
}

// tell appends one message, whose bytes are lent.
func (s *sender) tell(q *queue, target int, key, message []byte) {
	var p *parcel
	if len(q.log) > 0 {
		p = q.log[len(q.log)-1]
	}
	if p == nil || p.first < q.sealed || p.op != layout.OpTell || p.ring != target || p.n >= maxOpenMessages || p.size() > maxOpenParcel {
		p = &parcel{op: layout.OpTell, ring: target}
		s.add(q, p)
	}
	p.keys, p.messages = append(p.keys, key...), append(p.messages, message...)
	p.n++
	q.end++
	s.bytes += len(key) + len(message)
}

// resume takes on a queue that comes from a checkpoint.
func (s *sender) resume(q *queue) {
	for _, p := range q.log {
		s.bytes += p.size()
	}
	q.known = len(q.log) == 0
	s.attend(q)
}

// drop gives up a queue.
func (s *sender) drop(q *queue) {
	for _, p := range q.log {
		s.bytes -= p.size()
	}
	q.log, q.cursor = nil, 0
	s.detach(q)
}

// busy reports whether the shard has something to be sent or to be asked about.
func (q *queue) busy() bool { return len(q.log) > 0 && q.log[0].first < q.released }

// attend sees to it that a queue gets on.
func (s *sender) attend(q *queue) {
	switch l := q.link; {
	case !q.busy() || s.life.Err() != nil:
	case l == nil && !q.finding:
		q.finding = true
		s.tasks.Go(func() { s.find(q) })
	case l != nil && !l.running:
		l.running = true
		s.tasks.Go(l.run)
	case l != nil:
		wake(l.news)
	}
}

// find puts a queue on the link to its shard's owner.
func (s *sender) find(q *queue) {
	s.Lock()
	pause := q.pause
	s.Unlock()
	if pause > 0 {
		_ = sleep(s.life, pause) // attend sees the end
	}
	way, err := s.router.WayTo(s.life, s.definition.shard(q.shard), uint32(s.definition.Shards))
	s.Lock()
	defer s.Unlock()
	if q.finding = false; err != nil {
		s.setBack(q, err.Cause())
		return
	}
	if !q.busy() {
		return
	}
	if q.link = s.links[way]; q.link == nil {
		q.link = &link{sender: s, way: way, news: make(chan struct{}, 1)}
		s.links[way] = q.link
	}
	q.link.queues = append(q.link.queues, q)
	s.attend(q)
}

func (s *sender) detach(q *queue) {
	q.round++
	if l := q.link; l != nil {
		if l.queues = slices.DeleteFunc(l.queues, func(other *queue) bool { return other == q }); len(l.queues) == 0 {
			delete(s.links, l.way)
			wake(l.news)
		}
	}
	q.link = nil
}

// setBack has a queue ask its shard where it stands, after a pause. why is nil if
// nothing is wrong. An outbox never gives up, since nobody would open it again: the node
// that refuses it may be of another build, and about to be replaced.
func (s *sender) setBack(q *queue, why error) {
	switch {
	case !final(why):
	case q.producer[0] != shardProducer:
		s.end(why)
	case errors.Is(why, messages.ErrBadMessage) && !errors.Is(q.trouble, messages.ErrBadMessage):
		s.log.Warn("a shard refuses the sends of this device's actors, which are kept for it", "shard", q.shard, "error", why)
	}
	s.detach(q)
	q.known, q.trouble, q.pause = false, why, min(max(2*q.pause, firstPause), lastPause)
	s.attend(q)
}

// receive acts on the receipt for a section that was sent in a round, when the
// shard was thought to have had expected messages with it.
func (s *sender) receive(q *queue, round int, expected uint64, fed bool, c receipt) {
	switch {
	case c.verdict == refused && q.producer[0] == shardProducer:
		s.setBack(q, fmt.Errorf("%w: %s", messages.ErrBadMessage, c.reason))
		return
	case c.verdict == refused:
		s.end(fmt.Errorf("%w: %s", ring.ErrClosed, c.reason))
		return
	case c.verdict == moved && round == q.round:
		s.router.Forget(s.definition.shard(q.shard))
		fallthrough
	case c.verdict == later && round == q.round:
		s.setBack(q, errors.New(c.reason))
		fallthrough
	case c.verdict > held:
		return
	}
	for _, a := range c.answers {
		i, found := slices.BinarySearchFunc(q.log, a.first, func(p *parcel, first uint64) int { return int(int64(p.first - first)) })
		if found && q.log[i].call != nil {
			s.deliver(q.log[i], a)
		}
	}
	q.covered = max(q.covered, c.saved)
	done := 0
	for ; done < len(q.log) && q.log[done].end() <= min(q.covered, q.sealed) && q.log[done].call == nil; done++ {
		s.bytes -= q.log[done].size()
	}
	clear(q.log[:done])
	q.log, q.cursor = q.log[done:], max(q.cursor-done, 0)
	if round != q.round {
		return
	}
	if q.heard, q.trouble = time.Now().Round(0), nil; fed && c.verdict == taken {
		q.pause = 0
	}
	s.replayed += int64(min(q.taken, q.end) - min(q.taken, q.end, c.count))
	switch q.taken = c.count; {
	case c.verdict == held && c.reason != "":
		s.setBack(q, errors.New(c.reason))
	case c.verdict == held: // the ring is paused
		s.setBack(q, nil)
	case !q.known || c.count < expected:
		q.known, q.sent, q.round = true, c.count, q.round+1
		if q.cursor = slices.IndexFunc(q.log, func(p *parcel) bool { return p.end() > c.count || p.call != nil || p.end() > q.sealed }); q.cursor < 0 {
			q.cursor = len(q.log)
		}
	}
}
