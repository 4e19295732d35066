package host

import (
	"cmp"
	"slices"
	"time"

	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/sharded/schema"
)

// counters are by ring.
func (s *state) counters() (all []*schema.Counters) {
	for i, t := range s.tables {
		run := &s.run.counts[i]
		kept, unheard := s.ledger.Publications(uint32(i))
		watermark, waiting, late := s.progress(i)
		all = append(all, &schema.Counters{
			Watermark: watermark, Waiting: waiting, Late: late,
			Messages: run.messages.Load(), Faults: run.faults.Load(), Replayed: run.replayed.Load(), Bytes: s.run.machine.Bytes(),
			Keys: int64(t.Len()), Load: t.Load(), Kept: int64(kept), Unheard: int64(unheard), FaultsDropped: int64(s.ledger.FaultsDropped()),
		})
	}
	return all
}

// progress returns a ring's counters of event time.
func (s *state) progress(of int) (watermark, waiting, late int64) {
	if !s.program.rules.Event {
		return 0, 0, 0
	}
	p := &s.ledger.Line().Rings[of]
	return p.Watermark, int64(p.Count()), p.Late
}

// A report is a run's counters at some moment, for those who must not wait for a round.
type report struct {
	handlers []string
	shards   int
	// staged is set if its generation does not count yet. waiting says why it takes no messages, unless it is paused.
	staged  bool
	waiting string
	rings   []ring.Stats
	// eventTime is set if the rings keep that.
	eventTime bool
	consumers []Consumer
}

// maxConsumers bounds those that a report has, which are the furthest behind.
const maxConsumers = 64

type consumerName struct {
	ring         uint32
	output, name string
}

// A Consumer is a reader of an output. Package status documents it.
type Consumer struct {
	Handler string `json:"handler"`
	Output  string `json:"output"`
	Name    string `json:"name"`
	Behind  int64  `json:"behind"`
}

// survey makes a new report.
func (r *run) survey() {
	next := &report{rings: make([]ring.Stats, len(r.current.Members)), eventTime: r.current.rules.Event}
	for i, m := range r.current.Members {
		next.handlers = append(next.handlers, m.Form.Handler)
		next.rings[i] = ring.Stats{Messages: r.counts[i].messages.Load(), Faults: r.counts[i].faults.Load(), Bytes: r.machine.Bytes()}
	}
	if hold := r.definition.Hold; hold.GetStop() != schema.Hold_NOTHING {
		next.staged, next.waiting = hold.Generation != 0 && hold.Generation == r.definition.Generation, frozenReason
	}
	behind := map[consumerName]int64{}
	for s := range r.here {
		next.shards, next.waiting = next.shards+1, cmp.Or(next.waiting, s.full)
		for i, t := range s.tables {
			sum := &next.rings[i]
			watermark, waiting, late := s.progress(i)
			if sum.Waiting, sum.Late = sum.Waiting+waiting, sum.Late+late; next.shards == 1 || time.Duration(watermark) < sum.Watermark {
				sum.Watermark = time.Duration(watermark)
			}
			_, unheard := s.ledger.Publications(uint32(i))
			sum.Keys, sum.Load, sum.Unheard, sum.Queued = sum.Keys+int64(t.Len()), max(sum.Load, t.Load()), sum.Unheard+int64(unheard), sum.Queued+int64(s.ledger.Queued)
		}
		next.rings[0].FaultsDropped += int64(s.ledger.FaultsDropped())
		for c := range s.ledger.Consumers {
			name := consumerName{c.Ring, c.Output, c.Name}
			behind[name] += int64(c.Behind)
		}
	}
	for name, n := range behind {
		next.consumers = append(next.consumers, Consumer{next.handlers[name.ring], name.output, name.name, n})
	}
	slices.SortFunc(next.consumers, func(a, b Consumer) int {
		return cmp.Or(cmp.Compare(b.Behind, a.Behind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Output, b.Output))
	})
	next.consumers = next.consumers[:min(len(next.consumers), maxConsumers)]
	r.report.Store(next)
}

// latest returns a report of now or, while a round runs, a recent one.
func (r *run) latest() *report {
	if r.mu.TryLock() {
		defer r.mu.Unlock()
		r.survey()
	}
	return r.report.Load()
}

// Handlers implements ring.Counted.
func (r *run) Handlers() []string { return r.latest().handlers }

// Sharded tells a run from a local ring, as a ring.Counted.
func (*run) Sharded() {}

// Stats implements ring.Counted.
func (r *run) Stats(of int) ring.Stats { return r.report.Load().rings[of] }

// A Share is the part of a ring that is on one device. Package status documents it.
type Share struct {
	Name, Device                          string
	Shards                                int
	Keys, Queued, Messages, Faults, Bytes int64
	CheckpointAgeSeconds                  float64
	Waiting                               string
	EventTime                             bool
	Watermark                             time.Time
	WaitingMessages, Late, LateHere       int64
	Consumers                             []Consumer
}

// Shares describes what this node is serving, without a call or the store.
func (h *Host) Shares() (all []Share) {
	runs := map[*run]bool{}
	h.mu.Lock()
	for _, s := range h.shards {
		if s.group.Lock(); s.state != nil {
			runs[s.state.run] = true
		}
		s.group.Unlock()
	}
	h.mu.Unlock()
	for r := range runs {
		found := r.latest()
		if found.staged {
			continue
		}
		share := Share{
			Name: schema.NameIn(r.group.id.kind), Device: r.group.id.device, Shards: found.shards, Queued: found.rings[0].Queued,
			Bytes: found.rings[0].Bytes, CheckpointAgeSeconds: r.log.Lag().Seconds(), Waiting: found.waiting, EventTime: found.eventTime,
			Consumers: append([]Consumer{}, found.consumers...),
		}
		least := found.rings[0].Watermark
		for i, s := range found.rings {
			share.WaitingMessages, share.Late, share.LateHere = share.WaitingMessages+s.Waiting, share.Late+s.Late, share.LateHere+r.counts[i].late.Load()
			least = min(least, s.Watermark)
			share.Keys, share.Messages, share.Faults = share.Keys+s.Keys, share.Messages+s.Messages, share.Faults+s.Faults
		}
		if found.eventTime && found.shards > 0 {
			share.Watermark = ring.Started(least)
		}
		all = append(all, share)
	}
	return all
}
