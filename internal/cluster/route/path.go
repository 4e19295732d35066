package route

import (
	"context"

	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/naming"
	"github.com/granary/granary/internal/cluster/transport"
)

// A Path leads to a node. Those to one node are equal, as long as its connection lasts.
type Path struct {
	router *Router
	peer   *transport.Peer // nil for the router's own node
}

// PathTo finds the way to a shard's owner, for one who has something for several
// shards of a node and does its own repeating.
func (r *Router) PathTo(ctx context.Context, id naming.ShardID, shards uint32) (Path, *fault.Error) {
	way, err := r.route(ctx, id, shards)
	return Path{r, way.peer}, err
}

// Send hands a request to the node, behind those sent before. It reaches the
// ShardHandler of the shard that it names. Unless Send fails, Await must follow.
func (w Path) Send(ctx context.Context, s *transport.Slot) *fault.Error {
	if w.peer != nil {
		return w.peer.Send(ctx, s)
	}
	return w.router.local.Serve(&s.Request, s)
}

// Await waits for the reply to a Send.
func (w Path) Await(ctx context.Context, s *transport.Slot) *fault.Error {
	if w.peer != nil {
		return w.peer.Await(ctx, s)
	}
	return s.Await(ctx)
}
