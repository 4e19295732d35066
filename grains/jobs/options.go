package jobs

import (
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strings"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/cluster/naming"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/messages"
)

// By default a range is cut into about usualChunks, within these sizes. A change
// to them would change the rounding of every job's sums.
const (
	usualChunks        = 256
	minChunk, maxChunk = 1 << 10, 1 << 20
)

const maxShared = 64 // slices

// An Option changes how a job is run. The zero Option changes nothing.
type Option struct{ apply func(*plan) error }

// A plan is a job's range and options, checked.
type plan struct {
	n, size  int
	needs    gpu.Feature
	labels   map[string]string
	shared   [][]byte
	progress func(Progress)
}

func newPlan(n int, options []Option) (*plan, error) {
	if n < 0 || int64(n) > kernels.MaxItems {
		return nil, fmt.Errorf("%w: a job over %d indexes: want 0 to %d", memory.ErrRange, n, kernels.MaxItems)
	}
	p := &plan{n: n, labels: map[string]string{}}
	p.size = min(max(1<<bits.Len(uint(max(n-1, 0)/usualChunks)), minChunk), maxChunk)
	for _, o := range options {
		if o.apply == nil {
			continue
		}
		if err := o.apply(p); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *plan) chunks() int { return p.n/p.size + min(p.n%p.size, 1) }

// ChunkSize gives each chunk n indexes, but for the last, which may have fewer.
// Aim at 5 to 500 ms of work, and at many more chunks than devices. The default
// is the least power of two that makes at most 256 chunks, within 1,024 and 1,048,576.
func ChunkSize(n int) Option {
	return Option{func(p *plan) error {
		if p.size = n; n < 1 {
			return fmt.Errorf("%w: ChunkSize(%d): want at least 1", memory.ErrRange, n)
		}
		return nil
	}}
}

// Needs runs the job only on devices that have all of these features. With
// gpu.Exact, the result does not depend on which of them ran what.
func Needs(features gpu.Feature) Option {
	return Option{func(p *plan) error {
		p.needs |= features
		return nil
	}}
}

// NeedsLabel runs the job only on nodes whose configuration gives a label this
// value. Give it once for each label.
func NeedsLabel(name, value string) Option {
	return Option{func(p *plan) error {
		if other, twice := p.labels[name]; twice && other != value {
			return fmt.Errorf("no node can have label %q as both %q and %q: need only one", name, other, value)
		}
		p.labels[name] = value
		return naming.CheckLabels(p.labels)
	}}
}

// unfit says which needs a device does not meet, or is nil.
func (p *plan) unfit(device gpu.Info, labels map[string]string) error {
	var lacks []string
	if missing := p.needs &^ device.Features; missing != 0 {
		lacks = append(lacks, missing.String())
	}
	for _, name := range slices.Sorted(maps.Keys(p.labels)) {
		if labels[name] != p.labels[name] {
			lacks = append(lacks, fmt.Sprintf("the label %s=%s", name, p.labels[name]))
		}
	}
	if lacks == nil {
		return nil
	}
	return fmt.Errorf("it lacks %s", strings.Join(lacks, " and "))
}

// Share sends data once, and not with every launch; the nodes pass it on. Kernels take
// it, or any part of it, through memory.Host as usual. They may only read it, and
// nothing may change it until the job returns. Give Share once for each slice.
func Share[T any](data []T) Option {
	return Option{func(p *plan) error {
		if len(p.shared) == maxShared {
			return fmt.Errorf("%w: a job shares at most %d slices: share one that holds several", messages.ErrTooLarge, maxShared)
		}
		if bytes := pool.Bytes(data); len(bytes) > 0 {
			p.shared = append(p.shared, bytes)
		}
		return nil
	}}
}

// OnProgress calls report after each chunk, on the caller's goroutine. No new
// launch is sent until it returns, so it should be quick.
func OnProgress(report func(Progress)) Option {
	return Option{func(p *plan) error {
		if p.progress = report; report == nil {
			return errors.New("OnProgress has a nil function")
		}
		return nil
	}}
}

// Progress is how far a job is.
type Progress struct {
	// Done of the job's Total indexes are in finished chunks, of which there are Chunks.
	Done, Total, Chunks int
	// Repeated is how many of those chunks had a launch sent again, because a
	// device failed under it or was slow.
	Repeated int
	// Devices lists each device that the job has seen, oldest node first. It is the receiver's to keep.
	Devices []Work
}

// Work is one device's part in a job.
type Work struct {
	// Node is the node's name, and Device the device's id there.
	Node, Device string
	// Done and Chunks count the indexes and the finished chunks whose last launch it ran.
	Done, Chunks int
	// Running is the number of launches that it holds now.
	Running int
}
