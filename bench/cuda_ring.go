package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"unsafe"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/examples/anomaly/detector"
	"github.com/granary/granary/internal/driver/cuda/driver"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/ringkernel"
)

func init() {
	register(row{name: "cuda/ring-latency", unit: unit{"ns/message", true}, baseline: "launch and synchronise", target: 2, onGPU: true, prepare: onCard(cudaRingLatency(1))})
	register(row{name: "cuda/ring-latency-any", unit: unit{"ns/message", true}, baseline: "launch and synchronise, for one key where ours has 4,096", onGPU: true, prepare: onCard(cudaRingLatency(4096))})
	register(row{name: "cuda/ring-million", unit: messagesPerSecond, baseline: "the cpu ring, NAB's detector", target: 3, samples: 5, onGPU: true, prepare: onCard(cudaRingMillion)})
}

// cudaRingLatency sends one message at a time from the host to the card and back,
// to some keys in turn. With many, each finds its worker asleep behind a doorbell flag.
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

// watchEvery picks the series whose every score is checked against plain Go.
const watchEvery = 997

// detectors is a ring with a series for each key. A round gives each one value.
type detectors struct {
	ring           *ringkernel.Ring[uint64, detector.Detector, float64, float64]
	keys           []uint64
	values, scores []float64
	rounds         int
	watched        []detector.Detector
}

func (d *detectors) round(ctx context.Context) error {
	values := d.values[d.rounds%len(d.keys):][:len(d.keys)]
	d.rounds++
	if err := d.ring.AskBatch(ctx, d.keys, values, d.scores); err != nil {
		return err
	}
	for i := 0; i < len(d.keys); i += watchEvery {
		if want := detector.Score(ringkernel.Context{}, &d.watched[i/watchEvery], values[i]); !(math.Abs(d.scores[i]-want) <= 1e-9) {
			return fmt.Errorf("key %d scored %v in round %d, want %v", d.keys[i], d.scores[i], d.rounds, want)
		}
	}
	return nil
}

// cudaRingMillion takes about 2 GB on each side. The warm-up makes the actors.
func cudaRingMillion(ctx context.Context, c *card) (*contest, error) {
	cpu, err := actors.Open(ctx, "cpu", actors.Options{})
	if err != nil {
		return nil, fmt.Errorf("the baseline cannot run: %s", err.Error()) // not wrapped, as this is no reason to skip the row
	}
	c.undo = append(c.undo, func() error { return cpu.Close(ctx) })
	n, random := 1_000_000/cudaShrink, rand.New(rand.NewPCG(5, 5))
	keys, values := make([]uint64, n), make([]float64, 2*n)
	for i := range keys {
		keys[i], values[i], values[n+i] = random.Uint64(), random.NormFloat64(), random.NormFloat64()
	}
	var sides [2]*detectors
	for i, device := range []*actors.Device{c.device, cpu} {
		ring, err := ringkernel.Open[uint64](ctx, device, detector.ScoreRing, ringkernel.Options{InitialKeys: n})
		if err != nil {
			return nil, err
		}
		sides[i] = &detectors{ring: ring, keys: keys, values: values, scores: make([]float64, n), watched: make([]detector.Detector, n/watchEvery+1)}
	}
	return &contest{
		ours: rate(n, sides[0].round), baseline: rate(n, sides[1].round),
		// Brought to the same round, the two must agree on every bit of every score.
		check: func(ctx context.Context) error {
			last := max(sides[0].rounds, sides[1].rounds) + 1
			for _, side := range sides {
				for side.rounds < last {
					if err := side.round(ctx); err != nil {
						return err
					}
				}
			}
			for i, want := range sides[1].scores {
				if got := sides[0].scores[i]; got != want {
					return fmt.Errorf("key %d scored %v on the card and %v on device cpu", keys[i], got, want)
				}
			}
			return errors.Join(sides[0].ring.Close(ctx), sides[1].ring.Close(ctx))
		},
	}, nil
}
