package ram

import (
	"math"
	"testing"
)

func TestAQueueLosesOnlyWhatIsClaimedNow(t *testing.T) {
	const limit, half = 1 << 40, 1 << 39
	defer lastLook.Store(nil)
	for own, whileClaimed := range map[int64]float64{math.MaxInt64: (budgetShare - 0.5) / 2, limit / 4: 0.125} {
		lastLook.Store(&look{limit: limit, own: own})
		before := Bound(0, limit)
		for range 3 {
			if err := Claim(half); err != nil {
				t.Fatal(err)
			}
			if got := float64(Bound(0, limit)) / limit; math.Abs(got-whileClaimed) > 0.001 || Claim(half) == nil {
				t.Fatalf("with half claimed, a queue may have %.3f and not %.3f, or the other half was granted", got, whileClaimed)
			}
			if Unclaim(half); Bound(0, limit) != before {
				t.Errorf("after a claim has ended, a queue may have %d bytes and not %d", Bound(0, limit), before)
			}
		}
	}
}

func TestTheCollectorsLeastBudgetIsNoRoomForAQueue(t *testing.T) {
	const limit = 1000 << 20
	defer lastLook.Store(nil)
	lastLook.Store(&look{usage{outside: budgetShare * limit}, limit, math.MaxInt64})
	if got := Bound(0, limit); got != Sure() {
		t.Errorf("a queue may have %d bytes, not %d", got, Sure())
	}
}
