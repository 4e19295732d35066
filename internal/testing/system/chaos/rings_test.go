//go:build chaos && linux

package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/grains/rings"
	"github.com/granary/granary/internal/testing/bank"
	"github.com/granary/granary/ringkernel"
)

type bankRing = rings.Ring[uint64, bank.Account, bank.Payment, int64]

// A branch is a ring of accounts. Where payments hop, checkpoints follow each other closely,
// and faults catch them and outboxes. Where they do not, faults catch long logs.
type branch struct {
	name          string
	hops          int64
	shards, batch int
	opts          ringkernel.Options
	every         time.Duration
	books         bank.Books
}

func (g *grid) openBranch(b *branch) (r *bankRing) {
	g.await("ring "+b.name+" opens", func(ctx context.Context) (err error) {
		r, err = rings.Open[uint64](ctx, g.client, b.name, bank.PayRing, rings.Options{Shards: b.shards, Ring: b.opts, CheckpointEvery: b.every})
		return err
	})
	return r
}

// runRings sends orders until stop. No call may fail, and each reply must count every
// earlier order once. audit reads the accounts from the cluster as it is by then.
func (g *grid) runRings() (stop, audit func()) {
	ctx, cancel := context.WithCancel(g.t.Context())
	var stopping atomic.Bool
	var running sync.WaitGroup
	branches := []*branch{{name: "passing", shards: 8, batch: 32, hops: 3, every: 500 * time.Millisecond}, {name: "counting", shards: 8, batch: 32}}
	if *devices != "" { // with enough lanes and messages for the device to group them
		branches = append(branches, &branch{name: "wide", shards: 2, batch: 512, hops: 1, every: time.Second, opts: ringkernel.Options{Lanes: 64, InitialKeys: 16384}})
	}
	for _, b := range branches {
		r := g.openBranch(b)
		running.Go(func() {
			if err := g.work(ctx, b, r, &stopping); err != nil && ctx.Err() == nil {
				g.t.Errorf("ring %s: %v", b.name, err)
			}
		})
	}
	g.t.Cleanup(func() {
		cancel()
		running.Wait()
	})
	stop = func() {
		stopping.Store(true)
		running.Wait()
	}
	return stop, func() {
		for _, b := range branches {
			r := g.openBranch(b)
			stats, err := r.Stats(ctx)
			if err == nil && stats.Replayed == 0 && b.every == 0 {
				err = errors.New("it had no log to replay, and so shows nothing")
			}
			if err := errors.Join(err, b.books.Audit(ctx, r.Read), r.Close(ctx)); err != nil {
				g.t.Errorf("ring %s: %v", b.name, err)
			}
		}
	}
}

func (g *grid) work(ctx context.Context, b *branch, r *bankRing, stopping *atomic.Bool) (err error) {
	defer func() { err = errors.Join(err, r.Close(ctx)) }()
	random, sent, batch := rand.New(rand.NewPCG(5, 6)), 0, b.batch
	for got := make([]int64, batch); !stopping.Load(); sent += 2 * batch {
		keys, orders, _ := b.books.Orders(random, batch, b.hops)
		if err := r.TellBatch(ctx, keys, orders); err != nil {
			return err
		}
		keys, orders, want := b.books.Orders(random, batch, b.hops)
		if err := r.AskBatch(ctx, keys, orders, got); err != nil {
			return err
		} else if !slices.Equal(got, want) {
			return fmt.Errorf("after %d orders the replies are %v, want %v", sent, got, want)
		}
		time.Sleep(100 * time.Millisecond)
	}
	bounded, release := context.WithTimeout(ctx, patience)
	defer release()
	if err := r.Drain(bounded); err != nil {
		return err
	}
	g.t.Logf("ring %s took %d orders", b.name, sent)
	return nil
}
