//go:build long

package telemetry_test

import (
	"context"
	"math"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/actors"
	"github.com/granary/granary/granarytest"
)

// This test also takes the manual's picture of the page:
//
//	go test -tags long ./internal/testing/system/telemetry -run UnderLoad -pictures DIR
func TestThePageOfThreeProcessesUnderLoad(t *testing.T) {
	t.Parallel()
	store := "--store=sqlite:" + filepath.Join(t.TempDir(), "state.db")
	var nodes []*process
	for _, name := range []string{"barley", "millet", "rye"} {
		nodes = append(nodes, startProcess(t, nil, store, "--name", name, "--lease", "5s"))
	}
	client := nodes[0].connect(t)
	must(t, client.WaitForMembers(t.Context(), len(nodes)))
	var killed atomic.Bool
	start := time.Now()
	for i := range 12 {
		keepBusy(t, func(ctx context.Context, round int) error {
			time.Sleep(time.Duration((2 + math.Sin(time.Since(start).Seconds()/5)) * float64(time.Millisecond)))
			_, err := quote.Call(ctx, client, strconv.Itoa((i+round*round)%96), 4096)
			if killed.Load() { // some calls were in flight
				return nil
			}
			return err
		})
	}
	for name, actors := range map[string]int{"sensors": 200_000, "sessions": 30_000} {
		ring, keys, ones := openRing(t, client, name), make([]uint64, actors/100), make([]int64, actors/100)
		keepBusy(t, func(ctx context.Context, round int) error {
			for i := range keys {
				keys[i], ones[i] = uint64((round*len(keys)+i)%actors), 1
			}
			time.Sleep(20 * time.Millisecond)
			return ring.TellBatch(ctx, keys, ones)
		})
	}
	time.Sleep(40 * time.Second) // with nobody looking
	b := browse(startBrowser(t), t, "http://"+nodes[0].HTTP)
	if n, _ := b.points("rye"); n < 18 {
		t.Errorf("after 40 s the page opens with %d points", n)
	}
	for _, shown := range [][2]string{
		{"#summary", "3 of 3 nodes serving"}, {"#problems", "Nothing is wrong"},
		{"#rings tr", "^sensors running Tally 4 of 4 200k"}, {"#rings tr", "^sessions running Tally 4 of 4 30k"}, // over all nodes
	} {
		b.await(shown[0], shown[1])
	}
	b.audit("well")
	killed.Store(true)
	must(t, nodes[2].cmd.Process.Kill())
	b.await("#nodes tr", "^rye dead .*Of ring sensors: shards? .* to ")
	time.Sleep(30 * time.Second)
	b.await("#problems h2", "^1 failure$")
	b.audit("manual")
	b.press(`nav a[href$="span=1h"]`)
	eventually(t, "an hour's history", func() bool { n, _ := b.points("rye"); return n > 0 && n < 10 })
	b.audit("hour")
}

// TestAKernelEarnsItsVerdict takes over a minute, as a history is counted in real time.
func TestAKernelEarnsItsVerdict(t *testing.T) {
	t.Parallel()
	node := granarytest.Start(t, 0).Add(granary.Config{Devices: []string{"go"}}, books)
	url, device := serve(t, node), node.Devices()[0]
	usual := device.Inject(actors.Injection{Delay: 10 * time.Millisecond, Times: -1})
	keepBusy(t, func(ctx context.Context, _ int) error {
		_, err := reprice.Call(ctx, node, "k", 8)
		return err
	})
	time.Sleep(45 * time.Second)
	expect(t, url, map[string]float64{`warnings{warning="slow_kernel"}`: 0})
	usual()
	device.Inject(actors.Injection{Delay: 50 * time.Millisecond, Times: -1})
	awaitWarnings(t, url, "slow_kernel", 1)
}
