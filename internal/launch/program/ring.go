package program

import (
	"errors"
	"fmt"

	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/kernels"
)

// Ring compiles a ring's handler from the source that the program embeds.
func Ring(in *launch.Instance) (*compiler.Ring, error) {
	b, err := bundle(in)
	if err != nil {
		return nil, err
	}
	r, err := compiler.CompileRing(b)
	if errors.Is(err, source.ErrRefused) {
		err = fmt.Errorf("%w:\n%w", kernels.ErrRefused, err)
	}
	return r, err
}
