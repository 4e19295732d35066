package mesh

import (
	"context"
	"sync/atomic"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/base/meter"
	"github.com/granary/granary/internal/base/spans"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/transport"
)

// JobMeters count the jobs that are run through one router.
type JobMeters struct {
	Ended            meter.Meter
	Running          atomic.Int64
	Chunks, Repeated atomic.Uint64
}

// LeaseMeters count what becomes of a node's leases.
type LeaseMeters struct {
	Renewals meter.Meter
	Lost     atomic.Uint64
}

// Requests returns the meters of the node's offers, by method.
func (n *Node) Requests() *meter.Table[meter.Meter] { return &n.server.Requests }

// CallShard is Call for one who has chosen the shard.
func (r *Router) CallShard(ctx context.Context, id store.ShardID, shards uint32, s *transport.Slot) *fault.Error {
	if !spans.Within(ctx) {
		return r.deliver(ctx, id, shards, s)
	}
	ctx, span := spans.Start(ctx, spans.Client, s.Kind+"/"+s.Method)
	span.Text("kind", s.Kind).Text("method", s.Method)
	s.Trace = spans.ParentOf(ctx)
	failure := r.deliver(ctx, id, shards, s)
	span.End(failure.OrNil())
	return failure
}
