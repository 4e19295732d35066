package status

import (
	"encoding/json"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/granary/granary/internal/base/meter"
)

// steady returns the record of a node whose kernels each run 5 times a second, in a millisecond, from one time to another.
func steady(instance string, from, to int64, kernels int) record {
	r := record{Instance: instance, Name: instance, Last: Glance{Time: time.Unix(to, 0)}}
	var reading meter.Reading
	reading.Count, reading.Buckets[9] = 10, 10
	for end := from; end <= to; end += 2 {
		s := sample{End: end, Seconds: 2, Memory: 100}
		for k := range kernels {
			s.Work = append(s.Work, between(Subject{Kernel, fmt.Sprint("k", k)}, meter.Reading{}, reading))
		}
		r.Samples[0] = append(r.Samples[0], s.kept())
	}
	return r
}

func TestHistoryCountsEachNodeOnceAndKeepsTheDead(t *testing.T) {
	total := newTotal(Spans[0])
	for _, r := range []record{steady("live", 1002, 1008, 1), steady("dead", 1000, 1002, 1), steady("dead", 1000, 1004, 1)} { // from two keepers
		total.add(r.Instance, r.Name, r.Samples[0])
	}
	h := total.history(time.Unix(1011, 0))
	got, err := json.Marshal([]Line{h.Series[0].Rate, h.Series[0].P50, h.Nodes[0].Memory})
	if want := `[[5,10,10,5,5,null],[0.00075,0.00075,0.00075,0.00075,0.00075,null],[100,100,100,null,null,null]]`; err != nil || string(got) != want {
		t.Errorf("got %s (%v), want %s", got, err, want)
	}
	if h = total.history(time.Unix(2000, 0)); len(h.Series)+len(h.Nodes)+len(total.seconds)+len(total.ends) > 0 {
		t.Errorf("what is too old to show is kept: %+v", h)
	}
}

func TestHistoryIsBoundedAndLosesNoWork(t *testing.T) {
	const kernels, nodes = 2 * maxKept, 3 * maxWards
	total, kept, whole := newTotal(Spans[0]), wards{}, steady("", 2, 400, kernels)
	for n := range nodes {
		whole.Instance, whole.Last.Time = fmt.Sprint(n), time.Unix(int64(n+1), 0)
		kept.take(whole)
		total.add(whole.Instance, whole.Instance, whole.Samples[0][195:])
	}
	entries := 0
	for _, r := range kept {
		for _, s := range r.Samples[0] {
			entries += len(s.Work)
		}
	}
	if last := kept[fmt.Sprint(nodes-1)]; len(kept) > maxWards || entries > maxWardWork || int64(len(last.Samples[0])) != Spans[0].points {
		t.Errorf("%d wards have %d entries, and the latest %d samples", len(kept), entries, len(last.Samples[0]))
	}
	h, rate := total.history(time.Unix(401, 0)), 0.0
	for _, s := range h.Series {
		rate += s.Rate[len(s.Rate)-1]
	}
	if len(h.Series) != maxKept+1 || len(h.Nodes) != 0 || math.Abs(rate-5*kernels*nodes) > 1e-6 {
		t.Errorf("%d series and %d nodes' lines, with a rate of %v", len(h.Series), len(h.Nodes), rate)
	}
}

func TestPacesAddNodesBucketsAndNotTheirPercentiles(t *testing.T) {
	of := Subject{ShardedRing, "r"}
	fast := sample{Seconds: 6, Work: []work{{Subject: of, Count: 5940, First: 3, Times: []float64{5940}}}}
	slow := sample{Seconds: 2, Work: []work{{Subject: of, Count: 40, Failures: 2, First: 18, Times: []float64{40}}}}
	if got := paces(fast, slow, sample{})[0]; math.Round(got.Rate) != 1010 || got.Failing != 1 || got.P50 > 10e-6 || got.P99 < 0.5 || got.P99 > 1 {
		t.Errorf("got %+v", got)
	}
}

func TestOneRingsFaultsHideNoOthers(t *testing.T) {
	faults := []Fault{{RingID: "quiet", Time: time.Unix(1, 0)}}
	for i := range 2 * maxFaults {
		faults = append(faults, Fault{RingID: "loud", Time: time.Unix(int64(2+i), 0)})
	}
	if got := newest(faults); len(got) != maxFaults || got[0].Time.Unix() != 2*maxFaults+1 || got[maxFaults-1].RingID != "quiet" {
		t.Errorf("got %+v", got)
	}
}
