package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/testing/testdevice"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/ringkernel"
)

func init() {
	register(row{name: "ring/host-cost", unit: unit{"ns/message", true}, baseline: "copy of the keys, messages and replies", target: 0.5, prepare: hostCost})
	if err := actors.Register(testdevice.AsCard("as-card", gpu.RingPerBatch, 2)); err != nil {
		panic(err)
	}
}

// visitBytes is what crosses the bus for one visit: a key and a reading up, and a reply down.
const visitBytes = 24

// visits is one batch that goes to each of some meters several times, and whose replies are all checked.
type visits struct {
	device                  *actors.Device
	ring                    *meterRing
	keys, readings, replies memory.Slice[uint64]
	// These are the same memory, as the host sees it.
	host         [3][]uint64
	meters, done int
}

// newVisits keeps its batch in pinned memory, or else in plain slices.
func newVisits(ctx context.Context, d *actors.Device, meters, times int, pinned bool) (*visits, error) {
	v, random := &visits{device: d, meters: meters}, rand.New(rand.NewPCG(6, 6))
	for i, to := range []*memory.Slice[uint64]{&v.keys, &v.readings, &v.replies} {
		if !pinned {
			v.host[i] = make([]uint64, meters*times)
			*to = memory.Host(v.host[i])
			continue
		}
		b, err := memory.New[uint64](ctx, d, meters*times, memory.In(gpu.Pinned))
		if err == nil {
			err = b.Access(func(elements []uint64) error { // pinned memory stays where it is, and this is never freed
				v.host[i] = elements
				return nil
			})
		}
		if *to = b; err != nil {
			return nil, err
		}
	}
	for i := range meters {
		key, reading := random.Uint64(), random.Uint64N(1000)
		for at := i; at < meters*times; at += meters {
			v.host[0][at], v.host[1][at] = key, reading
		}
	}
	return v, nil
}

// open replaces the ring, and makes its meters.
func (v *visits) open(ctx context.Context, opts ringkernel.Options) (err error) {
	if v.ring != nil {
		err = v.ring.Close(ctx)
	}
	if opts.InitialKeys, v.done = v.meters, 0; err == nil {
		v.ring, err = ringkernel.Open[uint64](ctx, v.device, metersRing, opts)
	}
	if err == nil {
		_, _, err = v.ask(ctx)
	}
	return err
}

// ask sends the batch once. The check is not part of the time.
func (v *visits) ask(ctx context.Context) (took time.Duration, steps ring.Steps, err error) {
	site, err := v.device.Rings(ctx)
	if err != nil {
		return 0, steps, err
	}
	before, start := (*ring.Handle)(site).Steps(), time.Now()
	if err := ringkernel.AskBuffers(ctx, v.ring, v.keys, v.readings, v.replies); err != nil {
		return 0, steps, err
	}
	took, steps = time.Since(start), (*ring.Handle)(site).Steps()
	steps = ring.Steps{Upload: steps.Upload - before.Upload, Grouping: steps.Grouping - before.Grouping, Handlers: steps.Handlers - before.Handlers, Download: steps.Download - before.Download}
	for replies := range slices.Chunk(v.host[2], v.meters) {
		v.done++
		for i, reply := range replies {
			if reply != uint64(v.done)*(v.host[1][i]+1) {
				return 0, steps, fmt.Errorf("key %d replied %d to its reading number %d of %d", v.host[0][i], reply, v.done, v.host[1][i])
			}
		}
	}
	return took, steps, nil
}

func (v *visits) rate(ctx context.Context) (float64, error) {
	took, _, err := v.ask(ctx)
	return float64(len(v.host[0])) / took.Seconds(), err
}

// hostCost drives device cpu as a GPU is driven, one round at a time, and takes off the time of the
// kernels. A copy to that device is what a driver's copy to its pinned memory is. Both sides have one thread.
func hostCost(ctx context.Context) (*contest, error) {
	const n, rounds = 1 << 18, 8
	d, err := actors.Open(ctx, "as-card", actors.Options{Logger: silence, Threads: 1})
	if err != nil {
		return nil, err
	}
	v, err := newVisits(ctx, d, n, 1, false)
	if err == nil {
		err = v.open(ctx, ringkernel.Options{Lanes: 16384})
	}
	if err != nil {
		return nil, errors.Join(err, d.Close(ctx))
	}
	threads, staged := runtime.GOMAXPROCS(1), [3][]uint64{make([]uint64, n), make([]uint64, n), make([]uint64, n)}
	// Each side comes after a round, whose kernels have had the caches.
	each := func(cost func(took time.Duration, steps ring.Steps) time.Duration) sample {
		return func(ctx context.Context) (float64, error) {
			var sum time.Duration
			for range rounds {
				took, steps, err := v.ask(ctx)
				if err != nil {
					return 0, err
				}
				sum += cost(took, steps)
			}
			return float64(sum) / n / rounds, nil
		}
	}
	replies := make([]uint64, n)
	return &contest{
		ours: each(func(took time.Duration, steps ring.Steps) time.Duration {
			return took - steps.Grouping - steps.Handlers
		}),
		baseline: each(func(time.Duration, ring.Steps) time.Duration {
			copy(staged[2], v.host[2]) // as the device would
			start := time.Now()
			copy(staged[0], v.host[0])
			copy(staged[1], v.host[1])
			copy(replies, staged[2])
			return time.Since(start)
		}),
		check: func(context.Context) error {
			if !slices.Equal(staged[0], v.host[0]) || !slices.Equal(staged[1], v.host[1]) || !slices.Equal(replies, staged[2]) {
				return errors.New("the copies differ")
			}
			return nil
		},
		close: func() error {
			runtime.GOMAXPROCS(threads)
			return d.Close(ctx)
		},
	}, nil
}
