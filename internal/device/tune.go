package device

import (
	"context"
	"fmt"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/device/profile"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/kernels"
)

// Tune times a launch with each number of work-items in lock step, returns the
// best, and remembers it on disk. Later launches of the kernel use it, in this
// process and in any that starts afterwards. It takes seconds, and works on
// copies of the arguments.
//
// A kernel that uses groups is left as it is, since its results may depend on
// their size.
func (d *Device) Tune(ctx context.Context, m kernels.Message) (lanes int, err error) {
	if !d.info.Features.Has(gpu.Compiles) {
		return 0, fmt.Errorf("device %s compiles nothing, so it has nothing to tune; use device cpu", d.info.ID)
	}
	launch, _, err := program.Detach(m)
	if err != nil {
		return 0, err
	}
	tuning, err := profile.Tune(ctx, d, launch)
	if err != nil {
		return 0, err
	}
	return tuning.Lanes, nil
}
