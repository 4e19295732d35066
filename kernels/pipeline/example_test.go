package pipeline_test

import (
	"context"
	"fmt"
	"log"
	"slices"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/kernels/pipeline"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
)

//go:generate go tool kernelgen

//granary:func
func Square(x float32) float32 { return x * x }

//granary:func
func Divide(x, by float32) float32 { return x / by }

func Example() {
	b := pipeline.New("shares")
	x, y := pipeline.NewParam[float32](b, "x", 4), pipeline.NewParam[float32](b, "y", 4)
	halves := pipeline.NewArray[float32](b, "halves", 4)
	squares := pipeline.NewArray[float32](b, "squares", 4)
	total := pipeline.NewArray[float32](b, "total", 1)
	b.Stage("halve", pipeline.Map2(halves, DivideFunc, x, pipeline.Const[float32](2)))
	b.Stage("square", pipeline.Map(squares, SquareFunc, halves))
	b.Stage("sum", std.Sum(total, squares))
	b.Stage("share", pipeline.Map2(y, DivideFunc, squares, pipeline.Broadcast(total)))
	shares, err := b.Build()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(shares.Explain())

	ctx := context.Background()
	device, err := actors.Open(ctx, "auto", actors.Options{})
	if err != nil {
		log.Fatal(err)
	}
	out := make([]float32, 4)
	err = device.Run(ctx, shares.With(x.Is(memory.Host([]float32{2, 4, 4, 8})), y.Is(memory.Host(out))))
	fmt.Println(out, err, device.Close(ctx))
	// Output:
	// pipeline shares: arrays take at most 20 bytes
	//    new squares: 16 bytes
	// 1. halve+square: fused Divide+Square; reads x; writes squares
	//    new total: 4 bytes
	// 2. sum: std.Sum; reads squares; writes total
	// 3. share: Divide; reads squares, total; writes y
	//    free squares
	//    free total
	// [0.04 0.16 0.16 0.64] <nil> <nil>
}

func ExampleStream() {
	ctx := context.Background()
	device, err := actors.Open(ctx, "auto", actors.Options{})
	if err != nil {
		log.Fatal(err)
	}
	squares := pipeline.Stream[float32, float32]{
		Stages: func(b *pipeline.Builder, in pipeline.Array[float32]) (pipeline.Array[float32], memory.Slice[int]) {
			b.Stage("square", pipeline.Map(in, SquareFunc, in))
			return in, nil
		},
	}
	for chunk, err := range squares.Run(ctx, device, slices.Chunk([]float32{1, 2, 3, 4, 5}, 2)) {
		fmt.Println(chunk, err)
	}
	fmt.Println(device.Close(ctx))
	// Output:
	// [1 4] <nil>
	// [9 16] <nil>
	// [25] <nil>
	// <nil>
}

func ExampleBatcher() {
	ctx := context.Background()
	device, err := actors.Open(ctx, "auto", actors.Options{})
	if err != nil {
		log.Fatal(err)
	}
	squares, err := pipeline.NewBatcher(pipeline.BatchOptions{}, func(ctx context.Context, requests, replies []float32) error {
		return device.Run(ctx, pipeline.Map(memory.Host(replies), SquareFunc, memory.Host(requests)))
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(squares.Do(ctx, 12)) // from any number of goroutines
	fmt.Println(squares.Close(ctx), device.Close(ctx))
	// Output:
	// 144 <nil>
	// <nil> <nil>
}
