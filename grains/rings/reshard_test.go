package rings_test

import (
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/granary/granary/grains/rings"
	"github.com/granary/granary/internal/testing/bank"
	"github.com/granary/granary/ringkernel"
)

func TestReshardingAfterAProducersCrashIsExact(t *testing.T) {
	g := start(t, "cpu", "cpu")
	options, m := rings.Options{Producer: "p", Shards: 8}, newModel(501)
	send := func(r *folds, m *model, from, to int) {
		for step := from; step < to; step++ {
			m.tell(g, r, 700)
			m.broadcast(g, r, uint64(step))
		}
	}
	first, earlier := open[uint64](g, FoldRing, options), newModel(501)
	send(first, earlier, 0, 3)
	g.must(first.Checkpoint(g.ctx))
	g.cutOff(g.Nodes[0]) // so that only some shards have the next
	send(first, earlier, 3, 5)
	_ = first.Checkpoint(soon(g.ctx, t)) // it gets as far as it can
	abandon(first)

	g.must(rings.Reshard(g.ctx, g.client, "r", 64))
	second := open[uint64](g, FoldRing, options)
	send(second, m, 0, 6)
	m.check(g, second)
	g.fails(rings.Reshard(g.ctx, g.client, "r", 0), ringkernel.ErrOptions)
	g.fails(rings.Reshard(g.ctx, g.client, "other", 1), rings.ErrNoRing)
	g.eventually("the old shards have left the store", func() bool {
		heads, _ := g.stored("(ring) %", "heads")
		return len(heads) == 64
	})
}

func TestProducersAndSendsGoOnThroughResharding(t *testing.T) {
	g := start(t, "cpu", "go")
	payer, random := open[uint64](g, bank.PayRing, rings.Options{Shards: 3}), rand.New(rand.NewPCG(3, 4))
	var books bank.Books
	done := make(chan error, 1)
	go func() {
		done <- errors.Join(rings.Reshard(g.ctx, g.client, "r", 16), rings.Reshard(g.ctx, g.client, "r", 5), rings.Reshard(g.ctx, g.client, "r", 7))
	}()
	for got := make([]int64, 50); len(done) == 0; {
		keys, orders, _ := books.Orders(random, 50, 9)
		g.must(payer.TellBatch(g.ctx, keys, orders))
		keys, orders, want := books.Orders(random, 50, 9)
		g.must(payer.AskBatch(g.ctx, keys, orders, got))
		for i := range got {
			if got[i] != want[i] {
				t.Fatalf("an account has had %d orders, not %d", got[i], want[i])
			}
		}
	}
	g.must(<-done)
	g.crash(g.Nodes[0])
	g.must(payer.Drain(g.ctx))
	g.must(books.Audit(g.ctx, payer.Read))
}

func TestAConsumerFinishesTheOldShardsFirst(t *testing.T) {
	g := start(t, "cpu")
	shops := open[uint64](g, ShopRing, rings.Options{Shards: 4})
	live, err := rings.Subscribe(g.ctx, shops, totals)
	g.must(err)
	c, err := rings.Consume(g.ctx, shops, totals, "c", nil)
	g.must(err)
	var cursor rings.Cursor
	const keys = 200
	for _, shards := range []int{9, 2, 2} {
		tellOnes(g, shops, keys)
		if cursor == nil {
			hear(g, &c.Subscription, keys)
			cursor = c.Cursor()
			c.Close()
		}
		g.must(rings.Reshard(g.ctx, g.client, "r", shards))
	}
	tellOnes(g, shops, keys)
	g.crashAll("cpu")
	c, err = rings.Consume(g.ctx, shops, totals, "c", cursor)
	g.must(err)
	wantTotals(g, hear(g, &c.Subscription, 3*keys), keys, 2, 4)
	wantTotals(g, hear(g, live, 4*keys), keys, 1, 4)
	g.must(c.Commit(g.ctx))
	g.eventually("nothing is kept", func() bool {
		_, _, _ = live.Next(soon(g.ctx, t)) // which is done with the last
		return g.stats(shops).Kept == 0
	})
}
