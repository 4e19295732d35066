package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary"
	"github.com/granary/granary/grains"
	"github.com/granary/granary/messages"
)

const failoverNodes, failoverGrains, failoverCallers = 3, 10_000, 64

var (
	depositKind = grains.NewKind("deposit")
	deposit     = grains.NewMethod[int64, int64](depositKind, "Add")
	deposits    = grains.Implement(depositKind, func(grains.Context) (*tally, error) { return new(tally), nil },
		grains.SaveAfterEachCall(func(t *tally) *int64 { return &t.total }),
		grains.Handle(deposit, func(t *tally, _ grains.Context, n int64) (int64, error) { return t.add(n), nil }))
)

func init() {
	register(row{name: "cluster/failover", unit: unit{"s", true}, samples: 3, prepare: failoverContest})
	registerChild("deposits", func(ctx context.Context, args []string, ready func(string)) error {
		node, err := granary.Start(ctx, granary.Config{DataDir: args[0], Logger: silence}, deposits)
		if err != nil {
			return err
		}
		ready(node.Address())
		<-ctx.Done()
		return node.Close(context.WithoutCancel(ctx))
	})
}

// A failover is a cluster of processes with the default lease, whose grain n has
// saved the number n+1.
type failover struct {
	dir    string
	nodes  []*child // oldest first
	client *granary.Client
}

func failoverContest(ctx context.Context) (*contest, error) {
	dir, err := os.MkdirTemp("", "failover")
	if err != nil {
		return nil, err
	}
	f := &failover{dir: dir}
	if err = f.fill(ctx); err == nil {
		err = f.sweep(ctx, 1)
	}
	if err != nil {
		return nil, errors.Join(err, f.close())
	}
	return &contest{
		ours:  f.sample,
		check: func(ctx context.Context) error { return f.sweep(ctx, 0) },
		close: f.close,
	}, nil
}

// sample times from SIGKILL of a node that has its full share of active grains
// until every grain has answered with what it saved.
func (f *failover) sample(ctx context.Context) (float64, error) {
	if err := f.fill(ctx); err != nil {
		return 0, err
	}
	for share := false; !share; time.Sleep(50 * time.Millisecond) {
		members, err := f.client.Members(ctx)
		if err != nil {
			return 0, err
		}
		share = len(members) == failoverNodes && members[0].Shards <= members[failoverNodes-1].Shards+1 && members[1].Shards <= members[0].Shards+1
	}
	if err := f.sweep(ctx, 0); err != nil {
		return 0, err
	}
	victim, start := f.nodes[0], time.Now()
	f.nodes = f.nodes[1:]
	if err := victim.cmd.Process.Kill(); err != nil {
		return 0, err
	}
	_ = victim.stop() // it reports the signal
	err := f.sweep(ctx, 0)
	return time.Since(start).Seconds(), err
}

func (f *failover) fill(ctx context.Context) error {
	for len(f.nodes) < failoverNodes {
		node, err := startChild(ctx, "deposits", f.dir)
		if err != nil {
			return err
		}
		f.nodes = append(f.nodes, node)
	}
	if f.client == nil {
		var err error
		if f.client, err = granary.Connect(ctx, f.nodes[0].greeting); err != nil {
			return err
		}
	}
	return f.client.WaitForMembers(ctx, failoverNodes)
}

// sweep adds times×(n+1) to each grain n, and checks that it then holds n+1.
func (f *failover) sweep(ctx context.Context, times int64) error {
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(failoverCallers)
	for n := range int64(failoverGrains) {
		all.Go(func() error {
			got, err := deposit.Call(ctx, f.client, strconv.FormatInt(n, 10), times*(n+1))
			for times == 0 && errors.Is(err, messages.ErrOutcomeUnknown) && ctx.Err() == nil { // a read may be repeated
				got, err = deposit.Call(ctx, f.client, strconv.FormatInt(n, 10), 0)
			}
			if err == nil && got != n+1 {
				err = fmt.Errorf("grain %d holds %d, want %d", n, got, n+1)
			}
			return err
		})
	}
	return all.Wait()
}

func (f *failover) close() (err error) {
	if f.client != nil {
		err = f.client.Close()
	}
	for _, node := range f.nodes {
		err = errors.Join(err, node.stop())
	}
	return errors.Join(err, os.RemoveAll(f.dir))
}
