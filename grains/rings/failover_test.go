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
	// Only what came after a checkpoint can have run again.
	if s := g.stats(r); s.Replayed == 0 || s.Replayed > 2*3600 {
		t.Errorf("%d messages ran again", s.Replayed)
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

	// The last node writes a checkpoint as it closes, though the producer is gone.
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

func TestANamedProducerResumesWithoutCountingTwice(t *testing.T) {
	g := start(t, "cpu", "cpu")
	m, options := newModel(100), rings.Options{Producer: "partition-3"}
	keys, messages, want := m.next(3000)
	first := open[uint64](g, FoldRing, options)
	g.must(first.TellBatch(g.ctx, keys[:1000], messages[:1000]))
	g.must(first.Advance(1000))
	g.must(first.TellBatch(g.ctx, keys[1000:1700], messages[1000:1700]))
	g.must(first.Checkpoint(g.ctx))
	if err := first.Advance(999); !errors.Is(err, ringkernel.ErrOptions) {
		t.Errorf("going back gave %v", err)
	}

	second := open[uint64](g, FoldRing, options)
	if second.Position() != 1000 {
		t.Fatalf("the position is %d", second.Position())
	}
	got := make([]uint64, 3000)
	g.must(second.TellBatch(g.ctx, keys[1000:1333], messages[1000:1333]))
	failed, _ := errors.AsType[*ringkernel.BatchError](second.AskBatch(g.ctx, keys[1333:], messages[1333:], got[1333:]))
	if failed == nil || len(failed.Faults) != 1700-1333 || !errors.Is(failed.Faults[0], rings.ErrRepeat) || !slices.Equal(got[1700:], want[1700:]) {
		t.Fatalf("got %v, want a repeat for each message that had run, and the replies of the rest", failed)
	}
	if _, err := first.Ask(g.ctx, keys[2999], 1); !errors.Is(err, ringkernel.ErrClosed) {
		t.Errorf("the earlier producer of that name got %v", err)
	}
	g.must(errors.Join(second.Advance(3000), second.Close(g.ctx)))
	third := open[uint64](g, FoldRing, options)
	if m.check(g, third); third.Position() != 3000 {
		t.Errorf("the position is %d", third.Position())
	}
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
	brief := rings.Options{Shards: 1, Ring: ringkernel.Options{IdleExpiry: 200 * time.Millisecond}}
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
	if keys := g.stats(open[uint64](g, FoldRing, forever)).Keys; keys != 0 {
		t.Errorf("%d actors that had expired came back", keys)
	}
}
