package client_test

import (
	"context"
	"fmt"
	"log"

	"github.com/granary/granary"
	"github.com/granary/granary/client"
	"github.com/granary/granary/grains"
)

var (
	greeter = grains.NewKind("greeter")
	greet   = grains.NewMethod[string, string](greeter, "Greet")
)

// startNode stands for a cluster that runs elsewhere.
func startNode(ctx context.Context) *granary.Node {
	node, err := granary.Start(ctx, granary.Config{Devices: []string{"go"}}, grains.Implement(greeter,
		func(c grains.Context) (string, error) { return c.Key(), nil },
		grains.Handle(greet, func(key string, _ grains.Context, greeting string) (string, error) { return greeting + ", " + key, nil })))
	if err != nil {
		log.Panic(err)
	}
	return node
}

func Example() {
	ctx := context.Background()
	node := startNode(ctx)
	defer node.Close(ctx)

	c, err := client.Connect(ctx, node.Address())
	if err != nil {
		log.Panic(err)
	}
	defer c.Close()
	fmt.Println(greet.Call(ctx, c, "ada", "Hello"))
	// Output: Hello, ada <nil>
}
