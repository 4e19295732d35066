package ram

import (
	"context"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/internal/base/wait"
)

const (
	// Reservations that come to less than slackShare of the budget are granted without a look at the heap.
	slackShare = 1.0 / 16
	// One that is over mostShare of it waits for only that much, or it might never be granted.
	mostShare = 0.75
	// roomEvery is how often one that waits looks again.
	roomEvery = 5 * time.Millisecond
)

// goBudget is 0 unless there is a Watch. wanted is the largest reservation that has waited since that last looked.
var goBudget, wanted atomic.Int64

// Pressure is only as new as the last collection, and a burst can take all that is left before the next.
var reservations struct {
	sync.Mutex
	bytes int64
	// urgent counts those that wait and go first.
	urgent int
	// No collection is forced before rested. collections counts those that have been.
	rested      time.Time
	collections int
}

// Reserve waits until the process has room for so many bytes, which count as taken until release is called once. Work that is
// urgent frees memory or cannot be refused: it goes first, and if there is no room, one piece at a time.
func Reserve(ctx context.Context, bytes int64, urgent bool) (release func(), _ error) {
	r := &reservations
	r.Lock()
	defer r.Unlock()
	if urgent {
		r.urgent++
		defer func() { r.urgent-- }()
	}
	for before := r.collections; ; {
		budget := float64(goBudget.Load())
		own := min(float64(bytes), mostShare*budget)
		want := float64(r.bytes) + own
		if budget == 0 || urgent && r.bytes == 0 && r.collections > before ||
			(urgent || r.urgent == 0) && (want <= slackShare*budget || want+float64(mapped()) <= budget) {
			r.bytes += bytes
			return func() {
				r.Lock()
				defer r.Unlock()
				r.bytes -= bytes
			}, nil
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		wanted.Store(max(wanted.Load(), int64(own)))
		start := time.Now()
		if start.Before(r.rested) {
			r.Unlock()
			_ = wait.Sleep(ctx, roomEvery) // one more look follows either way
			r.Lock()
			continue
		}
		r.rested = start.Add(time.Hour) // until this one is over
		r.Unlock()
		debug.FreeOSMemory() // some of the room may be taken outside Go
		r.Lock()
		r.rested, r.collections = time.Now().Add(max(4*roomEvery, 2*time.Since(start))), r.collections+1
	}
}
