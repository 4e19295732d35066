package ram

import (
	"fmt"
	"math"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// Pools and queues each have a limit of their own, and those add up to more than the process
// has. So each also asks here, and gets only what the others have left.

const (
	// claimShare of the limit is the most that claims and live memory may come to.
	claimShare = 0.9
	// However short memory is, a queue may hold one part in queueParts of the limit.
	queueParts = 32
)

// The last look at memory found spare bytes in Go's budget, under the limit watched. That is 0 if there is none.
var spare, watched atomic.Int64

// claims counts memory outside Go from when it is mapped, as it is resident only once it is written.
var claims struct {
	sync.Mutex
	bytes atomic.Int64
}

// Claim counts memory that is about to be mapped, until Unclaim. Under a Watch it fails if there is no room.
func Claim(bytes int64) error {
	claims.Lock()
	defer claims.Unlock()
	most := int64(claimShare * float64(watched.Load()))
	// Go's garbage counts at first, since it is resident and may have become live.
	for collected := false; most > 0 && bytes > spare.Load()/64; collected = true {
		u := measure()
		if u.mapped+u.outside+bytes <= most {
			break
		}
		if collected || u.outside+bytes > most {
			return fmt.Errorf("the process holds %d of its limit of %d bytes", u.mapped+u.outside, watched.Load())
		}
		debug.FreeOSMemory()
	}
	claims.bytes.Add(bytes)
	spare.Add(-bytes)
	return nil
}

// Unclaim ends a Claim.
func Unclaim(bytes int64) { claims.bytes.Add(-bytes) }

// Sure returns the bytes that Bound always allows.
func Sure() int64 {
	if limit := watched.Load(); limit > 0 {
		return limit / queueParts
	}
	return math.MaxInt64
}

// Bound returns what a queue that holds some bytes may grow to: most, or less if memory is short.
func Bound(held, most int64) int64 { return min(most, max(held+spare.Load()/2, Sure())) }
