package host

import (
	"fmt"
	"testing"
	"time"

	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/kernels"
)

func TestAFloodOfFaultsHidesNoOther(t *testing.T) {
	h, now := &Host{tallies: map[string]*tally{}}, time.Now()
	first := h.tallyOf("(ring) r ID")
	failures := []ring.Failure{{Err: &ring.Fault{Key: "rare", Line: 1, Err: kernels.ErrFault}}}
	for i := range 100 {
		failures = append(failures, ring.Failure{Err: &ring.Fault{Key: fmt.Sprint(i), Line: 2, Err: kernels.ErrFault}}, ring.Failure{Err: ring.NoActor("r", "absent")})
	}
	first.note(now, failures)
	h.tallyOf("(ring) r ID 7").note(now.Add(time.Second), failures[1:]) // its next generation
	var keys []string
	for _, f := range h.Tallies(now)[0].Faults {
		if keys = append(keys, f.Key); !f.Began.Equal(now) || f.RingID != "ID" {
			t.Errorf("got %+v", f)
		}
	}
	if got := fmt.Sprint(keys); got != "[99 98 97 96 rare]" {
		t.Errorf("the keys are %s", got)
	}
	if late := h.Tallies(now.Add(2 * FaultsFor))[0].Faults; len(late) > 0 {
		t.Errorf("%d keys are kept for good", len(late))
	}
}
