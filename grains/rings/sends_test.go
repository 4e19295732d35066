package rings_test

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/granary/granary/grains/rings"
	"github.com/granary/granary/internal/sharded/host"
	"github.com/granary/granary/ringkernel"
)

func TestAnActorThatSendsToItselfForEverStopsNothing(t *testing.T) {
	g := start(t, "cpu")
	r := open[uint64](g, RelayRing, rings.Options{Shards: 1})
	hops := func() int64 {
		n, err := r.Read(g.ctx, 0)
		g.must(err)
		return n
	}
	g.must(r.Tell(g.ctx, 0, Hop{Left: -1, Copies: 1}))
	for want := range int64(100) {
		if n, err := r.Ask(g.ctx, 1, Hop{}); n != want+1 || err != nil {
			t.Fatalf("another actor gave %d, %v", n, err)
		}
	}
	g.must(errors.Join(r.Delete(g.ctx, 0), r.Compact(g.ctx), r.Pause(g.ctx)))
	_, _ = r.Read(g.ctx, 0) // the next hop may not have made it again yet
	var snapshot bytes.Buffer
	g.must(r.Snapshot(g.ctx, &snapshot))
	if s := g.stats(r); s.Queued != 1 || g.stats(r).Messages != s.Messages {
		t.Errorf("in a pause the ring has %+v", s)
	}

	// The send is in the snapshot, and outlives a restore, a resharding and a crash.
	g.must(errors.Join(r.Restore(g.ctx, &snapshot), rings.Reshard(g.ctx, g.client, "r", 2), r.Resume(g.ctx)))
	g.crashAll("cpu")
	g.must(r.Tell(g.ctx, 0, Hop{}))
	before := hops()
	g.eventually("it goes on", func() bool { return hops() > before+100 })
	g.must(rings.Delete(g.ctx, g.client, "r"))
}

func TestInputWaitsLongBeforeAHandlerFindsItsOutboxFull(t *testing.T) {
	full, most := host.FullOutbox, host.MaxOutbox
	t.Cleanup(func() { host.FullOutbox, host.MaxOutbox = full, most })
	host.FullOutbox, host.MaxOutbox = 256<<10, 4<<20
	g := startAlone(t, t.TempDir(), "cpu", "cpu")
	r := open[uint64](g, RelayRing, rings.Options{Shards: 2, ReplayBytes: 64 << 10, Ring: ringkernel.Options{SpillSize: 1 << 10}})
	sum := func() (total int64) {
		g.must(r.Drain(g.ctx))
		for a, err := range r.Scan(g.ctx) {
			g.must(err)
			total += a.State
		}
		return total
	}
	const inputs, copies = 40_000, 10 // which send three times the limit
	for key := range uint64(inputs) {
		g.must(r.Tell(g.ctx, key, Hop{Left: 1, Stride: 1, Copies: copies}))
	}
	if total, faults := sum(), g.stats(r).Faults; total != inputs*(1+copies) || faults != 0 {
		t.Fatalf("%d messages ran, with %d faults", total, faults)
	}

	// One message that doubles until it meets the limit. Each that takes effect makes two more, but for the last.
	before, depth := sum(), int64(19)
	g.must(r.Tell(g.ctx, 0, Hop{Left: depth, Stride: 1, Copies: 2}))
	ran, stats := sum()-before, g.stats(r)
	last, err := r.Read(g.ctx, uint64(depth))
	if last -= 1 + copies; err != nil || stats.Faults == 0 || 1+2*(ran-last) != ran+stats.Faults {
		t.Errorf("%d messages took effect, %d of them at the end, and %d faulted: %v", ran, last, stats.Faults, err)
	}
	ended, cancel := context.WithCancel(g.ctx)
	cancel()
	if f, err := r.NextFault(ended); err != nil || !errors.Is(f, ringkernel.ErrOverflow) || !strings.Contains(f.Reason, "limit") {
		t.Errorf("the fault is %v, %v", f, err)
	}
}
