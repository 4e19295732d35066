package ep

import (
	"context"
	"fmt"

	"github.com/granary/granary/grains"
	"github.com/granary/granary/grains/jobs"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

// Classes gives the number of pairs in each of the benchmark's sizes.
var Classes = map[string]int{"S": 1 << 24, "W": 1 << 25, "A": 1 << 28, "B": 1 << 30}

// chunks is enough to balance unequal devices, and few enough that each is worth sending.
const chunks = 128

// Spread tallies a class's pairs on a cluster.
func Spread(ctx context.Context, from grains.Caller, pairs int, options ...jobs.Option) (Tally, error) {
	return jobs.Reduce(ctx, from, pairs, func(ctx context.Context, c jobs.Chunk) (Tally, error) {
		return Draw(ctx, c, c.From, c.To)
	}, Add, append([]jobs.Option{jobs.ChunkSize(pairs / chunks)}, options...)...)
}

// Draw tallies the pairs [from, to) on a device, or on a job's chunk.
func Draw(ctx context.Context, on kernels.Runner, from, to int) (sum Tally, err error) {
	if from < 0 || to < from || (to-from)%pairsPerItem != 0 {
		return sum, fmt.Errorf("cannot draw the pairs from %d to %d: want a multiple of %d", from, to, pairsPerItem)
	}
	items := (to - from) / pairsPerItem
	tallies := make([]Tally, (items+groupLen-1)/groupLen)
	err = on.Run(ctx, GaussiansMsg{Over: kernels.Range(items), First: from, Tallies: memory.Host(tallies)})
	for _, t := range tallies {
		sum = Add(sum, t)
	}
	return sum, err
}

// Pairs returns the number of accepted pairs.
func (t Tally) Pairs() (n int64) {
	for _, count := range t.Counts {
		n += count
	}
	return n
}
