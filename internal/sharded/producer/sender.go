// Package producer is a caller's side of a sharded ring. A [Handle] sends to it, reads it
// and changes it. A shard's sends to other devices go by the same [Sender].
package producer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/protocol"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/messages"
)

// A pause before another try doubles from the first to the last.
const firstPause, lastPause = time.Millisecond, 50 * time.Millisecond

type item = protocol.Item[Call]

// A Sender gets queues of messages to their shards, and keeps each message until its
// shard's log has it. While it keeps none it has no goroutine.
type Sender struct {
	router *route.Router
	shapes []layout.Ring
	life   context.Context
	end    context.CancelCauseFunc
	tasks  sync.WaitGroup // added to only under the lock, while alive
	// A shard's sender has log and acked, since it has no caller to tell. A handle's has the rest.
	log         *slog.Logger
	acked       func(from, to int, count uint64)
	superseded  func()
	incarnation uint64
	early       bool
	limit       int
	pressure    atomic.Uint32

	// The lock guards the rest, the queues, and the calls that wait for them.
	mu         wait.Monitor
	definition *schema.Definition
	links      map[route.Path]*link
	totals     protocol.Totals
	// program and saved are for each section.
	program uint64
	saved   *schema.Stamp
	// hurried counts those who wait for the logs.
	hurried int
	pressed map[*Queue]uint32
}

// A Queue is a protocol.Queue on its way to a node.
type Queue struct {
	*protocol.Queue[Call]
	// from is the shard whose outbox it is.
	from    int
	link    *link
	finding bool
	flying  int
	// asked is when it was last in a frame, and heard when the shard last answered or the
	// queue began. That has only the wall clock, which runs while a machine is suspended.
	asked, heard time.Time
	pause        time.Duration
	trouble      error
}

func newSender(life context.Context, r *route.Router, d *schema.Definition) *Sender {
	s := &Sender{router: r, definition: d, shapes: d.Program().Shapes(), links: map[route.Path]*link{}, pressed: map[*Queue]uint32{}}
	s.life, s.end = context.WithCancelCause(life)
	return s
}

// NewSender returns one for outboxes. acked hears what each receiver's log has, and must not block.
func NewSender(life context.Context, r *route.Router, d *schema.Definition, log *slog.Logger, acked func(from, to int, count uint64)) *Sender {
	s := newSender(life, r, d)
	s.log, s.acked = log, acked
	return s
}

// Stop ends the sender, and waits for its goroutines.
func (s *Sender) Stop(cause error) {
	s.mu.Lock()
	s.end(cause)
	s.mu.Unlock()
	s.tasks.Wait()
}

// Outbox returns a queue from one shard to another, which has had so many of its sends.
func (s *Sender) Outbox(from, to int, count uint64) *Queue {
	return &Queue{Queue: protocol.NewQueue[Call](protocol.ProducerOf(from), to, count, &s.totals), from: from}
}

// Post adds to an outbox's queue some batches that came of a program.
func (s *Sender) Post(q *Queue, program uint64, batches []*schema.Batch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if q.from < 0 {
		return
	}
	for _, b := range batches {
		q.AddNumbered(b)
	}
	s.program = max(s.program, program)
	s.schedule(q)
}

// Drop gives up a queue for good.
func (s *Sender) Drop(q *Queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q.Clear()
	s.press(q, 0)
	s.detach(q)
	q.from = -1
}

// Pressure returns the greatest in the latest receipts.
func (s *Sender) Pressure() uint32 { return s.pressure.Load() }

func (s *Sender) press(q *Queue, pressure uint32) {
	if s.acked == nil || q.from < 0 || pressure == s.pressed[q] {
		return
	}
	if s.pressed[q] = pressure; pressure == 0 {
		delete(s.pressed, q)
	}
	for _, p := range s.pressed {
		pressure = max(pressure, p)
	}
	s.pressure.Store(pressure)
}

// busy reports whether the shard has something to be sent, or to be asked about.
func (s *Sender) busy(q *Queue) bool {
	return len(q.Items) > 0 || len(s.pressed) > 0 && s.pressed[q] > 0
}

// schedule sees to it that a queue gets on.
func (s *Sender) schedule(q *Queue) {
	switch l := q.link; {
	case !s.busy(q) || s.life.Err() != nil:
	case l == nil && !q.finding:
		q.finding = true
		d, pause := s.definition, q.pause
		s.tasks.Go(func() { s.find(q, d, pause) })
	case l != nil && !l.running:
		l.running = true
		s.tasks.Go(l.run)
	case l != nil:
		wait.Wake(l.news)
	}
}

// find puts a queue on the link to its shard's owner.
func (s *Sender) find(q *Queue, d *schema.Definition, pause time.Duration) {
	if pause > 0 {
		_ = wait.Sleep(s.life, pause) // schedule sees the end
	}
	path, err := s.router.PathTo(s.life, d.Shard(q.Shard), uint32(d.Shards()))
	s.mu.Lock()
	defer s.mu.Unlock()
	switch q.finding = false; {
	case !s.busy(q) || d != s.definition:
	case err != nil:
		s.resync(q, err.Cause())
	default:
		if q.link = s.links[path]; q.link == nil {
			q.link = &link{Sender: s, path: path, news: make(chan struct{}, 1)}
			s.links[path] = q.link
		}
		q.link.queues = append(q.link.queues, q)
	}
	s.schedule(q)
}

func (s *Sender) detach(q *Queue) {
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
	case s.acked == nil && errors.Is(why, sharded.ErrSuperseded):
		s.superseded()
	case !sharded.IsFinal(why):
	case s.acked == nil:
		s.end(why)
	case errors.Is(why, messages.ErrBadMessage) && !errors.Is(q.trouble, messages.ErrBadMessage):
		s.log.Warn("a shard refuses the sends of this device's actors, which are kept for it", "shard", q.Shard, "error", why)
	}
	s.detach(q)
	q.Lose()
	q.trouble, q.pause = why, min(max(2*q.pause, firstPause), lastPause)
}

// receive acts on the receipt for a section.
func (s *Sender) receive(sent sentSection, c *schema.Receipt) {
	q, current, covered := sent.queue, sent.queue.Current(sent.Sent), sent.queue.Covered
	switch {
	case c.Verdict == schema.Receipt_REFUSED && s.acked != nil:
		s.resync(q, fmt.Errorf("%w: %s", messages.ErrBadMessage, c.Reason))
	case c.Verdict == schema.Receipt_REFUSED:
		s.end(fmt.Errorf("%w: %s", ring.ErrClosed, c.Reason))
	case c.Verdict > schema.Receipt_HELD && current:
		if c.Verdict != schema.Receipt_LATER {
			s.router.Forget(sent.shard)
		}
		s.resync(q, errors.New(c.Reason))
	}
	if c.Verdict > schema.Receipt_HELD {
		return
	}
	if q.Receive(sent.Sent, c, s.deliver); s.acked != nil && q.from >= 0 && q.Covered > covered {
		s.acked(q.from, q.Shard, q.Covered)
	}
	if !current {
		return
	}
	s.press(q, c.Pressure)
	switch q.heard, q.trouble = time.Now().Round(0), nil; {
	case c.Verdict == schema.Receipt_HELD && c.Reason != "":
		s.resync(q, errors.New(c.Reason))
	case c.Verdict == schema.Receipt_HELD: // which somebody asked for
		s.resync(q, nil)
	case sent.fed:
		q.pause = 0
	}
}
