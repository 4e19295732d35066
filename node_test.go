package granary_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/granary/granary"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/grains"
	"github.com/granary/granary/granarytest"
	"github.com/granary/granary/messages"
)

// A job is a kind with one method, which runs work and answers "NODE/DEVICE".
type job struct {
	*grains.Method[int, string]
	code grains.Implementation
}

func newJob(name string, work func(grains.Context, int) error, options ...grains.Option) job {
	kind := grains.NewKind(name, options...)
	method := grains.NewMethod[int, string](kind, "Run")
	return job{method, grains.Implement(kind,
		func(c grains.Context) (string, error) { return c.Node() + "/" + c.Device().Info().ID, nil },
		grains.Handle(method, func(place string, c grains.Context, n int) (string, error) { return place, work(c, n) }))}
}

func idle(grains.Context, int) error { return nil }

// places calls n keys at once, each through every caller, and counts where they are.
func (j job) places(t *testing.T, n int, callers ...grains.Caller) string {
	var mu sync.Mutex
	var all sync.WaitGroup
	places, counts := map[int]string{}, map[string]int{}
	for i := range n * len(callers) {
		all.Go(func() {
			place, err := j.Call(t.Context(), callers[i/n], strconv.Itoa(i%n), 0)
			mu.Lock()
			defer mu.Unlock()
			if other, seen := places[i%n]; err != nil || seen && other != place {
				t.Errorf("key %d is on %q and on %q: %v", i%n, other, place, err)
			} else if !seen {
				places[i%n] = place
				counts[place]++
			}
		})
	}
	all.Wait()
	return fmt.Sprint(counts)
}

var onGo = granary.Config{Devices: []string{"go"}}

func TestShardsSpreadEvenlyWhenAllAreUsedAtOnce(t *testing.T) {
	const even = "map[node-1/go:20 node-2/go:20 node-3/go:20]"
	j := newJob("job", idle, grains.ShardPerKey())
	var c *granarytest.Cluster
	var got string
	// On a starved machine a node may miss a ping, and is then rightly passed over.
	for tries := 0; got != even; tries++ {
		if tries == 3 {
			t.Fatal(got)
		}
		c = granarytest.Start(t, 0)
		for range 3 {
			c.Add(onGo, j.code)
		}
		got = j.places(t, 60, c.Nodes[0], c.Nodes[1], c.Nodes[2], c.Client())
	}
	members, err := c.Client().Members(t.Context())
	if len(members) != 3 || members[1].Address != c.Nodes[1].Address() || members[1].Shards != 20 || members[1].Kinds[0] != "job" {
		t.Errorf("members %+v, %v", members, err)
	}
	if got := c.Nodes[0].Stats(); got.Shards != 20 || got.Activations != 20 || got.Messages != 80 {
		t.Errorf("stats %+v", got)
	}
}

func TestPlacementFollowsNeedsAndLinkedKinds(t *testing.T) {
	plain := newJob("plain", idle, grains.Needs(gpu.Float64))
	exact := newJob("exact", idle, grains.Needs(gpu.Float64|gpu.Exact))
	c := granarytest.Start(t, 0)
	first := c.Add(onGo, exact.code)
	c.Add(onGo, plain.code)
	if got := plain.places(t, 10, first); got != "map[node-2/go:10]" {
		t.Error(got)
	}
	_, err := exact.Call(t.Context(), first, "k", 0)
	if !errors.Is(err, messages.ErrUnmetNeed) || !strings.Contains(err.Error(), "device go of node node-1 lacks exact") {
		t.Error(err)
	}
}

// The lease is an hour long, so only a release can free the shards.
func TestCallersSeeNoErrorWhileNodesLeave(t *testing.T) {
	var ran, sent atomic.Int64
	count := newJob("count", func(grains.Context, int) error { ran.Add(1); return nil }, grains.Shards(6))
	front := newJob("front", func(c grains.Context, n int) error {
		_, err := count.Call(c, c, strconv.Itoa(n%20), 0)
		return err
	}, grains.Shards(6))
	c := granarytest.Start(t, 0)
	for range 3 {
		c.Add(granary.Config{Lease: time.Hour}, count.code, front.code)
	}
	client, err := granary.Connect(t.Context(), c.Nodes[0].Address())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	var done atomic.Bool
	var all sync.WaitGroup
	for i := range 12 {
		from, send := []grains.Caller{client, c.Nodes[2]}[i%2], front.Tell
		if i%3 > 0 {
			send = func(ctx context.Context, from grains.Caller, key string, n int) error {
				_, err := front.Call(ctx, from, key, n)
				return err
			}
		}
		all.Go(func() {
			for n := 0; !done.Load(); n++ {
				if err := send(t.Context(), from, strconv.Itoa(i), n); err != nil {
					t.Error(err)
				}
				sent.Add(1)
			}
		})
	}
	for len(c.Nodes) > 0 {
		for from := ran.Load(); ran.Load() < from+500 && !t.Failed(); {
			time.Sleep(time.Millisecond)
		}
		if len(c.Nodes) == 1 {
			done.Store(true)
			all.Wait()
		}
		c.Stop(c.Nodes[0])
	}
	if ran.Load() != sent.Load() {
		t.Errorf("%d messages were sent and %d ran", sent.Load(), ran.Load())
	}
}

func TestNodesThatCallEachOtherCanCloseTogether(t *testing.T) {
	c := granarytest.Start(t, 0)
	var jobs [2]job
	results := make(chan error, 2)
	for i := range jobs {
		jobs[i] = newJob(fmt.Sprint("job", i), func(g grains.Context, n int) error {
			if n == 0 {
				return nil
			}
			for c.Nodes[0].Ready() == nil || c.Nodes[1].Ready() == nil {
				time.Sleep(time.Millisecond)
			}
			_, err := jobs[1-i].Call(g, g, "inner", 0)
			results <- err
			return nil
		})
		c.Add(onGo, jobs[i].code)
	}
	for _, j := range jobs {
		if err := errors.Join(j.Tell(t.Context(), c.Nodes[0], "inner", 0), j.Tell(t.Context(), c.Nodes[0], "outer", 1)); err != nil {
			t.Fatal(err)
		}
	}
	var all sync.WaitGroup
	for _, node := range c.Nodes {
		all.Go(func() { _ = node.Close(t.Context()) }) // the cluster's cleanup reports the result
	}
	all.Wait()
	// The later call may find that the other node, with nothing left to do, has gone.
	if a, b := <-results, <-results; a != nil && b != nil {
		t.Errorf("%v; %v", a, b)
	}
}

func TestCloseCancelsHandlersWhenItsContextEnds(t *testing.T) {
	entered := make(chan struct{})
	j := newJob("job", func(c grains.Context, _ int) error {
		close(entered)
		<-c.Done()
		return nil
	})
	node, err := granary.Start(t.Context(), onGo, j.code)
	if err != nil {
		t.Fatal(err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	go func() {
		<-entered
		_ = node.Close(ended) // checked below
	}()
	if _, err := j.Call(t.Context(), node, "k", 0); !errors.Is(err, messages.ErrOutcomeUnknown) {
		t.Errorf("the call in flight: %v", err)
	}
	if err := node.Close(t.Context()); !errors.Is(err, context.Canceled) {
		t.Errorf("Close: %v", err)
	}
	if err := j.Tell(t.Context(), node, "k", 0); !errors.Is(err, messages.ErrClosed) || node.Ready() == nil {
		t.Errorf("after Close: %v", err)
	}
}

func TestAGrainThatTellsItselfDoesNotHoldUpClose(t *testing.T) {
	var j job
	var last atomic.Pointer[error]
	j = newJob("job", func(c grains.Context, _ int) error {
		err := j.Tell(c, c, c.Key(), 0)
		last.Store(&err)
		return nil
	})
	c := granarytest.Start(t, 1, j.code)
	if err := j.Tell(t.Context(), c.Nodes[0], "k", 0); err != nil {
		t.Fatal(err)
	}
	c.Stop(c.Nodes[0])
	if err := *last.Load(); !errors.Is(err, messages.ErrClosed) {
		t.Errorf("the last tell: %v", err)
	}
}

// leavesNothing fails the test if it leaves a goroutine or a temporary file.
func leavesNothing(t *testing.T) {
	temporary, before := t.TempDir(), goleak.IgnoreCurrent()
	t.Setenv("TMPDIR", temporary)
	t.Cleanup(func() {
		// A gossip probe that is in flight runs out its own short timer.
		err := goleak.Find(before)
		for tries := 0; err != nil && tries < 10; tries++ {
			err = goleak.Find(before)
		}
		if files, _ := os.ReadDir(temporary); err != nil || len(files) > 0 {
			t.Errorf("left files %v and goroutines: %v", files, err)
		}
	})
}

func TestCloseLeavesNothing(t *testing.T) {
	leavesNothing(t)
	j := newJob("job", func(c grains.Context, _ int) error { return c.Err() })
	c := granarytest.Start(t, 3, j.code)
	j.places(t, 30, c.Nodes[0], c.Client())
	alone, err := granary.Start(t.Context(), granary.Config{}, j.code)
	if err != nil {
		t.Fatal(err)
	}
	j.places(t, 3, alone)
	if err := errors.Join(alone.Close(t.Context()), alone.Close(t.Context())); err != nil {
		t.Error(err)
	}
}

func TestStartExplainsWhatIsWrong(t *testing.T) {
	dir := t.TempDir()
	leavesNothing(t)
	j := newJob("job", idle)
	running := granarytest.Start(t, 0).Add(granary.Config{DataDir: dir}, j.code)
	for words, config := range map[string]granary.Config{
		"listen address " + running.Address() + ": address already in use": {Listen: running.Address()},
		"gossip address " + running.GossipAddress():                        {Gossip: running.GossipAddress()},

		"not a usable host:port": {Listen: "7410"},
		"Config.Insecure":        {Gossip: "0.0.0.0:0"},
		"uses another store":     {Join: []string{running.GossipAddress()}},
		"as host:port":           {Join: []string{"127.0.0.1"}},
		"want sqlite:PATH":       {Store: "state.db"},
		"abacus":                 {Devices: []string{"abacus"}},
		"device go twice":        {Devices: []string{"go", "go"}},
		"printable":              {Name: "two\nlines"},
		"too short":              {Lease: time.Millisecond},
		"3 shards here but 64":   {DataDir: dir},
	} {
		_, err := granary.Start(t.Context(), config, newJob("job", idle, grains.Shards(3)).code)
		if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(words, " address ") && !errors.Is(err, syscall.EADDRINUSE) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
	if members, err := running.Members(t.Context()); len(members) != 1 {
		t.Errorf("members %+v, %v", members, err)
	}
	j.places(t, 1, running)
}

func TestAServerThatIsNotANode(t *testing.T) {
	leavesNothing(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	address := listener.Addr().String()
	if _, err := granary.Connect(t.Context(), address); err == nil || !strings.Contains(err.Error(), address) {
		t.Errorf("Connect: %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := granary.Start(ctx, granary.Config{Devices: onGo.Devices, Join: []string{address}}); err == nil || !strings.Contains(err.Error(), "no node answered") {
		t.Errorf("Start: %v", err)
	}
}
