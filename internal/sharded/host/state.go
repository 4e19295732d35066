package host

import (
	"crypto/rand"
	"fmt"
	"time"

	"github.com/granary/granary/internal/ring/fields"
	"github.com/granary/granary/internal/ring/rounds"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/producer"
	"github.com/granary/granary/internal/sharded/protocol"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/messages"
)

const (
	// A shard is swept at most once in sweepGap, and for no more than a sweepShare of the time.
	sweepGap, sweepShare = 500 * time.Millisecond, 1000
	// To read and decode a log takes about so long for each entry, and for each byte.
	entryCost, byteCost = time.Microsecond, 3 * time.Nanosecond
)

// A state is a shard as one run has it. It is the loader's until it is in the run, and
// then under the run's lock.
type state struct {
	*shard
	run *run
	// load tells this time that the shard was loaded from others.
	load   string
	ledger *protocol.Ledger
	tables []*rounds.Table
	// forms say what the tables hold. While the shard is being loaded, program may be nil.
	forms   []form
	program *program
	// These are what the run has counted of the shard.
	keys                      []int
	outboxBytes, waitingBytes int
	// excused is set if, since its last round, a producer may have had no way to be heard.
	excused bool
	// present has the producers that have said since then that they are held up.
	present []string
	swept   time.Time
	// full, unless empty, says which reader the shard waits for.
	full    string
	changed chan struct{}

	// senders has the shards here that have sends for this one, and queues its own to other devices.
	senders map[int]bool
	queues  map[int]*queue
	// turns are the sections of the round in progress, and outcome what came of them.
	turns   []turn
	outcome *schema.Outcome
	entry   []byte
	// promises are by producer. Each checkpoint forgets them.
	promises map[string]promise

	saving
	exported *export
}

type form struct {
	state        string
	idle, timers uint32
}

func formOf(m *schema.Member) form { return form{m.Form.State, m.Idle(), m.Form.Timers} }

type queue struct {
	*producer.Queue
	// posted counts the sends that the sender has been given, or is about to be.
	posted uint64
}

func newState(r *run, s *shard, d *schema.Definition) *state {
	return &state{shard: s, run: r, excused: true, load: rand.Text(), ledger: protocol.NewLedger(d.Shardings, s.number), senders: map[int]bool{}, queues: map[int]*queue{}, promises: map[string]promise{}}
}

func (s *state) close() {
	for _, t := range s.tables {
		t.Close()
	}
}

// changes returns a channel that the next signal closes.
func (s *state) changes() <-chan struct{} {
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

func (s *state) signal() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// advance moves the tables on to a tick, or to the last round's if that is later, and returns it.
func (s *state) advance(tick int64) int64 {
	tick = max(tick, s.ledger.Tick, s.tick)
	for _, t := range s.tables {
		t.Advance(tick)
	}
	s.tick = tick
	return tick
}

// count brings the run's counts up to date with the shard.
func (s *state) count() {
	for i, t := range s.tables {
		s.run.counts[i].keys.Add(int64(t.Len() - s.keys[i]))
		s.keys[i] = t.Len()
	}
	s.run.outboxBytes.Add(int64(s.ledger.OutboxBytes - s.outboxBytes))
	if s.outboxBytes = s.ledger.OutboxBytes; s.program.rules.Event {
		waiting := s.ledger.Line().Bytes()
		s.run.waitingBytes.Add(int64(waiting - s.waitingBytes))
		s.waitingBytes = waiting
	}
}

// encode finishes an entry whose round took so long.
func (s *state) encode(e *schema.Entry, took time.Duration) (err error) {
	e.Program = s.program.Id
	s.entry, err = e.Marshal()
	s.cost += took + entryCost + time.Duration(len(s.entry))*byteCost
	return err
}

// append gives the log the entry that was encoded last.
func (s *state) append() {
	if s.since.IsZero() {
		s.since, s.pin = time.Now(), s.run.log.Place().Record
	}
	s.run.log.Append(s.owner(), s.number, s.entry)
	s.entry = nil
	s.count()
	s.signal()
}

// record logs a round with no messages: what has changed in the ledger, the shard's
// time and program, and a page that it has been given. After an error the run has ended.
func (s *state) record(page *schema.Page) error {
	e := s.ledger.Begin(s.tick, nil).End(new(schema.Outcome))
	if e.Outcome, e.Notes = new(schema.Outcome), append(e.Notes, page.GetNotes()...); page.GetActors() != nil {
		e.Outcome.Actors = []*schema.Actors{page.Actors}
	}
	if err := s.encode(e, 0); err != nil {
		s.run.end(err)
		return err
	}
	s.append()
	return nil
}

// trim notes whether the shard must wait for a reader.
func (s *state) trim(tick int64) {
	s.full = s.ledger.Trim(tick, func(o *schema.Output) (int, bool) {
		m := s.program.Members[o.Ring]
		return sharded.KeepBytes(m, len(s.run.states)), m.Form.Publishes(o)
	})
}

// expiring reports whether some actor may have expired.
func (s *state) expiring() bool {
	for _, t := range s.tables {
		if t.Due() {
			return true
		}
	}
	return false
}

// sweep frees the slots of the actors that have expired.
func (s *state) sweep(now time.Time) error {
	if s.advance(schema.TickOf(now)); now.Before(s.swept) || !s.expiring() {
		return nil
	}
	began, before := time.Now(), 0
	for _, t := range s.tables {
		if before += t.Len(); t.Due() {
			if err := s.program.Sweep(s.run.life, t); err != nil {
				return err
			}
		}
		before -= t.Len()
	}
	if s.swept = now.Add(max(sweepGap, sweepShare*time.Since(began))); before == 0 {
		return nil
	}
	return s.record(nil)
}

// converts reports whether the tables must be rebuilt for a program.
func (s *state) converts(p *program) bool {
	for i, m := range p.Members {
		if s.forms[i] != formOf(m) {
			return true
		}
	}
	return false
}

// switchTo gives the shard another program. New fields of a state start at zero.
func (s *state) switchTo(p *program) error {
	for i, m := range p.Members {
		from, to := s.forms[i], formOf(m)
		if err := s.ledger.Retype(i, m.Form); err != nil {
			return fmt.Errorf("%w: %w", messages.ErrBadState, err)
		} else if from == to {
			continue
		}
		carry, err := fields.CarryOver(from.state, to.state)
		if err != nil {
			return fmt.Errorf("%w: the stored actors do not fit the ring's handler: %w", messages.ErrBadState, err)
		}
		c := rounds.Conversion{From: s.tables[i].Shape, To: p.shapes[i], FromIdle: from.idle, Idle: to.idle, State: func(_, from, to []byte) { carry.Apply(from, to) }}
		if err := p.Convert(s.run.life, s.tables[i], c); err != nil {
			return declined{err, failedFor}
		}
		s.forms[i] = to
	}
	for i, t := range s.tables {
		t.Shape = p.shapes[i]
	}
	s.program = p
	return nil
}
