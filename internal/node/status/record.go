package status

import (
	"maps"
	"slices"
	"time"

	"github.com/granary/granary/internal/cluster/events"
)

// A Span is one of the lengths of history that are kept.
type Span struct {
	Name string
	// It has so many points, a step apart. Each step is a multiple of the first span's.
	step, points int64
}

// Spans are from the shortest.
var Spans = [...]Span{{"5m", 2, 150}, {"1h", 20, 180}, {"12h", 240, 180}}

// A node keeps the records of maxWards others, if those have no more than maxWardWork entries
// in their samples, which is about 10 MB.
const maxWards, maxWardWork = 16, 64 << 10

// A record is the recent past of one run of a node. Its slices are replaced, and never changed.
type record struct {
	Instance string `json:"instance"`
	Name     string `json:"name"`
	// These are left out for one who has them.
	Last   Glance  `json:"last,omitzero"`
	Faults []Fault `json:"faults,omitempty"`
	// Samples are by span, oldest first.
	Samples [len(Spans)][]sample `json:"samples"`
}

// A Glance is how a node was when it was last heard from.
type Glance struct {
	// Time is on the store's clock.
	Time        time.Time `json:"time"`
	State       State     `json:"state"`
	Reason      string    `json:"reason,omitempty"`
	MemoryBytes int64     `json:"memory_bytes"`
	Warnings    []Warning `json:"warnings,omitempty"`
}

// A cursor says how much of a record somebody has.
type cursor struct {
	Heard time.Time `json:"heard,omitzero"`
	// Ends are those of the last samples.
	Ends [len(Spans)]int64 `json:"ends"`
}

// after returns what is new since a cursor.
func (r record) after(c cursor) record {
	if !r.Last.Time.After(c.Heard) {
		r.Last, r.Faults = Glance{}, nil
	}
	for i, all := range r.Samples {
		r.Samples[i] = later(all, c.Ends[i])
	}
	return r
}

func later(samples []sample, end int64) []sample {
	if i := slices.IndexFunc(samples, func(s sample) bool { return s.End > end }); i >= 0 {
		return samples[i:]
	}
	return nil
}

func (r *record) cursor() cursor {
	c := cursor{Heard: r.Last.Time}
	for i, all := range r.Samples {
		if len(all) > 0 {
			c.Ends[i] = all[len(all)-1].End
		}
	}
	return c
}

// extend takes what is new in another copy of the record.
func (r *record) extend(more record) {
	r.Instance, r.Name, more = more.Instance, more.Name, more.after(r.cursor())
	if !more.Last.Time.IsZero() {
		r.Last, r.Faults = more.Last, more.Faults
	}
	for i, added := range more.Samples {
		if len(added) > 0 {
			all := slices.Concat(r.Samples[i], added)
			r.Samples[i] = later(all, added[len(added)-1].End-Spans[i].step*Spans[i].points)
		}
	}
}

// wards are the records that a node keeps for others, by instance.
type wards map[string]record

func (w wards) take(more record) {
	r := w[more.Instance]
	r.extend(more)
	w[more.Instance] = r
	held := 0
	for i, r := range slices.SortedFunc(maps.Values(w), func(a, b record) int { return b.Last.Time.Compare(a.Last.Time) }) {
		for _, samples := range r.Samples {
			for _, s := range samples {
				held += len(s.Work)
			}
		}
		if i >= maxWards || held > maxWardWork {
			delete(w, r.Instance)
		}
	}
}

// A recall asks a node for its past.
type recall struct {
	// Events is a cursor of the node's log. Unless All is set, it gives only those that it or its
	// wards made, since every node has much the same of the rest.
	Events uint64 `json:"events"`
	All    bool   `json:"all,omitempty"`
	// Records has the instances whose records are wanted.
	Records map[string]cursor `json:"records,omitempty"`
}

// A past answers a recall, or is given to a keeper.
type past struct {
	Events []events.Event `json:"events,omitempty"`
	// Next is the cursor that follows those.
	Next    uint64   `json:"next"`
	Records []record `json:"records,omitempty"`
	// Recent is the node's own work in the last few seconds.
	Recent sample `json:"recent,omitzero"`
}

func (r *Reporter) recall(want recall) (p past) {
	p.Events, p.Next = r.Mesh.Events.Since(want.Events)
	r.mu.Lock()
	defer r.mu.Unlock()
	p.Events = slices.DeleteFunc(p.Events, func(e events.Event) bool {
		_, ward := r.wards[e.Maker]
		return !want.All && !ward && e.Maker != r.own.Instance
	})
	for instance, have := range want.Records {
		if instance == r.own.Instance {
			p.Records, p.Recent = append(p.Records, r.own.after(have)), r.recent
		} else if ward, kept := r.wards[instance]; kept {
			p.Records = append(p.Records, ward.after(have))
		}
	}
	return p
}

// keep takes another node's past.
func (r *Reporter) keep(p past) {
	r.Mesh.Events.Merge(p.Events...)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, record := range p.Records {
		if record.Instance != r.own.Instance {
			r.wards.take(record)
		}
	}
}
