// Package flushing is the reference for a device that takes denormals for zero, and is otherwise exact.
package flushing

import (
	"context"

	"github.com/granary/granary/internal/compiler/interp"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/kernels"
)

// Runner interprets kernels in that way.
type Runner struct{}

// Run makes Runner a kernels.Runner.
func (Runner) Run(ctx context.Context, m kernels.Message) error {
	raw, commit, err := program.Detach(m)
	if err == nil {
		_, err = raw.Interpret(ctx, interp.Options{Flush: true})
	}
	if err != nil {
		return err
	}
	return commit()
}
