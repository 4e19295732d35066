package mesh

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/events"
	"github.com/granary/granary/internal/cluster/placement"
	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/messages"
)

const (
	// surveyEvery is how often a node compares its peers with the store.
	surveyEvery = 500 * time.Millisecond
	// maxPings bounds the members that are being called on at once.
	maxPings = 256
)

// survey stops sending to nodes whose leases are over, and cuts off those that
// keep theirs but stay out of reach.
func (n *Node) survey() {
	ctx, cancel := context.WithTimeout(n.life, route.AskTimeout)
	defer cancel()
	peers := n.Connections() // first, so that the view is no older than any of them
	asked := time.Now()
	view, err := n.store.Read(ctx, store.ShardID{})
	if n.observe(asked, view, err); err != nil {
		return // renewals report the store's troubles
	}
	n.view.Store(&view)
	live := make(map[string]bool)
	for i, l := range view.Leases {
		live[l.Node.Address] = live[l.Node.Address] || placement.Live(view, &view.Leases[i])
	}
	for address, peer := range peers {
		if !live[address] {
			n.ForgetPeer(peer) // it may yet answer the calls that it has; if it is silent, the router ends them
		}
	}
	n.KeepSilent(live)
	n.Learn(contacts(view, func(m *messages.Node) (string, bool) { return m.Address, m.Instance != n.self.Instance })...)

	lease := n.lease.Load()
	unreachable := n.watch.Observe(view, n.term, func(l *store.Lease) bool { return !n.reachable(l.Node) })
	if len(unreachable) > 0 && !lease.ended() && n.identity.Check() == nil { // or the fault is its own
		if err := n.revoke(ctx, lease, view, unreachable); err != nil && n.life.Err() == nil {
			n.log.Warn("cannot revoke the leases of nodes that are out of reach", "error", err)
		}
	}
}

func (n *Node) revoke(ctx context.Context, lease *Lease, view store.View, unreachable []store.LeaseID) error {
	answered := n.pingMembers(ctx, view)
	decide := func(v store.View) (store.Change, error) {
		change := placement.Revoke(v, n.request(lease, ""), unreachable, answered)
		if change.Revoke == nil {
			return change, errNoChange
		}
		return change, nil
	}
	change, err := decide(view)
	if err == nil {
		_, err = n.store.Update(ctx, store.ShardID{}, decide)
	}
	if errors.Is(err, errNoChange) {
		return nil
	}
	for _, id := range change.Revoke {
		if err == nil {
			peer := placement.Find(view, id)
			n.log.Warn("revoked the lease of a node that is out of reach", "peer", peer.Node.Name)
			n.Events.Add(end(peer, events.Died, revokedIt, " could not be reached, so "+n.Name()+" revoked its lease"))
		}
	}
	return err
}

var errNoChange = errors.New("there is nothing to change")

// reconnect tries again the members that seem out of reach. memberlist does not heal
// a partition by itself, and nobody else may have a call for a silent node.
func (n *Node) reconnect() {
	view := n.view.Load()
	if view == nil {
		return
	}
	var all sync.WaitGroup
	for _, address := range contacts(*view, func(m *messages.Node) (string, bool) { return m.Address, n.IsSilent(m.Address) }) {
		all.Go(func() { n.Answers(n.life, address) })
	}
	n.contact(n.life, contacts(*view, func(m *messages.Node) (string, bool) { return m.GossipAddress, !n.gossip.Alive(m.Instance) }))
	all.Wait()
}

// reachable reports whether neither gossip nor this node's calls have lost a node.
func (n *Node) reachable(m *messages.Node) bool {
	return m.Instance == n.self.Instance || n.gossip.Alive(m.Instance) && !n.IsSilent(m.Address)
}

// pingMembers returns the members that gossip has alive and that answer now.
func (n *Node) pingMembers(ctx context.Context, v store.View) map[store.LeaseID]bool {
	var mu sync.Mutex
	var all sync.WaitGroup
	answered, tickets := make(map[store.LeaseID]bool), make(chan struct{}, maxPings)
	for i, l := range v.Leases {
		if l.Node.Instance == n.self.Instance || !placement.Member(v, &v.Leases[i]) || !n.gossip.Alive(l.Node.Instance) {
			continue
		}
		tickets <- struct{}{}
		all.Go(func() {
			defer func() { <-tickets }()
			ok := n.Answers(ctx, l.Node.Address)
			mu.Lock()
			defer mu.Unlock()
			answered[l.ID] = ok
		})
	}
	all.Wait()
	return answered
}
