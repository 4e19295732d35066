package pool

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"unsafe"

	"github.com/granary/granary/gpu"
)

const (
	// minClass is the smallest allocation, in bytes.
	minClass = 256
	// driverAlignment is what every driver promises.
	driverAlignment = 64
)

// A Request describes a block.
type Request struct {
	Size int
	Kind gpu.Kind
	// Align is 0 or a power of two, of which Block.Start is then a multiple in
	// the device's addresses.
	Align int
	// Dirty lets the block hold old data, for a caller that writes all of it.
	Dirty bool
	// Once is for memory that lives long and is not asked for again: its size is
	// not rounded up, and it is not cached when it is freed.
	Once bool
	// Origin is the program counter of whoever asked.
	Origin uintptr
	// Context bounds the request to a Remote, and is not kept.
	Context context.Context
}

// need is the size with room to align it, and is never 0.
func (r Request) need() int {
	padding := max(0, r.Align-driverAlignment)
	return max(1, min(r.Size, math.MaxInt-padding)+padding)
}

// class rounds a size up to one of four steps between powers of two, so that
// less than a fifth of a block is waste.
func class(size int) int {
	if size <= minClass {
		return minClass
	}
	step := 1 << (bits.Len(uint(size-1)) - 3)
	return (size + step - 1) &^ (step - 1)
}

// Alloc returns a block of size zeroed bytes of the device's own memory.
func (p *Pool) Alloc(size int) (*Block, error) { return p.take(Request{Size: size}, nil) }

func (p *Pool) take(r Request, owner *Owner) (*Block, error) {
	if _, distant := p.driver.(Remote); distant {
		r.Once = true
	}
	ctx := r.Context
	r.Context = nil
	b, excess, err := p.reserve(r, owner)
	if err != nil {
		return nil, err
	}
	defer b.Release()
	if err = p.free(excess); err == nil {
		err = b.fill(ctx)
	}
	if err == nil && owner != nil {
		err = owner.adopt(b)
	}
	if err != nil {
		b.uncacheable = true
		_ = b.Free() // it has not been freed before
		return nil, err
	}
	return b, nil
}

// reserve counts a block, which it returns acquired, with cached memory if there
// is some. Otherwise it takes out of the cache what must be freed to make room.
func (p *Pool) reserve(r Request, owner *Owner) (b *Block, excess []gpu.Memory, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s, need := &p.stats, r.need()
	room := s.Limit - s.InUse
	if p.closed != nil {
		return nil, nil, p.closed
	}
	if int64(need) > room {
		return nil, nil, fmt.Errorf("%w: device %s cannot take %d more bytes, with %d of its limit of %d in use; free buffers or raise the limit",
			gpu.ErrOutOfMemory, p.device, need, s.InUse, s.Limit)
	}
	b = &Block{pool: p, owner: owner, request: r, size: class(need), users: 1, uncacheable: r.Once}
	if r.Once || b.size < need || int64(b.size) > room { // rounding must not refuse what fits
		b.size = need
	}
	if key := (sizeClass{b.size, r.Kind}); len(p.cached[key]) > 0 {
		list := p.cached[key]
		last := len(list) - 1
		b.memory, list[last], p.cached[key] = list[last].memory, cachedMemory{}, list[:last]
		s.Cached -= int64(b.size)
		s.Hits++
	} else if keep := room - int64(b.size); s.Cached > keep {
		excess = p.evict(func(cachedMemory) bool { return s.Cached > keep })
	}
	s.InUse += int64(b.size)
	s.Requested += int64(r.Size)
	s.Blocks++
	if b.memory != nil {
		p.grant(b)
	}
	p.blocks[b] = struct{}{}
	p.calls.Add(1)
	return b, excess, nil
}

// grant counts a block that has its memory. A reservation that the driver goes
// on to refuse must not show in the peak.
func (p *Pool) grant(b *Block) {
	p.granted += int64(b.size)
	p.stats.Peak = max(p.stats.Peak, p.granted)
}

func (b *Block) fill(ctx context.Context) error {
	if d, distant := b.pool.driver.(Remote); distant {
		return b.fillFrom(ctx, d)
	}
	reused := b.memory != nil
	if !reused {
		if err := b.obtain(); err != nil {
			return err
		}
	}
	return b.pool.call(nil, func() (err error) {
		if err = b.align(); err != nil || !reused || b.request.Dirty || b.request.Size == 0 {
			return err
		}
		return b.memory.Fill(b.start, b.request.Size, nil)
	})
}

// obtain asks the driver. If that is full, it gives the cache back and asks once
// more, for no more than is needed.
func (b *Block) obtain() error {
	p, size := b.pool, b.size
	var memory gpu.Memory
	alloc := func() (err error) {
		memory, err = p.driver.Alloc(size, b.request.Kind)
		return err
	}
	err := p.call(p.hooks.Alloc, alloc)
	if errors.Is(err, gpu.ErrOutOfMemory) {
		if err = p.Trim(); err == nil {
			size = b.request.need()
			err = p.call(p.hooks.Alloc, alloc)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if errors.Is(err, gpu.ErrOutOfMemory) {
		return fmt.Errorf("device %s has no room for %d more bytes of %v memory, with %d in buffers and none cached; free buffers, here or in other programs: %w",
			p.device, size, b.request.Kind, p.granted, err)
	} else if err != nil {
		return err
	}
	p.stats.InUse -= int64(b.size - size)
	p.stats.Misses++
	b.memory, b.size = memory, size
	p.grant(b)
	return nil
}

func (b *Block) align() error {
	align := uintptr(b.request.Align)
	if align <= driverAlignment {
		return nil
	}
	address := uintptr(unsafe.Pointer(unsafe.SliceData(b.memory.Bytes())))
	if located, ok := b.memory.(gpu.Located); ok && address == 0 {
		address = located.Address()
	}
	if address == 0 {
		return fmt.Errorf("%w: device %s does not say where its %v memory lies, so it aligns to %d bytes and not to %d; use pinned or mapped memory",
			errors.ErrUnsupported, b.pool.device, b.request.Kind, driverAlignment, align)
	}
	if address%driverAlignment != 0 {
		return fmt.Errorf("the driver of %s gave memory at %#x, which is not aligned to %d bytes", b.pool.device, address, driverAlignment)
	}
	b.start = int(-address & (align - 1))
	return nil
}
