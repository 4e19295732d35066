package mesh

import (
	"context"
	"sync"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/events"
	"github.com/granary/granary/internal/cluster/placement"
)

// The revisions of a lease's end, from the least telling account.
const (
	sawItExpire = iota
	sawItReleased
	revokedIt
	heldIt
)

// A witness tells from one view of the store to the next which leases have ended.
type witness struct {
	sync.Mutex
	view     store.View
	answered time.Time
	err      error // of the latest reading
}

// View reads the store. If that fails, the view is the last that could be read. Events
// has the end of each lease that an earlier view had and this one lacks.
func (n *Node) View(ctx context.Context) (store.View, error) {
	asked := time.Now()
	view, err := n.store.Read(ctx, store.ShardID{})
	n.observe(asked, view, err)
	return n.LastView()
}

// observe takes the outcome of a reading of the store that began at a time.
func (n *Node) observe(asked time.Time, view store.View, err error) {
	w := &n.witness
	w.Lock()
	defer w.Unlock()
	if asked.Before(w.answered) { // of two readings that overlap, either may be the older
		return
	}
	if w.err = err; err == nil {
		w.answered = time.Now()
		n.Events.SetClock(view.Now, asked, w.answered)
		lease := n.lease.Load()
		// While the store takes no writes, and just after, the leases of healthy nodes have run out too.
		noteEnds(&n.Events, w.view, view, lease.Held() && !lease.recovering())
		w.view = view
	}
}

// LastView is View without a new reading. The error is that of the latest.
func (n *Node) LastView() (store.View, error) {
	n.witness.Lock()
	defer n.witness.Unlock()
	return n.witness.view, n.witness.err
}

func noteEnds(log *events.Log, before, after store.View, trustExpiry bool) {
	for i := range before.Leases {
		switch l := &before.Leases[i]; {
		case placement.Find(after, l.ID) != nil:
		case placement.Member(after, l): // only its own node can have ended it so soon
			e := end(l, events.Left, sawItReleased, " has left")
			e.Time, e.Held = after.Now, nil
			log.Merge(e)
		default:
			log.Merge(death(l))
		}
	}
	for i := range after.Leases {
		if l := &after.Leases[i]; trustExpiry && !placement.Live(after, l) {
			log.Merge(death(l))
		}
	}
}

func death(l *store.Lease) events.Event {
	e := end(l, events.Died, sawItExpire, " stopped renewing its lease, and is taken for dead")
	e.Time = l.Expires
	return e
}

func end(l *store.Lease, kind events.Kind, revision int, text string) events.Event {
	e := events.Event{ID: events.EndID(int64(l.ID)), Revision: revision, Kind: kind, Text: l.Node.Name + text, Member: memberOf(l), Held: map[string]int{}}
	for _, h := range l.Holdings {
		e.Held[h.Kind] += h.Shards
	}
	return e
}

func memberOf(l *store.Lease) events.Member {
	return events.Member{Node: l.Node.Name, Instance: l.Node.Instance, Address: l.Node.Address, Lease: int64(l.ID)}
}

// Member is this node under its latest lease.
func (n *Node) Member() events.Member {
	return memberOf(&store.Lease{ID: n.lease.Load().id, Node: n.self})
}

// noteEnd gives the node's own account of a lease that it is about to end.
func (n *Node) noteEnd(l *Lease, kind events.Kind, text string) {
	if !l.ended() {
		own := &store.Lease{ID: l.id, Node: n.self}
		if kind != events.Left {
			own.Holdings = n.Holdings()
		}
		n.Events.Add(end(own, kind, heldIt, text))
	}
}
