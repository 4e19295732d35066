package pool

import (
	"errors"
	"fmt"

	"github.com/granary/granary/gpu"
)

// The errors of a block, which package memory documents.
var (
	ErrFreed       = errors.New("buffer was freed")
	ErrWrongDevice = errors.New("buffer is on another device")
)

// A Block is one allocation. Its memory is reused but a Block never is, so a
// stale handle cannot reach a later owner's data.
type Block struct {
	pool        *Pool
	owner       *Owner // or nil
	request     Request
	size, start int
	memory      gpu.Memory // steady while the block is acquired

	// Guarded by pool.mu.
	users       int
	freed       bool
	uncacheable bool // its memory must not be cached
}

// Placeholder returns a block that has no memory, and stands for one that will. Any
// use of it fails with reason.
func Placeholder(reason error) *Block { return &Block{pool: &Pool{closed: reason}} }

// IsPlaceholder reports whether b, which may be nil, came from Placeholder.
func (b *Block) IsPlaceholder() bool { return b != nil && b.pool.driver == nil }

// Beside reports whether two blocks are of one pool.
func (b *Block) Beside(other *Block) bool { return b.pool == other.pool }

// Start returns the offset in the block's memory of the bytes that were asked for.
func (b *Block) Start() int { return b.start }

// Kind returns the kind of the block's memory.
func (b *Block) Kind() gpu.Kind { return b.request.Kind }

// Acquire keeps the block's memory from being freed until Release. Unless p is
// nil, the block must be of that pool.
func (b *Block) Acquire(p *Pool) (gpu.Memory, error) { return b.acquire(p, false) }

func (b *Block) acquire(p *Pool, held bool) (gpu.Memory, error) {
	own := b.pool
	own.mu.Lock()
	defer own.mu.Unlock()
	switch {
	case b.freed && !held:
		return nil, ErrFreed
	case own.closed != nil:
		return nil, own.closed
	case p != nil && p != own:
		return nil, fmt.Errorf("%w: it belongs to %s, not to this %s, which was opened separately; use memory.Copy to bring it to a buffer here", ErrWrongDevice, own.device, p.device)
	}
	b.users++
	return b.memory, nil
}

// Release ends one Acquire.
func (b *Block) Release() {
	b.pool.mu.Lock()
	b.users--
	b.settle()
}

// Free gives the block back, now or when its last user has finished.
func (b *Block) Free() error {
	b.pool.mu.Lock()
	if b.freed {
		b.pool.mu.Unlock()
		return ErrFreed
	}
	b.freed = true
	b.settle()
	if b.owner != nil {
		b.owner.disown(b)
	}
	return nil
}

// settle takes back the memory if nobody can use it any more, and unlocks the pool.
func (b *Block) settle() {
	p := b.pool
	if b.users > 0 || !b.freed && p.closed == nil {
		p.mu.Unlock()
		return
	}
	if _, held := p.blocks[b]; !held {
		p.mu.Unlock()
		return
	}
	defer p.calls.Done()
	delete(p.blocks, b)
	memory := b.memory
	b.memory = nil
	p.stats.InUse -= int64(b.size)
	p.stats.Requested -= int64(b.request.Size)
	p.stats.Blocks--
	if memory != nil {
		p.granted -= int64(b.size)
	}
	keep := p.closed == nil && !b.uncacheable && b.size == class(b.size)
	if keep {
		key := sizeClass{b.size, b.request.Kind}
		p.cached[key] = append(p.cached[key], cachedMemory{memory, p.sweeps})
		p.stats.Cached += int64(b.size)
	}
	p.mu.Unlock()
	if !keep && memory != nil {
		_ = p.call(nil, memory.Free) // the device hears of it; the last user is not at fault
	}
}

// Copy runs a transfer on the block's memory.
func (b *Block) Copy(transfer func(gpu.Memory) error) error { return Hold(nil).transfer(b, transfer) }
