//go:build nvml && cgo && linux

package nvml

import (
	"errors"
	"fmt"
	"math"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// An instance is the part of a card that MIG gives to this process. All parts
// have the card's PCI address.
type instance struct {
	nvml.Device
	gpu, compute int
}

// findInstance returns nil if the card is whole.
func findInstance(lib nvml.Interface, card nvml.Device, uuid string) (*instance, error) {
	mode, _, r := card.GetMigMode()
	if r == nvml.ERROR_NOT_SUPPORTED || r == nvml.SUCCESS && mode != nvml.DEVICE_MIG_ENABLE {
		return nil, nil
	}
	in := new(instance)
	if in.Device, r = lib.DeviceGetHandleByUUID("MIG-" + uuid); r == nvml.SUCCESS {
		if in.gpu, r = in.GetGpuInstanceId(); r == nvml.SUCCESS {
			in.compute, r = in.GetComputeInstanceId()
		}
	}
	switch {
	case r == nvml.SUCCESS:
		return in, nil
	case mode != nvml.DEVICE_MIG_ENABLE: // it could not be read, and no instance has that UUID
		return nil, nil
	}
	return nil, fmt.Errorf("%w: MIG has divided the card, and NVML does not show instance MIG-%s: %w; check nvidia-smi -L", errors.ErrUnsupported, uuid, r)
}

// suffers reports whether a fault is this instance's, or that of a whole which it is part of.
func (in *instance) suffers(event nvml.EventData) bool {
	const all = math.MaxUint32
	return event.GpuInstanceId == all ||
		int(event.GpuInstanceId) == in.gpu && (event.ComputeInstanceId == all || int(event.ComputeInstanceId) == in.compute)
}
