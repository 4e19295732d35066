package cpu

import (
	"context"
	"slices"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler/abi"
	"github.com/granary/granary/internal/driver/blas"
	"github.com/granary/granary/internal/launch/workitem"
)

// A product is OpenBLAS's matrix multiply, as a kernel of one work-item. The
// library has threads of its own, and cannot be stopped.
type product struct {
	library *blas.OpenBLAS
	size    int
}

func loadProduct(_ context.Context, code gpu.Code) (routine, error) {
	library, err := blas.Open()
	return product{library, code.Params[1].Size}, err
}

func (p product) bind(j *job, args []gpu.Arg) {
	threads, args := j.threads, slices.Clone(args)
	j.body = func(workitem.Handle) {
		p.library.Multiply(threads, p.size, *(*blas.Shape)(address(&args[0])), address(&args[1]), address(&args[2]), address(&args[3]))
	}
}

func (product) run(j *job, _ *worker) (abi.Status, error) {
	j.body(workitem.Handle{})
	return abi.Done, nil
}

func (product) close() error { return nil }
