package status

import (
	"cmp"
	"slices"

	"github.com/granary/granary/internal/base/meter"
)

// The sorts of work.
const (
	// Grains is all messages to users' kinds, and has no name.
	Grains = "grains"
	// ShardedRing is named by its ring, and LocalRing by its handler.
	ShardedRing = "ring"
	LocalRing   = "local_ring"
	Kernel      = "kernel"
	// Launches are those of a device. They have no history, since their kernels do.
	Launches = "launches"
)

// A sample tells apart so many names of each sort: maxKept once it is history, and maxNames
// while it is being added up. The rest are meter.Other.
const maxKept, maxNames = 32, 256

// A Subject is something that does work.
type Subject struct {
	Sort string `json:"sort"`
	Name string `json:"name,omitempty"`
}

// A work is what a subject did in some time. All of it can be added, over time and over nodes.
type work struct {
	Subject
	Count    float64 `json:"n,omitempty"`
	Failures float64 `json:"failed,omitempty"`
	// Lag is that of a ring's sources, multiplied by the seconds for which it stood.
	Lag float64 `json:"lag,omitempty"`
	// Times are the buckets of meter.Bounds, from number First on.
	First int       `json:"first,omitempty"`
	Times []float64 `json:"times,omitempty"`
}

// between returns the work from one reading of a meter to a later one.
func between(of Subject, before, after meter.Reading) work {
	if after.Count < before.Count { // it is a new meter
		before = meter.Reading{}
	}
	w := work{Subject: of, Count: float64(after.Count - before.Count), Failures: float64(after.Failures - min(before.Failures, after.Failures))}
	for i, n := range after.Buckets {
		if n > before.Buckets[i] {
			w.add(work{First: i, Times: []float64{float64(n - before.Buckets[i])}}, 1)
		}
	}
	return w
}

// add leaves alone the Times that either had, which may be shared.
func (w *work) add(more work, weight float64) {
	w.Count, w.Failures, w.Lag = w.Count+weight*more.Count, w.Failures+weight*more.Failures, w.Lag+weight*more.Lag
	if len(more.Times) == 0 || more.First < 0 || more.First+len(more.Times) > len(meter.Bounds)+1 { // a later build may have more
		return
	} else if len(w.Times) == 0 {
		w.First = more.First
	}
	first := min(w.First, more.First)
	times := make([]float64, max(w.First+len(w.Times), more.First+len(more.Times))-first)
	copy(times[w.First-first:], w.Times)
	for i, n := range more.Times {
		times[more.First-first+i] += weight * n
	}
	w.First, w.Times = first, times
}

// quantile is in seconds, or 0 if nothing was timed. It interpolates within a bucket, as Prometheus does.
func (w *work) quantile(q float64) float64 {
	rank := 0.0
	for _, n := range w.Times {
		rank += q * n
	}
	bound := func(i int) float64 {
		if i < 0 {
			return 0
		}
		return meter.Bounds[min(i, len(meter.Bounds)-1)].Seconds()
	}
	for i, n := range w.Times {
		if low := bound(w.First + i - 1); n > 0 && rank <= n {
			return low + (bound(w.First+i)-low)*rank/n
		}
		rank -= n
	}
	return 0
}

// A sample is all the work of a stretch of time.
type sample struct {
	// End is in Unix seconds, on the store's clock.
	End     int64   `json:"end"`
	Seconds float64 `json:"seconds"`
	// Memory is the most that a process held.
	Memory int64  `json:"memory"`
	Work   []work `json:"work,omitempty"`
}

// add takes in another sample, whose work is multiplied by a weight.
func (s *sample) add(more sample, weight float64, limit int) {
	s.Seconds, s.Memory = s.Seconds+more.Seconds, max(s.Memory, more.Memory)
	for _, w := range more.Work {
		s.row(w.Subject, limit).add(w, weight)
	}
}

func (s *sample) row(of Subject, limit int) *work {
	alike := 0
	for i := range s.Work {
		if s.Work[i].Subject == of {
			return &s.Work[i]
		} else if s.Work[i].Sort == of.Sort {
			alike++
		}
	}
	if alike >= limit && of.Name != meter.Other {
		return s.row(Subject{of.Sort, meter.Other}, limit)
	}
	s.Work = append(s.Work, work{Subject: of})
	return &s.Work[len(s.Work)-1]
}

// kept returns the sample as history has it, with the names of only the busiest.
func (s sample) kept() sample {
	s.Work = slices.DeleteFunc(slices.Clone(s.Work), func(w work) bool { return w.Sort == Launches })
	slices.SortStableFunc(s.Work, func(a, b work) int { return cmp.Compare(b.Count, a.Count) })
	trimmed := sample{End: s.End}
	trimmed.add(s, 1, maxKept)
	return trimmed
}

// A Pace is how fast a subject has worked in the last few seconds.
type Pace struct {
	Subject
	// Rate and Failing are messages or launches a second.
	Rate    float64 `json:"rate"`
	Failing float64 `json:"failing"`
	// The median and the 99th percentile are in seconds, and 0 if nothing was timed.
	P50 float64 `json:"p50,omitempty"`
	P99 float64 `json:"p99,omitempty"`
}

// paces adds up some nodes' samples, which may be of different lengths.
func paces(samples ...sample) []Pace {
	var second sample
	for _, s := range samples {
		if s.Seconds > 0 {
			second.add(s, 1/s.Seconds, maxNames)
		}
	}
	all := make([]Pace, len(second.Work))
	for i, w := range second.Work {
		all[i] = Pace{w.Subject, w.Count, w.Failures, w.quantile(0.5), w.quantile(0.99)}
	}
	slices.SortFunc(all, func(a, b Pace) int { return cmp.Or(cmp.Compare(a.Sort, b.Sort), cmp.Compare(a.Name, b.Name)) })
	return all
}
