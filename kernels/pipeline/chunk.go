package pipeline

import (
	"context"
	"fmt"

	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

// A chunk is a part of a stream on its way through the device.
type chunk[In, Out any] struct {
	in *memory.Buffer[In]
	// results has the memory of the arrays that are read back, which out and count lie in.
	results []*memory.Buffer[byte]
	out     script.Slice[Out]
	count   script.Slice[int]
	err     error
}

func (c *chunk[In, Out]) free() {
	_ = c.in.Free() // an error would say that a scope has freed it already
	for _, b := range c.results {
		_ = b.Free()
	}
}

func (c *chunk[In, Out]) download(ctx context.Context) ([]Out, error) {
	defer c.free()
	if c.err != nil {
		return nil, c.err
	}
	count := []int{c.out.Len()}
	if err := memory.Copy(ctx, memory.Host(count[:c.count.Len()]), c.count); err != nil {
		return nil, err
	}
	if count[0] < 0 || count[0] > c.out.Len() {
		return nil, fmt.Errorf("%w: the stages count %d results in an array of %d", memory.ErrRange, count[0], c.out.Len())
	}
	out := make([]Out, count[0])
	if err := memory.Copy(ctx, memory.Host(out), c.out.Sub(0, len(out))); err != nil {
		return nil, err
	}
	return out, nil
}

// A chunkPlan is the pipeline for chunks of one length.
type chunkPlan[In, Out any] struct {
	*Pipeline
	in         Param[In]
	out, count pool.Region
}

func (s Stream[In, Out]) plan(n int) (p *chunkPlan[In, Out], err error) {
	b := New("stream")
	p = &chunkPlan[In, Out]{in: NewParam[In](b, "in", n)}
	out, count := s.Stages(b, p.in.Array)
	if p.out = pool.RegionOf[Out](out); count != nil {
		if p.count = pool.RegionOf[int](count); p.count.Len != 1 {
			return nil, fmt.Errorf("%w: the count of a stream has %d elements; give an array of one", kernels.ErrMessage, p.count.Len)
		}
	}
	for _, r := range []pool.Region{p.out, p.count} {
		if s := b.arrays[r.Block]; s == nil && r.Len > 0 {
			return nil, fmt.Errorf("%w: the results of a stream must lie in arrays of the builder that Stages is given", kernels.ErrMessage)
		} else if s != nil && s.kind == temporary {
			s.kind = result
		}
	}
	p.Pipeline, err = b.Build()
	return p, err
}

func (p *chunkPlan[In, Out]) run(ctx context.Context, device Device, c *chunk[In, Out]) error {
	args := []Arg{p.in.Is(c.in)}
	for _, o := range p.outer {
		if o.kind == result {
			b, err := memory.New[byte](ctx, device, o.region.Bytes)
			if err != nil {
				return err
			}
			region := pool.RegionOf[byte](b)
			region.Len = o.region.Len
			c.results, args = append(c.results, b), append(args, Arg{param: o.region.Block, region: region})
		}
	}
	locate := func(part pool.Region) pool.Region {
		for _, a := range args {
			if a.param == part.Block && part.Len > 0 {
				return a.region.Part(part.Offset, part.Len, part.Bytes/part.Len)
			}
		}
		return pool.Region{}
	}
	c.out, c.count = script.Of[Out](locate(p.out)), script.Of[int](locate(p.count))
	return device.Run(ctx, p.With(args...))
}
