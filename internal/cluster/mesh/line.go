package mesh

import (
	"context"
	"errors"

	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/messages"
)

// Draining reports whether the node is leaving or has left.
func (n *Node) Draining() bool { return n.draining.Load() }

// Line returns the way to the offers of the member at an address, which may be
// this node. All callers share it, and nobody closes it. Once it is lost, a later
// call dials again. A node that does not answer is messages.ErrNodeLost.
func (r *Router) Line(ctx context.Context, address string) (*transport.Line, error) {
	for {
		p, err := r.peer(ctx, address)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case errors.Is(err, messages.ErrClosed):
			return nil, err
		case err != nil:
			return nil, transport.Lost(err)
		case p.Line().Err() == nil:
			return p.Line(), nil
		}
		_ = sleep(ctx, firstPause) // until the broken connection has left the table
	}
}
