package pool

import (
	"cmp"
	"context"

	"github.com/granary/granary/gpu"
)

// A Remote is a driver whose memory belongs to a pool in another process. That
// one rounds, aligns, zeroes and caches, so a pool over a Remote only counts.
type Remote interface {
	// Obtain stands in for Alloc.
	Obtain(context.Context, Request) (gpu.Memory, error)
}

// Under returns memory whose transfers end with ctx, if they can be interrupted.
func Under(ctx context.Context, m gpu.Memory) gpu.Memory {
	if distant, ok := m.(interface {
		Under(context.Context) gpu.Memory
	}); ok {
		return distant.Under(ctx)
	}
	return m
}

func (b *Block) fillFrom(ctx context.Context, d Remote) error {
	p := b.pool
	var memory gpu.Memory
	err := p.call(nil, func() (err error) {
		memory, err = d.Obtain(cmp.Or(ctx, context.Background()), b.request)
		return err
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		p.stats.Misses++
		b.memory = memory
		p.grant(b)
	}
	return err
}
