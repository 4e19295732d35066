package route

import (
	"context"
	"errors"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/messages"
)

// Channel returns the way to the services of the member at an address, which may be
// this node. All callers share it, and nobody closes it. Once it is lost, a later
// call dials again. A node that does not answer is messages.ErrNodeLost.
func (r *Router) Channel(ctx context.Context, address string) (*transport.Channel, error) {
	for {
		p, err := r.peer(ctx, address)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case errors.Is(err, messages.ErrClosed):
			return nil, err
		case err != nil:
			return nil, transport.Lost(err)
		case p.Channel().Err() == nil:
			return p.Channel(), nil
		}
		_ = wait.Sleep(ctx, firstPause) // until the broken connection has left the table
	}
}

// ask puts a question to the node at an address.
func ask[T any](ctx context.Context, r *Router, address string, question func(context.Context, *transport.Peer) (T, error)) (answer T, err error) {
	limited, cancel := context.WithTimeout(ctx, AskTimeout)
	defer cancel()
	peer, err := r.peer(limited, address)
	if err != nil {
		return answer, err
	}
	if answer, err = question(limited, peer); err != nil && limited.Err() != nil && ctx.Err() == nil {
		r.setSilent(address, true) // until a ping shows that it was only slow
	}
	return answer, err
}

// peer returns the one connection to an address.
func (r *Router) peer(ctx context.Context, address string) (*transport.Peer, error) {
	r.mu.Lock()
	if r.open.Err() != nil {
		r.mu.Unlock()
		return nil, ErrClosed
	}
	dialled := r.peers[address]
	if dialled == nil {
		dialled = wait.NewFuture[*transport.Peer]()
		r.peers[address] = dialled
		r.running.Go(func() { r.keepPeer(address, dialled) })
	}
	r.mu.Unlock()
	return dialled.Wait(ctx)
}

// keepPeer dials an address, and takes the connection out of the table when it ends.
func (r *Router) keepPeer(address string, dialled *wait.Future[*transport.Peer]) {
	ctx, cancel := context.WithTimeout(r.open, AskTimeout)
	p, err := transport.Dial(ctx, address, r.cluster, r.identity)
	cancel()
	dialled.Set(p, err)
	if r.setSilent(address, err != nil); err == nil {
		r.watch(address, p)
		r.ForgetPeer(p)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.peers, address)
}

// Connections returns those that are open, by address.
func (r *Router) Connections() map[string]*transport.Peer {
	r.mu.RLock()
	defer r.mu.RUnlock()
	peers := make(map[string]*transport.Peer)
	for address, dialled := range r.peers {
		if !dialled.Ready() {
			continue
		}
		if p, err := dialled.Result(); err == nil {
			peers[address] = p
		}
	}
	return peers
}
