package rings_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/granary/granary/grains/rings"
	"github.com/granary/granary/internal/testing/bank"
	"github.com/granary/granary/ringkernel"
)

func TestMessagesRunOnceThroughCrashes(t *testing.T) {
	g := start(t, "cpu", "go", "cpu")
	r, m := open[uint64](g, FoldRing, rings.Options{CheckpointEvery: time.Hour}), newModel(500)
	m.ask(g, r, 5000)
	g.must(r.Checkpoint(g.ctx))
	for _, victim := range g.Nodes[:2] {
		m.tell(g, r, 1000)
		m.broadcast(g, r, 7)
		m.ask(g, r, 1000)
		g.crash(victim)
		m.broadcast(g, r, 8)
		m.ask(g, r, 1000)
		g.must(r.Checkpoint(g.ctx))
		m.check(g, r)
	}
	if s := g.stats(r); s.Replayed == 0 {
		t.Error("no message ran again")
	}
	// Shards may still be moving back to the nodes that rejoined.
	g.eventually("there are 500 actors", func() bool { return g.stats(r).Keys == 500 })
}

func TestStateFollowsItsShardBetweenSortsOfDevice(t *testing.T) {
	g := start(t, "go")
	r, m := open[uint64](g, FoldRing, rings.Options{Shards: 6, CheckpointEvery: 20 * time.Millisecond, ReplayBytes: 64 << 10}), newModel(3000)
	m.ask(g, r, 10000)
	g.join("cpu", "go")
	g.eventually("three devices have shards", func() bool {
		m.tell(g, r, 300)
		m.broadcast(g, r, 3)
		m.ask(g, r, 300)
		return len(g.stats(r).Devices) == 3
	})
	drained := make(chan error, 1)
	go func() { drained <- g.Nodes[0].Drain(g.ctx) }()
	for len(drained) == 0 {
		m.ask(g, r, 300)
	}
	g.must(<-drained)
	m.check(g, r)
	if s := g.stats(r); s.Replayed != 0 || len(s.Devices) != 2 {
		t.Errorf("after a drain: %+v", s)
	}

	// The ring outlives its producer and all its nodes.
	m.ask(g, r, 1000)
	abandon(r)
	g.Stop(g.Nodes[0])
	g.Stop(g.Nodes[0])
	g.join("cpu")
	g.client = g.Client()
	m.check(g, open[uint64](g, FoldRing, rings.Options{}))
}

func TestMoneyIsKeptAndPaymentsStayInOrder(t *testing.T) {
	g := start(t, "cpu", "go")
	r, random := open[uint64](g, bank.PayRing, rings.Options{Shards: 8}), rand.New(rand.NewPCG(3, 4))
	var books bank.Books
	pay := func() {
		keys, orders, _ := books.Orders(random, 200, 6)
		g.must(r.TellBatch(g.ctx, keys, orders))
	}
	pay()
	g.join("cpu")
	g.eventually("the new node has shards", func() bool { pay(); return len(g.stats(r).Devices) == 3 })
	pay()
	g.crash(g.Nodes[0])
	pay()
	g.must(r.Checkpoint(g.ctx))
	pay()
	g.must(g.Nodes[1].Drain(g.ctx))
	pay()
	g.must(r.Drain(g.ctx))
	g.must(books.Audit(g.ctx, r.Read))
}

// A move loads what the store has, which must be what the device had.
func TestAMoveKeepsWhatNoMessageChanged(t *testing.T) {
	g := start(t, "cpu")
	move := func() {
		g.join("cpu")
		g.Stop(g.Nodes[0])
		g.client = g.Client()
	}
	forever := rings.Options{Shards: 1}
	brief := rings.Options{Version: 1, Ring: ringkernel.Options{IdleExpiry: 200 * time.Millisecond}}
	r := open[uint64](g, FoldRing, forever)
	g.must(errors.Join(r.Tell(g.ctx, 1, 1), r.Tell(g.ctx, 2, poison), r.Checkpoint(g.ctx)))
	_, err := r.NextFault(g.ctx)
	g.must(err)
	move()
	r = open[uint64](g, FoldRing, forever)
	if f, err := r.NextFault(soon(g.ctx, t)); err == nil {
		t.Errorf("a fault came twice: %v", f)
	}

	r = open[uint64](g, FoldRing, brief)
	g.eventually("the actor has expired by the new rule", func() bool { return g.stats(r).Keys == 0 })
	move()
	if keys := g.stats(open[uint64](g, FoldRing, rings.Options{Version: 2})).Keys; keys != 0 {
		t.Errorf("%d actors that had expired came back", keys)
	}
}

// hear returns a subscription's next n publications, by key.
func hear[T any](g *grid, s *rings.Subscription[uint64, T], n int) map[uint64][]T {
	g.t.Helper()
	all := map[uint64][]T{}
	for range n {
		key, value, err := s.Next(g.ctx)
		g.must(err)
		all[key] = append(all[key], value)
	}
	return all
}

func TestASeatIsSoldAndPublishedOnce(t *testing.T) {
	g := start(t, "cpu", "cpu")
	const each = 1000
	buyers := []*seats{open[uint64](g, bank.SellRing, rings.Options{}), open[uint64](g, bank.SellRing, rings.Options{})}
	sales, err := rings.Subscribe(g.ctx, buyers[0], bank.Sales)
	g.must(err)
	buy := func(buyer int, first uint64, want int64) {
		owners := make([]int64, each)
		g.must(buyers[buyer].AskBatch(g.ctx, count(first, first+each), slices.Repeat([]int64{int64(buyer + 1)}, each), owners))
		if !slices.Equal(owners, slices.Repeat([]int64{want}, each)) {
			t.Fatalf("buyer %d is told that seats from %d belong to %v", buyer+1, first, slices.Compact(owners))
		}
	}
	buy(0, 0, 1)
	buy(1, each, 2)
	g.crash(g.Nodes[0])
	buy(0, each, 2)
	buy(1, 0, 1)
	g.must(buyers[0].Drain(g.ctx))
	heard := hear(g, sales, 2*each)
	for seat := range uint64(2 * each) {
		if !slices.Equal(heard[seat], []int64{int64(1 + seat/each)}) {
			t.Fatalf("seat %d was published with the buyers %v", seat, heard[seat])
		}
	}
	if seat, _, err := sales.Next(soon(g.ctx, t)); err == nil {
		t.Errorf("seat %d was published again", seat)
	}
}

type seats = rings.Ring[uint64, int64, int64, int64]

func TestEarlyRepliesRunOnceAndAreFinalAfterACheckpoint(t *testing.T) {
	g := start(t, "cpu", "go")
	r, m := open[uint64](g, FoldRing, rings.Options{EarlyReplies: true}), newModel(300)
	m.ask(g, r, 2000)
	g.cutOff(g.Nodes[0]) // which goes on answering, though it can write nothing
	m.ask(g, r, 2000)
	g.must(r.Checkpoint(g.ctx))
	if s := g.stats(r); s.Uncovered != 0 {
		t.Errorf("%d messages are uncovered", s.Uncovered)
	}
	abandon(r)
	g.crashAll("cpu")
	m.check(g, open[uint64](g, FoldRing, rings.Options{}))
}

func TestAVerdictIsTheSameAfterACrash(t *testing.T) {
	g := start(t, "cpu")
	r := open[uint64](g, SpinRing, rings.Options{Shards: 2, Ring: ringkernel.Options{MaxKeys: 10, StepBudget: 1000}})
	replies := make([]uint64, 30)
	failed, _ := errors.AsType[*ringkernel.BatchError](r.AskBatch(g.ctx, count[uint64](0, 30), slices.Repeat([]uint64{3}, 30), replies))
	if failed == nil || len(failed.Faults) != 20 || !errors.Is(failed, ringkernel.ErrTableFull) {
		t.Fatalf("30 actors in room for 10 gave %v", failed)
	}
	made := uint64(slices.Index(replies, 3))
	_, err := r.Ask(g.ctx, made, 1<<20)
	g.fails(err, ringkernel.ErrBudget)
	g.join("cpu") // which makes room for more
	g.crashAll("cpu")
	for key, reply := range replies {
		if state, err := r.Read(g.ctx, uint64(key)); state.N != reply || (reply == 0) != errors.Is(err, ringkernel.ErrNoActor) {
			t.Errorf("actor %d replied %d, and is now %v, %v", key, reply, state, err)
		}
	}
}

func TestFloatsOutliveADeviceThatIsNotExact(t *testing.T) {
	g := start(t, "go")
	r := open[uint64](g, ScoreRing, withWeight(0.1))
	for range 10 {
		_, err := r.Ask(g.ctx, 7, struct{}{})
		g.must(err)
	}
	want, err := r.Read(g.ctx, 7)
	g.must(err)
	g.crashAll("cpu")
	if got, err := r.Read(g.ctx, 7); got != want || err != nil || g.stats(r).Replayed != 0 {
		t.Errorf("the sum was %v and is %v, %v, after %d messages ran again", want, got, err, g.stats(r).Replayed)
	}
}

func TestASurvivorLoadsOnlyTheShardsThatItGains(t *testing.T) {
	g := start(t, "cpu", "cpu")
	r, m := open[uint64](g, FoldRing, rings.Options{Shards: 8}), newModel(20_000)
	m.ask(g, r, 40_000)
	before := g.stats(r).Devices
	kept := slices.IndexFunc(before, func(d rings.DeviceStats) bool { return d.Node == g.Nodes[1].Name() })
	g.crash(g.Nodes[0])
	m.ask(g, r, 1000)
	after := g.stats(r)
	if i := slices.IndexFunc(after.Devices, func(d rings.DeviceStats) bool { return d.Node == g.Nodes[1].Name() }); after.Devices[i].Messages < before[kept].Messages || after.Replayed > before[1-kept].Messages {
		t.Errorf("the devices were %+v, and are now %+v", before, after)
	}
	m.check(g, r)
}
