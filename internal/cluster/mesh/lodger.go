package mesh

import (
	"context"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/placement"
	"github.com/granary/granary/internal/cluster/transport"
)

// A Lodger runs some kinds in the Host's stead, among them those that are made
// while the cluster runs.
type Lodger interface {
	// Keeps reports whether a kind is the lodger's, by its name.
	Keeps(kind string) bool
	// Learn reads a kind's terms afresh, before one of its shards is placed. It
	// refuses a kind that does not exist or has another number of shards.
	Learn(ctx context.Context, kind string, shards uint32) *fault.Error
	// Terms returns what was learnt last, or nil for a kind that nodes declare. It
	// must not block.
	Terms(kind string) *placement.Terms
	// Open and Drain are as a Host's. Drain follows the Host's.
	Open(Shard) Resident
	Drain(ctx context.Context) error
}

type lodger struct{ Lodger }

func (l lodger) keeps(kind string) bool { return l.Lodger != nil && l.Keeps(kind) }

func (l lodger) drain(ctx context.Context) error {
	if l.Lodger == nil {
		return nil
	}
	return l.Drain(ctx)
}

// Instance names this run of the node.
func (n *Node) Instance() string { return n.self.Instance }

// Leave hands the shard to its heir now, or frees it if there is none. It is not
// for the shard's Resident to wait for.
func (s Shard) Leave() {
	for _, h := range s.Lease.holdings(1, func(h *holding) bool { return h.life == s.life }) {
		_ = s.Node.handOver(s.Node.life, h, quietWait, true) // it fails only if the shard is going anyhow
	}
}

// A Way leads to a node. Those to one node are equal, as long as its connection lasts.
type Way struct {
	router *Router
	peer   *transport.Peer // nil for the router's own node
}

// WayTo finds the way to a shard's owner, for one who has something for several
// shards of a node and does its own repeating.
func (r *Router) WayTo(ctx context.Context, id store.ShardID, shards uint32) (Way, *fault.Error) {
	way, err := r.route(ctx, id, shards)
	return Way{r, way.peer}, err
}

// Forget makes the next WayTo look a shard up again.
func (r *Router) Forget(id store.ShardID) { r.forgetShard(id) }

// ErrShut is the cause of every failure of a router that has been closed.
var ErrShut = errClosed

// Send hands a request to the node, behind those sent before. It reaches the
// Resident of the shard that it names. Unless Send fails, Await must follow.
func (w Way) Send(ctx context.Context, s *transport.Slot) *fault.Error {
	if w.peer != nil {
		return w.peer.Send(ctx, s)
	}
	return service{w.router.local}.Serve(&s.Request, s)
}

// Await waits for the reply to a Send.
func (w Way) Await(ctx context.Context, s *transport.Slot) *fault.Error {
	if w.peer != nil {
		return w.peer.Await(ctx, s)
	}
	return s.Await(ctx)
}
