package sharded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/messages"
)

// maxOpenBatch is the size up to which single tells share a batch.
const maxOpenBatch, maxOpenMessages = 64 << 10, 4096

// A Sender gets queues of messages to their shards, and keeps each message until a
// checkpoint covers it. While it keeps none it has no goroutine.
type Sender struct {
	router      *route.Router
	Definition  *Definition
	signature   uint64
	shapes      []layout.Ring
	incarnation uint64
	life        context.Context
	end         context.CancelCauseFunc
	tasks       sync.WaitGroup // added to only under the lock, while alive
	Log         *slog.Logger   // an outbox's, which has no caller to tell

	// The lock guards the rest, the queues, and the calls that wait for them.
	wait.Monitor
	links map[route.Path]*link
	// Bytes is the size of all queues. Past half of limit, unless that is 0, checkpoints are hurried.
	Bytes, limit int
	// Hurried counts those who wait for a checkpoint.
	Hurried  int
	replayed int64
}

// A Queue is one producer's messages for one shard. Its numbers count messages from the first.
type Queue struct {
	Producer string
	Shard    int
	// Log has the batches that are not both covered and answered.
	Log []*Batch
	// End is how many there have been. Batches before Sealed never change. In an outbox,
	// segments have those before Saved. Those before Released may leave.
	End, Sealed, Saved, Released uint64
	// The shard has said that it has taken some, and that a checkpoint covers some.
	taken, Covered uint64
	// settled is a count before which none waits for its answer.
	settled uint64

	// While Known is set, the shard is thought to have had all before sent, and
	// log[cursor] goes next. Otherwise it must be asked. round rises whenever that
	// changes, so that receipts from before mislead nobody.
	Known         bool
	sent          uint64
	cursor, round int
	link          *link
	finding       bool
	flying        int
	// asked is when it was last in a frame, and fed when with batches.
	asked, fed time.Time
	// heard is when the shard last answered, or the log began. It has only the wall
	// clock, which runs while a machine is suspended.
	heard   time.Time
	pause   time.Duration
	trouble error
}

// NewSender returns a sender with no queues.
func NewSender(life context.Context, r *route.Router, d *Definition, shapes []layout.Ring) *Sender {
	s := &Sender{router: r, Definition: d, signature: d.Signature(), shapes: shapes, links: map[route.Path]*link{}}
	s.life, s.end = context.WithCancelCause(life)
	return s
}

// Stop ends the sender, and waits for its goroutines.
func (s *Sender) Stop(cause error) {
	s.Lock()
	s.end(cause)
	s.Unlock()
	s.tasks.Wait()
}

// IsFinal reports whether an error means that the ring or the router is gone for good.
func IsFinal(err error) bool {
	return errors.Is(err, ring.ErrClosed) || errors.Is(err, messages.ErrBadMessage) || errors.Is(err, route.ErrClosed)
}

// add appends a batch to a queue.
func (s *Sender) add(q *Queue, p *Batch) {
	if len(q.Log) == 0 {
		q.heard = time.Now().Round(0)
	}
	p.First, q.End, q.Log = q.End, q.End+uint64(p.N), append(q.Log, p)
	s.Bytes += p.size()
}

// Tell appends one message, whose bytes are lent.
func (s *Sender) Tell(q *Queue, target int, key, message []byte) {
	var p *Batch
	if len(q.Log) > 0 {
		p = q.Log[len(q.Log)-1]
	}
	if p == nil || p.First < q.Sealed || p.Op != layout.OpTell || p.Ring != target || p.N >= maxOpenMessages || p.size() > maxOpenBatch {
		p = &Batch{Op: layout.OpTell, Ring: target}
		s.add(q, p)
	}
	p.Keys, p.Messages = append(p.Keys, key...), append(p.Messages, message...)
	p.N++
	q.End++
	s.Bytes += len(key) + len(message)
}

// Adopt takes on a queue that comes from a checkpoint.
func (s *Sender) Adopt(q *Queue) {
	for _, p := range q.Log {
		s.Bytes += p.size()
	}
	q.Known = len(q.Log) == 0
	s.Schedule(q)
}

// Drop gives up a queue.
func (s *Sender) Drop(q *Queue) {
	for _, p := range q.Log {
		s.Bytes -= p.size()
	}
	q.Log, q.cursor = nil, 0
	s.detach(q)
}

// busy reports whether the shard has something to be sent or to be asked about.
func (q *Queue) busy() bool { return len(q.Log) > 0 && q.Log[0].First < q.Released }

// Schedule sees to it that a queue gets on.
func (s *Sender) Schedule(q *Queue) {
	switch l := q.link; {
	case !q.busy() || s.life.Err() != nil:
	case l == nil && !q.finding:
		q.finding = true
		s.tasks.Go(func() { s.find(q) })
	case l != nil && !l.running:
		l.running = true
		s.tasks.Go(l.run)
	case l != nil:
		wait.Wake(l.news)
	}
}

// find puts a queue on the link to its shard's owner.
func (s *Sender) find(q *Queue) {
	s.Lock()
	pause := q.pause
	s.Unlock()
	if pause > 0 {
		_ = wait.Sleep(s.life, pause) // Schedule sees the end
	}
	path, err := s.router.PathTo(s.life, s.Definition.shard(q.Shard), uint32(s.Definition.Shards))
	s.Lock()
	defer s.Unlock()
	if q.finding = false; err != nil {
		s.resync(q, err.Cause())
		return
	}
	if !q.busy() {
		return
	}
	if q.link = s.links[path]; q.link == nil {
		q.link = &link{Sender: s, path: path, news: make(chan struct{}, 1)}
		s.links[path] = q.link
	}
	q.link.queues = append(q.link.queues, q)
	s.Schedule(q)
}

func (s *Sender) detach(q *Queue) {
	q.round++
	if l := q.link; l != nil {
		if l.queues = slices.DeleteFunc(l.queues, func(other *Queue) bool { return other == q }); len(l.queues) == 0 {
			delete(s.links, l.path)
			wait.Wake(l.news)
		}
	}
	q.link = nil
}

// resync has a queue ask its shard where it stands, after a pause. why is nil if
// nothing is wrong. An outbox never gives up, since nobody would open it again: the node
// that refuses it may be of another build, and about to be replaced.
func (s *Sender) resync(q *Queue, why error) {
	switch {
	case !IsFinal(why):
	case q.Producer[0] != ShardProducer:
		s.end(why)
	case errors.Is(why, messages.ErrBadMessage) && !errors.Is(q.trouble, messages.ErrBadMessage):
		s.Log.Warn("a shard refuses the sends of this device's actors, which are kept for it", "shard", q.Shard, "error", why)
	}
	s.detach(q)
	q.Known, q.trouble, q.pause = false, why, min(max(2*q.pause, firstPause), lastPause)
	s.Schedule(q)
}

// receive acts on the receipt for a section that was sent in a round, when the
// shard was thought to have had expected messages with it.
func (s *Sender) receive(q *Queue, round int, expected uint64, fed bool, c Receipt) {
	switch {
	case c.Verdict == Refused && q.Producer[0] == ShardProducer:
		s.resync(q, fmt.Errorf("%w: %s", messages.ErrBadMessage, c.Reason))
		return
	case c.Verdict == Refused:
		s.end(fmt.Errorf("%w: %s", ring.ErrClosed, c.Reason))
		return
	case c.Verdict == Moved && round == q.round:
		s.router.Forget(s.Definition.shard(q.Shard))
		fallthrough
	case c.Verdict == Later && round == q.round:
		s.resync(q, errors.New(c.Reason))
		fallthrough
	case c.Verdict > Held:
		return
	}
	for _, a := range c.Answers {
		i, found := slices.BinarySearchFunc(q.Log, a.First, func(p *Batch, first uint64) int { return int(int64(p.First - first)) })
		if found && q.Log[i].call != nil {
			s.deliver(q.Log[i], a)
		}
	}
	q.Covered = max(q.Covered, c.Saved)
	done := 0
	for ; done < len(q.Log) && q.Log[done].End() <= min(q.Covered, q.Sealed) && q.Log[done].call == nil; done++ {
		s.Bytes -= q.Log[done].size()
	}
	clear(q.Log[:done])
	q.Log, q.cursor = q.Log[done:], max(q.cursor-done, 0)
	if round != q.round {
		return
	}
	if q.heard, q.trouble = time.Now().Round(0), nil; fed && c.Verdict == Taken {
		q.pause = 0
	}
	s.replayed += int64(min(q.taken, q.End) - min(q.taken, q.End, c.Count))
	switch q.taken = c.Count; {
	case c.Verdict == Held && c.Reason != "":
		s.resync(q, errors.New(c.Reason))
	case c.Verdict == Held: // the ring is paused
		s.resync(q, nil)
	case !q.Known || c.Count < expected:
		q.Known, q.sent, q.round = true, c.Count, q.round+1
		if q.cursor = slices.IndexFunc(q.Log, func(p *Batch) bool { return p.End() > c.Count || p.call != nil || p.End() > q.Sealed }); q.cursor < 0 {
			q.cursor = len(q.Log)
		}
	}
}
