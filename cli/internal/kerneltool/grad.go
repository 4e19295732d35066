package kerneltool

import (
	"context"
	"errors"
	"io"

	"github.com/granary/granary/internal/compiler/derive"
	"github.com/granary/granary/internal/compiler/typedjson"
	"github.com/granary/granary/internal/launch/gradient"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/kernels"
)

// Gradient returns the message that finds the gradient of a launch that has Adjoints, by every float,
// and a function that then writes it as JSON.
func (l *Launch) Gradient() (m kernels.Message, write func(context.Context, io.Writer) error) {
	message, gradients := gradient.Message{Launch: l.Raw, Mode: derive.Reverse}, make([][]byte, len(l.params))
	for i, p := range l.params {
		shadow := func(name string, memory []byte) gradient.Shadow {
			return gradient.Shadow{Param: i, Name: name + p.Name, Region: pool.Region{Host: memory, Bytes: len(memory), Len: p.Elements(memory)}}
		}
		if !p.Type.HasFloats() || len(l.Args[i]) == 0 {
			continue
		}
		gradients[i] = pool.Bytes(make([]uint64, len(l.Args[i])/8+2))[:len(l.Args[i])]
		if message.Results = append(message.Results, shadow("the gradient of ", gradients[i])); l.weights[i] != nil {
			message.Seeds = append(message.Seeds, shadow("the weights of ", l.weights[i]))
		}
	}
	return message, func(ctx context.Context, w io.Writer) error {
		return typedjson.WriteGradients(stoppable{ctx, w}, l.params, l.Args, gradients)
	}
}

var errNoAdjoints = errors.New(`--adjoints is missing; give weights for the results whose sum is to be differentiated, as in --adjoints '{"y": [1, 1, 1]}'`)
