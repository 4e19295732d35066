package main

import (
	"os"

	"github.com/granary/granary/internal/testing/gpucheck/grid"
)

// checkGrid is the GPU bundle's part "grid", if the first argument asks for it. This
// program links a node already, and the bundle has no room for a second that does.
func checkGrid() {
	if len(os.Args) > 1 && os.Args[1] == "-"+grid.Flag {
		grid.Main()
	}
}
