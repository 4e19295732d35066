package meter

import (
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"time"
)

func TestSamplesStandForAllEvents(t *testing.T) {
	const goroutines, each = 4, 500_000
	var m Meter
	var all sync.WaitGroup
	for range goroutines {
		all.Go(func() {
			for i := range each {
				s := m.Begin()
				if m.Count(i%10 == 0); s.Taken() {
					s.start -= time.Duration(i%2) * time.Hour // a pattern that a fixed stride would miss
					m.End(s)
				}
			}
		})
	}
	all.Wait()
	r := m.Read()
	const half = goroutines * each / 2
	// Some 4,000 samples at the least, so a tenth is over six standard deviations.
	if slow := float64(r.Buckets[len(Bounds)]); r.Count != 2*half || r.Failures != half/5 || math.Abs(slow/half-1) > 0.1 || math.Abs(r.Seconds/3600/half-1) > 0.1 {
		t.Errorf("%+v", r)
	}
	if !m.Begin().Taken() {
		t.Error("the first event after a reading is not timed")
	}
}

func TestABoundBelongsToItsBucket(t *testing.T) {
	var m Meter
	m.Record(Bounds[1], false)
	m.Record(Bounds[1]+1, false)
	if r := m.Read(); r.Buckets[1] != 1 || r.Buckets[2] != 1 || math.Abs(r.Seconds-5001e-9) > 1e-15 {
		t.Errorf("%+v", r)
	}
}

func TestPace(t *testing.T) {
	const change = 600 // the second at which things change
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		before, after time.Duration
		items         int
		until         int
		slow          bool
	}{
		"steady":                 {ms, ms, 1000, 700, false},
		"faster":                 {ms, ms / 4, 1000, 700, false},
		"three times slower":     {ms, 3 * ms, 1000, 700, true},
		"one bad spell":          {ms, 3 * ms, 1000, 612, false},
		"a larger input":         {ms, 8 * ms, 8000, 700, false},
		"too short to matter":    {time.Microsecond, 9 * time.Microsecond, 1000, 700, false},
		"slow for long is usual": {ms, 3 * ms, 1000, 2000, false},
	} {
		var p Pace
		random, slow := rand.New(rand.NewPCG(1, 2)), false
		for second := range c.until {
			items, took := 1000, c.before
			if second >= change {
				items, took = c.items, c.after
			}
			if random.IntN(20) == 0 {
				took *= 50
			}
			if v, judged := p.Note(time.Unix(int64(second), 0), items, 4*items, took); judged {
				if slow = v.Slow(); slow && second < change {
					t.Errorf("%s: outliers made it slow: %+v", name, v)
				}
			}
		}
		if slow != c.slow {
			t.Errorf("%s: slow is %v", name, slow)
		}
	}
}

func TestPaceKeepsFewHistories(t *testing.T) {
	var p Pace
	for i := range 60 {
		p.Note(time.Unix(int64(i), 0), 1<<i, 0, 1)
	}
	if len(p.histories) != maxSizes {
		t.Errorf("%d histories", len(p.histories))
	}
}
