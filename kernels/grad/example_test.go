package grad_test

import (
	"context"
	"fmt"
	"log"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/kernels/grad"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
)

// The gradient of the squared distance between x and a target.
func ExampleTape() {
	ctx := context.Background()
	device, err := actors.Open(ctx, "go", actors.Options{})
	if err != nil {
		log.Fatal(err)
	}
	x, target, miss := memory.Host([]float64{1, 5}), memory.Host([]float64{2, 2}), memory.Host(make([]float64, 2))
	loss, gradient := make([]float64, 1), make([]float64, 2)

	tape := grad.Tape{std.Sub(miss, x, target), std.Dot(memory.Host(loss), miss, miss)}
	err = device.Run(ctx, tape.Reverse(grad.Of(memory.Host(loss), memory.Host([]float64{1})), grad.By(x, memory.Host(gradient))))
	fmt.Println(loss, gradient, err, device.Close(ctx))
	// Output: [10] [-2 6] <nil> <nil>
}
