package granary_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/granary/granary"
	"github.com/granary/granary/grains"
)

// Nodes that share a store are one cluster.
func Example() {
	greeter := grains.NewKind("greeter")
	greet := grains.NewMethod[string, string](greeter, "Greet")
	implementation := grains.Implement(greeter,
		func(c grains.Context) (string, error) { return c.Key(), nil },
		grains.Handle(greet, func(name string, _ grains.Context, greeting string) (string, error) {
			return greeting + ", " + name, nil
		}))

	ctx := context.Background()
	dir, err := os.MkdirTemp("", "cluster")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	var node *granary.Node
	for range 3 {
		if node, err = granary.Start(ctx, granary.Config{DataDir: dir}, implementation); err != nil {
			log.Panic(err)
		}
		defer node.Close(ctx)
	}

	client, err := granary.Connect(ctx, node.Address())
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()
	if err := client.WaitForMembers(ctx, 3); err != nil {
		log.Panic(err)
	}
	fmt.Println(greet.Call(ctx, client, "Ada", "Hello"))
	// Output: Hello, Ada <nil>
}

func ExampleNode_Handler() {
	ctx := context.Background()
	node, err := granary.Start(ctx, granary.Config{})
	if err != nil {
		log.Panic(err)
	}
	defer node.Close(ctx)

	// The status page is then at /granary/, and the metrics at /granary/metrics.
	mux := http.NewServeMux()
	mux.Handle("/granary/", http.StripPrefix("/granary", node.Handler()))

	probe := httptest.NewRecorder()
	mux.ServeHTTP(probe, httptest.NewRequest(http.MethodGet, "/granary/readyz", nil))
	fmt.Print(probe.Code, " ", probe.Body)
	// Output: 200 ok
}
