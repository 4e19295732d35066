package placement

import (
	"slices"
	"time"

	"github.com/granary/granary/cluster/store"
)

const (
	// minGrace is the least silence that counts as lasting, however short the
	// term. Gossip takes about this long to undo a false suspicion.
	minGrace = 2 * time.Second
	// A node that keeps losing leases waits up to maxRejoinDelay terms before the next.
	// One that has kept its lease for forgiveAfter terms does not wait.
	maxRejoinDelay, forgiveAfter = 8, 10
)

// Member reports whether a lease is running and may be renewed.
func Member(v store.View, l *store.Lease) bool { return Live(v, l) && !l.Revoked }

// A SilenceTimer times the silence of members, on the store's clock. The zero value is
// ready to use.
type SilenceTimer struct {
	since map[store.LeaseID]time.Time
	last  time.Time
}

// Observe returns, in order, the members that have been silent at every observation for a
// term. It starts again after a gap, in which the watcher itself may have been away.
func (w *SilenceTimer) Observe(v store.View, term time.Duration, silent func(*store.Lease) bool) (unreachable []store.LeaseID) {
	grace, before := max(term, minGrace), w.since
	if v.Now.Sub(w.last) > grace {
		before = nil
	}
	w.since, w.last = make(map[store.LeaseID]time.Time), v.Now
	for i := range v.Leases {
		l := &v.Leases[i]
		if !silent(l) || !Member(v, l) {
			continue
		}
		since, known := before[l.ID]
		if !known {
			since = v.Now
		}
		if w.since[l.ID] = since; v.Now.Sub(since) >= grace {
			unreachable = append(unreachable, l.ID)
		}
	}
	return unreachable
}

// Revoke revokes the leases that Observe accused, if the asker's side is the greater: it
// and those who answered its pings are more than half of the members, or half
// with the oldest among them.
//
// Only an answer counts. A node that has just been isolated suspects some members
// before others, and would otherwise take the rest for its side.
func Revoke(v store.View, r Request, unreachable []store.LeaseID, answered map[store.LeaseID]bool) store.Change {
	if asker := Find(v, r.Asker); !Member(v, asker) || r.recovering(v, asker) {
		return store.Change{}
	}
	var change store.Change
	margin := 0
	for i, weight := 0, 3; i < len(v.Leases); i++ {
		l := &v.Leases[i]
		if !Member(v, l) {
			continue
		}
		if l.ID == r.Asker || answered[l.ID] {
			margin += weight
		} else {
			margin -= weight
			if _, found := slices.BinarySearch(unreachable, l.ID); found {
				change.Revoke = append(change.Revoke, l.ID)
			}
		}
		weight = 2 // the oldest, who comes first, has the casting vote
	}
	if margin <= 0 {
		return store.Change{}
	}
	return change
}

// A RejoinDelay decides when a node that has lost its lease takes another. The zero
// RejoinDelay is that of a node that has lost none.
type RejoinDelay struct {
	terms       int // the wait after the next loss
	began, ends time.Time
}

// Joined records that the node has a new lease.
func (e *RejoinDelay) Joined(now time.Time) { e.began = now }

// Lost records the end of that lease. The wait doubles with each loss in a row,
// because a node that can call out but not be called hears from all that it pings.
func (e *RejoinDelay) Lost(now time.Time, term time.Duration) {
	if now.Sub(e.began)/forgiveAfter > term {
		e.terms = 0
	}
	e.ends, e.terms = now.Add(time.Duration(e.terms)*term), min(max(1, 2*e.terms), maxRejoinDelay)
}

// Due reports whether the wait is over.
func (e *RejoinDelay) Due(now time.Time) bool { return !now.Before(e.ends) }

// MayRejoin reports whether every other member answered a node's pings. If
// fewer would do, the ends of one broken link would cut each other off in turn.
func MayRejoin(v store.View, instance string, answered map[store.LeaseID]bool) bool {
	for i := range v.Leases {
		if l := &v.Leases[i]; Member(v, l) && !answered[l.ID] && l.Node.Instance != instance {
			return false
		}
	}
	return true
}
