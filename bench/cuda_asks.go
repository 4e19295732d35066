package main

import (
	"context"
	"errors"
	"fmt"
	"unsafe"

	"github.com/granary/granary/internal/driver/cuda/driver"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/ringkernel"
)

func init() {
	register(row{name: "cuda/ring-latency", unit: unit{"ns/message", true}, baseline: "launch and synchronise", target: 1.5, onGPU: true, prepare: onCard(cudaRingLatency(1))})
	register(row{name: "cuda/ring-latency-any", unit: unit{"ns/message", true}, baseline: "launch and synchronise, for one key where ours has 4,096", onGPU: true, prepare: onCard(cudaRingLatency(4096))})
}

// cudaRingLatency sends one message at a time from the host to the card and back,
// to some keys in turn.
func cudaRingLatency(keys uint64) func(context.Context, *card) (*contest, error) {
	return func(ctx context.Context, c *card) (*contest, error) { return cardTrips(ctx, c, keys) }
}

func cardTrips(ctx context.Context, c *card, keys uint64) (*contest, error) {
	const reading = 41
	f, err := c.compile(ctx, "tally", cudaBaselines)
	if err != nil {
		return nil, err
	}
	total, totalErr := c.alloc(8)
	reply, replyOnCard, replyErr := c.mapped(8)
	if err := errors.Join(totalErr, replyErr); err != nil {
		return nil, err
	}
	if err := c.finish(c.Fill(c.stream, total, 8, []byte{0})); err != nil {
		return nil, err
	}
	launch := driver.Launch{Grid: [3]int{1, 1, 1}, Block: [3]int{1, 1, 1}}
	launch.AddValue(pool.Bytes([]uint64{reading}))
	launch.AddPointer(total)
	launch.AddPointer(replyOnCard)
	ring, err := ringkernel.Open[uint64](ctx, c.device, metersRing, ringkernel.Options{})
	if err != nil {
		return nil, err
	}
	checked := func(keys uint64, ask func(context.Context, uint64) (uint64, error)) func(context.Context) error {
		sent := uint64(0)
		return func(ctx context.Context) error {
			got, err := ask(ctx, sent%keys)
			want := (sent/keys + 1) * (reading + 1)
			if sent++; err == nil && got != want {
				return fmt.Errorf("the reply is %d, want %d", got, want)
			}
			return err
		}
	}
	ours := checked(keys, func(ctx context.Context, key uint64) (uint64, error) { return ring.Ask(ctx, key, reading) })
	theirs := checked(1, func(context.Context, uint64) (uint64, error) {
		err := c.finish(c.Launch(c.stream, f, &launch))
		return *(*uint64)(unsafe.Pointer(&reply[0])), err
	})
	return &contest{
		ours: timed(1, ours), baseline: c.bare(timed(1, theirs)),
		check: func(ctx context.Context) error {
			return errors.Join(ours(ctx), ring.Close(ctx), c.bound(func() error { return theirs(ctx) }))
		},
	}, nil
}
