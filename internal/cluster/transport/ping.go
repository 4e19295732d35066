package transport

import (
	"context"

	"github.com/granary/granary/internal/cluster/rpc"
)

// Ping returns nil if the node answers. It asks for the owner of no kind, which
// a node answers without its store.
func (p *Peer) Ping(ctx context.Context) error {
	_, err := p.Locate(ctx, new(rpc.LocateRequest))
	return err
}

// Waiting reports whether any call is waiting for the node.
func (p *Peer) Waiting() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.pending) > 0 || p.room != nil || p.channel.open.Load() > 0
}
