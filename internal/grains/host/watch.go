package host

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/granary/granary/internal/base/meter"
	"github.com/granary/granary/internal/base/spans"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/transport"
)

// A watch is kept on the few turns that are timed or traced.
type watch struct {
	sample meter.Sample
	queued time.Time // zero unless the turn is traced
	parent spans.Parent
	span   spans.Span
}

// watch is called as a turn enters its mailbox. A call from outside any trace
// starts one, unless it is Granary's own.
func (t *Turn) watch(r *transport.Request) {
	if t.method.meter == nil {
		return
	}
	sample := t.method.meter.Begin()
	traced := spans.On() && (r.Trace != "" || !t.grain.shard.kind.Builtin)
	if !traced && !sample.Taken() {
		return
	}
	if t.extra == nil {
		t.extra = new(extra)
	}
	if t.extra.watch = (&watch{sample: sample}); traced {
		t.extra.watch.queued, t.extra.watch.parent = time.Now(), r.Trace.Clone()
	}
}

func (t *Turn) watched() *watch {
	if t.extra == nil {
		return nil
	}
	return t.extra.watch
}

// begin starts the span, now that no lock of the shard's is held.
func (w *watch) begin(t *Turn) {
	if w.queued.IsZero() {
		return
	}
	s := t.grain.shard
	_, w.span = spans.StartAt(w.parent.Over(context.Background()), spans.Server, s.kind.Name+"/"+t.method.Name, w.queued)
	w.span.Text("kind", s.kind.Name).Text("method", t.method.Name).Text("node", s.Node.Name()).Text("device", s.Device).
		Number("queued_ns", int64(time.Since(w.queued)))
}

func (w *watch) end(t *Turn, failure *fault.Error) {
	if w.sample.Taken() {
		t.method.meter.End(w.sample)
	}
	w.span.End(failure.OrNil())
}

// A KindStats is the state of one kind on one node.
type KindStats struct {
	Kind                string
	Builtin             bool
	Shards, Activations int
	// Refusals counts the messages that were turned away for want of room.
	Refusals uint64
	Methods  map[string]meter.Reading
}

// KindStats returns that of each kind, in the order of their names.
func (h *Host) KindStats() (all []KindStats) {
	for _, name := range slices.Sorted(maps.Keys(h.tables)) {
		c := h.tables[name]
		kind := KindStats{Kind: name, Builtin: c.kind.Builtin, Shards: len(c.list()), Activations: int(c.active.Load()), Refusals: c.refusals.Load(), Methods: map[string]meter.Reading{}}
		for method, m := range c.kind.handlers {
			if m.meter != nil {
				kind.Methods[method] = m.meter.Read()
			}
		}
		all = append(all, kind)
	}
	return all
}

// Work sums the meters of users' kinds. Granary's own have calls that wait on purpose.
func (h *Host) Work() (sum meter.Reading) {
	for _, kind := range h.kinds {
		for _, m := range kind.handlers {
			if m.meter != nil && !kind.Builtin {
				sum.Add(m.meter.Read())
			}
		}
	}
	return sum
}

// Counts returns the number of active grains, of messages whose turn has come,
// and of those among them that failed.
func (h *Host) Counts() (active int, handled, failed uint64) {
	for _, kind := range h.kinds {
		for _, m := range kind.handlers {
			if m.meter != nil {
				events, failures := m.meter.Counts()
				handled, failed = handled+events, failed+failures
			}
		}
	}
	return int(h.active.Load()), handled, failed
}

// QueueLimit returns the bound on Queued.
func (h *Host) QueueLimit() int64 { return h.queueLimit }
