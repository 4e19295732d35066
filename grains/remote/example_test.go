package remote_test

import (
	"context"
	"fmt"
	"log"

	"github.com/granary/granary"
	"github.com/granary/granary/grains/remote"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

//go:generate go tool kernelgen

//granary:kernel
func Saxpy(t kernels.Thread, a float32, x, y []float32) {
	i := t.X()
	y[i] += a * x[i]
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	node := must(granary.Start(ctx, granary.Config{})) // usually `granary start`, on another host
	defer node.Close(ctx)
	client := must(granary.Connect(ctx, node.Address()))
	defer client.Close()

	device := must(remote.Open(ctx, client, node.Address(), "auto"))
	defer device.Close(ctx)
	y := must(memory.From(ctx, device, []float32{10, 20, 30})) // it stays on the node
	for range 2 {
		check(device.Run(ctx, SaxpyMsg{Over: kernels.Range(3), A: 2, X: memory.Host([]float32{1, 2, 3}), Y: y}))
	}
	result := make([]float32, 3)
	check(y.Read(ctx, result))
	fmt.Println(result)
	// Output: [14 28 42]
}

func ExampleArray() {
	ctx := context.Background()
	node := must(granary.Start(ctx, granary.Config{}))
	defer node.Close(ctx)

	devices := must(remote.OpenAll(ctx, node, 0))
	x := must(remote.ArrayFrom(ctx, devices, []float32{1, 2, 3, 4, 5}))
	y := must(remote.NewArray[float32](ctx, devices, x.Len()))
	check(y.Run(ctx, func(p remote.Part[float32]) kernels.Message {
		return SaxpyMsg{Over: kernels.Range(p.Buffer.Len()), A: 3, X: x.Part(p.Index).Buffer, Y: p.Buffer}
	}))
	result := make([]float32, y.Len())
	check(y.Read(ctx, result))
	fmt.Println(result)
	// Output: [3 6 9 12 15]
}
