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

// A look is what a Watch found under a limit. own is the collector's own limit.
type look struct {
	usage
	limit, own int64
}

// lastLook is nil unless there is a Watch, with a limit.
var lastLook atomic.Pointer[look]

// spare is the bytes that Go may yet take. It follows claims at once, as they begin and as they
// end. It leaves out the least budget, which is only there to let the collector rest.
func (l *look) spare() int64 {
	outside := l.outside + claims.bytes.Load() - l.claimed
	return min(l.own, int64(budgetShare*float64(l.limit))-outside) - l.kept
}

// claims counts memory outside Go from when it is mapped, as it is resident only once it is written.
var claims struct {
	sync.Mutex
	bytes atomic.Int64
}

// Claim counts memory that is about to be mapped, until Unclaim. Under a Watch it fails if there is no room.
func Claim(bytes int64) error {
	claims.Lock()
	defer claims.Unlock()
	l := lastLook.Load()
	// Go's garbage counts at first, since it is resident and may have become live.
	for collected := false; l != nil && bytes > l.spare()/64; collected = true {
		u, most := measure(), int64(claimShare*float64(l.limit))
		if u.mapped+u.outside+bytes <= most {
			break
		}
		if collected || u.outside+bytes > most {
			return fmt.Errorf("the process holds %d of its limit of %d bytes", u.mapped+u.outside, l.limit)
		}
		debug.FreeOSMemory()
	}
	claims.bytes.Add(bytes)
	return nil
}

// Unclaim ends a Claim.
func Unclaim(bytes int64) { claims.bytes.Add(-bytes) }

// Sure returns the bytes that Bound always allows.
func Sure() int64 {
	if l := lastLook.Load(); l != nil {
		return l.limit / queueParts
	}
	return math.MaxInt64
}

// Bound returns what a queue that holds some bytes may grow to: most, or less if memory is short.
func Bound(held, most int64) int64 {
	if l := lastLook.Load(); l != nil {
		return min(most, max(held+l.spare()/2, l.limit/queueParts))
	}
	return most
}
