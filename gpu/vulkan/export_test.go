package vulkan

import (
	"context"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/driver/accel"
	"github.com/granary/granary/internal/driver/vk"
)

// Disguised is the first Vulkan device as if its driver had said something else, so that
// the paths for other hardware run on whatever is here.
type Disguised struct {
	As     string
	Change func(*vk.Physical)
	// Accelerator gives it that feature, and has quotients and roots mended.
	Accelerator bool
}

func (b Disguised) Name() string { return b.As }

func (b Disguised) device(ctx context.Context) (*device, error) {
	found, err := devices(ctx)
	if err != nil {
		return nil, err
	}
	p, flushes := *found[0].Physical, !found[0].info.Features.Has(gpu.Exact)
	b.Change(&p)
	d, err := describe(&p, func(_ *vk.Physical, mends bool) (findings, error) {
		return findings{{loose: b.Accelerator && !mends, flushes: flushes}}, nil
	})
	if err != nil {
		return nil, err
	}
	if d.info.ID, d.info.Backend = b.As, b.As; b.Accelerator {
		d.info.Features |= gpu.Accelerator
	}
	return d, nil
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
	c, err := open(d.Physical, d.mends)
	if err != nil {
		return nil, err
	}
	return accel.New(c, d.info, d.limits, opts)
}
