package rings_test

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/grains/rings"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/messages"
	"github.com/granary/granary/ringkernel"
)

func withWeight(w float64) rings.Options {
	return rings.Options{Ring: ringkernel.Options{Buffers: []ringkernel.Binding{weights.Bind(memory.Host([]float64{w}))}}}
}

func refusal[K ringkernel.KeyType, S, M, R any](g *grid, d ringkernel.Definition[S, M, R], o rings.Options) error {
	_, err := rings.Open[K](g.ctx, g.client, "r", d, o)
	return err
}

func TestOpeningWithOldWeightsChangesNothing(t *testing.T) {
	g := start(t, "cpu")
	score := func(r *rings.Ring[uint64, float64, struct{}, float64], want float64) {
		t.Helper()
		if got, err := r.Ask(g.ctx, 1, struct{}{}); got != want || err != nil {
			t.Fatalf("the weight is %v, %v; want %v", got, err, want)
		}
	}
	live, second := open[uint64](g, ScoreRing, withWeight(1)), withWeight(2)
	g.fails(refusal[uint64](g, ScoreRing, second), rings.ErrDiffers, `buffer "weights"`, "Version above 0")
	second.Version = 2
	open[uint64](g, ScoreRing, second)
	score(live, 2)
	g.fails(refusal[uint64](g, ScoreRing, withWeight(1)), rings.ErrDiffers, "at version 2 and this program at 0")
	g.must(rings.Swap(g.ctx, live, weights, []float64{3}))

	third := second
	third.Version = 4

	// The weights as deployed, as swapped, or none are no difference, and a deployment with none or the first keeps them.
	for _, o := range []rings.Options{second, withWeight(3), {}, {KeepBytes: 64 << 20, CheckpointEvery: 10 * time.Minute}, {Version: 3}, third} {
		score(open[uint64](g, ScoreRing, o), 3)
	}
	g.eventually("the old programs and weights have left the store", func() bool {
		blobs, _ := g.stored("(rings)", "blobs r")
		return len(blobs) == 2
	})
}

func TestASwapComesAtOnePointInTheStream(t *testing.T) {
	g := start(t, "cpu", "cpu")
	r, keys := open[uint64](g, ScoreRing, withWeight(1)), count[uint64](0, 5000)
	large := make([]float64, 5<<17) // which is stored in several pieces
	for i, w := range []float64{10, 100, 0} {
		g.must(r.TellBatch(g.ctx, keys, make([]struct{}, len(keys))))
		large[0] = w
		g.must(rings.Swap(g.ctx, r, weights, large[:1+i*i<<17]))
	}
	g.crash(g.Nodes[0])
	seen := 0
	for a, err := range r.Scan(g.ctx) {
		if seen++; a.State != 111 || err != nil {
			t.Fatalf("actor %d has %v, %v", a.Key, a.State, err)
		}
	}
	if seen != len(keys) {
		t.Errorf("the scan had %d actors", seen)
	}
	g.fails(rings.Swap(g.ctx, r, prices, []int64{1}), ringkernel.ErrOptions, "no buffer")
	g.fails(rings.Swap(g.ctx, r, ringkernel.NewBuffer[int64]("weights"), []int64{1}), ringkernel.ErrOptions, "float64 in the ring and int64 in yours")
}

func TestIdleExpiryChangesOnlyWhenItIsDeployed(t *testing.T) {
	g := start(t, "cpu")
	idle := func(version uint64, d time.Duration) rings.Options {
		return rings.Options{Version: version, Ring: ringkernel.Options{IdleExpiry: d}}
	}
	r, m := open[uint64](g, FoldRing, rings.Options{}), newModel(2000)
	m.check(g, r)
	g.fails(refusal[uint64](g, FoldRing, idle(0, time.Millisecond)), rings.ErrDiffers, "IdleExpiry is the default, not 1ms")

	const brief = 5 * time.Second
	open[uint64](g, FoldRing, idle(1, brief))
	m.check(g, r)
	open[uint64](g, FoldRing, idle(2, time.Hour))
	g.must(errors.Join(r.Tell(g.ctx, 1<<40, 1), r.Expire(g.ctx, 1<<40, brief+time.Second)))
	g.eventually("the old time has passed", func() bool {
		_, err := r.Read(g.ctx, 1<<40)
		return errors.Is(err, ringkernel.ErrNoActor)
	})
	g.crashAll("cpu")
	m.check(g, r)
}

func TestANewHandlerKeepsWidensOrMigratesTheState(t *testing.T) {
	g := start(t, "cpu", "go")
	old, m := open[uint64](g, FoldRing, rings.Options{Shards: 4}), newModel(10)
	m.ask(g, old, 200)
	g.fails(refusal[uint64](g, CountRing, rings.Options{}), rings.ErrDiffers, "its handler is Fold, not Count")
	for _, r := range []*folds{open[uint64](g, CountRing, rings.Options{Version: 1}), old} {
		if got, err := r.Ask(g.ctx, 3, 0); err != nil || got != m.chains[3].N {
			t.Fatalf("the new handler gave %d, %v; want %d", got, err, m.chains[3].N)
		}
	}

	g.fails(refusal[uint64](g, LengthenRing, rings.Options{}), rings.ErrLayout, "yours has field Extra")
	longer := open[uint64](g, LengthenRing, rings.Options{Version: 2})
	m.ask(g, old, 200) // whose messages and replies still fit
	g.crashAll("cpu")
	state, err := longer.Read(g.ctx, 3)
	if err != nil || state.Hash != m.chains[3].Hash || state.Extra == 0 || uint64(state.Extra) >= state.N {
		t.Fatalf("the state with a new field is %+v, %v", state, err)
	}
	g.fails(refusal[uint64](g, FoldRing, rings.Options{Version: 3}), rings.ErrLayout, "field Extra is gone")

	for want, migration := range map[error]rings.Migration{
		rings.ErrLayout:       rings.Migrate(func(struct{ N uint64 }) Wide { return Wide{} }),
		ringkernel.ErrOptions: rings.Migrate(func(c Chain) Chain { return c }),
		messages.ErrPanic:     rings.Migrate(func(Longer) Wide { panic("no") }),
	} {
		g.fails(refusal[uint64](g, WidenRing, rings.Options{Version: 3, Migration: migration}), want)
	}
	m.ask(g, old, 1)

	n := int64(m.chains[3].N)
	options := rings.Options{Version: 2, Migration: rings.MigrateKeyed(func(key uint64, l Longer) Wide { return Wide{N: [2]int64{int64(l.N), 1000 * int64(key)}} })}
	for i := range int64(2) {
		if got, err := open[uint64](g, WidenRing, options).Ask(g.ctx, 3, 1); err != nil || got != n+3001+i {
			t.Fatalf("after a migration: %d, %v; want %d", got, err, n+3001+i)
		}
	}
	_, err = old.Ask(g.ctx, 3, 0)
	g.fails(err, ringkernel.ErrClosed, "another state, message or reply")
}

func TestAMessageChangesOnlyOnceNoSendIsInFlight(t *testing.T) {
	g := start(t, "cpu", "cpu")
	r := open[uint64](g, RelayRing, rings.Options{Shards: 4})
	g.must(errors.Join(r.Tell(g.ctx, 0, Hop{Left: 500, Stride: 1, Copies: 1}), r.Checkpoint(g.ctx)))
	if n, err := open[uint64](g, EchoRing, rings.Options{Version: 1}).Ask(g.ctx, 500, true); n != 1 || err != nil {
		t.Errorf("the end of the chain had %d hops: %v", n, err)
	}
}

func TestAsksAreAnsweredWhileANewHandlerIsLoaded(t *testing.T) {
	g := start(t, "cpu", "cpu")
	r := open[uint64](g, ScoreRing, withWeight(1))
	next, large := rings.Options{Version: 1}, make([]float64, 1<<20)
	large[0], next.Ring.Buffers = 2, []ringkernel.Binding{weights.Bind(memory.Host(large))}
	var deployed atomic.Bool
	done := make(chan error, 1)
	go func() {
		opened, err := rings.Open[uint64](g.ctx, g.client, "r", ScoreRing, next)
		if deployed.Store(true); err == nil {
			err = opened.Close(g.ctx)
		}
		done <- err
	}()
	var seen []float64
	for last := false; !last; {
		last = deployed.Load()
		w, err := r.Ask(g.ctx, 1, struct{}{})
		g.must(err)
		seen = append(seen, w)
	}
	if g.must(<-done); !slices.Equal(slices.Compact(seen), []float64{1, 2}) {
		t.Errorf("an actor saw the weights %v", slices.Compact(seen))
	}
}

func TestAClientAttachesWithOnlyTheTypes(t *testing.T) {
	g := start(t, "cpu")
	_, err := rings.Attach[uint64, Chain, uint64, uint64](g.ctx, g.client, "r", rings.AttachOptions{})
	g.fails(err, rings.ErrNoRing)
	_, tills, _ := openStored(g, 0)
	g.must(errors.Join(tills.Tell(g.ctx, 1, 3), tills.Drain(g.ctx)))

	type total int64
	_, err = rings.Attach[string, total, int64, struct{}](g.ctx, g.client, "r", rings.AttachOptions{})
	g.fails(err, ringkernel.ErrOptions, "Fold, Till, Shop")
	_, err = rings.Attach[uint64, struct{ N, Sum uint64 }, uint64, uint64](g.ctx, g.client, "r", rings.AttachOptions{Handler: "Fold"})
	g.fails(err, rings.ErrLayout, "field Hash")
	g.fails(rings.OpenTogether(g.ctx, g.client, "r", rings.New[uint64](TillRing, rings.Options{Version: 9}), rings.New[uint64](FoldRing, rings.Options{}), rings.New[string](ShopRing, rings.Options{})), ringkernel.ErrOptions, "order Fold, Till, Shop")

	type part struct{ Hash uint64 }
	some, err := rings.Attach[uint64, part, uint64, uint64](g.ctx, g.client, "r", rings.AttachOptions{Handler: "Fold"})
	g.must(errors.Join(err, some.Tell(g.ctx, 5, 77)))
	if got, err := some.Read(g.ctx, 5); got.Hash != 77 || err != nil {
		t.Errorf("a part of the state is %v, %v", got, err)
	}
	g.fails(errors.Join(some.Write(g.ctx, 5, part{}), some.Close(g.ctx)), rings.ErrLayout)

	shops, err := rings.Attach[string, total, int64, struct{}](g.ctx, g.client, "r", rings.AttachOptions{Handler: "Shop"})
	g.must(err)
	g.must(shops.Tell(g.ctx, "shop3", 10))
	if got, err := shops.Read(g.ctx, "shop3"); got != 14 || err != nil {
		t.Errorf("the total is %d, %v", got, err)
	}
	g.must(shops.Close(g.ctx))
}

func TestNeedsHoldAndBadOptionsAreRefused(t *testing.T) {
	g := start(t, "go")
	for i, c := range []struct {
		name    string
		options rings.Options
		want    error
	}{
		{"r", rings.Options{Needs: gpu.Exact}, messages.ErrUnmetNeed},
		{"r", rings.Options{NeedsLabels: map[string]string{"zone": "west"}}, messages.ErrUnmetNeed},
		{"", rings.Options{}, ringkernel.ErrOptions},
		{"a b", rings.Options{}, ringkernel.ErrOptions},
		{"r", rings.Options{Producer: "'"}, ringkernel.ErrOptions},
		{"r", rings.Options{Shards: 1025}, ringkernel.ErrOptions},
		{"r", rings.Options{ReplayBytes: 1}, ringkernel.ErrOptions},
		{"r", rings.Options{KeepBytes: -1}, ringkernel.ErrOptions},
		{"r", rings.Options{CheckpointEvery: -1}, ringkernel.ErrOptions},
		{"r", rings.Options{Ring: ringkernel.Options{MaxKeys: -1}}, ringkernel.ErrOptions},
	} {
		if _, err := rings.Open[uint64](g.ctx, g.client, c.name, FoldRing, c.options); !errors.Is(err, c.want) {
			t.Errorf("case %d: got %v, want %v", i, err, c.want)
		}
	}
	g.fails(refusal[uint64](g, ScoreRing, rings.Options{}), ringkernel.ErrOptions, "bind it")
	whole := ringkernel.Options{Buffers: []ringkernel.Binding{ringkernel.NewBuffer[int64]("weights").Bind(memory.Host([]int64{1}))}}
	g.fails(refusal[uint64](g, ScoreRing, rings.Options{Ring: whole}), ringkernel.ErrOptions, "float64, not int64")
	if left, _ := g.stored("%", "%"); len(left) != 0 {
		t.Errorf("refusals left %d records", len(left))
	}
	g.join("cpu")
	r := open[uint64](g, FoldRing, rings.Options{Needs: gpu.Exact, Shards: 4})
	if d := g.stats(r).Devices; len(d) != 1 || d[0].Device != "cpu" {
		t.Errorf("the shards are on %v", d)
	}
	g.fails(refusal[uint64](g, FoldRing, rings.Options{Shards: 5, Version: 1}), ringkernel.ErrOptions, "Reshard")
	g.fails(refusal[string](g, FoldRing, rings.Options{Version: 1}), ringkernel.ErrOptions, "MaxKeyLen")
}

func TestARingThatFitsNowhereCanBeGivenRoom(t *testing.T) {
	g := start(t, "cpu")
	limit := func(version uint64, keys int) rings.Options {
		return rings.Options{Version: version, Shards: 4, Ring: ringkernel.Options{MaxKeys: keys}}
	}
	r, m := open[uint64](g, FoldRing, limit(1, 1000)), newModel(500)
	m.check(g, r)
	open[uint64](g, FoldRing, limit(2, 100))
	g.crash(g.Nodes[0])
	_, err := r.Stats(g.ctx)
	g.fails(err, messages.ErrUnmetNeed, "raise MaxKeys")
	m.check(g, open[uint64](g, FoldRing, limit(3, 1000)))
}
