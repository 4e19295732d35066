package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"golang.org/x/sync/errgroup"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/ringkernel"
)

// All rows do one job. A million sparse keys each have a meter, made in one order.
// They are then visited in another, again and again, and every reply is checked.
const (
	meterCount = 1_000_000
	meterBatch = 50_000 // divides meterCount
	meterAsks  = 20_001 // in one sample of latency
)

var (
	messagesPerSecond = unit{"messages/s", false}
	bytesPerActor     = unit{"bytes/actor", true}
	medianNanoseconds = unit{"ns at p50", true}
)

func init() {
	add := func(name string, u unit, baseline string, target float64, samples int, ours, other meterMaker, measure func(*meterSide) sample) {
		register(row{name: name, unit: u, baseline: baseline, target: target, samples: samples, prepare: func(ctx context.Context) (*contest, error) {
			return meterContest(ctx, ours, other, measure)
		}})
	}
	inBatches, singly := visitor(askBatch).meters, visitor(askSingly).meters
	// Collecting a million actors before each sample takes most of a second, so there are few.
	add("ring/million", messagesPerSecond, "protoactor's single messages, against our batches", 30, 3, inBatches, metersOnActors, (*meterSide).throughput)
	add("ring/million-single", messagesPerSecond, "protoactor, single messages on both sides", 1, 3, singly, metersOnActors, (*meterSide).throughput)
	add("ring/million-map", messagesPerSecond, "one goroutine over a Go map, against our batches on all cores", 3, 0, inBatches, metersInMap, (*meterSide).throughput)
	add("ring/memory", bytesPerActor, "protoactor", 7, 1, inBatches, metersOnActors, (*meterSide).footprint)
	add("ring/latency", medianNanoseconds, "protoactor RequestFuture", 4, 3, singly, metersOnActors, (*meterSide).latency)
}

// A tour is the order of the visits. Each key always gets the same reading.
type tour struct {
	keys, readings []uint64
	// made lists the positions in the order in which their meters are made.
	made []int
}

func newTour() *tour {
	random := rand.New(rand.NewPCG(4, 4))
	t := &tour{made: random.Perm(meterCount)}
	for range meterCount {
		t.keys, t.readings = append(t.keys, random.Uint64()), append(t.readings, random.Uint64N(1000))
	}
	return t
}

// A meterSide is one way to keep the meters. Its functions take positions in the tour.
type meterSide struct {
	*tour
	ask   func(ctx context.Context, at int) (uint64, error)
	batch func(ctx context.Context, from int, replies []uint64) error
	close func(context.Context) error
	// outside is its memory that is not on the Go heap.
	outside int64

	bytes   int64
	visits  int // the first million made the meters
	replies []uint64
}

// A meterMaker makes the meters, and gives each its first reading.
type meterMaker func(context.Context, *tour) (*meterSide, error)

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the first leaves what pools hold
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc + stats.StackInuse)
}

func meterContest(ctx context.Context, ours, other meterMaker, measure func(*meterSide) sample) (*contest, error) {
	t := newTour()
	var sides []*meterSide
	stop := func() (err error) {
		for _, s := range sides {
			err = errors.Join(err, s.close(ctx))
		}
		return err
	}
	for _, maker := range []meterMaker{ours, other} {
		before := liveBytes()
		s, err := maker(ctx, t)
		if err != nil {
			return nil, errors.Join(err, stop())
		}
		s.bytes = liveBytes() - before + s.outside
		s.tour, s.visits, s.replies = t, meterCount, make([]uint64, meterBatch)
		sides = append(sides, s)
	}
	return &contest{
		ours: measure(sides[0]), baseline: measure(sides[1]), close: stop,
		check: func(ctx context.Context) error { return errors.Join(sides[0].round(ctx), sides[1].round(ctx)) },
	}, nil
}

// checked takes the replies to the next visits.
func (s *meterSide) checked(replies []uint64) error {
	at, count := s.visits%meterCount, uint64(s.visits/meterCount+1)
	for i, x := range s.readings[at:][:len(replies)] {
		if replies[i] != count*(x+1) {
			return fmt.Errorf("key %d replied %d to its reading number %d of %d", s.keys[at+i], replies[i], count, x)
		}
	}
	s.visits += len(replies)
	return nil
}

func (s *meterSide) round(ctx context.Context) error {
	at := s.visits % meterCount
	replies := s.replies[:min(meterBatch, meterCount-at)]
	if err := s.batch(ctx, at, replies); err != nil {
		return err
	}
	return s.checked(replies)
}

func (s *meterSide) throughput() sample { return rate(meterBatch, s.round) }

func (s *meterSide) footprint() sample {
	return func(context.Context) (float64, error) { return float64(s.bytes) / meterCount, nil }
}

func (s *meterSide) latency() sample {
	times := make([]float64, meterAsks)
	return func(ctx context.Context) (float64, error) {
		for i := range times {
			start := time.Now()
			reply, err := s.ask(ctx, s.visits%meterCount)
			times[i] = float64(time.Since(start))
			if err = errors.Join(err, s.checked([]uint64{reply})); err != nil {
				return 0, err
			}
		}
		return median(times), nil
	}
}

type meterRing = ringkernel.Ring[uint64, meter, uint64, uint64]

// A visitor gives each key its reading, and collects the replies.
type visitor func(ctx context.Context, r *meterRing, keys, readings, replies []uint64) error

func askBatch(ctx context.Context, r *meterRing, keys, readings, replies []uint64) error {
	return r.AskBatch(ctx, keys, readings, replies)
}

// askSingly sends as protoactor's side does: one goroutine makes a call for each
// message, and does not wait for its reply.
func askSingly(ctx context.Context, r *meterRing, keys, readings, replies []uint64) error {
	stream := r.Stream()
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() (err error) {
		for i := 0; i < len(keys) && err == nil; i++ {
			err = stream.Send(ctx, keys[i], readings[i])
		}
		return err
	})
	both.Go(func() (err error) {
		for i := 0; i < len(keys) && err == nil; i++ {
			_, replies[i], err = stream.Receive(ctx)
		}
		return err
	})
	return both.Wait()
}

// meters sets no option, so the ring's table grows from nothing and ends at whatever
// load that leaves. Its free slots and its queues count as its memory.
func (v visitor) meters(ctx context.Context, t *tour) (*meterSide, error) {
	device, err := actors.Open(ctx, "cpu", actors.Options{Logger: silence})
	if err != nil {
		return nil, err
	}
	r, err := ringkernel.Open[uint64](ctx, device, metersRing, ringkernel.Options{})
	var keys, readings []uint64
	for _, at := range t.made {
		keys, readings = append(keys, t.keys[at]), append(readings, t.readings[at])
	}
	if err == nil {
		err = errors.Join(r.TellBatch(ctx, keys, readings), r.Drain(ctx))
	}
	if err != nil {
		return nil, errors.Join(err, device.Close(ctx))
	}
	fmt.Fprintf(os.Stderr, "ring: %d keys fill %.0f%% of the table; a large one is 50%% to 75%% full\n", r.Stats().Keys, 100*r.Stats().Load)
	held := device.Stats().Memory
	return &meterSide{
		ask: func(ctx context.Context, at int) (uint64, error) { return r.Ask(ctx, t.keys[at], t.readings[at]) },
		batch: func(ctx context.Context, from int, replies []uint64) error {
			return v(ctx, r, t.keys[from:][:len(replies)], t.readings[from:][:len(replies)], replies)
		},
		close: device.Close, outside: held.InUse + held.Cached,
	}, nil
}

// metersInMap keeps pointers: a map of values needs a second lookup to store one,
// and is slower.
func metersInMap(_ context.Context, t *tour) (*meterSide, error) {
	meters := map[uint64]*meter{}
	for _, at := range t.made {
		meters[t.keys[at]] = new(meter)
		meters[t.keys[at]].read(t.readings[at])
	}
	return &meterSide{
		batch: func(_ context.Context, from int, replies []uint64) error {
			for i := range replies {
				replies[i] = meters[t.keys[from+i]].read(t.readings[from+i])
			}
			return nil
		},
		close: func(context.Context) error { return nil },
	}, nil
}

// A visit of a batch takes its reply in place, which spares protoactor a second message.
type visit struct {
	reading uint64
	reply   *uint64
	done    *sync.WaitGroup
}

func (m *meter) Receive(c actor.Context) {
	switch v := c.Message().(type) {
	case uint64:
		c.Respond(m.read(v))
	case *visit:
		*v.reply = m.read(v.reading)
		v.done.Done()
	}
}

// metersOnActors is handed each actor's PID, so it does not pay to look keys up.
func metersOnActors(_ context.Context, t *tour) (*meterSide, error) {
	system, pids := silentActorSystem(), make([]*actor.PID, meterCount)
	props := actor.PropsFromProducer(func() actor.Actor { return new(meter) })
	var done sync.WaitGroup
	for part := range slices.Chunk(t.made, meterBatch) {
		done.Add(len(part))
		for _, at := range part {
			pids[at] = system.Root.Spawn(props)
			system.Root.Send(pids[at], &visit{t.readings[at], new(uint64), &done})
		}
		done.Wait()
	}
	return &meterSide{
		ask: func(_ context.Context, at int) (uint64, error) {
			return requestFuture(system, pids[at], t.readings[at])
		},
		batch: func(_ context.Context, from int, replies []uint64) error {
			visits := make([]visit, len(replies))
			done.Add(len(replies))
			for i := range visits {
				visits[i] = visit{t.readings[from+i], &replies[i], &done}
				system.Root.Send(pids[from+i], &visits[i])
			}
			done.Wait()
			return nil
		},
		close: func(context.Context) error {
			system.Shutdown()
			return nil
		},
	}, nil
}
