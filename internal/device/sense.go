package device

import (
	"context"
	"errors"
	"fmt"

	"github.com/granary/granary/gpu"
)

// Sense reads the device's sensors, which makes it a gpu.Sensor. An error that
// matches errors.ErrUnsupported says why it has none. It waits while the device restarts.
func (d *Device) Sense(ctx context.Context) (readings gpu.Readings, err error) {
	g, err := d.ready(ctx)
	if err != nil {
		return readings, err
	}
	sensor, ok := g.driver.(gpu.Sensor)
	if !ok {
		return readings, fmt.Errorf("%w: back end %s has no sensors", errors.ErrUnsupported, d.info.Backend)
	}
	if !g.enter() {
		return readings, g.err()
	}
	defer g.users.Done()
	err = guard(func() (err error) {
		readings, err = sensor.Sense(ctx)
		return err
	})
	return readings, err
}
