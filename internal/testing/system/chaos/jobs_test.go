//go:build chaos && linux

package chaos

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/examples/montecarlo/ep"
	"github.com/granary/granary/grains/jobs"
)

const jobChunks, jobChunkSize = 48, 512

// slowLaunches keeps every node holding chunks when a fault comes, at no cost in processor time.
var slowLaunches = actors.Injection{On: actors.OnLaunch, Delay: 50 * time.Millisecond, Times: -1}

// runJobs runs one job after another until stop. None may fail, and each must
// have the bits that a device in this process gives.
func (g *grid) runJobs() (stop func()) {
	ctx, cancel := context.WithCancel(g.t.Context())
	device, err := actors.Open(ctx, "go", actors.Options{})
	g.check(err)
	parts := make([]ep.Tally, jobChunks)
	for i := range parts {
		parts[i], err = ep.Draw(ctx, device, i*jobChunkSize, (i+1)*jobChunkSize)
		g.check(err)
	}
	g.check(device.Close(ctx))
	for step := 1; step < jobChunks; step *= 2 {
		for i := 0; i+step < jobChunks; i += 2 * step {
			parts[i] = ep.Add(parts[i], parts[i+step])
		}
	}

	var stopping atomic.Bool
	client, ended := g.client, make(chan struct{})
	go func() {
		defer close(ended)
		finished, repeated := 0, 0
		for !stopping.Load() {
			var last jobs.Progress
			start := time.Now()
			bounded, release := context.WithTimeout(ctx, patience)
			got, err := ep.Spread(bounded, client, jobChunks*jobChunkSize, jobs.ChunkSize(jobChunkSize), jobs.OnProgress(func(p jobs.Progress) { last = p }))
			if release(); err == nil && got != parts[0] {
				err = fmt.Errorf("got %v, want %v", got, parts[0])
			}
			if err != nil {
				if !errors.Is(err, context.Canceled) {
					g.t.Errorf("job %d: %v", finished+1, err)
				}
				return
			}
			g.jobTimes.add(time.Since(start))
			finished, repeated = finished+1, repeated+last.Repeated
		}
		g.t.Logf("judged %d jobs, of whose chunks %d were done again", finished, repeated)
		if repeated == 0 && *only == "" {
			g.t.Error("no fault caught a chunk, so the jobs show nothing")
		}
	}()
	g.t.Cleanup(func() {
		cancel()
		<-ended
	})
	return func() {
		stopping.Store(true)
		<-ended
	}
}
