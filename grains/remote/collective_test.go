package remote_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/actors"
	"github.com/granary/granary/grains/remote"
	"github.com/granary/granary/granarytest"
	"github.com/granary/granary/internal/cluster/trust"
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/grains/contract"
	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/messages"
)

// spread starts some nodes, and borrows each one's device. It checks at the end that they hold nothing.
func spread(t *testing.T, nodes int) (*granarytest.Cluster, []*remote.Device) {
	t.Helper()
	c := granarytest.Start(t, 0)
	for range nodes {
		c.Add(granary.Config{Devices: []string{"go"}})
	}
	t.Cleanup(func() { awaitEmpty(t, c) })
	client, devices := c.Client(), make([]*remote.Device, nodes)
	for i, node := range c.Nodes {
		devices[i] = open(t, client, node.Address(), "go")
	}
	return c, devices
}

func awaitEmpty(t *testing.T, c *granarytest.Cluster) {
	t.Helper()
	for _, node := range c.Nodes {
		eventually(t, node.Name()+" held nothing", func() bool {
			stats := node.Devices()[0].Stats()
			return stats.Memory.Buffers == 0 && stats.Running == 0
		})
	}
}

// noise has such different magnitudes that another order of additions gives other bits.
func noise(random *rand.Rand, n int) []float64 {
	values := make([]float64, n)
	for i := range values {
		values[i] = math.Ldexp(random.NormFloat64(), random.IntN(30))
	}
	return values
}

// anyCuts cuts blocks of some size at random, or half the time evenly.
func anyCuts(random *rand.Rand, parts, blocks, size int) remote.Option {
	if random.IntN(2) == 0 {
		return remote.Option{}
	}
	cuts := make([]int, parts-1)
	for i := range cuts {
		cuts[i] = random.IntN(blocks+1) * size
	}
	slices.Sort(cuts)
	return remote.Cuts(cuts...)
}

func holds[T comparable](t *testing.T, what string, b *memory.Buffer[T], want []T) {
	t.Helper()
	got := make([]T, b.Len())
	if ok(t, b.Read(t.Context(), got)); !slices.Equal(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got[:min(len(got), 12)], want[:min(len(want), 12)])
	}
}

// tree is the order that AllReduce promises.
func tree(values []float64, width, column int, combine func(a, b float64) float64) float64 {
	rows := len(values) / width
	if rows == 1 {
		return values[column]
	}
	half := width << (bits.Len(uint(rows-1)) - 1)
	return combine(tree(values[:half], width, column, combine), tree(values[half:], width, column, combine))
}

func TestCollectivesGiveTheSameBitsOnAnySplit(t *testing.T) {
	t.Parallel()
	c, all := spread(t, 5)
	all = append(all, open(t, c.Nodes[1], c.Nodes[0].Address(), "go"), all[2]) // a node twice, and a device twice
	ctx, random := t.Context(), rand.New(rand.NewPCG(2, 0))
	some := func(n int) []*remote.Device {
		random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		return slices.Clone(all[:n])
	}
	for round := range 21 {
		devices, rows, width := some(round%len(all)+1), 1+random.IntN(40), []int{1, 1, 3, 70}[random.IntN(4)]
		if round%10 == 9 {
			rows, width = 2+round/10, 33_001 // which goes in slices
		}
		values, halo := noise(random, rows*width), random.IntN(9)
		what := fmt.Sprintf("round %d, %d rows of %d on %d devices", round, rows, width, len(devices))
		terms := must(remote.ArrayFrom(ctx, devices, values, remote.Blocks(width), remote.Halo(halo), anyCuts(random, len(devices), rows, width)))
		padded := slices.Concat(make([]float64, halo), values, make([]float64, halo))
		for i := range devices {
			p := terms.Part(i)
			holds(t, what+", halos", p.Buffer, padded[p.From:][:p.Buffer.Len()])
		}

		others := some(1 + random.IntN(len(all)))
		how, want := remote.Reduction(max(0, round%5-2)), make([]float64, width)
		for i := range want {
			want[i] = tree(values, width, i, []func(a, b float64) float64{func(a, b float64) float64 { return a + b }, math.Min, math.Max}[how])
		}
		result := must(remote.NewArray[float64](ctx, others, width, remote.Replicated()))
		whole := must(remote.NewArray[float64](ctx, others, len(values), remote.Replicated()))
		ok(t, remote.Do(ctx, remote.AllReduce(result, terms, how), terms.Barrier(), terms.Gather(whole)))
		for i := range others {
			holds(t, what+", all-reduce", result.Part(i).Buffer, want)
			holds(t, what+", gather", whole.Part(i).Buffer, values)
		}

		from, want := random.IntN(len(others)), noise(random, width)
		ok(t, result.Part(from).Buffer.Write(ctx, want))
		ok(t, remote.Do(ctx, result.Broadcast(from)))
		for i := range others {
			holds(t, what+", broadcast", result.Part(i).Buffer, want)
		}
		for _, a := range []*remote.Array[float64]{terms, result, whole} {
			ok(t, a.Free())
		}
	}
	awaitEmpty(t, c)
}

func TestStepsAndCopiesDoNotPassThroughAClientWithOnlyItsRights(t *testing.T) {
	t.Parallel()
	holders, ctx, c := must(trust.Issue(t.TempDir(), time.Hour)), t.Context(), granarytest.Start(t, 0)
	for range 2 {
		c.Add(granary.Config{Devices: []string{"go"}, Certs: holders[0].Dir})
	}
	client := must(granary.ClientConfig{Certs: holders[1].Dir}.Connect(ctx, c.Nodes[0].Address()))
	t.Cleanup(func() { _ = client.Close() })
	var links []*testenv.Link
	var devices []*remote.Device
	for i, node := range c.Nodes {
		links = append(links, testenv.StartLink(t, node.Address(), 1e11))
		devices = append(devices, open(t, client, links[i].Address, "go"))
	}
	link := must(wire.NewLinksClient(must(must(contract.RouterOf(client)).Channel(ctx, c.Nodes[0].Address()))).Link(ctx))
	if _, err := link.Recv(); err == nil || !strings.Contains(err.Error(), "for nodes only") {
		t.Errorf("a client's own link gave %v", err)
	}
	traffic := func() (bytes int64) {
		for _, l := range links {
			bytes += l.Up.Bytes.Load() + l.Down.Bytes.Load()
		}
		return bytes
	}
	const n = 300_000
	a := must(remote.NewArray[float64](ctx, devices, n, remote.Replicated()))
	ok(t, a.Part(0).Buffer.Fill(ctx, 7))
	counts := must(remote.NewArray[float64](ctx, devices, 1, remote.Replicated()))
	step := must(remote.NewStep(ctx, counts.Launch(func(p remote.Part[float64]) kernels.Message {
		return CountMsg{Over: kernels.Range(1 - p.Index), N: p.Own()}
	}), counts.Broadcast(0)))
	ok(t, step.Run(ctx, 1))

	before := traffic()
	ok(t, memory.Copy[float64](ctx, a.Part(1).Buffer, a.Part(0).Buffer))
	ok(t, step.Run(ctx, 1999))
	if bytes := traffic() - before; bytes > 50_000 {
		t.Errorf("%d bytes passed through the client", bytes)
	}
	holds(t, "the copy", a.Part(1).Buffer, slices.Repeat([]float64{7}, n))
	holds(t, "the count", counts.Part(1).Buffer, []float64{2000})
}

func TestMoreCopiesAtOnceThanThereAreStreams(t *testing.T) {
	t.Parallel()
	_, devices := spread(t, 2)
	const n = 300
	ctx, want := t.Context(), noise(rand.New(rand.NewPCG(1, 1)), n)
	from := must(remote.ArrayFrom(ctx, devices, want, remote.Replicated()))
	to := must(remote.NewArray[float64](ctx, devices, n, remote.Replicated()))
	var all sync.WaitGroup
	for i := range 2 * n {
		all.Go(func() {
			if err := memory.Copy[float64](ctx, must(to.Part(i%2).Buffer.View(i/2, i/2+1)), must(from.Part(1-i%2).Buffer.View(i/2, i/2+1))); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	holds(t, "one way", to.Part(0).Buffer, want)
	holds(t, "the other", to.Part(1).Buffer, want)
}

func TestEachRunHasAllTheLinksBetweenTwoNodes(t *testing.T) {
	t.Parallel()
	c, _ := spread(t, 2)
	ctx, client, want := t.Context(), c.Client(), noise(rand.New(rand.NewPCG(4, 4)), 12)
	borrow := func(node, times int) (devices []*remote.Device) {
		for range times {
			devices = append(devices, open(t, client, c.Nodes[node].Address(), "go"))
		}
		return devices
	}
	from, there := must(remote.ArrayFrom(ctx, borrow(0, 12), want)), borrow(1, 8)
	whole := must(remote.NewArray[float64](ctx, there, len(want), remote.Replicated()))
	for range 10 {
		ok(t, remote.Do(ctx, from.Gather(whole)))
	}
	holds(t, "the gather", whole.Part(7).Buffer, want)
}

func TestOnlyAPlainCopyCrossesClusters(t *testing.T) {
	t.Parallel()
	_, here := spread(t, 1)
	_, there := spread(t, 1)
	a := must(remote.ArrayFrom(t.Context(), append(here, there...), []int32{1, 2}))
	ok(t, memory.Copy[int32](t.Context(), a.Part(1).Buffer, a.Part(0).Buffer))
	holds(t, "the copy", a.Part(1).Buffer, []int32{1})
	is(t, remote.Do(t.Context(), a.Barrier()), memory.ErrWrongDevice)
}

func TestAStepStopsEverywhereAndRunsAgain(t *testing.T) {
	t.Parallel()
	c, devices := spread(t, 3)
	ctx := t.Context()
	counts := must(remote.NewArray[float64](ctx, devices, 3))
	count := func(limit float64) *remote.Step {
		ok(t, counts.Write(ctx, []float64{0, 0, 0}))
		return must(remote.NewStep(ctx, counts.Launch(func(p remote.Part[float64]) kernels.Message {
			return CountMsg{Over: kernels.Range(1), Limit: limit * float64(p.Index%2), N: p.Own()}
		}), counts.Barrier()))
	}
	stands := func(want ...float64) []float64 {
		t.Helper()
		got := make([]float64, 3)
		if ok(t, counts.Read(ctx, got)); want != nil && !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
		return got
	}

	err := count(5).Run(ctx, math.MaxInt)
	if is(t, err, kernels.ErrFault); !strings.Contains(err.Error(), "node-2: step 5: ") {
		t.Errorf("the fault does not name its place: %v", err)
	}
	if got := stands(); slices.Min(got) < 4 || slices.Max(got) != 5 {
		t.Errorf("the barrier let the devices reach %v", got)
	}

	step, local := count(0), c.Nodes[2].Devices()[0]
	brief, cancel := context.WithCancel(ctx)
	stopped, launches := make(chan error), local.Stats().Launches
	go func() { stopped <- step.Run(brief, math.MaxInt) }()
	eventually(t, "it ran", func() bool { return local.Stats().Launches > launches+10 })
	cancel()
	is(t, <-stopped, context.Canceled)
	ok(t, counts.Write(ctx, []float64{0, 10, 20}))
	ok(t, step.Run(ctx, 0))
	ok(t, step.Run(ctx, 3))
	stands(3, 13, 23)

	launches = local.Stats().Launches
	go func() { stopped <- step.Run(ctx, math.MaxInt) }()
	eventually(t, "it ran", func() bool { return local.Stats().Launches > launches })
	ok(t, devices[1].Close(ctx))
	is(t, <-stopped, actors.ErrClosed)
}

func TestAFailureInALargeExchangeIsNotBlamedOnItsPeer(t *testing.T) {
	t.Parallel()
	c, devices := spread(t, 2)
	const n = 300_000 // each sends while it receives
	ctx := t.Context()
	split, whole := must(remote.NewArray[float64](ctx, devices, n)), must(remote.NewArray[float64](ctx, devices, n, remote.Replicated()))
	for _, node := range c.Nodes {
		ok(t, remote.Do(ctx, split.Gather(whole))) // which outlasts what is left of the last
		// After its own part, one way is held up while the other fails.
		node.Devices()[0].Inject(actors.Injection{On: actors.OnTransfer, Skip: 1, Delay: 200 * time.Millisecond})
		node.Devices()[0].Inject(actors.Injection{On: actors.OnTransfer, Skip: 2, Err: os.ErrInvalid})
		err := remote.Do(ctx, split.Gather(whole))
		if err == nil || errors.Is(err, messages.ErrNodeLost) || !strings.Contains(err.Error(), "of node "+node.Name()) {
			t.Errorf("a failure on %s gave %v", node.Name(), err)
		}
	}
}

func TestWhatAStepCannotDoIsRefused(t *testing.T) {
	t.Parallel()
	c, devices := spread(t, 2)
	ctx := t.Context()
	array := func(n int, options ...remote.Option) *remote.Array[float64] {
		return must(remote.NewArray[float64](ctx, devices, n, options...))
	}
	split, whole := array(6), array(2, remote.Replicated())
	for _, op := range []remote.Op{
		split.ExchangeHalos(), split.Gather(whole), split.Broadcast(0), whole.Broadcast(2),
		remote.AllReduce(whole, split, remote.Sum), remote.AllReduce(split, split, remote.Sum), remote.AllReduce(whole, split, 3),
	} {
		is(t, remote.Do(ctx, split.Barrier(), op), memory.ErrRange)
	}
	for _, options := range [][]remote.Option{
		{remote.Blocks(0)}, {remote.Halo(-1)}, {remote.Halo(1), remote.Replicated()}, {remote.Cuts()}, {remote.Cuts(-1)}, {remote.Cuts(7)}, {remote.Cuts(3), remote.Blocks(2)},
	} {
		_, err := remote.NewArray[float64](ctx, devices, 6, options...)
		is(t, err, memory.ErrRange)
	}
	each := func(m kernels.Message) remote.Op {
		return split.Launch(func(remote.Part[float64]) kernels.Message { return m })
	}
	host, first := memory.Host(make([]float64, 1)), split.Part(0).Own()
	for _, op := range []remote.Op{{}, each(CountMsg{Over: kernels.Range(1), N: host}), each(std.Sum(host, first))} {
		is(t, remote.Do(ctx, op), kernels.ErrMessage)
	}
	is(t, remote.Do(ctx, each(CountMsg{Over: kernels.Range(1), N: first})), memory.ErrWrongDevice)
	table := memory.Host(make([]float64, 30_000))
	is(t, remote.Do(ctx, slices.Repeat([]remote.Op{split.Launch(func(p remote.Part[float64]) kernels.Message {
		return LevelMsg{Over: kernels.Range(1), Total: table, U: p.Own()}
	})}, 10)...), messages.ErrTooLarge)

	step := must(remote.NewStep(ctx, split.Launch(func(p remote.Part[float64]) kernels.Message {
		return std.Sum(must(whole.Part(p.Index).Buffer.View(0, 1)), p.Own())
	})))
	is(t, step.Run(ctx, -1), memory.ErrRange)
	ok(t, split.Free())
	is(t, step.Run(ctx, 1), memory.ErrFreed)
	ok(t, step.Free())
	ok(t, whole.Free())
	awaitEmpty(t, c)
}
