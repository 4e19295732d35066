package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/examples/anomaly/detector"
	"github.com/granary/granary/ringkernel"
)

func init() {
	register(row{name: "cuda/ring-detectors", unit: messagesPerSecond, baseline: "the cpu ring, NAB's detector", samples: 5, onGPU: true, prepare: onCard(cudaDetectors)})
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

// cudaDetectors takes about 2 GB on each side. The warm-up makes the actors.
func cudaDetectors(ctx context.Context, c *card) (*contest, error) {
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
