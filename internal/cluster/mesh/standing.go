package mesh

import (
	"context"
	"time"

	"google.golang.org/grpc"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/messages"
)

// A Standing is what a node knows of itself without asking anybody.
type Standing struct {
	Self  *messages.Node
	Lease store.LeaseID
	Term  time.Duration
	// Left is how long the node may rely on its lease; 0 if it has lapsed or ended.
	Left   time.Duration
	Ended  bool
	Shards []Shard
}

// Standing returns the node's lease and the shards that it is serving.
func (n *Node) Standing() Standing {
	l := n.lease.Load()
	s := Standing{Self: n.self, Lease: l.id, Term: n.term, Ended: true}
	if tenure := l.tenure.Load(); tenure != nil {
		if s.Ended = false; l.Held() {
			s.Left = max(0, time.Until(tenure.Until()))
		}
	}
	l.holdings(-1, func(h *holding) bool {
		s.Shards = append(s.Shards, h.Shard)
		return false
	})
	return s
}

// View reads the store. If that fails, the view is that of the last survey.
func (n *Node) View(ctx context.Context) (store.View, error) {
	view, err := n.store.Read(ctx, store.ShardID{})
	if last := n.view.Load(); err != nil && last != nil {
		view = *last
	}
	return view, err
}

// Local returns the router's own node, or nil for a client's.
func (r *Router) Local() *Node { return r.local }

// Offered returns what serves a service in the router's own node, or nil.
func (r *Router) Offered(service *grpc.ServiceDesc) any {
	if r.local != nil {
		for _, o := range r.local.offers {
			if o.Service == service {
				return o.Server
			}
		}
	}
	return nil
}
