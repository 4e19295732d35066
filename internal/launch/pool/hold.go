package pool

import (
	"context"
	"slices"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/driver/repeat"
)

// A Hold is the blocks that one piece of work has acquired. The steps of that
// work may use them even if they have been freed since.
type Hold []*Block

// Acquire is Block.Acquire for one such step.
func (h Hold) Acquire(b *Block, p *Pool) (gpu.Memory, error) {
	return b.acquire(p, slices.Contains(h, b))
}

// Copy copies between regions of the same size, in blocks or on the host.
func (h Hold) Copy(ctx context.Context, dst, src Region) error {
	switch {
	case dst.Block == nil && src.Block == nil:
		copy(dst.Host, src.Host)
		return nil
	case dst.Block == nil:
		return src.Block.Moved(Out, src.Bytes, h.transfer(src.Block, func(m gpu.Memory) error { return Under(ctx, m).Read(src.Offset, dst.Host) }))
	case src.Block == nil:
		return dst.Block.Moved(In, dst.Bytes, h.transfer(dst.Block, func(m gpu.Memory) error { return Under(ctx, m).Write(dst.Offset, src.Host) }))
	}
	return dst.Block.Moved(Across, dst.Bytes, h.between(ctx, dst, src))
}

// Fill repeats a pattern, whose length divides the region's size. An empty one
// means zeros.
func (h Hold) Fill(dst Region, pattern []byte) error {
	if dst.Block != nil {
		return h.transfer(dst.Block, func(m gpu.Memory) error { return m.Fill(dst.Offset, dst.Bytes, pattern) })
	}
	repeat.Fill(dst.Host, pattern)
	return nil
}

func (h Hold) transfer(b *Block, transfer func(gpu.Memory) error) error {
	memory, err := h.Acquire(b, nil)
	if err != nil {
		return err
	}
	defer b.Release()
	return b.pool.call(b.pool.hooks.Transfer, func() error { return transfer(memory) })
}
