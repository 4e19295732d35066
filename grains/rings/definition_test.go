package rings_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/grains/rings"
	"github.com/granary/granary/internal/grains/contract"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/messages"
	"github.com/granary/granary/ringkernel"
)

func TestANewHandlerKeepsOrMigratesTheState(t *testing.T) {
	g := start(t, "cpu", "go")
	old, m := open[uint64](g, FoldRing, rings.Options{Shards: 4}), newModel(10)
	m.ask(g, old, 200)
	n := int64(m.chains[3].N)
	for _, r := range []*folds{open[uint64](g, CountRing, rings.Options{}), old} {
		if got, err := r.Ask(g.ctx, 3, 0); err != nil || got != uint64(n) {
			t.Fatalf("the new handler gave %d, %v; want %d", got, err, n)
		}
	}

	for want, migration := range map[error]rings.Migration{
		rings.ErrLayout:       rings.Migrate(func(struct{ N uint64 }) Wide { return Wide{} }),
		ringkernel.ErrOptions: rings.Migrate(func(c Chain) Chain { return c }),
		messages.ErrPanic:     rings.Migrate(func(Chain) Wide { panic("no") }),
	} {
		if _, err := rings.Open[uint64](g.ctx, g.client, "r", WidenRing, rings.Options{Migration: migration}); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	if got, err := old.Ask(g.ctx, 3, 0); err != nil || got != uint64(n) {
		t.Fatalf("after refused migrations: %d, %v", got, err)
	}

	options := rings.Options{Migration: rings.Migrate(func(c Chain) Wide { return Wide{N: [2]int64{int64(c.N), 1000}} })}
	for i := range int64(2) {
		if got, err := open[uint64](g, WidenRing, options).Ask(g.ctx, 3, 1); err != nil || got != n+1001+i {
			t.Fatalf("after a migration: %d, %v; want %d", got, err, n+1001+i)
		}
	}
	if _, err := old.Ask(g.ctx, 3, 0); !errors.Is(err, ringkernel.ErrClosed) {
		t.Errorf("a producer of the old messages got %v", err)
	}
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
		{"r", rings.Options{CheckpointEvery: -1}, ringkernel.ErrOptions},
		{"r", rings.Options{Ring: ringkernel.Options{MaxKeys: -1}}, ringkernel.ErrOptions},
	} {
		if _, err := rings.Open[uint64](g.ctx, g.client, c.name, FoldRing, c.options); !errors.Is(err, c.want) {
			t.Errorf("case %d: got %v, want %v", i, err, c.want)
		}
	}
	if all := g.list(); len(all) != 0 {
		t.Errorf("a refusal left %v", all)
	}
	g.join("cpu")
	r := open[uint64](g, FoldRing, rings.Options{Needs: gpu.Exact, Shards: 4})
	if d := g.stats(r).Devices; len(d) != 1 || d[0].Device != "cpu" {
		t.Errorf("the shards are on %v", d)
	}
	_, err1 := rings.Open[uint64](g.ctx, g.client, "r", FoldRing, rings.Options{Shards: 5})
	_, err2 := rings.Open[string](g.ctx, g.client, "r", FoldRing, rings.Options{})
	if !errors.Is(err1, ringkernel.ErrOptions) || !errors.Is(err2, ringkernel.ErrOptions) {
		t.Errorf("other shards gave %v, and other keys %v", err1, err2)
	}
}

// list returns the status of each ring's shards, without opening the rings.
func (g *grid) list() (all [][]sharded.Status) {
	router, err := contract.RouterOf(g.client)
	g.must(err)
	definitions, err := sharded.ListCall.Registry(g.ctx, router, struct{}{})
	g.must(err)
	for _, d := range definitions {
		shards, err := sharded.StatusCall.EveryShard(g.ctx, router, &d, sharded.StatusRequest{})
		g.must(err)
		all = append(all, shards)
	}
	return all
}

// kind returns the kind under which the ring's shards are placed and stored.
func (g *grid) kind() (kind string) {
	view, err := g.store.Read(g.ctx, store.ShardID{})
	g.must(err)
	for _, l := range view.Leases {
		for _, h := range l.Holdings {
			if strings.HasPrefix(h.Kind, "(ring) ") {
				kind = h.Kind
			}
		}
	}
	return kind
}

func (g *grid) stored(kind, key string) (records []store.Record, bytes int) {
	records, err := g.store.List(g.ctx, kind, store.RecordID{Key: key, Class: store.Ring}, 10000)
	g.must(err)
	for _, r := range records {
		bytes += len(r.Value)
	}
	return records, bytes
}

func TestTheStoreGetsWhatChangedAndStaysBounded(t *testing.T) {
	g := start(t, "cpu")
	r, m := open[uint64](g, FoldRing, rings.Options{Shards: 1, Producer: "p", CheckpointEvery: time.Hour}), newModel(10_000)
	m.tell(g, r, 100_000)
	g.must(errors.Join(r.Advance(1), r.Checkpoint(g.ctx)))
	kind := g.kind()
	_, whole := g.stored(kind, "0")
	m.tell(g, r, 10)
	g.must(r.Checkpoint(g.ctx))
	if _, now := g.stored(kind, "0"); now <= whole || now > whole+1000 {
		t.Errorf("ten changes took the store from %d to %d bytes", whole, now)
	}
	for range 30 {
		m.tell(g, r, 3000)
		g.must(r.Checkpoint(g.ctx))
		if _, now := g.stored(kind, "0"); now > 3*whole {
			t.Fatalf("the store has %d bytes for %d of actors", now, whole)
		}
	}
	if all := g.list(); len(all) != 1 || all[0][0].Messages != 190_010 || all[0][0].Node != "node-1" || !all[0][0].Clean {
		t.Errorf("the list is %+v", all)
	}
	g.join("cpu")
	g.must(g.Nodes[0].Drain(g.ctx))
	m.check(g, r)

	g.must(errors.Join(rings.Delete(g.ctx, g.client, "r"), rings.Delete(g.ctx, g.client, "r")))
	if _, err := r.Ask(g.ctx, 1, 1); !errors.Is(err, ringkernel.ErrClosed) {
		t.Errorf("a deleted ring gave %v", err)
	}
	g.eventually("only the registry's shard is left", func() bool { return g.Nodes[1].Stats().Shards == 1 })
	for _, at := range [][2]string{{kind, "0"}, {"(rings)", ""}, {"(rings)", "program r"}, {"(rings)", "producers r"}} {
		if left, _ := g.stored(at[0], at[1]); len(left) > 0 || g.kind() != "" {
			t.Errorf("%q has %d records left", at, len(left))
		}
	}
	if fresh := open[uint64](g, FoldRing, rings.Options{Producer: "p"}); fresh.Position() != 0 || g.stats(fresh).Keys != 0 {
		t.Error("a new ring has something of the one that had its name")
	}
}

func TestADamagedCheckpointIsReportedAndKept(t *testing.T) {
	g := start(t, "cpu")
	r := open[uint64](g, FoldRing, rings.Options{Shards: 1})
	g.must(errors.Join(r.Tell(g.ctx, 1, 1), r.Close(g.ctx)))
	shard := store.ShardID{Kind: g.kind(), Name: "0"}
	view, err := g.store.Read(g.ctx, shard)
	g.must(err)
	records, _ := g.stored(shard.Kind, "0")
	records[1].Value[3]++
	g.must(g.store.Write(g.ctx, store.Write{Shard: shard, Epoch: view.Shard.Epoch, Put: records}))
	g.Add(granary.Config{DataDir: g.dir})
	g.Stop(g.Nodes[0])
	if _, err := rings.Open[uint64](g.ctx, g.Client(), "r", FoldRing, rings.Options{}); !errors.Is(err, messages.ErrBadState) {
		t.Errorf("got %v", err)
	}
	if after, _ := g.stored(shard.Kind, "0"); len(after) != len(records) {
		t.Errorf("%d of %d records are left", len(after), len(records))
	}
}
