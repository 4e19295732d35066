package mesh

import (
	"context"
	"time"

	"github.com/granary/granary/internal/cluster/rpc"
	"github.com/granary/granary/internal/cluster/transport"
)

// touchEvery is how often a client asks one node for the addresses of the others.
const touchEvery = time.Second

// keepInTouch runs until a client closes. One that is idle, or whose routes are all
// known, makes no look-up, and would know none of the nodes after a rolling restart.
func (r *Router) keepInTouch() {
	for sleep(r.open, touchEvery) == nil {
		if pong, err := r.touch(); err == nil {
			r.learn(pong.Peers...)
		}
	}
}

// touch dials only if no connection that it has will do, so that an idle client keeps few.
func (r *Router) touch() (*rpc.LocateResponse, error) {
	ping := func(ctx context.Context, p *transport.Peer) (*rpc.LocateResponse, error) {
		return p.Locate(ctx, new(rpc.LocateRequest))
	}
	for address := range r.connections() {
		if r.isSilent(address) {
			continue
		}
		if pong, err := ask(r.open, r, address, ping); err == nil {
			return pong, nil
		}
	}
	return askAny(r.open, r, ping)
}
