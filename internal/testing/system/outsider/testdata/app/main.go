// App uses the cluster at the address that it is given.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/granary/granary"
	"github.com/granary/granary/grains/jobs"
	"github.com/granary/granary/grains/remote"
	"github.com/granary/granary/grains/rings"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/messages"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	ctx := context.Background()
	client, err := granary.Connect(ctx, os.Args[1])
	check(err)
	defer client.Close()
	check(client.WaitForMembers(ctx, 3))
	job(ctx, client)
	buffer(ctx, client)
	ring(ctx, client)
}

type record struct{ start, steps int }

func longest(ctx context.Context, c jobs.Chunk) (record, error) {
	steps := make([]int32, c.Len())
	err := c.Run(ctx, StepsMsg{Over: kernels.Range(c.Len()), First: c.From, Steps: memory.Host(steps)})
	most := slices.Max(steps)
	return record{c.From + slices.Index(steps, most), int(most)}, err
}

func longer(a, b record) record {
	if b.steps > a.steps {
		return b
	}
	return a
}

func job(ctx context.Context, client *granary.Client) {
	var last jobs.Progress
	best, err := jobs.Reduce(ctx, client, 1_000_000, longest, longer, jobs.OnProgress(func(p jobs.Progress) { last = p }))
	check(err)
	fmt.Printf("job: %d takes %d steps\n", best.start, best.steps)
	bare := last.Devices[2]
	fmt.Printf("node %s did %d\n", bare.Node, bare.Done)

	_, err = jobs.Reduce(ctx, client, 100, longest, longer, jobs.NeedsLabel("compiler", "none"))
	fmt.Println("on node bare alone: unmet need", errors.Is(err, messages.ErrUnmetNeed) && strings.Contains(err.Error(), "cannot compile Steps"))
}

func buffer(ctx context.Context, client *granary.Client) {
	device, err := remote.Open(ctx, client, os.Args[1], "cpu")
	check(err)
	defer device.Close(ctx)
	steps, err := memory.New[int32](ctx, device, 100)
	check(err)
	check(device.Run(ctx, StepsMsg{Over: kernels.Range(steps.Len()), Steps: steps}))
	host := make([]int32, steps.Len())
	check(steps.Read(ctx, host))
	fmt.Printf("remote: 27 takes %d steps\n", host[27])
}

func ring(ctx context.Context, client *granary.Client) {
	walks, err := rings.Open[uint64](ctx, client, "walks", WalkedRing, rings.Options{Shards: 8})
	check(err)
	const keys = 100
	for key := range uint64(keys) {
		check(walks.Tell(ctx, key, 27))
	}
	var sum int64
	for key := range uint64(keys) {
		total, err := walks.Ask(ctx, key, 837_799)
		check(err)
		sum += total
	}
	check(walks.Close(ctx))
	fmt.Printf("ring: %d keys walked %d steps\n", keys, sum)
}
