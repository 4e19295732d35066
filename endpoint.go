package granary

import (
	"context"

	"github.com/granary/granary/cluster"
	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/grains/contract"
)

// An endpoint makes a Node a grains.Caller.
type endpoint struct {
	origin
	router *route.Router
}

type origin = contract.Origin

// Members lists the live nodes, oldest first.
func (e endpoint) Members(ctx context.Context) ([]cluster.Member, error) {
	return e.router.Members(ctx)
}

// WaitForMembers returns once at least n nodes are live. A shard whose state is
// only in memory stays where it was first used, so wait before sending work.
func (e endpoint) WaitForMembers(ctx context.Context, n int) error {
	return e.router.WaitForMembers(ctx, n)
}
