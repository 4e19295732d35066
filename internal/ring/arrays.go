package ring

import (
	"cmp"
	"context"
	"fmt"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/ring/layout"
)

// Arrays are a call's keys, which are numbers, its messages and its replies, wherever they lie.
type Arrays struct{ Keys, Messages, Replies pool.Region }

func (c *Call) arrays() Arrays {
	return Arrays{pool.HostRegion(c.Numbers), pool.HostRegion(c.Messages), pool.HostRegion(c.Replies)}
}

// hold keeps the buffers from being freed, and refuses those of another device. With or without
// an error, held must be released.
func (d *device) hold(a *Arrays) (held pool.Hold, memory [3]gpu.Memory, err error) {
	for i, r := range [...]pool.Region{a.Keys, a.Messages, a.Replies} {
		if r.Block == nil {
			continue
		}
		if memory[i], err = r.Block.Acquire(d.pool); err != nil {
			return held, memory, fmt.Errorf("the batch's %s: %w", [...]string{"keys", "messages", "replies"}[i], err)
		}
		held = append(held, r.Block)
	}
	return held, memory, nil
}

func release(held pool.Hold) {
	for _, b := range held {
		b.Release()
	}
}

// OnHost is for rings that take their messages on the host. It has do send a call that has Arrays
// as slices: of the buffers themselves where the host can reach those, and otherwise of copies.
func (t *Tenant) OnHost(ctx context.Context, c *Call, do func(context.Context, *Call) ([]Failure, error)) ([]Failure, error) {
	return t.site.device.onHost(ctx, c, do)
}

func (d *device) onHost(ctx context.Context, c *Call, do func(context.Context, *Call) ([]Failure, error)) ([]Failure, error) {
	a := c.Arrays
	held, memory, err := d.hold(a)
	defer release(held)
	var bytes [3][]byte
	for i, r := range [...]pool.Region{a.Keys, a.Messages, a.Replies} {
		switch {
		case err != nil:
		case r.Block == nil:
			bytes[i] = r.Host
		case memory[i].Bytes() != nil:
			bytes[i] = memory[i].Bytes()[r.Offset:][:r.Bytes]
		default:
			bytes[i] = layout.Bytes(make([]uint64, r.Bytes/8+1))[:r.Bytes]
			err = held.Copy(ctx, pool.HostRegion(bytes[i]), r)
		}
	}
	if err != nil {
		return nil, err
	}
	c.Arrays, c.Numbers, c.Messages, c.Replies = nil, layout.Words(bytes[0]), bytes[1], bytes[2]
	failures, err := do(ctx, c)
	if a.Replies.Block != nil && memory[2].Bytes() == nil {
		err = cmp.Or(err, held.Copy(context.WithoutCancel(ctx), a.Replies, pool.HostRegion(c.Replies)))
	}
	return failures, err
}
