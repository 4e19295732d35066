package ring_test

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"testing"
	"time"
	"weak"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/testing/testenv"
)

const (
	shards   = 4
	accounts = 200
	// An account takes an amount, or with a negative one passes that much to the next
	// account. With 0 it closes.
	bank = `
//granary:ring
func Account(c ringkernel.Context, balance *int64, amount int64) int64 {
	*balance += amount
	if amount < 0 {
		AccountRing.Send(c, ringkernel.Uint64Key(c.Key().Uint64()+1), -amount)
	} else if amount == 0 {
		c.Delete()
	}
	return *balance
}`
	slotBytes = 24
)

func compile(text, name string) (*compiler.Ring, error) {
	file := source.File{Name: "r.go", Text: `package p; import ("sync/atomic"; "` + source.RingPath + `"); var _ = atomic.AddInt64` + text}
	b, err := source.Open(source.Package{Path: "example.com/p", Files: []source.File{file}}, source.Library).Bundle(name)
	if err != nil {
		return nil, err
	}
	return compiler.CompileRing(b)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type branch struct {
	*ring.Engine
	t   *testing.T
	ctx context.Context
}

func openBranch(t *testing.T, lanes int) branch {
	testenv.Program(t, "cc")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	device, err := actors.Open(ctx, "cpu", actors.Options{Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { must(t, device.Close(context.WithoutCancel(ctx))) })
	site, err := device.Rings(ctx)
	must(t, err)
	code, err := compile(bank, "Account")
	must(t, err)
	e, err := (*ring.Handle)(site).Open(ctx, ring.Spec{Code: code, Sizes: ring.Sizes{Shards: shards, Lanes: lanes}})
	must(t, err)
	return branch{e, t, ctx}
}

func (b branch) pay(amount int64, keys ...uint64) (balances []int64) {
	balances = make([]int64, len(keys))
	failures, err := b.Do(b.ctx, &ring.Call{Op: layout.OpAsk, Numbers: keys, Messages: pool.Bytes(slices.Repeat([]int64{amount}, len(keys))), Replies: pool.Bytes(balances)})
	if err != nil || failures != nil {
		b.t.Fatal(err, failures)
	}
	return balances
}

func (b branch) checkpoint(whole bool) (parts []ring.Part, actors int) {
	byShard, err := b.Checkpoint(b.ctx, func(int) bool { return whole }, func(int, int) ring.Actors { return nil })
	must(b.t, err)
	for _, p := range byShard {
		parts, actors = append(parts, p[0]), actors+len(p[0].Actors)/slotBytes
	}
	return parts, actors
}

func shardOf(key uint64) int { return int(new(layout.Ring).Shard([]uint64{key}, shards)) }

func allAccounts() (keys []uint64) {
	for key := range uint64(accounts) {
		keys = append(keys, key)
	}
	return keys
}

func TestACheckpointHoldsWhatChanged(t *testing.T) {
	b := openBranch(t, 3)
	b.pay(10, allAccounts()...)
	first, n := b.checkpoint(false)
	if _, again := b.checkpoint(false); n != accounts || again != 0 {
		t.Fatalf("checkpoints have %d and %d actors", n, again)
	}
	b.pay(-1, 7)
	if _, n := b.checkpoint(false); n != 2 {
		t.Fatalf("a transfer changed %d actors, want 2", n)
	}
	b.pay(0, 7)
	parts, n := b.checkpoint(false)
	if want := first[shardOf(7)].Keys - 1; n != want || !parts[shardOf(7)].Whole {
		t.Fatalf("after a deletion the checkpoint has %d actors, want the %d of its shard", n, want)
	}
	must(t, b.Replace(b.ctx, 0, first[0].Actors))
	if parts, n = b.checkpoint(false); n != first[0].Keys || !parts[1].Whole {
		t.Fatalf("after a restore the checkpoint has %d actors, want all %d", n, first[0].Keys)
	}
}

func TestACheckpointShowsAnActorThatHasExpired(t *testing.T) {
	b := openBranch(t, 1)
	b.pay(10, 7)
	b.checkpoint(false)
	past := uint32(1)
	_, err := b.Do(b.ctx, &ring.Call{Op: layout.OpExpire, Numbers: []uint64{7}, Messages: layout.BytesOf(&past)})
	must(t, err)
	parts, n := b.checkpoint(false)
	if p := parts[shardOf(7)]; n == 0 && !p.Whole || n == 1 && layout.At[layout.Slot](p.Actors, 0).Mark != 0 {
		t.Fatalf("the checkpoint has %v, so an older one would bring the actor back", p)
	}
}

type border struct{ sent []uint64 }

func (b *border) Fault(int, *ring.Key, *ring.Fault) {}
func (b *border) Send(from, _ int, to *ring.Key, amount []byte) {
	b.sent = append(b.sent, uint64(from), to[1], layout.Words(amount)[0])
}

func TestAShardMoves(t *testing.T) {
	from, to := openBranch(t, 3), openBranch(t, 5)
	from.pay(10, allAccounts()...)
	parts, _ := from.checkpoint(true)
	moved := slices.DeleteFunc(allAccounts(), func(key uint64) bool { return shardOf(key) != 1 })
	if err := to.Assign(to.ctx, map[int][]ring.Actors{2: {parts[1].Actors}}); !errors.Is(err, ring.ErrSnapshot) {
		t.Fatalf("got %v for another shard's actors", err)
	}
	must(t, errors.Join(from.Assign(from.ctx, map[int][]ring.Actors{1: nil}), to.Assign(to.ctx, map[int][]ring.Actors{1: {parts[1].Actors}})))
	if here, there := from.Stats(0).Keys, to.Stats(0).Keys; there != int64(len(moved)) || here+there != accounts {
		t.Fatalf("%d actors stayed and %d moved, want %d to move", here, there, len(moved))
	}
	if balances := to.pay(1, moved...); slices.Min(balances) != 11 || slices.Max(balances) != 11 {
		t.Fatalf("balances are %v, want 11", balances)
	}

	out := new(border)
	from.SetOutbox(out)
	must(t, from.Route(from.ctx, func(shard int) bool { return shard != 1 }))
	next := moved[slices.IndexFunc(moved, func(key uint64) bool { return key > 0 && shardOf(key-1) > 1 })]
	from.pay(-3, next-1)
	if _, n := from.checkpoint(false); n != 1 || !slices.Equal(out.sent, []uint64{uint64(shardOf(next - 1)), next, 3}) {
		t.Fatalf("%d actors changed and the border has %v; want 1, and 3 for account %d", n, out.sent, next)
	}
}

func TestABroadcastReachesTheChosenShards(t *testing.T) {
	b := openBranch(t, 3)
	b.pay(10, allAccounts()...)
	must(t, b.BroadcastTo(b.ctx, 0, pool.Bytes([]int64{100}), func(shard int) bool { return shard == 2 }))
	must(t, b.BroadcastTo(b.ctx, 0, pool.Bytes([]int64{7}), func(int) bool { return false }))
	must(t, b.Broadcast(b.ctx, 0, pool.Bytes([]int64{1000})))
	for key, got := range b.pay(1, allAccounts()...) {
		if want := map[bool]int64{true: 1111, false: 1011}[shardOf(uint64(key)) == 2]; got != want {
			t.Fatalf("account %d has %d, want %d", key, got, want)
		}
	}
}

func TestAnAnsweredCallIsNotKept(t *testing.T) {
	b := openBranch(t, 2)
	replies := weak.Make(&b.pay(5, allAccounts()...)[0])
	for ; replies.Value() != nil; time.Sleep(time.Millisecond) {
		must(t, b.ctx.Err())
		runtime.GC()
	}
}
