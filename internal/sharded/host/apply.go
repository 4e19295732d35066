package host

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded"
)

const (
	// maxMarks bounds the producers that a shard remembers.
	maxMarks = 1 << 16
	// maxUnheard bounds the answers kept for one of them, at several times its window.
	maxUnheard = 256 << 20
	// forgetClosed is how long a producer with no name is remembered after it has closed.
	forgetClosed = time.Minute
)

// apply runs a frame's sections. An error ends the run.
func (r *run) apply(j *job) error {
	defer r.jobBytes.Add(-int64(j.bytes))
	halted := r.current.Paused || r.current.Holder != ""
	r.outbox.Lock()
	full := r.outbox.Bytes > fullOutbox
	r.outbox.Unlock()
	var waiting []*sharded.Section
	replies := 0
	for _, s := range j.sections {
		if s.Producer[0] != sharded.ShardProducer && (halted || full) {
			s.Batches, waiting = nil, append(waiting, s)
		}
		for _, p := range s.Batches {
			if p.Op == layout.OpAsk && p.Ring < len(r.shapes) {
				replies += p.N * r.shapes[p.Ring].Reply
			}
		}
		if replies > 2*sharded.MaxStepBytes {
			s.Verdict, s.Reason = sharded.Refused, "the node was asked for too many replies at once"
		}
	}
	if err := r.take(j.sections); err != nil {
		j.postpone("the shard is being loaded again")
		return err
	}
	for _, s := range waiting {
		if s.Verdict == sharded.Taken {
			if s.Verdict = sharded.Held; !halted {
				s.Reason = "its sends to other devices are not keeping up"
			}
		}
	}
	if j.Hurry && slices.ContainsFunc(j.sections, func(s *sharded.Section) bool {
		return s.Saved < s.Count && r.states[s.Shard].Load().marks[s.Producer].changed
	}) {
		r.hurry.Store(true)
	}
	j.finish()
	return nil
}

// A turn is a section on its way into the engine.
type turn struct {
	*sharded.Section
	state *state
	mark  *mark
	rest  []*sharded.Batch
}

// take runs the messages that are next for their shards, and fills in the receipts.
// One engine call takes as many batches as it can, and one broadcast as many shards.
func (r *run) take(sections []*sharded.Section) error {
	var turns []*turn
	for _, s := range sections {
		if t := r.admit(s); t != nil {
			turns = append(turns, t)
		}
	}
	for open := turns; len(open) > 0; {
		var casting []*turn
		for _, t := range open {
			if err := r.advance(t); err != nil {
				return err
			} else if len(t.rest) > 0 {
				casting = append(casting, t)
			}
		}
		if err := r.flush(); err != nil {
			return err
		}
		if open = casting; len(open) > 0 {
			if err := r.broadcast(open); err != nil {
				return err
			}
		}
	}
	r.group.Lock()
	defer r.group.Unlock()
	for _, t := range turns {
		t.state.Messages += t.mark.count - min(t.Count, t.mark.count)
		t.Count, t.Saved = t.mark.count, t.mark.saved
	}
	return nil
}

// admit finds a section's mark, or says in its receipt why not.
func (r *run) admit(s *sharded.Section) *turn {
	state := r.states[s.Shard].Load()
	if s.Verdict != sharded.Taken {
		return nil
	} else if state == nil {
		s.Verdict, s.Reason = sharded.Moved, "the shard is leaving its node"
		return nil
	}
	if slices.ContainsFunc(s.Batches, func(p *sharded.Batch) bool { return !r.wellFormed(p, s.Shard) }) {
		s.Verdict, s.Reason = sharded.Refused, "the node was sent messages that are not the ring's, or not that shard's"
		return nil
	}
	m := state.marks[s.Producer]
	switch {
	case m == nil && len(state.marks) >= maxMarks && s.Producer[0] != sharded.ShardProducer:
		s.Verdict, s.Reason = sharded.Later, fmt.Sprintf("it remembers its limit of %d producers; close those that are done, and share one among goroutines", maxMarks)
		r.markDirty() // a checkpoint forgets those that have gone
		return nil
	case m == nil:
		m = new(mark)
		state.marks[s.Producer] = m
	case s.Incarnation < m.incarnation:
		s.Verdict, s.Reason = sharded.Refused, fmt.Sprintf("producer %q has opened the ring again elsewhere; give each producer its own name", s.Producer[1:])
		return nil
	}
	if s.Incarnation > m.incarnation {
		m.incarnation, m.answers = s.Incarnation, nil
	}
	// A mark is behind what its producer has let go of only if it has been forgotten.
	m.count, m.saved = max(m.count, s.Covered), max(m.saved, s.Covered)
	m.answers = slices.DeleteFunc(m.answers, func(a *sharded.Answer) bool { return a.First < s.Heard })
	unheard := 0
	for _, a := range m.answers {
		unheard += len(a.Replies) + 64*(1+len(a.Failures))
	}
	if unheard > maxUnheard {
		s.Verdict, s.Reason = sharded.Refused, "the producer does not acknowledge its replies"
		return nil
	}
	if s.Count = m.count; s.Producer[0] == sharded.AnonymousProducer {
		m.expires = time.Now().Add(sharded.ForgetSilent).Unix()
	}
	return &turn{s, state, m, s.Batches}
}

func (r *run) wellFormed(p *sharded.Batch, shard int) bool {
	if p.Ring >= len(r.shapes) || p.N == 0 {
		return false
	}
	shape, shards := &r.shapes[p.Ring], uint32(len(r.states))
	if size, known := sharded.MessageBytes(shape, p.Op); !known || len(p.Messages) != p.N*size || p.Op > layout.OpAsk && p.N > 1 {
		return false
	}
	switch {
	case p.Op == layout.OpBroadcast:
		return len(p.Keys) == 0
	case p.Op == layout.OpExpire && binary.LittleEndian.Uint64(p.Messages) > uint64(ring.MaxExpiry):
		return false
	case shape.MaxKeyLen == 0:
		for _, key := range layout.Words(p.Keys) {
			if sharded.ShardOfNumber(key, shards) != shard {
				return false
			}
		}
		return len(p.Keys) == 8*p.N
	}
	n := 0
	for rest := p.Keys; len(rest) > 0; n++ {
		size := int(rest[0])
		if size > shape.MaxKeyLen || size >= len(rest) || sharded.ShardOfString(shape, unsafe.String(&rest[0], 1+size)[1:], shards) != shard {
			return false
		}
		rest = rest[1+size:]
	}
	return n == p.N
}

// advance takes a turn's batches up to a broadcast that is next, or to their end.
func (r *run) advance(t *turn) error {
	for ; len(t.rest) > 0; t.rest = t.rest[1:] {
		p, m := t.rest[0], t.mark
		if p.First > m.count {
			t.rest = nil // something before it is missing, which the receipt shows
			return nil
		}
		repeats := int(min(m.count-p.First, uint64(p.N)))
		if p.Op == layout.OpBroadcast && repeats == 0 {
			return nil
		}
		var a *sharded.Answer
		if sharded.HasReply(p.Op) {
			a = &sharded.Answer{First: p.First, N: p.N, Repeats: repeats}
		}
		if a != nil && p.First >= t.Heard {
			if i, kept := slices.BinarySearchFunc(m.answers, p.First, answerAt); kept && m.answers[i].N == p.N {
				a = m.answers[i]
			} else if repeats < p.N {
				m.answers = append(m.answers, a)
			}
			t.Answers = append(t.Answers, a)
		}
		if repeats == p.N {
			continue
		}
		r.markDirty()
		m.count, m.changed = p.End(), true
		if err := r.gather(p, repeats, a); err != nil {
			return err
		}
	}
	return nil
}

func answerAt(a *sharded.Answer, first uint64) int { return int(int64(a.First - first)) }

// broadcast runs the first turn's broadcast, for all those that are at the same one.
func (r *run) broadcast(turns []*turn) error {
	p, chosen := turns[0].rest[0], map[int]bool{}
	r.markDirty()
	for _, t := range turns {
		if next := t.rest[0]; next.First != t.mark.count {
			continue // another section of the same producer has had it
		} else if next.Ring == p.Ring && bytes.Equal(next.Messages, p.Messages) && !chosen[t.Shard] {
			chosen[t.Shard], t.mark.count, t.mark.changed, t.rest = true, next.End(), true, t.rest[1:]
		}
	}
	for s := range r.here {
		if !chosen[s.number] {
			return r.engine.BroadcastTo(r.life, p.Ring, p.Messages, func(shard int) bool { return chosen[shard] })
		}
	}
	return r.engine.Broadcast(r.life, p.Ring, p.Messages)
}

// An engineCall gathers the batches that the engine takes at once.
type engineCall struct {
	op       layout.Op
	ring     int
	numbers  []uint64
	strings  []string
	messages []byte
	answers  []*sharded.Answer
}

// gather adds a batch to the next engine call, less its first few messages.
func (r *run) gather(p *sharded.Batch, skip int, a *sharded.Answer) error {
	b := &r.engineCall
	if b.op != p.Op || b.ring != p.Ring || b.op > layout.OpAsk || len(b.messages) > sharded.MaxStepBytes {
		if err := r.flush(); err != nil {
			return err
		}
	}
	b.op, b.ring, b.messages = p.Op, p.Ring, append(b.messages, p.Messages[len(p.Messages)/p.N*skip:]...)
	if a != nil {
		b.answers = append(b.answers, a)
	}
	if r.shapes[p.Ring].MaxKeyLen == 0 {
		at := len(b.numbers)
		b.numbers = slices.Grow(b.numbers, p.N-skip)[:at+p.N-skip]
		copy(pool.Bytes(b.numbers[at:]), p.Keys[8*skip:])
		return nil
	}
	for i, rest := 0, p.Keys; i < p.N; i++ {
		size := 1 + int(rest[0])
		if i >= skip {
			b.strings = append(b.strings, unsafe.String(&rest[0], size)[1:])
		}
		rest = rest[size:]
	}
	return nil
}

func (r *run) flush() (err error) {
	b := &r.engineCall
	defer func() {
		clear(b.strings)
		clear(b.answers)
		b.numbers, b.strings, b.messages, b.answers = b.numbers[:0], b.strings[:0], b.messages[:0], b.answers[:0]
	}()
	c, size := &ring.Call{Ring: b.ring, Op: b.op, Numbers: b.numbers, Messages: b.messages}, 0
	if len(b.strings) > 0 {
		c.Strings = b.strings
	}
	switch {
	case c.Len() == 0:
		return nil
	case b.op == layout.OpAsk:
		size = r.shapes[b.ring].Reply
		c.Replies = make([]byte, c.Len()*size)
	case b.op == layout.OpExpire:
		if c.Messages, err = r.engine.Deadline(time.Duration(binary.LittleEndian.Uint64(b.messages))); err != nil {
			return err
		}
	}
	failures, err := r.engine.Do(r.life, c)
	if err != nil {
		return err
	}
	at := 0
	for _, a := range b.answers {
		end := at + a.N - a.Repeats
		for a.Replies = c.Replies[at*size : end*size]; len(failures) > 0 && failures[0].Index < end; failures = failures[1:] {
			a.Failures = append(a.Failures, sharded.Failure{Index: failures[0].Index - at + a.Repeats, Fault: failures[0].Err})
		}
		at = end
	}
	return nil
}
