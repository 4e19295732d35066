package rings_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/grains"
	"github.com/granary/granary/grains/rings"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/ringkernel"
)

func TestOperationsOnKeys(t *testing.T) {
	g := start(t, "cpu", "go")
	r, ctx := open[string](g, FoldRing, rings.Options{}), g.ctx
	g.must(errors.Join(r.Write(ctx, "", Chain{5, 0}), r.Tell(ctx, "", 9), r.Tell(ctx, "gone", 1), r.Delete(ctx, "gone"), r.Delete(ctx, "never")))
	if state, err := r.Read(ctx, ""); err != nil || state != (Chain{6, 9}) {
		t.Errorf("read %v, %v", state, err)
	}
	g.must(errors.Join(r.Tell(ctx, "brief", 1), r.Expire(ctx, "brief", time.Millisecond)))
	for _, key := range []string{"gone", "brief"} {
		g.eventually(key+" is gone", func() bool {
			_, err := r.Read(ctx, key)
			f, _ := errors.AsType[*ringkernel.Fault](err)
			return errors.Is(err, ringkernel.ErrNoActor) && f.Key == key
		})
	}

	replies := []uint64{7, 7, 7}
	failed, _ := errors.AsType[*ringkernel.BatchError](r.AskBatch(ctx, []string{"a", "a", "b"}, []uint64{1, poison, 2}, replies))
	if failed == nil || len(failed.Faults) != 1 || failed.Faults[1].File != "handlers_test.go" || !errors.Is(failed, ringkernel.ErrFault) || fmt.Sprint(replies) != "[1 7 2]" {
		t.Errorf("got %v and %v", failed, replies)
	}
	g.must(r.Tell(ctx, "told", poison))
	if f, err := r.NextFault(ctx); err != nil || f.Key != "told" || f.Line == 0 {
		t.Errorf("the fault is %v, %v", f, err)
	}
	if f, err := r.NextFault(soon(ctx, t)); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a second fault is %v, %v", f, err)
	}
	if err := r.TellBatch(ctx, []string{"c", strings.Repeat("k", 64)}, []uint64{1, 1}); !errors.Is(err, ringkernel.ErrKey) {
		t.Errorf("a long key gave %v", err)
	}

	stream, want := r.Stream(), Chain{}
	go func() {
		defer stream.CloseSend()
		for i := range uint64(3000) {
			if err := stream.Send(ctx, "streamed", i); err != nil {
				t.Error(err)
			}
		}
	}()
	for _, reply, err := stream.Receive(ctx); !errors.Is(err, io.EOF) || want.N != 3000; _, reply, err = stream.Receive(ctx) {
		if want = want.with(want.N); err != nil || reply != want.Hash {
			t.Fatalf("reply %d is wrong: %v", want.N, err)
		}
	}

	// Deletions and expiries are in the store.
	g.must(r.Checkpoint(ctx))
	g.Stop(g.Nodes[0])
	if keys := g.stats(r).Keys; keys != 4 {
		t.Errorf("there are %d actors, want 4", keys)
	}
	g.must(r.Close(ctx))
	if _, err := r.Ask(ctx, "a", 1); !errors.Is(err, ringkernel.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func TestProducersOnNodesAndInGrainsShareARing(t *testing.T) {
	g := start(t, "cpu")
	kind := grains.NewKind("feeder")
	feed := grains.NewMethod[uint64, struct{}](kind, "Feed")
	type feeder struct{}
	send := func(ctx context.Context, from grains.Caller, n uint64) error {
		r, err := rings.Open[uint64](ctx, from, "r", FoldRing, rings.Options{})
		for i := uint64(0); i < n && err == nil; i++ {
			_, err = r.Ask(ctx, i%2, 1)
		}
		if r == nil {
			return err
		}
		return errors.Join(err, r.Close(ctx))
	}
	g.Add(granary.Config{DataDir: g.dir}, grains.Implement(kind, func(grains.Context) (*feeder, error) { return &feeder{}, nil },
		grains.Handle(feed, func(_ *feeder, c grains.Context, n uint64) (struct{}, error) { return struct{}{}, send(c, c, n) })))
	var all sync.WaitGroup
	errs := make([]error, 4)
	for i, from := range []grains.Caller{g.client, g.Nodes[0], g.Nodes[1]} {
		all.Go(func() { errs[i] = send(g.ctx, from, 100) })
	}
	_, errs[3] = feed.Call(g.ctx, g.client, "f", 100)
	all.Wait()
	g.must(errors.Join(errs...))
	if state, err := open[uint64](g, FoldRing, rings.Options{}).Read(g.ctx, 1); err != nil || state.N != 200 {
		t.Errorf("got %v, %v; want 200 messages", state, err)
	}
}

func TestAPauseHoldsProducersAtTheirLimit(t *testing.T) {
	g := start(t, "cpu", "cpu")
	r, m := open[uint64](g, FoldRing, rings.Options{ReplayBytes: 16 << 10}), newModel(50)
	hasty := open[uint64](g, FoldRing, rings.Options{ReplayBytes: 16 << 10, Ring: ringkernel.Options{RefuseWhenFull: true}})
	g.must(r.Pause(g.ctx))
	keys, messages, _ := m.next(5000)
	failed, _ := errors.AsType[*ringkernel.BatchError](r.TellBatch(soon(g.ctx, t), keys, messages))
	if failed == nil || !errors.Is(failed, context.DeadlineExceeded) || failed.Sent > 2000 || g.stats(r).Messages != 0 {
		t.Fatalf("in a pause a batch gave %v, and %d messages ran", failed, g.stats(r).Messages)
	}
	if err := hasty.TellBatch(g.ctx, keys, messages); !errors.Is(err, ringkernel.ErrQueueFull) {
		t.Errorf("a producer that does not wait got %v", err)
	}
	lost := hasty.Close(soon(g.ctx, t))
	g.fails(lost, context.DeadlineExceeded, "may be lost")
	g.fails(hasty.Close(g.ctx), lost)
	g.must(r.Resume(g.ctx))
	g.must(r.TellBatch(g.ctx, keys[failed.Sent:], messages[failed.Sent:]))
	m.check(g, r)
}

func TestRingsSendToEachOtherAndPublish(t *testing.T) {
	g := start(t, "cpu", "go")
	tills := rings.New[uint64](TillRing, rings.Options{Shards: 8, Ring: ringkernel.Options{Buffers: []ringkernel.Binding{prices.Bind(memory.Host([]int64{1, 2, 3, 4, 5}))}}})
	shops := rings.New[string](ShopRing, rings.Options{})
	g.must(rings.OpenTogether(g.ctx, g.client, "r", tills, shops))
	defer abandon(tills)
	sub, err := rings.Subscribe(g.ctx, shops, totals)
	g.must(err)
	const rounds = 1500
	heard := make(chan error, 1)
	go func() {
		last := map[string]int64{}
		for range 5 * rounds {
			key, total, err := sub.Next(g.ctx)
			if err != nil || total != last[key]+int64(key[4]-'0')+1 {
				heard <- fmt.Errorf("%q published %d after %d: %w", key, total, last[key], err)
				return
			}
			last[key] = total
		}
		heard <- nil
	}()
	for i := range 5 * rounds {
		if g.must(tills.Tell(g.ctx, uint64(i%97), i%5)); i == rounds {
			g.join("cpu")
			g.must(g.Nodes[0].Drain(g.ctx))
		}
	}
	g.must(errors.Join(tills.Tell(g.ctx, 1, 5), tills.Drain(g.ctx), <-heard))
	ended, cancel := context.WithCancel(g.ctx)
	cancel()
	if f, err := tills.NextFault(ended); err != nil || !errors.Is(f, ringkernel.ErrFault) {
		t.Errorf("an item that has no price gave %v, %v", f, err)
	}

	if _, err := rings.Subscribe(g.ctx, tills, totals); !errors.Is(err, ringkernel.ErrOptions) {
		t.Errorf("subscribing to another ring's output gave %v", err)
	}
}

func TestSnapshotsPassBetweenLocalAndShardedRings(t *testing.T) {
	g := start(t, "cpu", "cpu")
	r, m := open[uint64](g, FoldRing, rings.Options{Shards: 2}), newModel(120_000)
	m.tell(g, r, 300_000)
	var taken, again bytes.Buffer
	g.must(r.Snapshot(g.ctx, &taken))
	local, err := ringkernel.Open[uint64](g.ctx, g.Nodes[0].Devices()[0], FoldRing, ringkernel.Options{})
	g.must(err)
	g.must(errors.Join(local.Restore(g.ctx, &taken), local.Snapshot(g.ctx, &again), local.Close(g.ctx)))

	other := open[uint64](g, FoldRing, rings.Options{})
	g.must(errors.Join(other.Tell(g.ctx, 1, 1), other.Tell(g.ctx, 1<<40, 1), other.Checkpoint(g.ctx)))
	if err := r.Restore(g.ctx, bytes.NewReader(again.Bytes()[:again.Len()-1])); !errors.Is(err, ringkernel.ErrSnapshot) {
		t.Errorf("a short snapshot gave %v", err)
	}
	g.must(r.Restore(g.ctx, &again))
	m.check(g, other)
	if _, err := r.Read(g.ctx, 1<<40); !errors.Is(err, ringkernel.ErrNoActor) {
		t.Errorf("an actor outlived a restore: %v", err)
	}
}
