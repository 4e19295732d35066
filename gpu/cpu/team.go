package cpu

import (
	"sync"
	"sync/atomic"
)

// A team shares a device's threads among its launches.
//
// The goroutine that launches always works on its own launch, so no launch
// waits behind another and a small one changes no threads. Extra workers join
// while the device has idle threads, and leave between chunks when it has none.
type team struct {
	threads int
	busy    atomic.Int64
	halted  atomic.Bool

	mu        sync.Mutex
	unbounded map[*job]struct{}
}

func newTeam(threads int) *team {
	return &team{threads: threads, unbounded: map[*job]struct{}{}}
}

// takeThread takes an idle thread, if there is one.
func (t *team) takeThread() bool {
	n := t.busy.Load()
	return n < int64(t.threads) && t.busy.CompareAndSwap(n, n+1)
}

// releaseThread gives a thread back if more are at work than the device has.
func (t *team) releaseThread() bool {
	n := t.busy.Load()
	return n > int64(t.threads) && t.busy.CompareAndSwap(n, n-1)
}

func (t *team) track(j *job) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unbounded[j] = struct{}{}
}

func (t *team) untrack(j *job) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.unbounded, j)
}

func (t *team) halt() {
	t.halted.Store(true)
	t.mu.Lock()
	defer t.mu.Unlock()
	for j := range t.unbounded {
		j.interrupt()
	}
}
