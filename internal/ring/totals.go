package ring

import (
	"sync"
	"time"

	"github.com/granary/granary/internal/base/meter"
	"github.com/granary/granary/internal/ring/layout"
)

// A Totals sums a device's rings by the names of their handlers, over all its
// generations. What a ring has counted stays in the sums when it closes, so they
// never fall. The zero value is ready.
type Totals struct {
	mu     sync.Mutex
	open   map[Counted]struct{}
	closed meter.Table[Sum]
}

// A Counted is some rings that were opened together. Those of a sharded ring also have a method Sharded.
type Counted interface {
	Handlers() []string
	Stats(ring int) Stats
}

// keepsEventTime reports whether rings are local and keep event time. A sharded ring's
// time is reported under its own name, and not its handler's.
func keepsEventTime(e Counted) bool {
	local, ok := e.(interface{ EventTime() bool })
	return ok && local.EventTime()
}

// Started returns a watermark of event time, or the zero time if it has not moved yet.
func Started(watermark time.Duration) time.Time {
	if int64(watermark) <= layout.Earliest {
		return time.Time{}
	}
	return time.Unix(0, int64(watermark)).UTC()
}

// CountIn has the site's rings counted in totals. It is called before any is opened.
func (s *Site) CountIn(l *Totals) { s.totals = l }

// enter takes a ring that has started.
func (l *Totals) enter(e Counted) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open == nil {
		l.open = make(map[Counted]struct{})
	}
	l.open[e] = struct{}{}
}

// leave takes a ring that has ended.
func (l *Totals) leave(e Counted) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.open, e)
	for i, handler := range e.Handlers() {
		row, s := l.closed.Row(handler), e.Stats(i)
		if row.addCounts(e, s); keepsEventTime(e) {
			row.Late += s.Late
		}
	}
}

func (s *Sum) addCounts(of Counted, more Stats) {
	if _, sharded := of.(interface{ Sharded() }); !sharded {
		s.LocalMessages, s.LocalFaults = s.LocalMessages+more.Messages, s.LocalFaults+more.Faults
	}
	s.Messages += more.Messages
	s.Faults += more.Faults
	s.Parks += more.Parks
	s.Unheard += more.Unheard
	s.FaultsDropped += more.FaultsDropped
}

// A Sum is the Stats of the rings of one name. Load is the greatest.
type Sum struct {
	Stats
	Open int
	// LocalMessages and LocalFaults leave out sharded rings.
	LocalMessages, LocalFaults int64
	// EventTime is set if one that is open is local and keeps that. Waiting and Late are
	// only of such rings, and Watermark is the least of theirs.
	EventTime bool
}

// Sums returns a Sum for each name that a ring has had, within the bounds of a meter.Table.
func (l *Totals) Sums() map[string]Sum {
	l.mu.Lock()
	defer l.mu.Unlock()
	sums := make(map[string]Sum)
	for name, counts := range l.closed.All() {
		sums[name] = *counts
	}
	for e := range l.open {
		for i, handler := range e.Handlers() {
			name, s := l.closed.Label(handler), e.Stats(i)
			sum := sums[name]
			sum.addCounts(e, s)
			sum.Open, sum.Keys, sum.Load = sum.Open+1, sum.Keys+s.Keys, max(sum.Load, s.Load)
			if i == 0 { // rings that were opened together share these
				sum.Queued, sum.Bytes = sum.Queued+s.Queued, sum.Bytes+s.Bytes
			}
			if keepsEventTime(e) {
				if !sum.EventTime || s.Watermark < sum.Watermark {
					sum.Watermark = s.Watermark
				}
				sum.EventTime, sum.Waiting, sum.Late = true, sum.Waiting+s.Waiting, sum.Late+s.Late
			}
			sums[name] = sum
		}
	}
	return sums
}
