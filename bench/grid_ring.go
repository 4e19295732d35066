package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/granary/granary"
	"github.com/granary/granary/grains/rings"
)

const (
	// gridTours of the million meters make one of our samples. That is long enough to
	// include checkpoints, and ends only when the log has all of it.
	gridTours = 7
	// gridTells make one sample of the baseline, which has neither replies nor a log.
	gridTells = 200_000 // divides meterCount
)

func init() {
	registerChild("meters", serveMeters)
	register(row{
		name: "grid/ring", unit: messagesPerSecond, baseline: "protoactor remote's single tells, against our batches of asks",
		target: 10, samples: 3, prepare: gridTour(askTour).contest,
	})
	register(row{
		name: "grid/ring-single", unit: messagesPerSecond, baseline: "protoactor remote, single tells on both sides",
		target: 1, samples: 3, prepare: gridTour(tellTour).contest,
	})
}

type shardedMeters = rings.Ring[uint64, meter, uint64, uint64]

// A gridTour gives each of the million meters its reading.
type gridTour func(context.Context, *shardedMeters, *meterSide) error

func askTour(ctx context.Context, r *shardedMeters, s *meterSide) error {
	if err := r.AskBatch(ctx, s.keys, s.readings, s.replies); err != nil {
		return err
	}
	return s.checked(s.replies)
}

func tellTour(ctx context.Context, r *shardedMeters, s *meterSide) error {
	for i, key := range s.keys {
		if err := r.Tell(ctx, key, s.readings[i]); err != nil {
			return err
		}
	}
	s.visits += meterCount
	return nil
}

// A remoteMeter adds its replies to a sum, since it sends none.
type remoteMeter struct {
	meter
	tally *remoteTally
}

// A remoteTally answers with the sum once a sample's readings have all been taken.
type remoteTally struct {
	taken, sum atomic.Uint64
	reached    chan struct{}
}

func (m *remoteMeter) Receive(c actor.Context) {
	if x, ok := c.Message().(*wrapperspb.UInt64Value); ok {
		if m.tally.sum.Add(m.read(x.Value)); m.tally.taken.Add(1)%gridTells == 0 {
			m.tally.reached <- struct{}{}
		}
	}
}

func (t *remoteTally) Receive(c actor.Context) {
	if _, ok := c.Message().(*wrapperspb.UInt64Value); ok {
		<-t.reached
		c.Respond(wrapperspb.UInt64(t.sum.Swap(0)))
	}
}

// serveMeters is a second process: a stock node, or protoactor with a million actors. They
// are apart so that neither pays for collecting the other's heap.
func serveMeters(ctx context.Context, args []string, ready func(string)) error {
	if args[0] == "node" {
		node, err := granary.Start(ctx, granary.Config{Store: granary.TemporaryStore, Devices: []string{"cpu"}, Logger: silence})
		if err != nil {
			return err
		}
		ready(node.Address())
		<-ctx.Done()
		return node.Close(context.WithoutCancel(ctx))
	}
	system, _ := startProtoactorRemote()
	tally := &remoteTally{reached: make(chan struct{}, 1)}
	props := actor.PropsFromProducer(func() actor.Actor { return &remoteMeter{tally: tally} })
	_, err := system.Root.SpawnNamed(actor.PropsFromProducer(func() actor.Actor { return tally }), "tally")
	for i := 0; i < meterCount && err == nil; i++ {
		_, err = system.Root.SpawnNamed(props, strconv.Itoa(i))
	}
	if err == nil {
		ready(system.Address())
		<-ctx.Done()
	}
	return err
}

func (tour gridTour) contest(ctx context.Context) (_ *contest, err error) {
	var undo cleanups
	defer undo.runAfter(&err)
	var addresses []string
	for side := range strings.FieldsSeq("node protoactor") {
		server, err := startChild(ctx, "meters", side)
		if err != nil {
			return nil, err
		}
		addresses, undo = append(addresses, server.greeting), append(undo, server.stop)
	}
	client, err := granary.Connect(ctx, addresses[0])
	if err != nil {
		return nil, err
	}
	undo = append(undo, client.Close)
	r, err := rings.Open[uint64](ctx, client, "meters", metersRing, rings.Options{})
	if err != nil {
		return nil, err
	}
	undo = append(undo, func() error { return r.Close(ctx) })
	ours := &meterSide{tour: newTour(), replies: make([]uint64, meterCount)}
	return &contest{
		ours: rate(gridTours*meterCount, func(ctx context.Context) error {
			for range gridTours {
				if err := tour(ctx, r, ours); err != nil {
					return err
				}
			}
			return r.Checkpoint(ctx)
		}),
		baseline: tellRemoteMeters(ours.tour, addresses[1]), close: undo.run,
		check: func(ctx context.Context) error {
			// A meter's reply is right only if it has had each earlier reading once.
			if err := errors.Join(askTour(ctx, r, ours), r.Checkpoint(ctx)); err != nil {
				return err
			}
			stats, err := r.Stats(ctx)
			if err == nil && (stats.Keys != meterCount || stats.Messages != int64(ours.visits) || stats.Uncovered != 0) {
				err = fmt.Errorf("after %d messages the ring has %+v", ours.visits, stats)
			}
			return err
		},
	}, nil
}

// tellRemoteMeters has each actor's PID at hand, and asks one question a sample.
func tellRemoteMeters(t *tour, address string) sample {
	system, _ := startProtoactorRemote()
	pids, told := make([]*actor.PID, meterCount), 0
	for i, at := range t.made {
		pids[at] = actor.NewPID(address, strconv.Itoa(i))
	}
	return rate(gridTells, func(context.Context) error {
		var want uint64
		for range gridTells {
			at := told % meterCount
			system.Root.Send(pids[at], wrapperspb.UInt64(t.readings[at]))
			want, told = want+uint64(told/meterCount+1)*(t.readings[at]+1), told+1
		}
		sum, err := requestFuture(system, actor.NewPID(address, "tally"), wrapperspb.UInt64(0))
		if err == nil && sum.GetValue() != want {
			err = fmt.Errorf("the replies add up to %d, want %d", sum.GetValue(), want)
		}
		return err
	})
}
