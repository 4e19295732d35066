package rings_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/granary/granary/grains/rings"
	"github.com/granary/granary/ringkernel"
)

var named = rings.Options{Producer: "partition-3"}

func TestANamedProducerResumesWithoutCountingTwice(t *testing.T) {
	g := start(t, "cpu", "cpu")
	m := newModel(100)
	keys, messages, want := m.next(3000)
	first := open[uint64](g, FoldRing, named)
	g.must(first.TellBatch(g.ctx, keys[:1000], messages[:1000]))
	g.must(first.AdvanceWith(1000, []byte("mine")))
	g.must(first.TellBatch(g.ctx, keys[1000:1700], messages[1000:1700]))
	g.must(first.Checkpoint(g.ctx))
	g.fails(first.Advance(999), ringkernel.ErrOptions)
	g.fails(first.AdvanceWith(2000, make([]byte, 5000)), ringkernel.ErrOptions)
	g.crash(g.Nodes[0])

	second := open[uint64](g, FoldRing, named)
	if position, state := second.PositionWith(); position != 1000 || string(state) != "mine" {
		t.Fatalf("the position is %d, with %q", position, state)
	}
	got := make([]uint64, 3000)
	for i := 1000; i < 1333; i++ {
		g.must(second.Tell(g.ctx, keys[i], messages[i]))
	}
	failed, _ := errors.AsType[*ringkernel.BatchError](second.AskBatch(g.ctx, keys[1333:], messages[1333:], got[1333:]))
	if failed == nil || len(failed.Faults) != 1700-1333 || !errors.Is(failed.Faults[0], rings.ErrRepeat) || !slices.Equal(got[1700:], want[1700:]) {
		t.Fatalf("got %v, want a repeat for each message that had run, and the replies of the rest", failed)
	}
	_, err := first.Ask(g.ctx, keys[2999], 1)
	g.fails(err, ringkernel.ErrClosed, "opened the ring again")
	g.must(errors.Join(second.Advance(3000), second.Close(g.ctx)))
	third := open[uint64](g, FoldRing, named)
	if m.check(g, third); third.Position() != 3000 {
		t.Errorf("the position is %d", third.Position())
	}
}

func TestNewMessagesAfterACloseWithNoAdvanceAreAnError(t *testing.T) {
	g := start(t, "cpu")
	m := newModel(100)
	keys, messages, _ := m.next(1000)
	first := open[uint64](g, FoldRing, named)
	g.must(errors.Join(first.TellBatch(g.ctx, keys, messages), first.Close(g.ctx)))

	second := open[uint64](g, FoldRing, named)
	g.fails(second.Tell(g.ctx, keys[0], messages[0]+1), rings.ErrDiverged, "message 1 after position 0", "must Advance")
	g.fails(second.TellBatch(g.ctx, keys, messages), rings.ErrDiverged)
	g.fails(second.Advance(1), rings.ErrDiverged)
	g.fails(second.Close(g.ctx), rings.ErrDiverged)

	third := open[uint64](g, FoldRing, named)
	g.must(third.TellBatch(g.ctx, keys, messages))
	m.check(g, third)
	g.must(third.Close(g.ctx))
}

func TestABroadcastAtAnotherPlaceIsAnError(t *testing.T) {
	g := start(t, "cpu")
	keys, positions := count[uint64](0, 500), count[int64](0, 500)
	for name, tell := range map[string]func(r *folds, from, to int) error{
		"counted": func(r *folds, from, to int) error { return r.TellBatch(g.ctx, keys[from:to], keys[from:to]) },
		"positioned": func(r *folds, from, to int) error {
			return r.TellBatchAt(g.ctx, positions[from:to], keys[from:to], keys[from:to])
		},
	} {
		run := func(broadcastAt int) error {
			r := open[uint64](g, FoldRing, rings.Options{Producer: name})
			return errors.Join(tell(r, 0, broadcastAt), r.Broadcast(g.ctx, 1), tell(r, broadcastAt, 500), r.Checkpoint(g.ctx))
		}
		g.must(run(300))
		before := g.stats(open[uint64](g, FoldRing, rings.Options{})).Messages
		g.fails(run(200), rings.ErrDiverged)
		g.fails(run(400), rings.ErrDiverged)
		g.must(run(300))
		if after := g.stats(open[uint64](g, FoldRing, rings.Options{})).Messages; after != before {
			t.Errorf("%d %s messages ran again", after-before, name)
		}
	}
}

func TestRepeatsAreToldByTheSourcesPositions(t *testing.T) {
	g := start(t, "cpu")
	m, positions := newModel(100), count[int64](5000, 7000)
	keys, messages, want := m.next(2000)
	first := open[uint64](g, FoldRing, named)
	g.must(errors.Join(first.TellBatchAt(g.ctx, positions[:1200], keys[:1200], messages[:1200]), first.Checkpoint(g.ctx)))
	g.fails(first.TellBatchAt(g.ctx, positions[:1], keys[:1], messages[:1]), ringkernel.ErrOptions, "always rise")
	g.fails(open[uint64](g, FoldRing, rings.Options{}).TellBatchAt(g.ctx, positions, keys, messages), ringkernel.ErrOptions, "Producer")

	// The source has lost its first 700 meanwhile.
	second, got := open[uint64](g, FoldRing, named), make([]uint64, 1300)
	failed, _ := errors.AsType[*ringkernel.BatchError](second.AskBatchAt(g.ctx, positions[700:], keys[700:], messages[700:], got))
	if failed == nil || len(failed.Faults) != 500 || !errors.Is(failed, rings.ErrRepeat) || !slices.Equal(got[500:], want[1200:]) {
		t.Fatalf("got %v", failed)
	}
	g.must(second.Advance(7500))
	g.fails(second.TellBatchAt(g.ctx, []int64{7400}, keys[:1], messages[:1]), ringkernel.ErrOptions, "Advance(7500)")
	g.must(second.Close(g.ctx))
	third := open[uint64](g, FoldRing, named)
	g.must(third.TellBatchAt(g.ctx, positions, keys, messages))
	m.check(g, third)
}

func TestAProducerResumesWithAMessageThatHasChanged(t *testing.T) {
	g := start(t, "cpu")
	keys, first := count[uint64](0, 20), open[uint64](g, RelayRing, named)
	g.must(errors.Join(first.TellBatch(g.ctx, keys[:15], make([]Hop, 15)), first.Checkpoint(g.ctx)))
	for range 2 {
		next := open[uint64](g, EchoRing, rings.Options{Version: 1, Producer: named.Producer})
		failed, _ := errors.AsType[*ringkernel.BatchError](next.AskBatch(g.ctx, keys, make([]bool, 20), make([]int64, 20)))
		if failed == nil || failed.Err != nil || len(failed.Faults) < 15 || g.stats(next).Messages != 20 {
			t.Fatalf("got %v", failed)
		}
		g.must(next.Close(g.ctx))
	}
}
