package jobs_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/actors"
	"github.com/granary/granary/grains/jobs"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/messages"
)

func TestAChunkThatRunsAgainCountsOnce(t *testing.T) {
	for name, trouble := range map[string]actors.Injection{
		"a device that fails after it has written": {On: actors.OnLaunch},
		"a device that stalls":                     {On: actors.OnLaunch, Delay: time.Hour, Times: -1},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t, 2)
			c.Nodes[0].Devices()[0].Inject(trouble)
			data := make([]float64, 1000)
			var last jobs.Progress
			err := jobs.Each(t.Context(), c.Client(), len(data), func(ctx context.Context, c jobs.Chunk) error {
				m := HarmonicMsg{Over: kernels.Range(c.Len()), First: c.From, Terms: memory.Host(data[c.From:c.To])}
				return errors.Join(c.Run(ctx, m), c.Run(ctx, m))
			}, jobs.ChunkSize(10), jobs.OnProgress(func(p jobs.Progress) { last = p }))
			if err != nil || last.Repeated == 0 {
				t.Fatalf("got %v, with %+v", err, last)
			}
			for i, got := range data {
				if want := 2 / float64(i+1); got != want {
					t.Fatalf("element %d is %v, want %v", i, got, want)
				}
			}
		})
	}
}

func TestNodesJoinDrainAndCloseInMidJob(t *testing.T) {
	c := start(t, 2)
	first, second := c.Nodes[0], c.Nodes[1]
	var mu sync.Mutex
	done := map[string]int{}
	grown := func(node string) func() bool {
		mu.Lock()
		defer mu.Unlock()
		before := done[node]
		return func() bool {
			mu.Lock()
			defer mu.Unlock()
			return done[node] > before+50
		}
	}
	// The job has no end of its own, so it is running at each step.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	client, ended := c.Client(), make(chan error, 1)
	go func() {
		_, err := jobs.Reduce(ctx, client, 1<<50, harmonicPart, add, jobs.ChunkSize(10), jobs.OnProgress(func(p jobs.Progress) {
			mu.Lock()
			defer mu.Unlock()
			for _, d := range p.Devices {
				done[d.Node] = d.Chunks
			}
		}))
		ended <- err
	}()
	await(t, "the first node works", grown("node-1"))
	c.Add(granary.Config{Devices: []string{"go"}})
	await(t, "the new node works", grown("node-3"))
	if err := first.Drain(t.Context()); err != nil {
		t.Fatal(err)
	}
	await(t, "the drained node is passed by", func() bool {
		before, others := first.Devices()[0].Stats().Launches, grown("node-3")
		await(t, "the others work", others)
		return first.Devices()[0].Stats().Launches == before
	})
	c.Stop(second)
	await(t, "the last node works", grown("node-3"))
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAChunkIsNotBlamedForARollingRestart(t *testing.T) {
	c := start(t, 0)
	stalled := func() *granary.Node {
		node := c.Add(granary.Config{Devices: []string{"go"}})
		node.Devices()[0].Inject(actors.Injection{On: actors.OnLaunch, Delay: time.Hour, Times: -1})
		return node
	}
	old := stalled()
	client, ended := c.Client(), make(chan error, 1)
	go func() {
		_, err := jobs.Reduce(t.Context(), client, 1, harmonicPart, add)
		ended <- err
	}()
	for range 2 {
		await(t, "the chunk runs", func() bool { return old.Devices()[0].Stats().Running > 0 })
		next := stalled()
		if err := client.WaitForMembers(t.Context(), 2); err != nil {
			t.Fatal(err)
		}
		c.Stop(old)
		old = next
	}
	c.Add(granary.Config{Devices: []string{"go"}})
	if err := <-ended; err != nil {
		t.Error(err)
	}
}

func TestANodeThatCannotCompileIsPassedBy(t *testing.T) {
	broken := actors.Injection{On: actors.OnLoad, Times: -1, Err: errors.New("cc: no space left on device")}
	c := start(t, 1)
	c.Nodes[0].Devices()[0].Inject(broken)
	_, err := harmonic(t.Context(), c.Client())
	if !errors.Is(err, messages.ErrUnmetNeed) || !strings.Contains(err.Error(), "node-1, device go: ") || !strings.Contains(err.Error(), "no space left") {
		t.Errorf("got %v", err)
	}
	c.Add(granary.Config{Devices: []string{"go"}})
	if p, err := harmonic(t.Context(), c.Client()); err != nil || p.Devices[1].Done != terms {
		t.Errorf("got %v, with %+v", err, p)
	}
}

func TestAChunkThatKeepsBreakingDevicesIsGivenUp(t *testing.T) {
	c := start(t, 2)
	for _, node := range c.Nodes {
		node.Devices()[0].Inject(actors.Injection{On: actors.OnLaunch, Times: -1})
	}
	_, err := jobs.Reduce(t.Context(), c.Client(), 1, harmonicPart, add)
	if !errors.Is(err, messages.ErrNodeLost) || !strings.Contains(err.Error(), "not tried again") {
		t.Errorf("got %v", err)
	}
}

func TestAStoppedLaunchLeavesTheSharedDataOnItsDevice(t *testing.T) {
	c := start(t, 1)
	device, table, value := c.Nodes[0].Devices()[0], []float64{7}, []float64{0}
	m := LookUpMsg{Over: kernels.Range(1), Table: memory.Host(table), Keys: memory.Host([]int32{0}), Values: memory.Host(value)}
	device.Inject(actors.Injection{On: actors.OnLaunch, Delay: time.Hour})
	err := jobs.Each(t.Context(), c.Client(), 1, func(ctx context.Context, c jobs.Chunk) error {
		brief, cancel := context.WithCancel(ctx)
		stopped := make(chan error)
		go func() { stopped <- c.Run(brief, m) }()
		await(t, "the launch runs", func() bool { return device.Stats().Running > 0 })
		cancel()
		if err := <-stopped; !errors.Is(err, context.Canceled) {
			t.Errorf("the stopped launch gave %v", err)
		}
		clear(table) // which only a second upload would show
		return c.Run(ctx, m)
	}, jobs.Share(table))
	if err != nil || value[0] != 7 {
		t.Errorf("got %v and %v", value[0], err)
	}
}

func TestAPanicAfterTheJobsEndIsNotLost(t *testing.T) {
	node := start(t, 1).Nodes[0]
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	defer func() {
		if err, _ := recover().(error); err == nil || !strings.Contains(err.Error(), "too late") {
			t.Errorf("recovered %v", err)
		}
	}()
	t.Log(jobs.Each(ctx, node, 1, func(context.Context, jobs.Chunk) error {
		cancel()
		panic("too late")
	}))
}
