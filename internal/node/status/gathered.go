package status

import (
	"maps"
	"math"
	"sync"
	"time"
)

// gathered is what a node remembers of the others from one look to the next, so that they
// send only what is new. It is dropped once nobody looks.
type gathered struct {
	mu   sync.Mutex
	used time.Time
	// These are by instance. The records have no samples, which are in the totals.
	cursors map[string]uint64
	records map[string]record
	totals  [len(Spans)]*total
}

// noSpan is for a look that wants no history.
const noSpan = -1

// begin starts a look at some instances, and forgets all others.
func (g *gathered) begin(instances map[string]bool, span int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.used = time.Now(); g.records == nil {
		g.cursors, g.records = make(map[string]uint64), make(map[string]record)
	}
	maps.DeleteFunc(g.cursors, func(instance string, _ uint64) bool { return !instances[instance] })
	maps.DeleteFunc(g.records, func(instance string, _ record) bool { return !instances[instance] })
	if span != noSpan && g.totals[span] == nil {
		g.totals[span] = newTotal(Spans[span])
	}
}

// recall returns what to ask of an instance: its own record, and any that it has of those that are silent.
func (g *gathered) recall(instance string, silent []string, span int, now time.Time, all bool) recall {
	g.mu.Lock()
	defer g.mu.Unlock()
	want := recall{Events: g.cursors[instance], All: all, Records: make(map[string]cursor)}
	for _, of := range append([]string{instance}, silent...) {
		have := cursor{Heard: g.records[of].Last.Time}
		for i := range have.Ends {
			if have.Ends[i] = math.MaxInt64; i == span && g.totals[i] != nil {
				have.Ends[i] = max(g.totals[i].ends[of], now.Unix()-(Spans[i].points+2)*Spans[i].step)
			}
		}
		want.Records[of] = have
	}
	return want
}

// take takes the answer to that.
func (g *gathered) take(instance string, p past, span int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.records == nil { // the look has taken very long
		return
	}
	g.cursors[instance] = p.Next
	for _, r := range p.Records {
		if span != noSpan && g.totals[span] != nil {
			g.totals[span].add(r.Instance, r.Name, r.Samples[span])
		}
		if clear(r.Samples[:]); r.Last.Time.After(g.records[r.Instance].Last.Time) {
			g.records[r.Instance] = r
		}
	}
}

// end returns what is known after a look.
func (g *gathered) end(now time.Time, span int) (records map[string]record, h *History) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if span != noSpan && g.totals[span] != nil {
		h = g.totals[span].history(now)
	}
	return maps.Clone(g.records), h
}

func (g *gathered) tidy() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Since(g.used) > idleFor {
		g.cursors, g.records, g.totals = nil, nil, [len(Spans)]*total{}
	}
}
