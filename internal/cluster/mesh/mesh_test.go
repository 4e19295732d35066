package mesh

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/naming"
	"github.com/granary/granary/internal/cluster/rpc"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/messages"
)

// A name is a host whose shards answer every call with it.
type name string

func (n name) Open(Shard) ShardHandler        { return n }
func (name) Free() []int64                    { return nil }
func (name) Backlog() int                     { return 0 }
func (name) Drain(context.Context) error      { return nil }
func (name) Portable() bool                   { return false }
func (name) Pause(context.Context, bool) bool { return true }
func (name) Resume()                          {}
func (name) Retire(context.Context) error     { return nil }

func (n name) Serve(r *transport.Request, to transport.Replier) *fault.Error {
	to.Reply(r.ID, []byte(n), nil)
	return nil
}

// A meddler is a store that lets a test step in after a read or an update.
type meddler struct {
	store.Store
	read, update atomic.Pointer[func() error] // each runs once, for a shard
}

func meddle(hook *atomic.Pointer[func() error], id store.ShardID, err error) error {
	if id.Kind != "" && err == nil {
		if f := hook.Swap(nil); f != nil {
			return (*f)()
		}
	}
	return err
}

func (m *meddler) Read(ctx context.Context, id store.ShardID) (store.View, error) {
	v, err := m.Store.Read(ctx, id)
	return v, meddle(&m.read, id, err)
}

func (m *meddler) Update(ctx context.Context, id store.ShardID, decide store.Decision) (store.View, error) {
	v, err := m.Store.Update(ctx, id, decide)
	return v, meddle(&m.update, id, err)
}

func start(t *testing.T, dir string, host name, term time.Duration) (*Node, *meddler) {
	s, err := store.Open(t.Context(), "sqlite:"+filepath.Join(dir, "state.db"))
	if err != nil {
		t.Fatal(err)
	}
	m, loopback := &meddler{Store: s}, netip.MustParseAddrPort("127.0.0.1:0")
	n, err := Start(t.Context(), Config{
		Name: string(host), Listen: loopback, Gossip: loopback, Term: term, CallTimeout: time.Minute,
		Devices: []gpu.Info{{ID: "none"}}, Kinds: []*messages.Kind{{Name: "k"}}, Store: m, Host: host, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		var err error
		if n.life.Err() == nil { // or else the test has closed it
			err = n.Close(context.WithoutCancel(t.Context()))
		}
		if err := errors.Join(err, s.Close()); err != nil {
			t.Error(err)
		}
	})
	return n, m
}

func expectOwner(t *testing.T, from *Node, want string) {
	t.Helper()
	s := transport.NewSlot()
	defer s.Free()
	s.Kind, s.Key = "k", "key"
	if err := from.Call(t.Context(), 0, s); err != nil || string(s.Result) != want {
		t.Fatalf("got %q, %v; want %q", s.Result, err, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatal("never happened: " + what)
		}
	}
}

// The node renews and gossips all along. Only its port for calls is dead.
func TestANodeThatCannotBeCalledIsCutOff(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	a, _ := start(t, dir, "a", time.Second)
	expectOwner(t, a, "a")
	b, _ := start(t, dir, "b", time.Second)
	start(t, dir, "c", time.Second)
	first, deaf := a.lease.Load(), a.server
	elsewhere, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	a.server = transport.Serve(elsewhere, "", service{a}, a.log, nil) // for Close
	deaf.Close()
	s := transport.NewSlot()
	s.Kind, s.Key = "k", "key"
	if err := b.Call(t.Context(), 0, s); err != nil || string(s.Result) == "a" || first.Held() {
		t.Errorf("got %q, %v", s.Result, err)
	}
	eventually(t, "a new incarnation", func() bool { return a.lease.Load().id > first.id })
}

func TestAHandOffSurvivesStaleReadsAndLostAnswers(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	a, s := start(t, dir, "a", time.Hour)
	expectOwner(t, a, "a")
	b, _ := start(t, dir, "b", time.Hour)
	eventually(t, "gossip", func() bool { return a.reachable(b.self) })

	lose := func() error { return errors.New("the commit's answer was lost") }
	s.update.Store(&lose)
	// The shard leaves between a look-up's reading of the store and its use of that.
	overtake := func() error {
		return a.handOver(t.Context(), a.lease.Load().ownedShards(1, func(*ownedShard) bool { return true })[0], time.Minute, true)
	}
	s.read.Store(&overtake)
	if got := (service{a}).Locate(t.Context(), &rpc.LocateRequest{Kind: "k", Shard: []byte("key")}); got.Here || got.Failure != nil || a.Shards() != 0 {
		t.Errorf("the old owner has %d shards, and says %v", a.Shards(), got)
	}
	expectOwner(t, b, "b")
	if v, err := s.Read(t.Context(), naming.ShardOf("k", 0, "key")); err != nil || v.Shard.Epoch != 2 {
		t.Errorf("%+v, %v", v.Shard, err)
	}
}

// With no successor, no look-up follows the hand-off to replace the route.
func TestAHandOffLeavesNoRouteToTheRetiredShard(t *testing.T) {
	t.Parallel()
	a, _ := start(t, t.TempDir(), "a", time.Hour)
	expectOwner(t, a, "a")
	if err := a.handOver(t.Context(), a.lease.Load().ownedShards(1, func(*ownedShard) bool { return true })[0], time.Minute, true); err != nil {
		t.Fatal(err)
	}
	eventually(t, "a call that places the shard anew", func() bool {
		expectOwner(t, a, "a")
		return a.Shards() == 1
	})
}

func TestOnlyShardsThatExistArePlaced(t *testing.T) {
	t.Parallel()
	a, _ := start(t, t.TempDir(), "a", time.Hour)
	for _, shard := range []string{"8", "07", "", "x"} {
		got := service{a}.Locate(t.Context(), &rpc.LocateRequest{Kind: "other", Shards: 8, Shard: []byte(shard)})
		if got.Failure == nil || !errors.Is(fault.FromWire(got.Failure), messages.ErrBadMessage) {
			t.Errorf("shard %q: %v", shard, got)
		}
	}
}

// An idle client learns of new nodes only from the answers to its pings.
func TestAPingNamesTheOtherNodes(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	a, _ := start(t, dir, "a", time.Hour)
	b, _ := start(t, dir, "b", time.Hour)
	eventually(t, "the new node's address", func() bool {
		return slices.Contains(service{a}.Locate(t.Context(), new(rpc.LocateRequest)).Peers, b.Address())
	})
}
