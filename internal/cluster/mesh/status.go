package mesh

import (
	"context"
	"time"

	"google.golang.org/grpc"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/messages"
)

// A Status is what a node knows of itself without asking anybody.
type Status struct {
	Self  *messages.Node
	Lease store.LeaseID
	Term  time.Duration
	// Left is how long the node may rely on its lease; 0 if it has lapsed or ended.
	Left   time.Duration
	Ended  bool
	Shards []Shard
}

// Status returns the node's lease and the shards that it is serving.
func (n *Node) Status() Status {
	l := n.lease.Load()
	s := Status{Self: n.self, Lease: l.id, Term: n.term, Ended: true}
	if validity := l.validity.Load(); validity != nil {
		if s.Ended = false; l.Held() {
			s.Left = max(0, time.Until(validity.Until()))
		}
	}
	l.ownedShards(-1, func(h *ownedShard) bool {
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

// Service returns what serves one of the node's services, or nil.
func (n *Node) Service(service *grpc.ServiceDesc) any {
	for _, o := range n.services {
		if o.Service == service {
			return o.Server
		}
	}
	return nil
}
