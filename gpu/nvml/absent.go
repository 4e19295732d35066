//go:build !(nvml && cgo && linux)

package nvml

import (
	"context"
	"errors"
	"fmt"

	"github.com/granary/granary/gpu"
)

var errAbsent = fmt.Errorf("%w: this program cannot read an NVIDIA card's sensors; build it on Linux with cgo and -tags nvml", errors.ErrUnsupported)

// A Sensor reads one card. It is a gpu.Sensor.
type Sensor struct{}

// Open returns the sensor of the card at a PCI address, such as "0000:3B:00.0".
// Its error matches errors.ErrUnsupported, and says why there is none.
func Open(string) (*Sensor, error) { return nil, errAbsent }

// OpenInstance is Open for a card that MIG may have divided. Memory and faults are then
// those of the instance with that UUID, given without a prefix such as "MIG-".
func OpenInstance(_, _ string) (*Sensor, error) { return nil, errAbsent }

// Sense takes the readings.
func (*Sensor) Sense(context.Context) (gpu.Readings, error) { return gpu.Readings{}, errAbsent }

// Close releases the sensor.
func (*Sensor) Close() error { return nil }
