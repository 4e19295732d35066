package host

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/granary/granary/internal/base/ram"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/journal"
	"github.com/granary/granary/internal/sharded/protocol"
	"github.com/granary/granary/internal/sharded/schema"
)

const (
	// parallelMessages is the size from which a round is worth several threads.
	parallelMessages = 2048
	// maxReplyBytes bounds what one frame asks for.
	maxReplyBytes = 4 * protocol.BatchBytes
	// maxHops is how far back along a chain of sends a full outbox is felt.
	maxHops = 8
)

// A turn is a section in a round.
type turn struct {
	*schema.Section
	// The section is a frame's, whose receipt goes there, or else from a shard here.
	receipt **schema.Receipt
	early   bool
	from    *state
	count   uint64
}

// A gate says what a round takes.
type gate struct {
	// now is in nanoseconds.
	now, tick int64
	// stopped holds all sections, and noInput all but those of shards. why is empty if that was asked for.
	stopped, noInput bool
	why              string
	pressure         uint32
	// crowded is set if the round could reach a ring's limit of keys.
	crowded bool
	// waiting is the size of the messages that wait for the watermark, and mostWaiting its limit.
	waiting, mostWaiting int64
}

// round runs some frames, and the sends between the run's own shards, and gives the log its entries.
func (r *run) round(jobs []*job, acks map[pair]uint64, now time.Time) error {
	for p, count := range acks {
		if s := r.states[p.from]; s != nil && !s.final {
			s.ack(p.to, count)
		}
	}
	g, touched, total := r.gate(now), []*state(nil), 0
	add := func(s *state, t turn) {
		if s.turns = append(s.turns, t); len(s.turns) == 1 {
			touched = append(touched, s)
		}
		for _, b := range t.Batches {
			if total += int(b.Count); b.Operation() == layout.OpBroadcast && int(b.Ring) < len(s.keys) {
				total += s.keys[b.Ring]
			}
		}
	}
	for _, j := range jobs {
		refused := r.vet(j)
		for _, i := range j.indexes {
			switch s := r.states[j.sections[i].Shard]; {
			case s == nil || s.final:
				j.receipts[i] = &schema.Receipt{Verdict: schema.Receipt_MOVED, Reason: errLeaving.Error()}
			case refused != nil:
				j.receipts[i] = &schema.Receipt{Verdict: schema.Receipt_REFUSED, Reason: refused.Error()}
			default:
				add(s, turn{Section: j.sections[i], receipt: &j.receipts[i], early: j.early})
			}
		}
	}
	if !g.stopped {
		r.localSends(add)
	}
	work := total
	if r.current.Shape.Timed {
		for s := range r.here {
			if len(s.turns) == 0 && s.nextRound(&g) <= g.now {
				touched = append(touched, s)
			}
		}
		for _, s := range touched {
			more, messages := s.backlog()
			work, total = work+more, total+messages
		}
	}
	for i := range r.current.Specs {
		g.crowded = g.crowded || r.counts[i].keys.Load()+int64(total) > int64(r.current.Specs[i].MaxKeys)
	}
	threads := r.machine.Threads()
	if g.crowded || work < parallelMessages {
		threads = 1
	}
	if err := each(touched, threads, func(s *state) error { return s.step(g) }); err != nil {
		return err
	}
	r.finishRound(touched)
	return nil
}

// each calls f for all of some shards, on so many threads.
func each[S any](all []S, threads int, f func(S) error) error {
	var next atomic.Int64
	var others errgroup.Group
	work := func() (err error) {
		for i := next.Add(1); i <= int64(len(all)) && err == nil; i = next.Add(1) {
			err = f(all[i-1])
		}
		return err
	}
	for range min(threads, len(all)) - 1 {
		others.Go(work)
	}
	return errors.Join(work(), others.Wait())
}

func (r *run) finishRound(touched []*state) {
	more := r.inbox.waiting() > 0
	for _, s := range touched {
		if s.entry != nil {
			s.append()
		}
	}
	// All entries are in the log before any that could note these acknowledgements.
	for _, s := range touched {
		for _, t := range s.turns {
			if t.from != nil && t.count > t.Covered {
				t.from.ack(s.number, t.count)
				more = true
			} else if t.early && (*t.receipt).Verdict <= schema.Receipt_HELD {
				(*t.receipt).Saved = s.saved(t.Producer, t.count)
			}
		}
		for _, sends := range s.outcome.GetSends() {
			more = s.route(int(sends.Shard)) || more
		}
		clear(s.turns)
		s.turns, s.outcome = s.turns[:0], nil
	}
	if more {
		wait.Wake(r.group.news)
	}
}

// A promise is a count of a producer's messages that the log has, and one that it will have at a ticket.
type promise struct {
	saved, next uint64
	ticket      journal.Ticket
}

// saved returns how many of the messages of a producer with early replies the log is known to have, of so many.
func (s *state) saved(producer string, count uint64) uint64 {
	if p := s.promises[producer]; s.run.log.Has(p.ticket) {
		s.promises[producer] = promise{p.next, count, s.run.log.Flush()}
	}
	return s.promises[producer].saved
}

func (r *run) gate(now time.Time) gate {
	d := r.definition
	g := gate{now: now.UnixNano(), tick: schema.TickOf(now), waiting: r.waitingBytes.Load(), mostWaiting: math.MaxInt64, stopped: d.Paused || r.frozen(), noInput: d.Hold.GetStop() == schema.Hold_INPUT}
	if g.waiting > 0 {
		g.mostWaiting = ram.Bound(g.waiting, min(MaxWaiting, cmp.Or(r.memory/4, MaxWaiting)))
	}
	if r.outboxBytes.Load() > min(FullOutbox, ram.Sure()/4) {
		g.pressure = maxHops
	} else if further := r.sender.Pressure(); further > 0 {
		g.pressure, g.noInput, g.why = further-1, true, "the shards that it sends to are not keeping up"
	}
	if g.pressure == maxHops {
		g.noInput, g.why = true, "its actors' sends are not keeping up"
	}
	return g
}

// vet says why a whole frame is refused, or is nil.
func (r *run) vet(j *job) error {
	if j.older && j.signature != r.current.signature {
		return sharded.ErrChanged
	}
	replies := 0
	for _, i := range j.indexes {
		for _, b := range j.sections[i].Batches {
			if b.Operation() == layout.OpAsk && int(b.Ring) < len(r.current.shapes) && (b.Layout == 0 || b.Layout == r.current.rings[b.Ring].layouts[layout.OpAsk]) {
				replies += int(b.Count) * r.current.shapes[b.Ring].Reply
			}
		}
	}
	if replies > maxReplyBytes {
		return errors.New("the node was asked for too many replies at once")
	}
	return nil
}

// step does one shard's part of a round, beside those of others.
func (s *state) step(g gate) error {
	began, p := time.Now(), s.program
	round := s.ledger.Begin(s.advance(g.tick), p.shapes)
	if !g.stopped {
		s.trim(s.tick)
	}
	for i, t := range s.turns {
		if t.Program > s.run.definition.Program().Id {
			wait.Wake(s.group.stale)
		}
		held, why := s.holds(t.Section, &g)
		s.excused = s.excused || held && why != farAhead // the one that it waits for may be dead
		receipt := round.Offer(t.Section, held, func(b *schema.Batch) error {
			if b.Times != nil && g.waiting > g.mostWaiting && t.Producer[0] != protocol.ShardProducer {
				return errWaiting(g.mostWaiting)
			}
			return s.check(b)
		})
		if receipt.Pressure = g.pressure; receipt.Verdict == schema.Receipt_HELD {
			receipt.Reason = why
		}
		if s.turns[i].count = receipt.Count; t.from == nil {
			*t.receipt = receipt
		}
	}
	if round.Empty() && s.nextRound(&g) > g.now {
		return nil
	}
	for _, producer := range s.present {
		round.NotePresent(producer)
	}
	s.present = nil
	x := execution{state: s, fresh: func(int) int { return math.MaxInt32 }}
	if g.crowded {
		x.fresh = s.room
	}
	if err := x.execute(round, g.now, s.excused); err != nil {
		return err
	}
	for i, n := range x.counts[:len(s.tables)] {
		s.run.counts[i].messages.Add(n.messages)
		s.run.counts[i].faults.Add(n.faults)
		s.run.counts[i].late.Add(n.late)
		s.group.tally.count(n.messages, n.faults)
	}
	s.outcome = x.Outcome
	entry, took := round.End(x.Outcome), time.Since(began)
	if p.Shape.Timed {
		entry.Now, entry.Excused, s.excused = g.now, s.excused, false
	}
	if s.count(); p.replays && !x.verdict {
		entry.Digest, entry.Arithmetic = x.digest.Sum64(), p.arithmetic
		return s.encode(entry, took)
	}
	if err := x.addActors(); err != nil {
		return err
	}
	entry.Outcome = x.Outcome
	return s.encode(entry, 0)
}

const farAhead = "the producer is far ahead of the ring's watermark, which waits for another; run that one, or make it idle"

// holds reports whether a section must wait, and why unless somebody asked for that.
func (s *state) holds(t *schema.Section, g *gate) (held bool, why string) {
	switch p := s.program; {
	case g.stopped || p.Id < max(t.Program, s.run.definition.Floor):
		return true, ""
	case s.full != "":
		return true, s.full
	case g.noInput && t.Producer[0] != protocol.ShardProducer:
		return true, g.why
	case g.waiting > min(FullWaiting, g.mostWaiting/2) && p.rules.Event && s.ledger.Line().Ahead(p.rules, t.Producer):
		return true, farAhead
	}
	return false, ""
}

// room returns how many more actors the device takes of a ring.
func (s *state) room(of int) int {
	return s.program.Specs[of].MaxKeys - int(s.run.counts[of].keys.Load()) - (s.tables[of].Len() - s.keys[of])
}

var errMisfit = errors.New("the node was sent messages that are not the ring's, or not that shard's")

// check says why a batch cannot be run, or is nil.
func (s *state) check(b *schema.Batch) error {
	if int(b.Ring) >= len(s.tables) || b.Op > uint32(layout.OpAside) {
		return errMisfit
	} else if err := s.checkTimes(b); err != nil {
		return err
	}
	op, shape, n := b.Operation(), &s.program.shapes[b.Ring], int(b.Count)
	if b.Layout != 0 && b.Layout != s.program.rings[b.Ring].layouts[op] {
		return sharded.ErrChanged
	}
	size, known := schema.MessageBytes(shape, op)
	if op == layout.OpAside {
		var a schema.Aside
		size, known = len(b.Messages), proto.Unmarshal(b.Messages, &a) == nil && a.Failure != nil
	}
	if !known || b.SameKeys != nil || b.SameMessages != nil || len(b.Messages) != n*size || op > layout.OpAsk && n > 1 || len(b.Trail) != 0 && len(b.Trail) != 4*n {
		return errMisfit
	}
	switch count, fit := shape.CountKeys(b.Keys); {
	case (op == layout.OpBroadcast || op == layout.OpWatermark) && len(b.Keys) == 0:
		return nil
	case !fit || count != n || op == layout.OpBroadcast, op == layout.OpExpire && binary.LittleEndian.Uint64(b.Messages) > uint64(ring.MaxExpiry):
		return errMisfit
	}
	for rest := b.Keys; len(rest) > 0; {
		var point uint32
		if shape.MaxKeyLen == 0 {
			point, rest = uint32(layout.Mix(0, binary.LittleEndian.Uint64(rest))>>32), rest[8:]
		} else {
			var key []byte
			key, rest = shape.Cut(rest)
			point = shape.PointOf(key)
		}
		if !s.has(point) {
			return errMisfit
		}
	}
	return nil
}

func (s *state) has(point uint32) bool { return schema.ShardOf(point, len(s.run.states)) == s.number }
