package route

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/granary/granary/internal/cluster/rpc"
	"github.com/granary/granary/internal/cluster/transport"
)

const (
	// A peer that owes replies is pinged every pingEvery, and is silent if it
	// takes more than pingWait. gRPC's own pings cannot be quicker than 10 s.
	pingEvery, pingWait = 250 * time.Millisecond, time.Second
)

var errGone = errors.New("it is silent, and no longer a member")

// watch watches a connection until it breaks or the router closes. Silence alone
// ends nothing, since a slow node may still answer the calls that it has. They
// are given up only once the cluster has given up the node.
func (r *Router) watch(address string, p *transport.Peer) {
	ticker := time.NewTicker(pingEvery)
	defer ticker.Stop()
	for {
		select {
		case <-p.Done():
			return
		case <-r.open.Done():
			p.Close(ErrClosed)
			return
		case <-ticker.C:
			if (p.Waiting() || r.IsSilent(address)) && !r.Answers(r.open, address) && r.gone(address) {
				p.Close(errGone)
			}
		}
	}
}

// Answers pings the node at an address.
func (r *Router) Answers(ctx context.Context, address string) bool {
	limited, cancel := context.WithTimeout(ctx, pingWait)
	defer cancel()
	peer, err := r.peer(limited, address)
	if err == nil {
		err = peer.Ping(limited)
	}
	if ctx.Err() == nil {
		r.setSilent(address, err != nil)
	}
	return err == nil
}

// gone reports whether the cluster is known to have no member at an address.
func (r *Router) gone(address string) bool {
	ctx, cancel := context.WithTimeout(r.open, pingWait)
	defer cancel()
	var response *rpc.MembersResponse
	var err error
	if r.local != nil {
		response, err = r.local.Members(ctx)
	} else {
		response, err = hedge(ctx, func(ctx context.Context) (*rpc.MembersResponse, error) { return askAny(ctx, r, askMembers) })
	}
	// With no member at all it is the store that is away, and every lease may yet be renewed.
	return err == nil && len(response.Members) > 0 &&
		!slices.ContainsFunc(response.Members, func(m *rpc.Member) bool { return m.GetNode().GetAddress() == address })
}

func (r *Router) setSilent(address string, silent bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !silent {
		delete(r.silent, address)
		return
	}
	if len(r.silent) >= maxRoutes {
		clear(r.silent)
	}
	r.silent[address] = true
}

// IsSilent reports whether an address failed its last dial or ping.
func (r *Router) IsSilent(address string) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.silent[address]
}

// KeepSilent forgets the silence of all but some addresses, so that it is not
// held against the next node to use one.
func (r *Router) KeepSilent(addresses map[string]bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.silent, func(address string, _ bool) bool { return !addresses[address] })
}
