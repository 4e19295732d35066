package jobs_test

import (
	"context"
	"fmt"
	"log"

	"github.com/granary/granary"
	"github.com/granary/granary/grains/jobs"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
	"github.com/granary/granary/memory"
)

//go:generate go tool kernelgen

// Darts counts the random points of the unit square that lie in the unit circle.
//
//granary:kernel
func Darts(t kernels.Thread, first int, hits []int64) {
	i := uint64(first + t.X())
	x, y := kmath.Uniform[float64](1, i), kmath.Uniform[float64](2, i)
	if x*x+y*y < 1 {
		kernels.AtomicAdd(&hits[0], 1)
	}
}

func ExampleReduce() {
	ctx := context.Background()
	node, err := granary.Start(ctx, granary.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close(ctx)

	const n = 100_000
	hits, err := jobs.Reduce(ctx, node, n, func(ctx context.Context, c jobs.Chunk) (int64, error) {
		hits := make([]int64, 1)
		err := c.Run(ctx, DartsMsg{Over: kernels.Range(c.Len()), First: c.From, Hits: memory.Host(hits)})
		return hits[0], err
	}, func(a, b int64) int64 { return a + b })
	fmt.Printf("%.1f %v\n", 4*float64(hits)/n, err)
	// Output: 3.1 <nil>
}

//granary:kernel
func LookUp(t kernels.Thread, table []float64, keys []int32, values []float64) {
	values[t.X()] = table[keys[t.X()]]
}

func ExampleMap() {
	ctx := context.Background()
	node, err := granary.Start(ctx, granary.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close(ctx)

	table := []float64{0.5, 1.5, 2.5}
	values, err := jobs.Map(ctx, node, []int32{2, 0, 2, 1},
		func(c jobs.Chunk, keys memory.Slice[int32], values memory.Slice[float64]) kernels.Message {
			return LookUpMsg{Over: kernels.Range(c.Len()), Table: memory.Host(table), Keys: keys, Values: values}
		}, jobs.Share(table))
	fmt.Println(values, err)
	// Output: [2.5 0.5 2.5 1.5] <nil>
}
