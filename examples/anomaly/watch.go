package main

import (
	"context"
	"slices"

	"github.com/granary/granary/examples/internal/grid"
	"github.com/granary/granary/grains/rings"
)

// A watch shows a run's progress, and counts each device's rows. With killOne it kills the
// busiest node half way.
type watch struct {
	cluster grid.Cluster
	ring    *detectors
	total   int
	killOne bool

	counted map[grid.Place]int64
	killed  bool
	// scored is how many rows that node had scored.
	scored int64
}

func (w *watch) see(ctx context.Context, done int) error {
	stats, err := w.count(ctx)
	if err != nil {
		return err
	}
	w.cluster.Progress(done, w.total)
	if !w.killOne || w.killed || done < w.total/2 {
		return nil
	}
	busiest := slices.MaxFunc(stats.Devices, func(a, b rings.DeviceStats) int { return int(a.Messages - b.Messages) })
	w.killed, w.scored = true, busiest.Messages
	return w.cluster.Kill(busiest.Node)
}

// count adds what each device has done since the last look. A device's counters go with its last shard.
func (w *watch) count(ctx context.Context) (rings.Stats, error) {
	stats, err := w.ring.Stats(ctx)
	now := map[grid.Place]int64{}
	for _, d := range stats.Devices {
		place := grid.Place{Node: d.Node, Device: d.Device}
		if now[place] = d.Messages; d.Messages >= w.counted[place] {
			d.Messages -= w.counted[place]
		}
		w.cluster.Did(place, int(d.Messages))
	}
	w.counted = now
	return stats, err
}

func (w *watch) finish(ctx context.Context) error {
	if !w.killOne {
		return nil
	}
	stats, err := w.count(ctx)
	switch {
	case err != nil:
	case w.killed:
		w.cluster.Sayf("done again: %d of %d rows, from the log of the killed node, which had scored %d", stats.Replayed, w.total, w.scored)
	default:
		w.cluster.Sayf("killed no node: %d rows are too few to have a middle", w.total)
	}
	return err
}
