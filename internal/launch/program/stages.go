package program

import (
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/launch"
)

// BundleOf returns the source of a linked kernel or ring.
func BundleOf(in *launch.Instance) (*source.Bundle, error) { return stagesOf(in).bundle() }
