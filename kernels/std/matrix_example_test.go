package std_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
)

func ExampleMatMul() {
	ctx := context.Background()
	device, err := actors.Open(ctx, "go", actors.Options{})
	if err != nil {
		fmt.Println(err)
		return
	}
	a := std.Matrix[float32]{Rows: 2, Columns: 3, Values: memory.Host([]float32{1, 2, 3, 4, 5, 6})}
	b := std.Matrix[float32]{Rows: 3, Columns: 2, Values: memory.Host([]float32{1, 0, 0, 1, 1, 1})}
	product := make([]float32, 4)
	c := std.Matrix[float32]{Rows: 2, Columns: 2, Values: memory.Host(product)}

	err = device.Run(ctx, std.MatMul(c, a, b))
	fmt.Println(product, errors.Join(err, device.Close(ctx)))
	// Output: [4 5 10 11] <nil>
}
