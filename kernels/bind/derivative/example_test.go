package derivative_test

import (
	"context"
	"fmt"

	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kerneltest"
	"github.com/granary/granary/memory"
)

//go:generate go tool kernelgen

//granary:kernel grad
func Square(t kernels.Thread, x []float64) { x[t.X()] *= x[t.X()] }

// kernelgen writes SquareGradMsg, which calls Reverse.
func Example() {
	x, gradient := []float64{3}, []float64{0}
	err := kerneltest.Runner{}.Run(context.Background(), SquareGradMsg{
		Launch:    SquareMsg{Over: kernels.Range(1), X: memory.Host(x)},
		Weights:   SquareFloats{X: memory.Host([]float64{1})},
		Gradients: SquareFloats{X: memory.Host(gradient)},
	})
	fmt.Println(x, gradient, err)
	// Output: [9] [6] <nil>
}
