package memory

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"

	"github.com/granary/granary/internal/launch/pool"
)

// A Device is what buffers are allocated on, such as an *actors.Device.
type Device interface {
	// Pool returns the device's memory. It waits while the device restarts.
	Pool(ctx context.Context) (*Pool, error)
}

// A Pool is the memory of a device, until that restarts. It keeps freed memory
// by kind and size class for the next buffer, and releases it when the room is
// needed or it has lain idle.
type Pool pool.Handle

func (p *Pool) inner() *pool.Pool { return (*pool.Handle)(p).Pool() }

// Stats counts a pool's bytes, of all kinds together, and its requests.
type Stats struct {
	// Limit bounds InUse and Cached together.
	Limit int64 `json:"limit"`
	// InUse is held by buffers, rounded up to size classes, and Peak is the most
	// that it has been.
	InUse int64 `json:"in_use"`
	Peak  int64 `json:"peak"`
	// Cached is free, and kept for reuse.
	Cached int64 `json:"cached"`
	// Fragmentation is the share of InUse and Cached that holds no buffer's
	// elements, from 0 to 1.
	Fragmentation float64 `json:"fragmentation"`
	// Buffers is the number of buffers that hold memory.
	Buffers int64 `json:"buffers"`
	// Hits were served from the cache and Misses by the driver.
	Hits   int64 `json:"hits"`
	Misses int64 `json:"misses"`
}

// Stats returns the current counts.
func (p *Pool) Stats() Stats {
	s := p.inner().Stats()
	held := s.InUse + s.Cached
	return Stats{
		Limit: s.Limit, InUse: s.InUse, Peak: s.Peak, Cached: s.Cached, Buffers: s.Blocks, Hits: s.Hits, Misses: s.Misses,
		Fragmentation: float64(held-s.Requested) / float64(max(1, held)),
	}
}

// Trim gives the cached memory back to the system.
func (p *Pool) Trim() error { return p.inner().Trim() }

// An Origin is a line that has made buffers which are not freed.
type Origin struct {
	// File and Line are those of the call of New or From.
	File string `json:"file"`
	Line int    `json:"line"`
	// Buffers counts them, and Bytes their elements.
	Buffers int64 `json:"buffers"`
	Bytes   int64 `json:"bytes"`
}

func (o Origin) String() string {
	return fmt.Sprintf("%s:%d: %d bytes in %d buffers", o.File, o.Line, o.Bytes, o.Buffers)
}

// Unfreed lists where the pool's buffers were made, most bytes first. At the end
// of a job or a test, those are its leaks.
func (p *Pool) Unfreed() []Origin {
	lines := map[Origin]Origin{} // inlining gives one line many addresses
	for pc, tally := range p.inner().Unfreed() {
		frame, _ := runtime.CallersFrames([]uintptr{pc}).Next()
		line := Origin{File: frame.File, Line: frame.Line}
		lines[line] = Origin{line.File, line.Line, lines[line].Buffers + tally.Blocks, lines[line].Bytes + tally.Bytes}
	}
	return slices.SortedFunc(maps.Values(lines), func(a, b Origin) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
}
