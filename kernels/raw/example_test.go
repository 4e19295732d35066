package raw_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/raw"
	"github.com/granary/granary/memory"
)

var scale = raw.OpenCL("scale", `
__kernel void scale(float by, __global const float *x, __global float *y) {
	size_t i = get_global_id(0);
	y[i] = by * x[i] + BIAS;
}`, "BIAS=0.5f")

func Example() {
	ctx := context.Background()
	device, err := actors.Open(ctx, "opencl", actors.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer device.Close(ctx)

	x, y := []float32{1, 2, 3}, make([]float32, 3)
	err = device.Run(ctx, raw.Launch{
		Kernel: scale, Over: kernels.Range(len(x)),
		Args: []raw.Arg{raw.Value[float32](2), raw.In(memory.Host(x)), raw.InOut(memory.Host(y))},
	})
	fmt.Println(y, err)
}

// A raw kernel runs only on a device that takes its dialect.
func ExampleKernel_Compile() {
	ctx := context.Background()
	device, err := actors.Open(ctx, "go", actors.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer device.Close(ctx)

	_, err = scale.Compile(ctx, device)
	fmt.Println(errors.Is(err, errors.ErrUnsupported))
	// Output: true
}
