package device

import (
	"context"

	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/group"
	"github.com/granary/granary/ringkernel"
)

// Rings returns the place of the device's rings, which makes the device a
// ringkernel.Device. Its rings end when the device restarts or closes, and then
// answer gpu.ErrDeviceLost. Those opened through a Scope end with the scope too.
func (d *Device) Rings(ctx context.Context) (*ringkernel.Site, error) {
	g, err := d.ready(ctx)
	if err != nil {
		return nil, err
	}
	return (*ringkernel.Site)(g.rings.For(d.owner)), nil
}

func (d *Device) groupKeys(ctx context.Context, g ring.Grouping) error {
	return d.Run(ctx, group.Keys(g))
}
