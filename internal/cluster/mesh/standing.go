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

// Offered returns what serves one of the node's services, or nil.
func (n *Node) Offered(service *grpc.ServiceDesc) any {
	for _, o := range n.offers {
		if o.Service == service {
			return o.Server
		}
	}
	return nil
}
