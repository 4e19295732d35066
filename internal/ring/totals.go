package ring

import (
	"sync"

	"github.com/granary/granary/internal/base/meter"
)

// A Totals sums a device's rings by the names of their handlers, over all its
// generations. What a ring has counted stays in the sums when it closes, so they
// never fall. The zero value is ready.
type Totals struct {
	mu     sync.Mutex
	open   map[Counted]struct{}
	closed meter.Table[Stats]
}

// A Counted is some rings that were opened together.
type Counted interface {
	Handlers() []string
	Stats(ring int) Stats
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
		l.closed.Row(handler).addCounts(e.Stats(i))
	}
}

func (s *Stats) addCounts(more Stats) {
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
}

// Sums returns a Sum for each name that a ring has had, within the bounds of a meter.Table.
func (l *Totals) Sums() map[string]Sum {
	l.mu.Lock()
	defer l.mu.Unlock()
	sums := make(map[string]Sum)
	for name, counts := range l.closed.All() {
		sums[name] = Sum{Stats: *counts}
	}
	for e := range l.open {
		for i, handler := range e.Handlers() {
			name, s := l.closed.Label(handler), e.Stats(i)
			sum := sums[name]
			sum.addCounts(s)
			sum.Open, sum.Keys, sum.Load = sum.Open+1, sum.Keys+s.Keys, max(sum.Load, s.Load)
			if i == 0 { // rings that were opened together share these
				sum.Queued, sum.Bytes = sum.Queued+s.Queued, sum.Bytes+s.Bytes
			}
			sums[name] = sum
		}
	}
	return sums
}
