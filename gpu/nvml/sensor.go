//go:build nvml && cgo && linux

package nvml

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/granary/granary/gpu"
)

// maxEvents bounds the faults that one reading takes in, so that a storm of them
// cannot hold it up. The rest wait for the next.
const maxEvents = 256

// system starts NVML once and never stops it. go-nvml binds functions lazily, so
// any call after a failed start, or after another user's stop, kills the process.
var system = sync.OnceValues(func() (nvml.Interface, error) { return start(nvml.New()) })

func start(lib nvml.Interface) (nvml.Interface, error) {
	if r := lib.Init(); r != nvml.SUCCESS {
		return nil, fmt.Errorf("%w: NVML does not start: %w; it comes with NVIDIA's driver, as libnvidia-ml.so.1", errors.ErrUnsupported, r)
	}
	return lib, nil
}

// A Sensor reads one card. It is a gpu.Sensor.
type Sensor struct {
	device nvml.Device
	// instance is nil unless MIG has divided the card.
	instance *instance

	mu                sync.Mutex
	events            nvml.EventSet // nil if the card reports no faults
	faults, lastFault int64
	closed            bool
}

// Open returns the sensor of the card at a PCI address, such as "0000:3B:00.0".
// Its error matches errors.ErrUnsupported, and says why there is none.
func Open(busID string) (*Sensor, error) { return OpenInstance(busID, "") }

// OpenInstance is Open for a card that MIG may have divided. Memory and faults are then
// those of the instance with that UUID, given without a prefix such as "MIG-".
func OpenInstance(busID, uuid string) (*Sensor, error) {
	lib, err := system()
	if err != nil {
		return nil, err
	}
	return open(lib, busID, uuid)
}

func open(lib nvml.Interface, busID, uuid string) (s *Sensor, err error) {
	device, r := lib.DeviceGetHandleByPciBusId(busID)
	if r != nvml.SUCCESS {
		return nil, fmt.Errorf("%w: NVML has no card at PCI address %q: %w", errors.ErrUnsupported, busID, r)
	}
	s = &Sensor{device: device}
	if uuid != "" {
		if s.instance, err = findInstance(lib, device, uuid); err != nil {
			return nil, err
		}
	}
	// Events come only from the whole card.
	// Virtual machines and WSL have readings but no events.
	if events, r := lib.EventSetCreate(); r == nvml.SUCCESS {
		if device.RegisterEvents(nvml.EventTypeXidCriticalError, events) == nvml.SUCCESS {
			s.events = events
		} else {
			_ = events.Free() // it is empty
		}
	}
	return s, nil
}

// Sense takes the readings. One that the card lacks, such as ECC errors on a
// card with no ECC, is zero. A card that has fallen off the bus, or needs a
// reset, gives an error that matches gpu.ErrDeviceLost.
func (s *Sensor) Sense(ctx context.Context) (gpu.Readings, error) {
	if err := ctx.Err(); err != nil {
		return gpu.Readings{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return gpu.Readings{}, errors.New("the sensor is closed")
	}
	var out gpu.Readings
	var errs []error
	took := func(what string, r nvml.Return) bool {
		switch r {
		case nvml.SUCCESS:
			return true
		case nvml.ERROR_NOT_SUPPORTED, nvml.ERROR_NO_PERMISSION, nvml.ERROR_TIMEOUT:
		case nvml.ERROR_GPU_IS_LOST, nvml.ERROR_RESET_REQUIRED:
			errs = append(errs, fmt.Errorf("%w: NVML cannot read %s: %w", gpu.ErrDeviceLost, what, r))
		default:
			errs = append(errs, fmt.Errorf("NVML cannot read %s: %w", what, r))
		}
		return false
	}
	holder := s.device
	if s.instance != nil {
		holder = s.instance.Device // which has no load to read, and nor has its card
	} else if percent, r := s.device.GetUtilizationRates(); took("load", r) {
		out.Load = float64(percent.Gpu) / 100
	}
	if memory, r := holder.GetMemoryInfo(); took("memory", r) {
		out.MemoryUsed = int64(memory.Used)
	}
	if celsius, r := s.device.GetTemperature(nvml.TEMPERATURE_GPU); took("temperature", r) {
		out.Celsius = float64(celsius)
	}
	if milliwatts, r := s.device.GetPowerUsage(); took("power", r) {
		out.Watts = float64(milliwatts) / 1000
	}
	// Volatile counts are those since the driver was loaded.
	if n, r := s.device.GetTotalEccErrors(nvml.MEMORY_ERROR_TYPE_CORRECTED, nvml.VOLATILE_ECC); took("corrected ECC errors", r) {
		out.CorrectedErrors = int64(n)
	}
	if n, r := s.device.GetTotalEccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, nvml.VOLATILE_ECC); took("uncorrected ECC errors", r) {
		out.UncorrectedErrors = int64(n)
	}
	for i := 0; s.events != nil && i < maxEvents; i++ {
		event, r := s.events.Wait(0)
		if !took("faults", r) {
			break
		}
		if event.EventType&nvml.EventTypeXidCriticalError != 0 && (s.instance == nil || s.instance.suffers(event)) {
			s.faults, s.lastFault = s.faults+1, int64(event.EventData)
		}
	}
	out.Faults, out.LastFault = s.faults, s.lastFault
	return out, errors.Join(errs...)
}

// Close releases the sensor.
func (s *Sensor) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	events := s.events
	s.events, s.closed = nil, true
	if events != nil {
		if r := events.Free(); r != nvml.SUCCESS {
			return fmt.Errorf("NVML cannot free its events: %w", r)
		}
	}
	return nil
}
