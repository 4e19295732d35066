package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

// defaultChunkBytes makes a transfer long against the cost of starting it.
const defaultChunkBytes = 16 << 20

// A Device runs messages and holds buffers, as an *actors.Device does.
type Device interface {
	kernels.Runner
	memory.Device
}

// A Stream runs stages on data that comes a chunk at a time, and may be larger than
// the device's memory. While one chunk runs, the next goes to the device and the one
// before comes back. No more are held, so a slow consumer slows the source.
type Stream[In, Out any] struct {
	// Stages adds the stages for a chunk, and returns the array that has its results.
	// If only the first of those count, as after a filter, the one element of count
	// says how many; else count is nil. It is called whenever the length changes.
	Stages func(b *Builder, in Array[In]) (out Array[Out], count memory.Slice[int])
	// Chunk is the most elements in a chunk; 0 means 16 MiB of them.
	Chunk int
}

// Run yields the results of each chunk in order, or one error and then no more. Each
// slice of source is a chunk, or several if it is too long, or none if it is empty.
// Chunks run one at a time, so stages may keep totals in a buffer.
//
// source runs on another goroutine, and may reuse a slice once it has yielded it. The
// loop over the results ends only when source has returned.
func (s Stream[In, Out]) Run(ctx context.Context, device Device, source iter.Seq[[]In]) iter.Seq2[[]Out, error] {
	return s.run(ctx, device, source != nil, func(context.Context) iter.Seq[[]In] { return source })
}

// RunChan is Run on the slices from a channel, until that is closed. A sender must
// not change a slice that it has sent.
func (s Stream[In, Out]) RunChan(ctx context.Context, device Device, source <-chan []In) iter.Seq2[[]Out, error] {
	return s.run(ctx, device, source != nil, func(ctx context.Context) iter.Seq[[]In] {
		return func(yield func([]In) bool) {
			for {
				select {
				case part, open := <-source:
					if !open || !yield(part) {
						return
					}
				case <-ctx.Done():
					return
				}
			}
		}
	})
}

func (s Stream[In, Out]) run(ctx context.Context, device Device, set bool, source func(context.Context) iter.Seq[[]In]) iter.Seq2[[]Out, error] {
	return func(yield func([]Out, error) bool) {
		if !set || device == nil || s.Stages == nil || s.Chunk < 0 {
			yield(nil, fmt.Errorf("%w: a stream needs a device, a source, Stages, and a Chunk that is not negative", kernels.ErrMessage))
			return
		}
		inner, cancel := context.WithCancel(ctx)
		arrived, computed := make(chan *chunk[In, Out]), make(chan *chunk[In, Out])
		var workers sync.WaitGroup
		workers.Go(func() { s.upload(inner, device, source(inner), arrived) })
		workers.Go(func() { s.compute(inner, device, arrived, computed) })
		defer workers.Wait()
		defer cancel()
		for number := 0; ; number++ {
			c, more := <-computed
			if !more {
				break
			}
			out, err := c.download(ctx)
			if err != nil {
				err = fmt.Errorf("chunk %d: %w", number, err)
			}
			if !yield(out, err) || err != nil {
				return
			}
		}
		if ctx.Err() != nil {
			yield(nil, ctx.Err())
		}
	}
}

// pass hands a chunk on, and reports whether more may follow.
func pass[In, Out any](ctx context.Context, c *chunk[In, Out], to chan<- *chunk[In, Out]) bool {
	sound := c.err == nil
	select {
	case to <- c:
		return sound
	case <-ctx.Done():
		c.free()
		return false
	}
}

func (s Stream[In, Out]) upload(ctx context.Context, device Device, source iter.Seq[[]In], to chan<- *chunk[In, Out]) {
	defer close(to)
	limit := cmp.Or(s.Chunk, max(1, defaultChunkBytes/max(1, pool.SizeOf[In]())))
	err := guard("the source", func() error {
		for whole := range source {
			for part := range slices.Chunk(whole, limit) {
				c := new(chunk[In, Out])
				if c.in, c.err = memory.From(ctx, device, part); !pass(ctx, c, to) {
					return nil
				}
			}
			if ctx.Err() != nil {
				break
			}
		}
		return nil
	})
	if err != nil {
		pass(ctx, &chunk[In, Out]{err: err}, to)
	}
}

func (s Stream[In, Out]) compute(ctx context.Context, device Device, from <-chan *chunk[In, Out], to chan<- *chunk[In, Out]) {
	defer close(to)
	var p *chunkPlan[In, Out]
	for c := range from {
		if c.err == nil && (p == nil || p.in.Len() != c.in.Len()) {
			c.err = guard("Stages", func() (err error) {
				p, err = s.plan(c.in.Len())
				return err
			})
		}
		if c.err == nil {
			c.err = p.run(ctx, device, c)
		}
		if !pass(ctx, c, to) {
			return
		}
	}
}
