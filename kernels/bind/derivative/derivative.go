// Package derivative is what the messages of derivatives that kernelgen writes call. Programs
// do not use it themselves. It is apart from package bind since it links the compiler.
package derivative

import (
	"github.com/granary/granary/internal/compiler/derive"
	"github.com/granary/granary/internal/launch/gradient"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

// A Field is one of a struct that has a slice for each parameter with floats.
type Field struct {
	shadow gradient.Shadow
	set    bool
}

// Of returns the field of that name, which is for an argument of the launch. s may be nil.
func Of[T any](argument int, name string, s memory.Slice[T]) Field {
	if script.Unset(s) {
		return Field{}
	}
	return Field{gradient.Shadow{Param: argument, Name: name, Region: pool.RegionOf[T](s)}, true}
}

// Reverse describes the launch of m with its gradient.
func Reverse(l *kernels.Launch, m kernels.Message, weights, gradients []Field) {
	gradient.Message{Launch: m, Mode: derive.Reverse, Seeds: shadows("Weights.", weights), Results: shadows("Gradients.", gradients)}.BindLaunch(l)
}

// Forward describes the launch of m with its derivative in one direction.
func Forward(l *kernels.Launch, m kernels.Message, directions, tangents []Field) {
	gradient.Message{Launch: m, Mode: derive.Forward, Seeds: shadows("Directions.", directions), Results: shadows("Tangents.", tangents)}.BindLaunch(l)
}

func shadows(prefix string, fields []Field) (set []gradient.Shadow) {
	for _, f := range fields {
		if f.shadow.Name = prefix + f.shadow.Name; f.set {
			set = append(set, f.shadow)
		}
	}
	return set
}
