package rings_test

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/granary/granary"
	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/grains"
	"github.com/granary/granary/grains/rings"
	"github.com/granary/granary/granarytest"
	"github.com/granary/granary/internal/sharded/format1"
	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/ringkernel"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A grid is a cluster with a client, whose store the test can reach.
type grid struct {
	*granarytest.Cluster
	t      *testing.T
	ctx    context.Context
	dir    string
	store  store.Store
	client *granary.Client
}

// start runs a node for each device.
func start(t *testing.T, devices ...string) *grid { return startIn(t, t.TempDir(), devices...) }

func startIn(t *testing.T, dir string, devices ...string) *grid {
	t.Parallel()
	return startAlone(t, dir, devices...)
}

func startAlone(t *testing.T, dir string, devices ...string) *grid {
	testenv.Program(t, "cc")
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	g := &grid{dir: dir, Cluster: granarytest.Start(t, 0), t: t, ctx: ctx}
	for _, device := range devices {
		g.join(device)
	}
	var err error
	g.store, err = store.Open(ctx, "sqlite:"+filepath.Join(g.dir, "state.db"))
	g.must(err)
	t.Cleanup(func() { g.must(g.store.Close()) })
	g.client = g.Client()
	return g
}

func (g *grid) join(devices ...string) *granary.Node {
	logger := slog.New(slog.NewTextHandler(g.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	return g.Add(granary.Config{DataDir: g.dir, Devices: devices, Lease: 3 * time.Second, Logger: logger})
}

func (g *grid) must(err error) {
	if g.t.Helper(); err != nil {
		g.t.Fatal(err)
	}
}

// cutOff takes some nodes' leases away, so that they can save no more. For a while they do not know it.
func (g *grid) cutOff(nodes ...*granary.Node) {
	view, err := g.store.Read(g.ctx, store.ShardID{})
	g.must(err)
	for _, l := range view.Leases {
		if slices.ContainsFunc(nodes, func(n *granary.Node) bool { return n.Name() == l.Node.Name }) {
			g.must(g.store.Release(g.ctx, l.ID))
		}
	}
}

// crash is cutOff, and returns once the nodes have lost all that they had in memory and come back as new ones.
func (g *grid) crash(nodes ...*granary.Node) {
	g.cutOff(nodes...)
	g.eventually("the nodes are back", func() bool {
		view, err := g.store.Read(g.ctx, store.ShardID{})
		g.must(err)
		return !slices.ContainsFunc(nodes, func(n *granary.Node) bool {
			return !slices.ContainsFunc(view.Leases, func(l store.Lease) bool { return n.Name() == l.Node.Name })
		})
	})
}

// crashAll adds a node, and crashes all the others.
func (g *grid) crashAll(device string) {
	old := slices.Clone(g.Nodes)
	g.join(device)
	g.crash(old...)
}

func (g *grid) fails(err, want error, text ...string) {
	g.t.Helper()
	if !errors.Is(err, want) || slices.ContainsFunc(text, func(s string) bool { return !strings.Contains(err.Error(), s) }) {
		g.t.Fatalf("got error %v, want %q with %q", err, want, text)
	}
}

// kind returns that under which the ring's shards are placed and stored.
func (g *grid) kind() string {
	d, err := format1.ReadDefinition(g.ctx, g.store, "r")
	g.must(err)
	return d.Kind()
}

// stored returns the values of the store's records whose kind and key are like two patterns of SQL.
func (g *grid) stored(kind, key string) (values [][]byte, size int) {
	db, err := sql.Open("sqlite", "file:"+filepath.Join(g.dir, "state.db")+"?_pragma=busy_timeout(10000)")
	g.must(err)
	defer db.Close()
	rows, err := db.QueryContext(g.ctx, `SELECT value FROM records WHERE kind LIKE ? AND CAST(key AS TEXT) LIKE ?`, kind, key)
	g.must(err)
	defer rows.Close()
	for rows.Next() {
		var value []byte
		g.must(rows.Scan(&value))
		values, size = append(values, value), size+len(value)
	}
	g.must(rows.Err())
	return values, size
}

func (g *grid) eventually(what string, holds func() bool) {
	for g.t.Helper(); !holds(); time.Sleep(10 * time.Millisecond) {
		if g.ctx.Err() != nil {
			g.t.Fatalf("never: %s", what)
		}
	}
}

func open[K ringkernel.KeyType, S, M, R any](g *grid, d ringkernel.Definition[S, M, R], o rings.Options) *rings.Ring[K, S, M, R] {
	g.t.Helper()
	return openFrom[K](g, g.client, d, o)
}

func openFrom[K ringkernel.KeyType, S, M, R any](g *grid, from grains.Caller, d ringkernel.Definition[S, M, R], o rings.Options) *rings.Ring[K, S, M, R] {
	g.t.Helper()
	r, err := rings.Open[K](g.ctx, from, "r", d, o)
	g.must(err)
	g.t.Cleanup(func() { abandon(r) })
	return r
}

// abandon ends a producer as a crash would.
func abandon(r interface{ Close(context.Context) error }) {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_ = r.Close(ended)
}

type folds = rings.Ring[uint64, Chain, uint64, uint64]

// A model is what the actors of Fold should be.
type model struct {
	*rand.Rand
	chains []Chain
}

func newModel(keys int) *model { return &model{rand.New(rand.NewPCG(1, 2)), make([]Chain, keys)} }

func (m *model) next(n int) (keys, messages, replies []uint64) {
	for range n {
		key, x := m.Uint64N(uint64(len(m.chains))), m.Uint64N(1000)
		m.chains[key] = m.chains[key].with(x)
		keys, messages, replies = append(keys, key), append(messages, x), append(replies, m.chains[key].Hash)
	}
	return keys, messages, replies
}

func (m *model) ask(g *grid, r *folds, n int) {
	g.t.Helper()
	keys, messages, want := m.next(n)
	got := make([]uint64, n)
	if g.must(r.AskBatch(g.ctx, keys, messages, got)); !slices.Equal(got, want) {
		g.t.Fatal("the replies are not those of each message run once, in order")
	}
}

func (m *model) tell(g *grid, r *folds, n int) {
	keys, messages, _ := m.next(n)
	g.must(r.TellBatch(g.ctx, keys, messages))
}

func (m *model) broadcast(g *grid, r *folds, x uint64) {
	g.must(r.Broadcast(g.ctx, x))
	for key, c := range m.chains {
		if c.N > 0 {
			m.chains[key] = c.with(x)
		}
	}
}

// check asks every actor, and so sees all that it has had.
func (m *model) check(g *grid, r *folds) {
	g.t.Helper()
	keys, got := make([]uint64, len(m.chains)), make([]uint64, len(m.chains))
	for key := range keys {
		keys[key], m.chains[key] = uint64(key), m.chains[key].with(0)
	}
	g.must(r.AskBatch(g.ctx, keys, make([]uint64, len(keys)), got))
	for key, c := range m.chains {
		if got[key] != c.Hash {
			state, _ := r.Read(g.ctx, uint64(key))
			g.t.Fatalf("actor %d is %v, want %v", key, state, c)
		}
	}
}

func (g *grid) stats(r interface {
	Stats(context.Context) (rings.Stats, error)
},
) rings.Stats {
	s, err := r.Stats(g.ctx)
	g.must(err)
	return s
}

func soon(ctx context.Context, t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

// count returns the numbers from first, up to end.
func count[T int64 | uint64](first, end T) (all []T) {
	for n := first; n < end; n++ {
		all = append(all, n)
	}
	return all
}
