// Command teller is a client of the first release, and is built in that release's tree.
//
// It leaves ring "dormant" with a named producer that is past its position. Then it sends
// orders to ring "busy", and prints a line for each step, until its input ends.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/granary/granary"
	"github.com/granary/granary/grains/rings"
	"github.com/granary/granary/internal/chaos/bank"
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
	dormant, err := rings.Open[uint64](ctx, client, "dormant", bank.PayRing, rings.Options{Producer: "teller", Shards: 8})
	check(err)
	keys, orders, _ := new(bank.Books).Orders(rand.New(rand.NewPCG(1, 1)), 3000, 3)
	check(dormant.TellBatch(ctx, keys[:1000], orders[:1000]))
	check(dormant.Advance(1000))
	check(dormant.TellBatch(ctx, keys[1000:2000], orders[1000:2000]))
	check(dormant.Close(ctx))

	busy, err := rings.Open[uint64](ctx, client, "busy", bank.PayRing, rings.Options{Producer: "teller", Shards: 8})
	check(err)
	ended := make(chan error, 1)
	go func() {
		_, err := io.Copy(io.Discard, os.Stdin)
		ended <- err
	}()
	var books bank.Books
	random, got, step := rand.New(rand.NewPCG(2, 2)), make([]int64, 50), int64(0)
	for len(ended) == 0 {
		keys, orders, want := books.Orders(random, len(got), 3)
		if check(busy.AskBatch(ctx, keys, orders, got)); !slices.Equal(got, want) {
			log.Fatalf("in step %d the replies are %v, want %v", step, got, want)
		}
		step++
		check(busy.Advance(step))
		if step%10 == 0 {
			check(busy.Checkpoint(ctx))
		}
		fmt.Println(step)
	}
	check(busy.Drain(ctx))
	check(books.Audit(ctx, busy.Read))
	check(busy.Close(ctx))
}
