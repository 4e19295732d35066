// Package meter counts and times work on hot paths. Counting costs one atomic
// addition, and only a sample of frequent work is timed. It knows nothing of
// Prometheus: readers take the numbers when they want them.
package meter

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"
)

// Bounds are the upper ends of the buckets. One more bucket takes the rest.
var Bounds = [...]time.Duration{
	time.Microsecond, 2500, 5 * time.Microsecond, 10 * time.Microsecond, 25 * time.Microsecond, 50 * time.Microsecond,
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 10 * time.Second, time.Minute,
}

const (
	// At most maxSkip events are passed over for each that is timed, on average.
	maxSkip = 255
	// Samples that come closer than crowded are thinned, and those further apart
	// than sparse are thickened.
	crowded, sparse = 250 * time.Microsecond, 4 * time.Millisecond
)

// A Meter measures one sort of event. Its zero value is ready for any goroutine.
type Meter struct {
	// skip is one less than a power of two. Every event reads it, so it is kept
	// off the cache lines that events write.
	skip atomic.Uint32
	_    [60]byte

	count, failures atomic.Uint64
	sampled         atomic.Int64 // when the last sample ended, from epoch
	micros          atomic.Uint64
	nanos           atomic.Uint64 // the parts under a microsecond; apart, since nanoseconds alone could overflow in weeks
	buckets         [len(Bounds) + 1]atomic.Uint64
}

var epoch = time.Now()

// Count records an event.
func (m *Meter) Count(failed bool) {
	m.count.Add(1)
	if failed {
		m.failures.Add(1)
	}
}

// A Sample is the timing of one event, which stands for those that were not timed.
type Sample struct {
	start  time.Duration
	weight uint64
}

// Taken reports whether the event is being timed.
func (s Sample) Taken() bool { return s.weight != 0 }

// Begin decides whether to time an event. The choice is random, so that no
// pattern in the work can hide from it.
func (m *Meter) Begin() Sample {
	skip := m.skip.Load()
	if skip != 0 && rand.Uint32()&skip != 0 {
		return Sample{}
	}
	return Sample{time.Since(epoch), uint64(skip) + 1}
}

// End records a sample that was taken, and returns the event's time.
func (m *Meter) End(s Sample) time.Duration {
	now := time.Since(epoch)
	m.observe(now-s.start, s.weight)
	switch gap, skip := now-time.Duration(m.sampled.Swap(int64(now))), m.skip.Load(); {
	case gap < crowded && skip < maxSkip:
		m.skip.Store(2*skip + 1)
	case gap > sparse && skip > 0:
		m.skip.Store(skip / 2)
	}
	return now - s.start
}

// Record counts and times an event that is too rare to need sampling.
func (m *Meter) Record(took time.Duration, failed bool) {
	m.Count(failed)
	m.observe(took, 1)
}

func (m *Meter) observe(took time.Duration, weight uint64) {
	bucket, _ := slices.BinarySearch(Bounds[:], took)
	m.buckets[bucket].Add(weight)
	m.micros.Add(uint64(took/time.Microsecond) * weight)
	m.nanos.Add(uint64(took%time.Microsecond) * weight)
}

// A Reading is a meter's totals. Count and Failures are exact; the rest is
// estimated from the samples.
type Reading struct {
	Count, Failures uint64
	Seconds         float64
	Buckets         [len(Bounds) + 1]uint64 // not cumulative
}

// Add takes in another meter's totals.
func (r *Reading) Add(more Reading) {
	r.Count, r.Failures, r.Seconds = r.Count+more.Count, r.Failures+more.Failures, r.Seconds+more.Seconds
	for i, n := range more.Buckets {
		r.Buckets[i] += n
	}
}

// Read returns the totals. It also has every event timed again, until they prove
// frequent: or the rare events after a burst would go unseen.
func (m *Meter) Read() Reading {
	m.skip.Store(0)
	r := Reading{Failures: m.failures.Load(), Seconds: float64(m.micros.Load())/1e6 + float64(m.nanos.Load())/1e9}
	for i := range r.Buckets {
		r.Buckets[i] = m.buckets[i].Load()
	}
	r.Count = m.count.Load() // after the failures, so never below them
	return r
}

// Counts returns the exact part of a Reading.
func (m *Meter) Counts() (events, failures uint64) {
	failures = m.failures.Load()
	return m.count.Load(), failures
}
