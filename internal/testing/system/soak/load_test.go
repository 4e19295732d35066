//go:build soak && linux

package soak

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/examples/montecarlo/ep"
	"github.com/granary/granary/grains"
	"github.com/granary/granary/grains/jobs"
	"github.com/granary/granary/grains/remote"
	"github.com/granary/granary/grains/rings"
	"github.com/granary/granary/internal/testing/bank"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/ringkernel"
)

type bankRing = rings.Ring[uint64, bank.Account, bank.Payment, int64]

type grid struct {
	dir    string
	nodes  []*node
	client *granary.Client
	// still is shared by the rounds of load, and held alone for a sample.
	still sync.RWMutex

	// Each of these belongs to one load.
	tally             ep.Tally
	books             bank.Books
	lasting, expiring *bankRing
}

// A load is a piece of work that checks its own result. Rounds count from 0.
type load struct {
	name  string
	every time.Duration
	run   func(ctx context.Context, round int) error
}

func (g *grid) loads() []load {
	return []load{
		{"calls to new keys", 10 * time.Millisecond, g.callNewKey},
		{"durable saves", 50 * time.Millisecond, g.save},
		{"reminders", 500 * time.Millisecond, g.remind},
		{"publications", 250 * time.Millisecond, g.publish},
		{"kernels in grains", 200 * time.Millisecond, g.launchInGrain},
		{"remote buffers", 250 * time.Millisecond, g.borrow},
		{"jobs", time.Second, g.runJob},
		{"batches to a lasting ring", 250 * time.Millisecond, g.pay},
		{"batches of expiring actors", 250 * time.Millisecond, g.payNewKeys},
		{"rings made and deleted", 2 * time.Second, g.passingRing},
		{"vanishing clients", 2 * time.Second, g.vanish},
		{"new kernel sources", 10 * time.Second, g.newSource},
		{"scrapes", 500 * time.Millisecond, g.scrape},
	}
}

func (g *grid) node(round int) *node { return g.nodes[round%len(g.nodes)] }

// sumThere leaves the device open, with its buffer.
func sumThere(ctx context.Context, from grains.Caller, address string, n int) (*remote.Device, error) {
	device, err := remote.Open(ctx, from, address, "cpu")
	if err != nil {
		return nil, err
	}
	x, err := memory.From(ctx, device, upTo(n))
	if err != nil {
		return nil, err
	}
	sum := make([]int64, 1)
	err = device.Run(ctx, std.Sum(memory.Host(sum), x))
	return device, same(sum[0], triangle(n), err)
}

func (g *grid) borrow(ctx context.Context, round int) error {
	device, err := sumThere(ctx, g.client, g.node(round).Listen, length(round))
	if err != nil {
		return err
	}
	return device.Close(ctx)
}

func (g *grid) runJob(ctx context.Context, round int) error {
	const pairs = 1 << 15
	got, err := ep.Spread(ctx, g.client, pairs, jobs.ChunkSize(pairs/8))
	if round == 0 {
		g.tally = got
	}
	if err == nil && (got.Pairs() < pairs*77/100 || got.Pairs() > pairs*80/100) {
		return fmt.Errorf("%d of %d pairs were accepted, want about π/4 of them", got.Pairs(), pairs)
	}
	return same(got, g.tally, err)
}

// openBank asks for logs that reach their full length early in a run.
func openBank(ctx context.Context, from grains.Caller, name string, expiry time.Duration) (*bankRing, error) {
	return rings.Open[uint64](ctx, from, name, bank.PayRing, rings.Options{Shards: 6, CheckpointEvery: 2 * time.Second, Ring: ringkernel.Options{IdleExpiry: expiry}})
}

func ask(ctx context.Context, r *bankRing, keys []uint64, orders []bank.Payment, want []int64) error {
	got := make([]int64, len(keys))
	err := r.AskBatch(ctx, keys, orders, got)
	if err == nil && !slices.Equal(got, want) {
		return fmt.Errorf("the replies are %v, want %v", got, want)
	}
	return err
}

func order(ctx context.Context, r *bankRing, books *bank.Books, round int) error {
	keys, orders, want := books.Orders(rand.New(rand.NewPCG(1, uint64(round))), 32, 3)
	return ask(ctx, r, keys, orders, want)
}

func (g *grid) pay(ctx context.Context, round int) error {
	return order(ctx, g.lasting, &g.books, round)
}

func (g *grid) payNewKeys(ctx context.Context, round int) error {
	keys := make([]uint64, 32)
	for i := range keys {
		keys[i] = uint64(round*len(keys) + i)
	}
	return ask(ctx, g.expiring, keys, make([]bank.Payment, len(keys)), slices.Repeat([]int64{1}, len(keys)))
}

func (g *grid) passingRing(ctx context.Context, round int) error {
	name := fmt.Sprint("passing", round)
	r, err := openBank(ctx, g.client, name, 0)
	if err != nil {
		return err
	}
	return errors.Join(order(ctx, r, new(bank.Books), round), r.Close(ctx), rings.Delete(ctx, g.client, name))
}

func (g *grid) vanish(ctx context.Context, round int) error {
	cmd := exec.CommandContext(ctx, "/proc/self/exe", g.node(round).Listen)
	cmd.Env = append(os.Environ(), roleVariable+"=visitor")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

// visit is a process that ends without closing its client, device, buffer or producer.
func visit(address string) error {
	ctx := context.Background()
	client, err := granary.Connect(ctx, address)
	if err != nil {
		return err
	}
	if _, err := sumThere(ctx, client, address, 100_000); err != nil {
		return err
	}
	r, err := openBank(ctx, client, "visited", idle)
	if err != nil {
		return err
	}
	return ask(ctx, r, []uint64{rand.Uint64()}, []bank.Payment{{}}, []int64{1})
}

const source = `package k

import "github.com/granary/granary/kernels"

//granary:kernel
func Put(t kernels.Thread, x []int32) { x[t.X()] = %d }
`

func (g *grid) newSource(ctx context.Context, round int) error {
	file := filepath.Join(g.dir, "k.go")
	if err := os.WriteFile(file, fmt.Appendf(nil, source, round), 0o600); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "/proc/self/exe", "kernel", "run", file, "Put", "--over", "1", "--args", `{"x":[-1]}`,
		"--addr", g.node(round).Listen, "--device", "cpu")
	cmd.Env = append(os.Environ(), roleVariable+"=command")
	got, err := cmd.CombinedOutput()
	return same(string(got), fmt.Sprintf("{\"x\":[%d]}\n", round), err)
}

// get uses a new connection each time.
func (n *node) get(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.HTTP+path, nil)
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return body, same(response.StatusCode, http.StatusOK, err)
}

func (g *grid) scrape(ctx context.Context, round int) error {
	page, err := g.node(round).get(ctx, "/metrics")
	if err == nil && !bytes.Contains(page, []byte("\ngranary_")) {
		return fmt.Errorf("no metric of the node's is in:\n%s", page)
	}
	return err
}
