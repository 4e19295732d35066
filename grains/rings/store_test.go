package rings_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/grains/rings"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/journal"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/messages"
	"github.com/granary/granary/ringkernel"
)

// checkpointed waits until the ring has no log, and returns the size of its actors in the store.
func (g *grid) checkpointed() int {
	g.eventually("the log has been trimmed", func() bool {
		records, _ := g.stored("(ring) %", "log %")
		return len(records) == 0
	})
	_, size := g.stored("(ring) %", "actors %")
	return size
}

func TestTheStoreGetsWhatChangedAndStaysBounded(t *testing.T) {
	g := start(t, "cpu")
	r, m := open[uint64](g, FoldRing, rings.Options{Shards: 1, Producer: "p", CheckpointEvery: time.Millisecond}), newModel(20_000)
	m.check(g, r)
	g.must(errors.Join(r.Advance(1), r.Checkpoint(g.ctx)))
	whole := g.checkpointed()
	m.ask(g, r, 1)
	updated := g.checkpointed()
	g.must(r.Delete(g.ctx, 7))
	m.chains[7] = Chain{}
	if deleted := g.checkpointed(); updated <= whole || updated > whole+100 || deleted <= updated || deleted > updated+100 {
		t.Errorf("an update took the store from %d to %d bytes, and a deletion to %d", whole, updated, deleted)
	}
	for range 8 {
		m.ask(g, r, 8000)
		if now := g.checkpointed(); now > 3*whole {
			t.Fatalf("the store has %d bytes for %d of actors", now, whole)
		}
	}
	g.join("cpu")
	g.must(g.Nodes[0].Drain(g.ctx))
	m.check(g, r)

	g.must(errors.Join(rings.Delete(g.ctx, g.client, "r"), rings.Delete(g.ctx, g.client, "r")))
	_, err := r.Ask(g.ctx, 1, 1)
	g.fails(err, ringkernel.ErrClosed)
	g.eventually("only the registry's shard is left", func() bool { return g.Nodes[1].Stats().Shards == 1 })
	if left, _ := g.stored("%", "%"); len(left) > 0 {
		t.Errorf("%d records are left", len(left))
	}
	if fresh := open[uint64](g, FoldRing, rings.Options{Producer: "p"}); fresh.Position() != 0 || g.stats(fresh).Keys != 0 {
		t.Error("a new ring has something of the one that had its name")
	}
}

func TestSendsBetweenNodesDoNotWriteTheActorsAgain(t *testing.T) {
	g := start(t, "cpu", "cpu")
	const actors, events, batch = 8000, 30_000, 1000
	r, random := open[uint64](g, TurnRing, rings.Options{}), newModel(0)
	g.must(r.TellBatch(g.ctx, count[uint64](0, actors), make([]uint64, actors)))
	for range events / batch {
		keys, to := make([]uint64, batch), make([]uint64, batch)
		for i := range keys {
			keys[i], to[i] = random.Uint64N(actors), 1+random.Uint64N(actors-1)
		}
		g.must(errors.Join(r.TellBatch(g.ctx, keys, to), r.Checkpoint(g.ctx)))
	}
	g.must(r.Drain(g.ctx))
	heads, err := journal.Heads(g.ctx, g.store, g.kind())
	g.must(err)
	pages, total := 0, int64(0)
	for _, h := range heads {
		pages += int(h.Tables[0].Pages.Next)
	}
	for a, err := range r.Scan(g.ctx) {
		g.must(err)
		total += a.State.N
	}
	// Each page has up to one shard's actors.
	if _, logged := g.stored("(ring) %", "log %"); pages > 10*len(heads) || logged > 10*16*events || total != actors+2*events {
		t.Errorf("%d messages wrote %d pages, and left %d bytes of log", total, pages, logged)
	}
}

func TestADeletedActorLeavesTheStoreOnRequest(t *testing.T) {
	g := start(t, "cpu", "cpu")
	const secret = 0x5ec2e75ec2e75ec2
	r, m := open[uint64](g, FoldRing, rings.Options{Shards: 4}), newModel(1000)
	holds := func() bool {
		values, _ := g.stored("%", "%")
		return bytes.Contains(slices.Concat(values...), binary.LittleEndian.AppendUint64(nil, secret))
	}
	g.must(errors.Join(r.Tell(g.ctx, secret, 1), r.Compact(g.ctx), r.Tell(g.ctx, secret, 2)))
	m.ask(g, r, 5000)
	g.crash(g.Nodes[0])
	if g.must(r.Delete(g.ctx, secret)); !holds() {
		t.Fatal("the store never had the key")
	}
	if g.must(r.Compact(g.ctx)); holds() {
		t.Error("the store still has the key")
	}
	g.crashAll("cpu")
	m.check(g, r)
}

func TestAScanHasEachActorOnceBesideTraffic(t *testing.T) {
	g := start(t, "cpu")
	const actors = 100_000
	r := open[uint64](g, FoldRing, rings.Options{Shards: 2})
	g.must(r.TellBatch(g.ctx, count[uint64](0, actors), make([]uint64, actors)))
	seen, n := make([]int, actors), uint64(0)
	for a, err := range r.Scan(g.ctx) {
		if g.must(err); a.Key < actors {
			seen[a.Key]++
		}
		if n++; n == 100 {
			g.crashAll("go")
		} else if n%20_000 == 0 && n < actors { // the tables grow
			g.must(errors.Join(r.TellBatch(g.ctx, count(n<<8, n<<8+50_000), make([]uint64, 50_000)), r.Checkpoint(g.ctx)))
		}
	}
	if slices.Min(seen) != 1 || slices.Max(seen) != 1 {
		t.Errorf("actors came %d to %d times", slices.Min(seen), slices.Max(seen))
	}
	for _, err := range r.Scan(g.ctx) {
		g.must(err)
		break
	}
}

// edit changes the records of a key of the ring's first shard.
func (g *grid) edit(key string, f func(*store.Record)) int {
	shard := store.ShardID{Kind: g.kind(), Name: "0"}
	view, err := g.store.Read(g.ctx, shard)
	g.must(err)
	records, err := g.store.List(g.ctx, shard.Kind, store.RecordID{Key: key, Class: store.Ring}, 1000)
	g.must(err)
	for i := range records {
		f(&records[i])
	}
	g.must(g.store.Write(g.ctx, store.Write{Shard: shard, Epoch: view.Shard.Epoch, Put: records}))
	return len(records)
}

func TestADamagedCheckpointIsReportedAndKept(t *testing.T) {
	g := start(t, "cpu")
	r := open[uint64](g, FoldRing, rings.Options{Shards: 1})
	g.must(errors.Join(r.Tell(g.ctx, 1, 1), r.Compact(g.ctx), r.Close(g.ctx)))
	n := g.edit("actors 0 0", func(r *store.Record) { r.Value[3]++ })
	g.crashAll("cpu")
	g.eventually("the shard has been read", func() bool {
		r, err := rings.Open[uint64](g.ctx, g.client, "r", FoldRing, rings.Options{})
		if err == nil {
			abandon(r)
		}
		return errors.Is(err, messages.ErrBadState)
	})
	if after, _ := g.stored(g.kind(), "actors 0 0"); len(after) != n {
		t.Errorf("%d of %d records are left", len(after), n)
	}
}

func TestAReplayThatDiffersIsAnError(t *testing.T) {
	g := start(t, "cpu")
	r := open[uint64](g, FoldRing, rings.Options{Shards: 1})
	_, err := r.Ask(g.ctx, 1, 1)
	heads, err2 := journal.Heads(g.ctx, g.store, g.kind())
	g.must(errors.Join(err, err2))
	g.edit("log "+heads[0].Logs[0].Log, func(r *store.Record) {
		var record schema.LogRecord
		g.must(journal.Unseal(*r, &record))
		for _, p := range record.Pieces {
			entry, err := sharded.Decode[*schema.Entry](p.Entry)
			g.must(err)
			for _, s := range entry.Sections {
				s.Batches[0].Messages[0]++
			}
			p.Entry, err = proto.Marshal(entry)
			g.must(err)
		}
		*r = journal.Seal(r.RecordID, &record)
	})
	g.crashAll("cpu")
	g.eventually("the shard has been read", func() bool {
		_, err = r.Read(g.ctx, 1)
		return err != nil
	})
	g.fails(err, messages.ErrUnmetNeed, "turns out otherwise")
}

func TestACheckpointWritesOnlyNewPublications(t *testing.T) {
	g := start(t, "cpu")
	const keys = 100_000
	r := open[uint64](g, ShopRing, rings.Options{Shards: 1, CheckpointEvery: time.Millisecond})
	tellOnes(g, r, keys)
	g.checkpointed()
	before, _ := g.stored("(ring) %", "kept %")
	for range 3 {
		tellOnes(g, r, 1)
		g.checkpointed()
	}
	after, _ := g.stored("(ring) %", "kept %")
	if _, ledger := g.stored("(ring) %", "ledger %"); ledger > 1000 || len(after) != len(before)+3 || len(slices.Concat(after[len(before):]...)) > 4000 {
		t.Errorf("three publications took %d pages to %d, and the ledger has %d bytes", len(before), len(after), ledger)
	}
	g.crash(g.Nodes[0])
	s, err := rings.Subscribe(g.ctx, r, totals)
	g.must(err)
	if heard := hear(g, s, keys+3); !slices.Equal(heard[0], count[int64](1, 5)) || len(heard) != keys {
		t.Errorf("%d shops were heard, and the first with %v", len(heard), heard[0])
	}
}
