package accel

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestSlicesCoverEachItemOnceWithinTheLimits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	upTo := func(n int) [3]int { return [3]int{1 + random.IntN(n), 1 + random.IntN(n), 1 + random.IntN(n)} }
	for range 2000 {
		whole, limit := box{end: upTo(12), group: upTo(4)}, upTo(6)
		seen := make([]int, whole.items())
		for part := range whole.exact() {
			stride := 0
			for b := range part.slices(limit, func() int { stride = random.IntN(400); return stride }) {
				if n := b.groups(); !within(n, limit) || volume(n)*volume(b.group) != b.items() || b.items() > max(stride, volume(b.group)) {
					t.Fatalf("%v of %v breaks the limit %v or the stride %d", b, whole, limit, stride)
				}
				for i := range seen {
					at := [3]int{i % whole.end[0], i / whole.end[0] % whole.end[1], i / whole.end[0] / whole.end[1]}
					if within(b.first, at) && within([3]int{at[0] + 1, at[1] + 1, at[2] + 1}, b.end) {
						seen[i]++
					}
				}
			}
		}
		if slices.Min(seen) != 1 || slices.Max(seen) != 1 {
			t.Fatalf("%v within %v is covered as %v", whole, limit, seen)
		}
	}
}

func TestThePaceFollowsFullSlicesAlone(t *testing.T) {
	var p pace
	p.start(100, false)
	for _, step := range []struct {
		items int
		took  time.Duration
		want  int
	}{{1600, sliceTime / 2, 3200}, {1, time.Microsecond, 3200}, {3200, 0, 3200 * growth}, {8000, 4 * sliceTime, 2000}, {2000, time.Hour, 100}} {
		if got := p.next(p.first(), step.items, step.took); got != step.want {
			t.Fatalf("after %+v the stride is %d", step, got)
		}
	}
}

// Each side needs many turns to finish, so neither may starve the other.
func TestNoCallPassesTheGateBesideAResident(t *testing.T) {
	var g gate
	var residents, calls, stays, passes atomic.Int64
	unfinished := func() bool { return stays.Load() < 500 || passes.Load() < 500 }
	var callers, rings sync.WaitGroup
	ended := make(chan struct{})
	for range 3 {
		rings.Go(func() {
			for q := new(queue); unfinished(); stays.Add(1) {
				parked := make(chan struct{})
				g.enter(q, sync.OnceFunc(func() { close(parked) }))
				if residents.Add(1); calls.Load() != 0 {
					t.Error("a kernel started during a call")
				}
				select {
				case <-parked:
				case <-ended:
				}
				residents.Add(-1)
				g.leave(q)
			}
		})
		callers.Go(func() {
			for ; unfinished(); passes.Add(1) {
				g.shut()
				if calls.Add(1); residents.Load() != 0 {
					t.Error("a call started beside a kernel")
				}
				calls.Add(-1)
				g.open()
			}
		})
	}
	callers.Wait()
	close(ended)
	rings.Wait()
}
