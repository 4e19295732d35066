package host

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/ring/rounds"
	"github.com/granary/granary/internal/ring/timeline"
	"github.com/granary/granary/internal/sharded/protocol"
	"github.com/granary/granary/internal/sharded/schema"
)

// The limits of a run's messages that wait for the watermark. Tests lower them.
var (
	// Past FullWaiting it takes nothing from a producer that the ring can go on without.
	FullWaiting int64 = 64 << 20
	// Past MaxWaiting, or a quarter of the node's memory, it refuses the others' messages.
	MaxWaiting int64 = 4 << 30
)

func errWaiting(most int64) error {
	return fmt.Errorf("%w: over %d bytes of messages wait for the watermark on one device; call AdvanceTime, lower EventTime.Lateness, or add nodes", ring.ErrQueueFull, most)
}

// A runner does what a round's batches and the shard's line call for.
type runner interface {
	timeline.Runner
	runBatches([]*schema.Batch) error
}

// take takes a round's batches, and moves the shard's time on.
func (s *state) take(round *protocol.Round, now int64, excused bool, r runner) error {
	if !s.program.Shape.Timed {
		return r.runBatches(round.Batches)
	}
	line, rules, until := s.ledger.Line(), s.program.rules, s.tick+schema.Ticks(protocol.WaitForSilent)
	if line.Begin(rules, now); excused {
		line.Excuse(until)
	}
	for producer := range round.Present {
		line.ExcuseOne(producer, until)
	}
	timed := func(b *schema.Batch) bool { return b.Times != nil || b.Operation() == layout.OpWatermark }
	for i := 0; i < len(round.Batches); i++ {
		var err error
		b, producer := round.Batches[i], round.Producers[i]
		if timed(b) && b.Watermark != nil {
			s.ledger.Hear(rules, producer, b, s.tick)
		}
		switch {
		case !timed(b):
			rest := round.Batches[i:]
			if n := slices.IndexFunc(rest, timed); n >= 0 {
				rest = rest[:n]
			}
			if i += len(rest) - 1; rules.Event { // what the watermark has let through comes first
				err = line.Settle(rules, s.tick, r)
			}
			if err == nil {
				err = r.runBatches(rest)
			}
		case b.Times != nil && producer[0] == protocol.ShardProducer:
			err = line.Take(rules, int(b.Ring), "", b.Events(s.program.shapes[b.Ring].MaxKeyLen > 0), nil, r)
		case b.Times != nil:
			err = line.Take(rules, int(b.Ring), producer, b.Events(s.program.shapes[b.Ring].MaxKeyLen > 0), b.Late, r)
		}
		if err != nil {
			return err
		}
	}
	return line.End(rules, s.tick, r)
}

// notePresent has the next round give a producer more time.
func (s *shard) notePresent(ctx context.Context, r *schema.Section) (*schema.Nothing, error) {
	return new(schema.Nothing), s.with(ctx, 0, func(s *state) error {
		if s.program.rules.Event && s.ledger.Line().Lapses(r.Producer, never) && !slices.Contains(s.present, r.Producer) {
			s.present = append(s.present, r.Producer)
			wait.Wake(s.group.news)
		}
		return errNoWait
	})
}

// Run implements timeline.Runner.
func (x *execution) Run(of int, e *timeline.Events, watermarks []int64) error {
	pass := rounds.PassOf(e, watermarks)
	if e.Positions != nil && x.ledger.Consumed(of, layout.RepliesOutput) {
		pass.Op = layout.OpAsk
	}
	return x.tell(of, pass, e)
}

// Wake implements timeline.Runner.
func (x *execution) Wake(of int, watermark int64) error {
	if at, set := x.tables[of].NextAlarm(); !set || at > watermark {
		return nil
	}
	return x.tell(of, x.tables[of].Wake(watermark), new(timeline.Events))
}

func (x *execution) tell(of int, pass *rounds.Pass, e *timeline.Events) error {
	x.keys[of] = append(x.keys[of], pass.Keys)
	return x.pass(of, pass, func() { x.report(of, pass, 0, pass.Failures, e) })
}

// Late implements timeline.Runner.
func (x *execution) Late(of int, e *timeline.Events, i int) {
	x.counts[of].late++
	x.addPublication(x.program.rings[of].late, e.Key(i), x.program.shapes[of].Late(e.Times[i], e.Message(i)))
}

// Announce implements timeline.Runner.
func (x *execution) Announce(of int, watermark int64) {
	for shard := range x.run.states {
		x.post(shard, &schema.Batch{Count: 1, Op: uint32(layout.OpWatermark), Ring: uint32(of), Watermark: &watermark})
	}
}

// A bystander is the runner of a round whose outcome the log has.
type bystander struct{}

func (bystander) Run(int, *timeline.Events, []int64) error { return nil }
func (bystander) Wake(int, int64) error                    { return nil }
func (bystander) Late(int, *timeline.Events, int)          {}
func (bystander) Announce(int, int64)                      {}
func (bystander) runBatches([]*schema.Batch) error         { return nil }

// never is a time of the wall clock that does not come.
const never = math.MaxInt64

// nextRound returns the time of the wall clock at which the shard needs a round though nothing comes.
func (s *state) nextRound(g *gate) (at int64) {
	if at = never; !s.program.Shape.Timed || g.stopped || s.final || s.full != "" || s.program.Id < s.run.definition.Floor {
		return at
	} else if len(s.present) > 0 {
		return g.now
	} else if tick, needed := s.ledger.Line().NextTick(s.program.rules); needed {
		at = tick * int64(ring.Tick)
	}
	for _, t := range s.tables {
		if alarm, set := t.NextAlarm(); set && !s.program.rules.Event && !g.noInput {
			at = min(at, alarm)
		}
	}
	return at
}

// setAlarm has the run's loop wake for the first shard that needs it to.
func (r *run) setAlarm(alarm *time.Timer, now time.Time) {
	if !r.current.Shape.Timed {
		return
	}
	g, first := r.gate(now), int64(never)
	for s := range r.here {
		first = min(first, s.nextRound(&g))
	}
	alarm.Reset(time.Until(time.Unix(0, first)))
}

// backlog returns how many messages and timers a round of the shard might find due, and how many of those could make an actor.
func (s *state) backlog() (work, messages int) {
	for of := 0; s.program.Shape.Timed && of < len(s.tables); of++ {
		work, messages = work+s.tables[of].Alarms(), messages+s.ledger.Line().Rings[of].Count()
	}
	return work + messages, messages
}

// checkTimes is the part of check that is about times and positions.
func (s *state) checkTimes(b *schema.Batch) error {
	op, described := b.Operation(), b.Times != nil || b.Positions != nil
	switch {
	case described && (op != layout.OpTell || len(b.Origins) != 1 && len(b.Origins) != int(b.Count)), op == layout.OpWatermark && b.Watermark == nil:
		return errMisfit
	case (b.Times != nil || b.Watermark != nil) && !s.program.rules.Event:
		return errMisfit
	}
	return nil
}
