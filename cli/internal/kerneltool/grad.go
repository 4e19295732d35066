package kerneltool

import (
	"context"
	"errors"
	"io"

	"github.com/granary/granary/internal/compiler/typedjson"
	"github.com/granary/granary/internal/launch/gradient"
	"github.com/granary/granary/kernels"
)

// Gradient returns the message that finds the gradient of a launch that has Adjoints, by every float,
// and a function that then writes it as JSON.
func (l *Launch) Gradient() (m kernels.Message, write func(context.Context, io.Writer) error) {
	message, gradients := gradient.ByEveryFloat(l.Raw, l.Kernel.Params, l.Args, l.weights)
	return message, func(ctx context.Context, w io.Writer) error {
		return typedjson.WriteGradients(stoppable{ctx, w}, l.params, l.Args, gradients)
	}
}

var errNoAdjoints = errors.New(`--adjoints is missing; give weights for the results whose sum is to be differentiated, as in --adjoints '{"y": [1, 1, 1]}'`)
