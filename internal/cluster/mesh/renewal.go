package mesh

import (
	"context"
	"errors"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/events"
	"github.com/granary/granary/internal/cluster/placement"
	"github.com/granary/granary/messages"
)

var errCutOff = errors.New("it lost its lease, and takes another once it reaches every member")

// acquire starts a new incarnation.
func (n *Node) acquire(ctx context.Context) error {
	asked := time.Now()
	id, err := n.store.Acquire(ctx, n.self, n.term, func(v store.View) (store.Change, error) { return placement.Admit(v, n.self) })
	if err == nil {
		n.lease.Store(newLease(id, placement.Begin(n.term, asked, time.Now())))
		n.rejoinDelay.Joined(asked)
	}
	return err
}

// renew extends the lease, or replaces one that has been lost.
func (n *Node) renew(ctx context.Context) error {
	n.renewing.Lock() // or an older load could overwrite the news of a drain
	defer n.renewing.Unlock()
	ctx, cancel := context.WithTimeout(ctx, max(n.term, DefaultTerm))
	defer cancel()
	l := n.lease.Load()
	var err error
	if !l.ended() {
		asked := time.Now()
		load := store.Load{Backlog: n.host.Backlog(), Draining: n.draining.Load(), DevicesOut: n.devicesOut(), Free: n.host.Free()}
		err = n.store.Renew(ctx, l.id, n.term, load)
		if n.LeaseMeters.Renewals.Record(time.Since(asked), err != nil); err == nil {
			l.extend(asked)
		} else if errors.Is(err, store.ErrEvicted) {
			n.noteLostLease()
			n.noteEnd(l, events.Evicted, " lost its lease, and with it all that was only in its memory")
			l.end()
			n.LeaseMeters.Lost.Add(1)
			n.rejoinDelay.Lost(time.Now(), n.term)
			n.log.Warn("the lease ran out or was revoked; dropping every activation")
			_ = n.store.Release(ctx, l.id) // it only spares the others their wait
		}
	}
	if l.ended() {
		if n.draining.Load() {
			return nil
		}
		err = n.rejoin(ctx)
	}
	if before := n.renewalErr.Swap(&err); err != nil && *before == nil && n.life.Err() == nil {
		n.log.Warn("cannot renew the lease", "error", err)
	} else if err == nil && *before != nil {
		n.log.Info("the lease is renewed")
	}
	return err
}

func (n *Node) rejoin(ctx context.Context) error {
	if !n.rejoinDelay.Due(time.Now()) {
		return errCutOff
	}
	view, err := n.store.Read(ctx, store.ShardID{})
	if err != nil {
		return err
	}
	if !placement.MayRejoin(view, n.self.Instance, n.pingMembers(ctx, view)) {
		return errCutOff
	}
	if err = n.acquire(ctx); err == nil {
		n.Events.Add(events.Event{Kind: events.Joined, Text: n.Name() + " joined again", Member: n.Member()})
	}
	return err
}

// Ready returns nil if the node is serving, or else the reason why not.
func (n *Node) Ready() error {
	if n.draining.Load() {
		return &stateError{n.self.Name, "is leaving or has left", messages.ErrClosed}
	}
	if err := n.identity.Check(); err != nil {
		return &stateError{n.self.Name, "has no valid certificate", err}
	}
	if !n.lease.Load().Held() {
		return n.lapsed()
	}
	return nil
}

func (n *Node) lapsed() error {
	return &stateError{n.self.Name, "has no running lease", *n.renewalErr.Load()}
}

// A stateError says why a node is not serving. Its cause may be nil.
type stateError struct {
	node, state string
	cause       error
}

func (e *stateError) Unwrap() error { return e.cause }

func (e *stateError) Error() string {
	text := "node " + e.node + " " + e.state
	if e.cause != nil {
		text += ": " + e.cause.Error()
	}
	return text
}
