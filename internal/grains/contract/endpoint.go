package contract

import (
	"context"

	"github.com/granary/granary/cluster"
	"github.com/granary/granary/internal/cluster/route"
)

// An Endpoint is what nodes and clients have in common: each is a Caller, and can list
// the cluster's members.
type Endpoint struct{ outside }

type outside = Origin

// NewEndpoint returns the endpoint of a router.
func NewEndpoint(r *route.Router) Endpoint { return Endpoint{Origin{router: r}} }

// Members lists the live nodes, oldest first.
func (e Endpoint) Members(ctx context.Context) ([]cluster.Member, error) {
	return e.router.Members(ctx)
}

// WaitForMembers returns once at least n nodes are live. A shard whose state is
// only in memory stays where it was first used, so wait before sending work.
func (e Endpoint) WaitForMembers(ctx context.Context, n int) error {
	return e.router.WaitForMembers(ctx, n)
}
