package sharded

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
)

const (
	// maxMarks bounds the producers that a shard remembers.
	maxMarks = 1 << 16
	// maxUnheard bounds the answers kept for one of them, at several times its window.
	maxUnheard = 256 << 20
	// A producer with no name is forgotten after so long a silence, or so long after
	// it has closed. One that has been out of reach for half of the first gives up.
	forgetSilent, forgetClosed = 24 * time.Hour, time.Minute
)

// apply runs a frame's sections. An error ends the run.
func (r *run) apply(j *job) error {
	defer r.jobBytes.Add(-int64(j.bytes))
	halted := r.current.Paused || r.current.Holder != ""
	r.outbox.Lock()
	full := r.outbox.bytes > fullOutbox
	r.outbox.Unlock()
	var waiting []*section
	replies := 0
	for _, s := range j.sections {
		if s.producer[0] != shardProducer && (halted || full) {
			s.parcels, waiting = nil, append(waiting, s)
		}
		for _, p := range s.parcels {
			if p.op == layout.OpAsk && p.ring < len(r.shapes) {
				replies += p.n * r.shapes[p.ring].Reply
			}
		}
		if replies > 2*maxStepBytes {
			s.verdict, s.reason = refused, "the node was asked for too many replies at once"
		}
	}
	if err := r.take(j.sections); err != nil {
		j.putOff("the shard is being loaded again")
		return err
	}
	for _, s := range waiting {
		if s.verdict == taken {
			if s.verdict = held; !halted {
				s.reason = "its sends to other devices are not keeping up"
			}
		}
	}
	if j.hurry && slices.ContainsFunc(j.sections, func(s *section) bool { return s.saved < s.count && r.states[s.shard].Load().marks[s.producer].changed }) {
		r.hurry.Store(true)
	}
	j.finish()
	return nil
}

// A turn is a section on its way into the engine.
type turn struct {
	*section
	state *state
	mark  *mark
	rest  []*parcel
}

// take runs the messages that are next for their shards, and fills in the receipts.
// One engine call takes as many parcels as it can, and one broadcast as many shards.
func (r *run) take(sections []*section) error {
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
	r.cell.Lock()
	defer r.cell.Unlock()
	for _, t := range turns {
		t.state.Messages += t.mark.count - min(t.count, t.mark.count)
		t.count, t.saved = t.mark.count, t.mark.saved
	}
	return nil
}

// admit finds a section's mark, or says in its receipt why not.
func (r *run) admit(s *section) *turn {
	state := r.states[s.shard].Load()
	if s.verdict != taken {
		return nil
	} else if state == nil {
		s.verdict, s.reason = moved, "the shard is leaving its node"
		return nil
	}
	if slices.ContainsFunc(s.parcels, func(p *parcel) bool { return !r.wellFormed(p, s.shard) }) {
		s.verdict, s.reason = refused, "the node was sent messages that are not the ring's, or not that shard's"
		return nil
	}
	m := state.marks[s.producer]
	switch {
	case m == nil && len(state.marks) >= maxMarks && s.producer[0] != shardProducer:
		s.verdict, s.reason = later, fmt.Sprintf("it remembers its limit of %d producers; close those that are done, and share one among goroutines", maxMarks)
		r.soil() // a checkpoint forgets those that have gone
		return nil
	case m == nil:
		m = new(mark)
		state.marks[s.producer] = m
	case s.incarnation < m.incarnation:
		s.verdict, s.reason = refused, fmt.Sprintf("producer %q has opened the ring again elsewhere; give each producer its own name", s.producer[1:])
		return nil
	}
	if s.incarnation > m.incarnation {
		m.incarnation, m.answers = s.incarnation, nil
	}
	// A mark is behind what its producer has let go of only if it has been forgotten.
	m.count, m.saved = max(m.count, s.covered), max(m.saved, s.covered)
	m.answers = slices.DeleteFunc(m.answers, func(a *answer) bool { return a.first < s.heard })
	unheard := 0
	for _, a := range m.answers {
		unheard += len(a.replies) + 64*(1+len(a.failures))
	}
	if unheard > maxUnheard {
		s.verdict, s.reason = refused, "the producer does not acknowledge its replies"
		return nil
	}
	if s.count = m.count; s.producer[0] == passingProducer {
		m.expires = time.Now().Add(forgetSilent).Unix()
	}
	return &turn{s, state, m, s.parcels}
}

func (r *run) wellFormed(p *parcel, shard int) bool {
	if p.ring >= len(r.shapes) || p.n == 0 {
		return false
	}
	shape, shards := &r.shapes[p.ring], uint32(len(r.states))
	if size, known := messageBytes(shape, p.op); !known || len(p.messages) != p.n*size || p.op > layout.OpAsk && p.n > 1 {
		return false
	}
	switch {
	case p.op == layout.OpBroadcast:
		return len(p.keys) == 0
	case p.op == layout.OpExpire && binary.LittleEndian.Uint64(p.messages) > uint64(ring.MaxExpiry):
		return false
	case shape.MaxKeyLen == 0:
		for _, key := range layout.Words(p.keys) {
			if shardOfNumber(key, shards) != shard {
				return false
			}
		}
		return len(p.keys) == 8*p.n
	}
	n := 0
	for rest := p.keys; len(rest) > 0; n++ {
		size := int(rest[0])
		if size > shape.MaxKeyLen || size >= len(rest) || shardOfString(shape, unsafe.String(&rest[0], 1+size)[1:], shards) != shard {
			return false
		}
		rest = rest[1+size:]
	}
	return n == p.n
}

// messageBytes returns the size of the message of an operation that a parcel may have.
func messageBytes(shape *layout.Ring, op layout.Op) (size int, known bool) {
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

func shardOfNumber(key uint64, shards uint32) int {
	return int(layout.Scale(uint32(layout.Mix(0, key)>>32), shards))
}

func shardOfString(shape *layout.Ring, s string, shards uint32) int {
	var key ring.Key
	layout.PutString(key[:len(s)/8+1], s)
	return int(shape.Shard(key[:], shards))
}

// advance takes a turn's parcels up to a broadcast that is next, or to their end.
func (r *run) advance(t *turn) error {
	for ; len(t.rest) > 0; t.rest = t.rest[1:] {
		p, m := t.rest[0], t.mark
		if p.first > m.count {
			t.rest = nil // something before it is missing, which the receipt shows
			return nil
		}
		repeats := int(min(m.count-p.first, uint64(p.n)))
		if p.op == layout.OpBroadcast && repeats == 0 {
			return nil
		}
		var a *answer
		if answered(p.op) {
			a = &answer{first: p.first, n: p.n, repeats: repeats}
		}
		if a != nil && p.first >= t.heard {
			if i, kept := slices.BinarySearchFunc(m.answers, p.first, answerAt); kept && m.answers[i].n == p.n {
				a = m.answers[i]
			} else if repeats < p.n {
				m.answers = append(m.answers, a)
			}
			t.answers = append(t.answers, a)
		}
		if repeats == p.n {
			continue
		}
		r.soil()
		m.count, m.changed = p.end(), true
		if err := r.gather(p, repeats, a); err != nil {
			return err
		}
	}
	return nil
}

func answerAt(a *answer, first uint64) int { return int(int64(a.first - first)) }

// broadcast runs the first turn's broadcast, for all those that are at the same one.
func (r *run) broadcast(turns []*turn) error {
	p, chosen := turns[0].rest[0], map[int]bool{}
	r.soil()
	for _, t := range turns {
		if next := t.rest[0]; next.first != t.mark.count {
			continue // another section of the same producer has had it
		} else if next.ring == p.ring && bytes.Equal(next.messages, p.messages) && !chosen[t.shard] {
			chosen[t.shard], t.mark.count, t.mark.changed, t.rest = true, next.end(), true, t.rest[1:]
		}
	}
	for s := range r.here {
		if !chosen[s.number] {
			return r.engine.BroadcastTo(r.life, p.ring, p.messages, func(shard int) bool { return chosen[shard] })
		}
	}
	return r.engine.Broadcast(r.life, p.ring, p.messages)
}

// A batch is the parcels of the next engine call.
type batch struct {
	op       layout.Op
	ring     int
	numbers  []uint64
	strings  []string
	messages []byte
	answers  []*answer
}

// gather adds a parcel to the batch, less its first few messages.
func (r *run) gather(p *parcel, skip int, a *answer) error {
	b := &r.batch
	if b.op != p.op || b.ring != p.ring || b.op > layout.OpAsk || len(b.messages) > maxStepBytes {
		if err := r.flush(); err != nil {
			return err
		}
	}
	b.op, b.ring, b.messages = p.op, p.ring, append(b.messages, p.messages[len(p.messages)/p.n*skip:]...)
	if a != nil {
		b.answers = append(b.answers, a)
	}
	if r.shapes[p.ring].MaxKeyLen == 0 {
		at := len(b.numbers)
		b.numbers = slices.Grow(b.numbers, p.n-skip)[:at+p.n-skip]
		copy(pool.Bytes(b.numbers[at:]), p.keys[8*skip:])
		return nil
	}
	for i, rest := 0, p.keys; i < p.n; i++ {
		size := 1 + int(rest[0])
		if i >= skip {
			b.strings = append(b.strings, unsafe.String(&rest[0], size)[1:])
		}
		rest = rest[size:]
	}
	return nil
}

func (r *run) flush() (err error) {
	b := &r.batch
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
		end := at + a.n - a.repeats
		for a.replies = c.Replies[at*size : end*size]; len(failures) > 0 && failures[0].Index < end; failures = failures[1:] {
			fault, _ := errors.AsType[*ring.Fault](failures[0].Err) // a message fails in no other way
			a.failures = append(a.failures, failure{failures[0].Index - at + a.repeats, fault})
		}
		at = end
	}
	return nil
}
