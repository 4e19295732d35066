package opencl

import (
	"context"

	"github.com/ebitengine/purego"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/driver/accel"
)

// Disguised is the first OpenCL device with other features and limits, so that
// the paths for other hardware run on whatever is here.
type Disguised struct {
	As     string
	Change func(*gpu.Info, *accel.Limits)
}

func (b Disguised) Name() string { return b.As }

func (b Disguised) device(ctx context.Context) (*device, error) {
	found, err := devices(ctx)
	if err != nil {
		return nil, err
	}
	d := *found[0]
	d.info.ID, d.info.Backend = b.As, b.As
	b.Change(&d.info, &d.limits)
	if !d.info.Features.Has(gpu.MappedMemory) {
		d.flags = "-cl-std=CL1.2" + d.flags[len("-cl-std=CL1.2"):]
		d.atomicFlags = d.flags
		d.limits.Compiler += d.flags
	}
	return &d, nil
}

func (b Disguised) Devices(ctx context.Context) ([]gpu.Info, error) {
	d, err := b.device(ctx)
	if err != nil {
		return nil, err
	}
	return []gpu.Info{d.info}, nil
}

func (b Disguised) Open(ctx context.Context, _ string, opts gpu.Options) (gpu.Driver, error) {
	d, err := b.device(ctx)
	if err != nil {
		return nil, err
	}
	c, err := d.open()
	if err != nil {
		return nil, err
	}
	return accel.New(c, d.info, d.limits, opts)
}

// ForgetArguments makes the driver in this process tell nothing of a kernel's
// parameters, as one may for a binary. No other test may be running.
func ForgetArguments() (undo func()) {
	const notAvailable = 1<<32 - 19
	before := cl.GetKernelArgInfo
	cl.GetKernelArgInfo = function(purego.NewCallback(func() uintptr { return notAvailable }))
	return func() { cl.GetKernelArgInfo = before }
}
