// Package gpucheck holds the tests that are meant for a real card. In the
// repository they run on the CUDA stand-in; "make gpu-bundle" packs them, with the
// benchmarks, for a machine that has a GPU and no Go.
package gpucheck

import (
	"context"

	"github.com/granary/granary/internal/testing/randkernel"
	"github.com/granary/granary/internal/testing/randkernel/plain"
)

// A Batch is random kernels with what plain Go makes of them. It can be kept as
// a gob, since finding that out takes a Go toolchain.
type Batch struct {
	Kernels  []randkernel.Kernel
	Outcomes [][]plain.Outcome
}

// NewBatch generates n kernels and runs them as Go. root is this module's folder.
func NewBatch(ctx context.Context, root string, n int) (b Batch, err error) {
	const firstSeed, statements = 9000, 14
	for i := range n {
		b.Kernels = append(b.Kernels, randkernel.Generate(uint64(firstSeed+i), statements))
	}
	b.Outcomes, err = randkernel.Reference(ctx, root, b.Kernels)
	return b, err
}
