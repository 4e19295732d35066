package status

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"
)

// A History has a line for each node only if there are at most maxLines.
const maxLines = 8

// A History is the work of a whole cluster over a Span, the nodes that have gone included.
type History struct {
	// Each line has a point for every StepSeconds up to End.
	End         time.Time `json:"end"`
	StepSeconds int64     `json:"step_seconds"`
	// Memory is that of the largest process. It has a gap wherever no node is known to have run.
	Memory Line     `json:"memory"`
	Series []Series `json:"series"`
	// Nodes has their messages to grains and their memory, by name.
	Nodes []Series `json:"nodes"`
}

// A Series has some lines of one subject. Their units are those of a Pace.
type Series struct {
	Subject
	Rate    Line `json:"rate,omitempty"`
	Failing Line `json:"failing,omitempty"`
	P50     Line `json:"p50,omitempty"`
	P99     Line `json:"p99,omitempty"`
	Lag     Line `json:"lag,omitempty"`
	Memory  Line `json:"memory,omitempty"`
}

// A Line is some points, oldest first. A gap is NaN, and in JSON null.
type Line []float64

// MarshalJSON keeps three digits of each point, which is more than a chart shows.
func (l Line) MarshalJSON() ([]byte, error) {
	text := []byte{'['}
	for i, value := range l {
		if i > 0 {
			text = append(text, ',')
		}
		if math.IsNaN(value) {
			text = append(text, "null"...)
		} else {
			text = strconv.AppendFloat(text, value, 'g', 3, 64)
		}
	}
	return append(text, ']'), nil
}

// A total adds up the samples of one span as they come, so that it takes little more room for
// a thousand nodes than for one.
type total struct {
	Span
	// ends has that of the last sample of each instance.
	ends map[string]int64
	// seconds has the work of a mean second, by the end of its step.
	seconds map[int64]*sample
	nodes   map[string]map[int64]nodePoint // by name; nil once there are too many
}

type nodePoint struct{ rate, memory float64 }

func newTotal(s Span) *total {
	return &total{Span: s, ends: map[string]int64{}, seconds: map[int64]*sample{}, nodes: map[string]map[int64]nodePoint{}}
}

// add takes each sample of an instance once, though several nodes may have a copy.
func (t *total) add(instance, name string, samples []sample) {
	for _, s := range later(samples, t.ends[instance]) {
		if t.ends[instance] = s.End; t.seconds[s.End] == nil {
			t.seconds[s.End] = new(sample)
		}
		weight := 1 / s.Seconds
		if s.Seconds < float64(t.step)/2 { // it started or stopped meanwhile, and another run may have the rest of the step
			weight = 1 / float64(t.step)
		}
		t.seconds[s.End].add(s, weight, 2*maxKept)
		if t.nodes[name] == nil && len(t.nodes) == maxLines {
			t.nodes = nil
		}
		if t.nodes == nil {
			continue
		} else if t.nodes[name] == nil {
			t.nodes[name] = make(map[int64]nodePoint)
		}
		p := t.nodes[name][s.End]
		if i := slices.IndexFunc(s.Work, func(w work) bool { return w.Sort == Grains }); i >= 0 {
			p.rate += weight * s.Work[i].Count
		}
		t.nodes[name][s.End] = nodePoint{p.rate, max(p.memory, float64(s.Memory))}
	}
}

// history ends at the last step that all nodes have had a moment to finish.
func (t *total) history(now time.Time) *History {
	last := now.Add(-time.Second).Unix() / t.step * t.step
	first := last - (t.points-1)*t.step
	maps.DeleteFunc(t.seconds, func(end int64, _ *sample) bool { return end < first })
	maps.DeleteFunc(t.ends, func(_ string, end int64) bool { return end < first })
	for first < last && t.seconds[first] == nil {
		first += t.step
	}
	gaps := slices.Repeat(Line{math.NaN()}, int((last-first)/t.step)+1)
	h, zeros := &History{End: time.Unix(last, 0).UTC(), StepSeconds: t.step, Memory: slices.Clone(gaps), Series: []Series{}, Nodes: []Series{}}, slices.Clone(gaps)
	end := func(i int) int64 { return first + int64(i)*t.step }
	for i := range gaps {
		if s := t.seconds[end(i)]; s != nil {
			h.Memory[i], zeros[i] = float64(s.Memory), 0
		}
	}
	// A line is made at its first value, from a blank one.
	set := func(line *Line, blank Line, i int, value float64) {
		if value > 0 && *line == nil {
			*line = slices.Clone(blank)
		}
		if value > 0 {
			(*line)[i] = value
		}
	}
	series := make(map[Subject]Series)
	for i := range gaps {
		for _, w := range cmp.Or(t.seconds[end(i)], new(sample)).Work {
			s := series[w.Subject]
			set(&s.Rate, zeros, i, w.Count)
			set(&s.Failing, zeros, i, w.Failures)
			set(&s.Lag, zeros, i, w.Lag)
			set(&s.P50, gaps, i, w.quantile(0.5))
			set(&s.P99, gaps, i, w.quantile(0.99))
			s.Subject = w.Subject
			series[w.Subject] = s
		}
	}
	h.Series = slices.AppendSeq(h.Series, maps.Values(series))
	slices.SortFunc(h.Series, func(a, b Series) int { return cmp.Or(cmp.Compare(a.Sort, b.Sort), cmp.Compare(a.Name, b.Name)) })
	for _, name := range slices.Sorted(maps.Keys(t.nodes)) {
		points, s := t.nodes[name], Series{Subject: Subject{"node", name}, Rate: slices.Clone(gaps), Memory: slices.Clone(gaps)}
		if maps.DeleteFunc(points, func(at int64, _ nodePoint) bool { return at < first }); len(points) == 0 {
			delete(t.nodes, name)
			continue
		}
		for i := range gaps {
			if p, ran := points[end(i)]; ran {
				s.Rate[i], s.Memory[i] = p.rate, p.memory
			}
		}
		h.Nodes = append(h.Nodes, s)
	}
	return h
}
