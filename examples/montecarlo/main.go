// Montecarlo runs the kernel EP of the NAS Parallel Benchmarks as a job on a
// cluster: it draws up to a billion pairs of random numbers, makes normal ones of
// them, and tallies those.
//
//	go run ./examples/montecarlo [--class S|W|A|B] [--nodes 3] [--device auto] [--kill-one]
//
// It prints the number of accepted pairs, their sums and their counts by size as
// JSON, and on standard error how many pairs each node and device drew. The result
// has the same bits on any number of nodes, and when one is killed.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/granary/granary/examples/internal/grid"
	"github.com/granary/granary/examples/montecarlo/ep"
	"github.com/granary/granary/grains/jobs"
)

type result struct {
	Pairs  int64     `json:"pairs"`
	SumX   float64   `json:"sum_x"`
	SumY   float64   `json:"sum_y"`
	Counts [10]int64 `json:"counts"`
}

func main() { grid.Main("montecarlo", "", run) }

func run(ctx context.Context, c *grid.Command, args []string) error {
	class := c.String("class", "S", "the size: S, W, A or B, which draw 2^24, 2^25, 2^28 and 2^30 pairs")
	c.OfferKillOne()
	operands, err := c.Parse(args)
	if err != nil {
		return err
	}
	if len(operands) > 0 {
		return fmt.Errorf("%q is not a flag, and there is no input to read: choose the size with --class", operands[0])
	}
	pairs, ok := ep.Classes[strings.ToUpper(*class)]
	if !ok {
		return fmt.Errorf("--class %q is not known: want S, W, A or B", *class)
	}
	return c.Run(ctx, "pairs", func(ctx context.Context, cluster grid.Cluster) error {
		w := watch{cluster: cluster, mustKill: c.KillOne}
		sum, err := ep.Spread(ctx, cluster, pairs, jobs.OnProgress(w.see))
		if err = errors.Join(err, w.err); err != nil {
			return err
		}
		for _, d := range w.last.Devices {
			cluster.Did(grid.Place{Node: d.Node, Device: d.Device}, d.Done)
		}
		if c.KillOne {
			cluster.Sayf("done again: %d of %d chunks (%d pairs)", w.last.Repeated, w.last.Chunks, w.last.Repeated*(pairs/w.last.Chunks))
		}
		line, err := json.Marshal(result{sum.Pairs(), sum.SumX, sum.SumY, sum.Counts})
		if err != nil {
			return err
		}
		return cluster.Print(append(line, '\n'))
	})
}

// A watch shows a job's progress, and kills the busiest node a third of the way through.
type watch struct {
	cluster  grid.Cluster
	mustKill bool
	last     jobs.Progress
	err      error
}

func (w *watch) see(p jobs.Progress) {
	w.last = p
	w.cluster.Progress(p.Done, p.Total)
	if !w.mustKill || p.Done < p.Total/3 {
		return
	}
	if busiest := slices.MaxFunc(p.Devices, func(a, b jobs.Work) int { return a.Running - b.Running }); busiest.Running > 0 {
		w.mustKill, w.err = false, w.cluster.Kill(busiest.Node)
	}
}
