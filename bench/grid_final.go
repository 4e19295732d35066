package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/grains/rings"
	"github.com/granary/granary/internal/grains/contract"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/schema"
)

const (
	// finalAsks make one sample of a latency.
	finalAsks = 500
	// The bytes written are those of so many batches of 256 messages, to so many actors.
	writtenBatches, writtenActors = 36_000, 100_000
)

func init() {

	register(row{name: "grid/ring-ask", unit: medianNanoseconds, baseline: "one durable grain call on the same store", target: 0.7, prepare: onNodes(1, askContest)})
	register(row{name: "grid/ring-hop", unit: medianNanoseconds, baseline: "one durable grain call on the same store", target: 0.3, prepare: onNodes(2, hopContest)})
	register(row{name: "grid/ring-writes", unit: unit{"bytes/message", true}, baseline: "the message's own bytes", target: 0.1, samples: 1, prepare: onNodes(1, writesContest)})
}

// A site is node processes that share a store, and a client.
type site struct {
	nodes  []*child
	client *granary.Client
	// opened are closed first.
	opened []interface{ Close(context.Context) error }
}

// onNodes gives a contest a site of its own, whose nodes have durable grains too.
func onNodes(n int, prepare func(context.Context, *site) (*contest, error)) func(context.Context) (*contest, error) {
	return func(ctx context.Context) (c *contest, err error) {
		dir, err := os.MkdirTemp("", "granary-bench-")
		if err != nil {
			return nil, err
		}
		s := new(site)
		stop := func() (err error) {
			for _, r := range s.opened {
				err = errors.Join(err, r.Close(ctx))
			}
			return errors.Join(err, (&failover{dir, s.nodes, s.client}).close())
		}
		for len(s.nodes) < n && err == nil {
			var node *child
			if node, err = startChild(ctx, "deposits", dir); err == nil {
				s.nodes = append(s.nodes, node)
			}
		}
		if err == nil {
			s.client, err = granary.Connect(ctx, s.nodes[n-1].greeting)
		}
		if err == nil {
			err = s.client.WaitForMembers(ctx, n)
		}
		if err == nil {
			c, err = prepare(ctx, s)
		}
		if err != nil {
			return nil, errors.Join(err, stop())
		}
		c.close = stop
		return c, nil
	}
}

// p50 samples the median time of a call, which is given a number that counts from 1.
func p50(call func(ctx context.Context, n uint64) error) sample {
	times, n := make([]float64, finalAsks), uint64(0)
	return func(ctx context.Context) (float64, error) {
		for i := range times {
			start := time.Now()
			if n++; call(ctx, n) != nil {
				return 0, fmt.Errorf("call %d failed or had a wrong result", n)
			}
			times[i] = float64(time.Since(start))
		}
		return median(times), nil
	}
}

func (s *site) durableCall() sample {
	return p50(func(ctx context.Context, n uint64) error {
		total, err := deposit.Call(ctx, s.client, "one", 1)
		return errors.Join(err, wanted(uint64(total), n))
	})
}

func wanted(got, want uint64) error {
	if got != want {
		return fmt.Errorf("got %d, want %d", got, want)
	}
	return nil
}

func askContest(ctx context.Context, s *site) (*contest, error) {
	r, err := rings.Open[uint64](ctx, s.client, "meters", metersRing, rings.Options{})
	if err != nil {
		return nil, err
	}
	s.opened = append(s.opened, r)
	side := &meterSide{tour: newTour(), replies: make([]uint64, meterCount)}
	ours := p50(func(ctx context.Context, _ uint64) error {
		at := side.visits % meterCount
		reply, err := r.Ask(ctx, side.keys[at], side.readings[at])
		return errors.Join(err, side.checked([]uint64{reply}))
	})
	return &contest{ours: ours, baseline: s.durableCall(), check: func(ctx context.Context) error {
		stats, err := r.Stats(ctx)
		return errors.Join(err, wanted(uint64(stats.Keys), meterCount), wanted(uint64(stats.Messages), uint64(side.visits)))
	}}, askTour(ctx, r, side)
}

// apart returns two keys of a ring that are on different nodes.
func (s *site) apart(ctx context.Context, name string) (first, second uint64, _ error) {
	router, err := contract.RouterOf(s.client)
	if err != nil {
		return 0, 0, err
	}
	d, err := sharded.OpenCall.Registry(ctx, router, &schema.OpenRequest{Ticket: &schema.Ticket{Ring: name}})
	if err != nil {
		return 0, 0, err
	}
	shards, err := sharded.StatusCall.EveryShard(ctx, router, d, new(schema.StatusRequest))
	runOf := func(key uint64) string {
		return shards[schema.ShardOf(new(layout.Ring).Point([]uint64{key}), len(shards))].Run
	}
	for second = 1; err == nil && runOf(second) == runOf(0); second++ {
		if second > 1000 {
			err = errors.New("the ring is on one node")
		}
	}
	return 0, second, err
}

func hopContest(ctx context.Context, s *site) (*contest, error) {
	r, err := rings.Open[uint64](ctx, s.client, "hops", hopsRing, rings.Options{})
	if err != nil {
		return nil, err
	}
	s.opened = append(s.opened, r)
	heard, err := rings.Subscribe(ctx, r, arrivals)
	from, to, err2 := s.apart(ctx, "hops")
	var last uint64
	ours := p50(func(ctx context.Context, n uint64) error {
		_, err := r.Ask(ctx, from, hop{to, n})
		if err == nil {
			_, last, err = heard.Next(ctx)
		}
		return errors.Join(err, wanted(last, n))
	})
	return &contest{ours: ours, baseline: s.durableCall(), check: func(ctx context.Context) error {
		seen, err := r.Read(ctx, to)
		_, still, err2 := s.apart(ctx, "hops")
		return errors.Join(err, err2, wanted(seen, last), wanted(still, to))
	}}, errors.Join(err, err2)
}

// figure returns a number that Linux keeps of a child, in one of its files under /proc.
func (c *child) figure(file, name string) (float64, error) {
	text, err := os.ReadFile(fmt.Sprint("/proc/", c.cmd.Process.Pid, "/", file))
	words := strings.Fields(string(text))
	if i := slices.Index(words, name+":"); i >= 0 {
		return strconv.ParseFloat(words[i+1], 64)
	}
	return 0, errors.Join(fmt.Errorf("the system does not give a process's %s", name), err)
}

// writesContest counts what the node has had written to disk, with SQLite's own log. Each
// batch waits for its replies, and so has a write of its own.
// The count runs from an empty ring to a last checkpoint.
func writesContest(ctx context.Context, s *site) (*contest, error) {
	r, err := rings.Open[uint64](ctx, s.client, "histories", historiesRing, rings.Options{})
	if err != nil {
		return nil, err
	}
	s.opened = append(s.opened, r)
	random, counts := rand.New(rand.NewPCG(1, 2)), make([]uint64, writtenActors)
	keys, events, replies := make([]uint64, 256), make([][4]uint64, 256), make([]uint64, 256)
	ours := func(ctx context.Context) (float64, error) {
		before, err := s.nodes[0].figure("io", "write_bytes")
		for batch := 0; batch < writtenBatches && err == nil; batch++ {
			for i := range keys {
				keys[i], events[i] = random.Uint64N(writtenActors), [4]uint64{random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64()}
			}
			err = r.AskBatch(ctx, keys, events, replies)
			for i := 0; i < len(keys) && err == nil; i++ {
				counts[keys[i]]++
				err = wanted(replies[i], counts[keys[i]])
			}
		}
		err = errors.Join(err, r.Compact(ctx))
		after, err2 := s.nodes[0].figure("io", "write_bytes")
		return (after - before) / writtenBatches / 256, errors.Join(err, err2)
	}
	return &contest{ours: once(ours), baseline: func(context.Context) (float64, error) { return float64(layout.SizeOf[[4]uint64]()), nil }, check: func(ctx context.Context) error {
		for a, err := range r.Scan(ctx) {
			if err = errors.Join(err, wanted(a.State.Count, counts[a.Key])); err != nil {
				return err
			}
		}
		return nil
	}}, nil
}
