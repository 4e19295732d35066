package jobs_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/actors"
	"github.com/granary/granary/grains/jobs"
	"github.com/granary/granary/internal/device/vitals"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

const relayedLen = 600_000 // two pieces

// readShared looks up both ends of a shared table until so many devices have done so.
func readShared(t *testing.T, client *granary.Client, devices int) {
	table := make([]float64, relayedLen)
	table[0], table[relayedLen-1] = 3, 4
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var enough sync.Once
	err := jobs.Each(ctx, client, 1<<40, func(ctx context.Context, c jobs.Chunk) error {
		got := make([]float64, 2)
		defer time.Sleep(5 * time.Millisecond) // the job lasts, and need not keep a core busy
		err := c.Run(ctx, LookUpMsg{Over: kernels.Range(2), Table: memory.Host(table), Keys: memory.Host([]int32{0, relayedLen - 1}), Values: memory.Host(got)})
		if err == nil && (got[0] != 3 || got[1] != 4) {
			t.Errorf("got %v", got)
		}
		return err
	}, jobs.Share(table), jobs.OnProgress(func(p jobs.Progress) {
		worked := 0
		for _, d := range p.Devices {
			worked += min(d.Chunks, 1)
		}
		if worked >= devices {
			enough.Do(cancel)
		}
	}))
	enough.Do(func() { t.Errorf("fewer than %d devices got the table: %v", devices, err) })
}

func TestNodesPassSharedDataOn(t *testing.T) {
	c := start(t, 3)
	readShared(t, c.Client(), 3)
	var sent uint64
	for _, node := range c.Nodes {
		sent += vitals.Of(node.Devices()[0]).Traffic[pool.Out].Bytes.Load()
	}
	if copies := sent / (8 * relayedLen); copies != 2 {
		t.Errorf("the nodes sent %d copies", copies)
	}
}

func TestAStalledHolderKeepsSharedDataFromNoOther(t *testing.T) {
	t.Parallel()
	for name, loaded := range map[string]int{"in its upload": 0, "in passing it on": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := start(t, 1)
			client, stuck := c.Client(), c.Nodes[0].Devices()[0]
			stall := actors.Injection{On: actors.OnTransfer, Delay: time.Hour}
			if loaded == 0 {
				stuck.Inject(stall)
			}
			var job sync.WaitGroup
			job.Go(func() { readShared(t, client, 1+loaded) })
			await(t, "the first has begun", func() bool { return stuck.Stats().Memory.Buffers > 0 && stuck.Stats().Launches >= int64(loaded) })
			if loaded == 1 {
				stuck.Inject(stall)
			}
			c.Add(granary.Config{Devices: []string{"go"}})
			job.Wait()
			stuck.Inject(actors.Injection{On: actors.OnAlloc}) // a restart ends the delay
			_, _ = memory.New[byte](t.Context(), stuck, 1<<20)
		})
	}
}
