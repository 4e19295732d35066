package pool

import (
	"context"
	"sync"
)

// An Owner is answerable for some blocks, in any pools. The zero Owner has none.
type Owner struct {
	mu     sync.Mutex
	blocks map[*Block]struct{}
	closed error
	life   context.Context // made when it is first asked for
	end    context.CancelCauseFunc
}

func (o *Owner) adopt(b *Block) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed != nil {
		return o.closed
	}
	if o.blocks == nil {
		o.blocks = map[*Block]struct{}{}
	}
	o.blocks[b] = struct{}{}
	return nil
}

func (o *Owner) disown(b *Block) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.blocks, b)
}

// Life ends when the owner is closed, for what it owns besides blocks.
func (o *Owner) Life() context.Context {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.life == nil {
		if o.life, o.end = context.WithCancelCause(context.Background()); o.closed != nil {
			o.end(o.closed)
		}
	}
	return o.life
}

// Close frees the owner's blocks, and makes its later requests fail with reason.
func (o *Owner) Close(reason error) {
	o.mu.Lock()
	blocks := o.blocks
	o.blocks, o.closed = nil, reason
	if o.end != nil {
		o.end(reason)
	}
	o.mu.Unlock()
	for b := range blocks {
		_ = b.Free() // its user may be freeing it too
	}
}

// A Handle is a pool as one owner sees it. It is the underlying type of memory.Pool.
type Handle struct {
	pool  *Pool
	owner *Owner
}

// For returns the handle of an owner, or with nil that of nobody.
func (p *Pool) For(owner *Owner) *Handle {
	if owner == nil {
		return &p.common
	}
	return &Handle{p, owner}
}

// Pool returns the pool itself.
func (h *Handle) Pool() *Pool { return h.pool }

// Alloc returns a block that belongs to the handle's owner.
func (h *Handle) Alloc(r Request) (*Block, error) { return h.pool.take(r, h.owner) }
