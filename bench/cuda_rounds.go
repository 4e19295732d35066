package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/internal/driver/cuda/driver"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/ringkernel"
)

// A batch visits each of a million meters so many times.
const visitsEach = 4

func init() {
	add := func(name, baseline string, target float64, pinned bool, against func(context.Context, *card, *visits) (*contest, error)) {
		register(row{name: name, unit: messagesPerSecond, baseline: baseline, target: target, onGPU: true, prepare: onCard(func(ctx context.Context, c *card) (*contest, error) {
			v, err := newVisits(ctx, c.device, meterCount/cudaShrink, visitsEach, pinned)
			if err == nil {
				err = v.open(ctx, ringkernel.Options{})
			}
			if err != nil {
				return nil, err
			}
			return against(ctx, c, v)
		})})
	}
	add("cuda/ring-million", "the ring on all of the host's cores", 10, true, againstTheHost)
	add("cuda/ring-slices", "the same, with ours in plain slices too", 0, false, againstTheHost)
	add("cuda/ring-bus", "the bus moving the same bytes, both ways at once", 0.5, true, againstTheBus)
	add("cuda/ring-sweep", "the default options, against the best", 0, true, sweep)
}

func againstTheHost(ctx context.Context, c *card, v *visits) (*contest, error) {
	cpu, err := actors.Open(ctx, "cpu", actors.Options{})
	if err != nil {
		return nil, fmt.Errorf("the baseline cannot run: %s", err.Error()) // not wrapped, as this is no reason to skip the row
	}
	c.undo = append(c.undo, func() error { return cpu.Close(ctx) })
	other, err := newVisits(ctx, cpu, v.meters, visitsEach, false)
	if err == nil {
		err = other.open(ctx, ringkernel.Options{})
	}
	// Each reply is checked as it comes.
	return &contest{ours: v.rate, baseline: other.rate, check: func(ctx context.Context) error { return errors.Join(v.ring.Close(ctx), other.ring.Close(ctx)) }}, err
}

func againstTheBus(_ context.Context, c *card, v *visits) (*contest, error) {
	n := len(v.host[0])
	host, _, hostErr := c.mapped(visitBytes * n)
	onCard, cardErr := c.alloc(visitBytes * n)
	other, streamErr := c.NewStream()
	if err := errors.Join(hostErr, cardErr, streamErr); err != nil {
		return nil, err
	}
	c.undo = append(c.undo, func() error { return c.CloseStream(other) })
	up, down, replies := host[:16*n], host[16*n:], onCard+driver.Pointer(16*n)
	copy(up[copy(up, pool.Bytes(v.host[0])):], pool.Bytes(v.host[1]))
	if err := c.finish(c.Upload(c.stream, replies, up[:8*n])); err != nil {
		return nil, err
	}
	return &contest{
		ours: v.rate,
		baseline: c.bare(func(context.Context) (float64, error) {
			start := time.Now()
			err := errors.Join(c.Upload(c.stream, onCard, up), c.Download(other, down, replies), c.Wait(c.stream), c.Wait(other))
			return float64(n) / time.Since(start).Seconds(), err
		}),
		check: func(ctx context.Context) error {
			if !bytes.Equal(down, up[:8*n]) {
				return errors.New("the bus brought other bytes back")
			}
			return v.ring.Close(ctx)
		},
	}, nil
}

// sweep prints each setting's rate, and the time of each step for a message. The steps of three rounds overlap.
func sweep(ctx context.Context, c *card, v *visits) (*contest, error) {
	best, most, n := ringkernel.Options{}, 0.0, float64(len(v.host[0]))
	for _, lanes := range []int{4096, 16384, 65536} {
		for _, size := range []int{1 << 16, 1 << 18, 1 << 20} {
			opts := ringkernel.Options{Lanes: max(lanes/cudaShrink, 1), RoundSize: size / cudaShrink}
			if err := v.open(ctx, opts); err != nil {
				return nil, err
			}
			var rates, upload, grouping, handlers, download []float64
			for range 5 {
				took, steps, err := v.ask(ctx)
				if err != nil {
					return nil, err
				}
				rates, upload, grouping = append(rates, n/took.Seconds()), append(upload, float64(steps.Upload)/n), append(grouping, float64(steps.Grouping)/n)
				handlers, download = append(handlers, float64(steps.Handlers)/n), append(download, float64(steps.Download)/n)
			}
			fmt.Fprintf(skips, "cuda/ring-sweep: Lanes %5d, RoundSize %7d: %6.0f M/s; ns a message: upload %.3f, grouping %.3f, handlers %.3f, download %.3f\n",
				opts.Lanes, opts.RoundSize, median(rates)/1e6, median(upload), median(grouping), median(handlers), median(download))
			if median(rates) > most {
				best, most = opts, median(rates)
			}
		}
	}
	fmt.Fprintf(skips, "cuda/ring-sweep: the best is Lanes %d, RoundSize %d\n", best.Lanes, best.RoundSize)
	usual, err := newVisits(ctx, c.device, v.meters, visitsEach, true)
	if err == nil {
		err = errors.Join(usual.open(ctx, ringkernel.Options{}), v.open(ctx, best))
	}
	if err != nil {
		return nil, err
	}
	return &contest{ours: v.rate, baseline: usual.rate, check: func(ctx context.Context) error { return errors.Join(v.ring.Close(ctx), usual.ring.Close(ctx)) }}, nil
}
