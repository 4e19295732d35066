//go:build nvml && cgo && linux

package nvml

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock/dgxh100"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock/server"

	"github.com/granary/granary/gpu"
)

var _ gpu.Sensor = (*Sensor)(nil)

const uuid = "c4a8e2d1-0000-5000-8000-000000000007"

// A rig is a mock server whose fourth card answers every reading with result.
type rig struct {
	*server.Server
	card   *server.Device
	events *mock.EventSet
	result nvml.Return
	xids   []uint64
}

func newRig() *rig {
	r := &rig{Server: dgxh100.New()}
	r.card = r.Devices[3].(*server.Device)
	r.card.GetMemoryInfoFunc = func() (nvml.Memory, nvml.Return) { return nvml.Memory{Used: 5 << 30}, r.result }
	r.card.GetUtilizationRatesFunc = func() (nvml.Utilization, nvml.Return) { return nvml.Utilization{Gpu: 75, Memory: 9}, r.result }
	r.card.GetTemperatureFunc = func(nvml.TemperatureSensors) (uint32, nvml.Return) { return 61, r.result }
	r.card.GetPowerUsageFunc = func() (uint32, nvml.Return) { return 312_500, r.result }
	r.card.GetTotalEccErrorsFunc = func(kind nvml.MemoryErrorType, _ nvml.EccCounterType) (uint64, nvml.Return) {
		return map[nvml.MemoryErrorType]uint64{nvml.MEMORY_ERROR_TYPE_CORRECTED: 7, nvml.MEMORY_ERROR_TYPE_UNCORRECTED: 2}[kind], r.result
	}
	r.card.RegisterEventsFunc = func(uint64, nvml.EventSet) nvml.Return { return r.result }
	r.events = &mock.EventSet{
		FreeFunc: func() nvml.Return { return nvml.SUCCESS },
		WaitFunc: func(uint32) (event nvml.EventData, _ nvml.Return) {
			if len(r.xids) == 0 {
				return event, nvml.ERROR_TIMEOUT
			}
			event.EventType, event.EventData, r.xids = nvml.EventTypeXidCriticalError, r.xids[0], r.xids[1:]
			return event, nvml.SUCCESS
		},
	}
	r.EventSetCreateFunc = func() (nvml.EventSet, nvml.Return) { return r.events, nvml.SUCCESS }
	return r
}

func (r *rig) open(t *testing.T) *Sensor {
	t.Helper()
	s, err := open(r, r.card.PciBusID, uuid)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := errors.Join(s.Close(), s.Close()); err != nil || len(r.events.FreeCalls()) != 1 {
			t.Errorf("closing twice gave %v and freed the events %d times", err, len(r.events.FreeCalls()))
		}
		if _, err := s.Sense(t.Context()); err == nil {
			t.Error("a closed sensor gave readings")
		}
	})
	return s
}

func TestReadingsAreInOurUnits(t *testing.T) {
	r := newRig()
	s := r.open(t)
	want := gpu.Readings{MemoryUsed: 5 << 30, Load: 0.75, Celsius: 61, Watts: 312.5, CorrectedErrors: 7, UncorrectedErrors: 2}
	for _, step := range []struct {
		xids         []uint64
		faults, last int64
	}{{nil, 0, 0}, {[]uint64{13, 48}, 2, 48}, {nil, 2, 48}, {make([]uint64, 2*maxEvents), 2 + maxEvents, 0}} {
		r.xids, want.Faults, want.LastFault = step.xids, step.faults, step.last
		if got, err := s.Sense(t.Context()); got != want || err != nil {
			t.Errorf("got %+v and %v, want %+v", got, err, want)
		}
	}
}

func TestWhatACardLacksIsZero(t *testing.T) {
	r := newRig()
	r.result = nvml.ERROR_NOT_SUPPORTED
	if got, err := r.open(t).Sense(t.Context()); got != (gpu.Readings{}) || err != nil {
		t.Errorf("got %+v and %v", got, err)
	}
}

func TestOnlyAFallenCardIsLost(t *testing.T) {
	for result, lost := range map[nvml.Return]bool{nvml.ERROR_GPU_IS_LOST: true, nvml.ERROR_RESET_REQUIRED: true, nvml.ERROR_UNKNOWN: false} {
		r := newRig()
		s := r.open(t)
		r.result = result
		if _, err := s.Sense(t.Context()); err == nil || errors.Is(err, gpu.ErrDeviceLost) != lost {
			t.Errorf("%v gave %v", result, err)
		}
	}
}

// The mock panics at any call but Init, as the real library would kill the process.
func TestNothingFollowsAFailedStart(t *testing.T) {
	lib, err := start(&mock.Interface{InitFunc: func() nvml.Return { return nvml.ERROR_DRIVER_NOT_LOADED }})
	if lib != nil || !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "libnvidia-ml.so.1") {
		t.Errorf("got %v and %v", lib, err)
	}
}

func TestAnUnknownCardIsNamed(t *testing.T) {
	if _, err := open(newRig(), "0000:FE:00.0", ""); !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "0000:FE:00.0") {
		t.Error(err)
	}
}

func TestAnInstanceHasItsOwnMemoryAndFaults(t *testing.T) {
	const all = math.MaxUint32
	r := newRig()
	r.card.GetMigModeFunc = func() (int, int, nvml.Return) { return nvml.DEVICE_MIG_ENABLE, nvml.DEVICE_MIG_ENABLE, nvml.SUCCESS }
	r.DeviceGetHandleByUUIDFunc = func(name string) (nvml.Device, nvml.Return) {
		if name != "MIG-"+uuid {
			return nil, nvml.ERROR_NOT_FOUND
		}
		return &mock.Device{
			GetGpuInstanceIdFunc:     func() (int, nvml.Return) { return 5, nvml.SUCCESS },
			GetComputeInstanceIdFunc: func() (int, nvml.Return) { return 1, nvml.SUCCESS },
			GetMemoryInfoFunc:        func() (nvml.Memory, nvml.Return) { return nvml.Memory{Used: 1 << 30}, nvml.SUCCESS },
		}, nvml.SUCCESS
	}
	events := [][3]uint32{{79, all, all}, {31, 5, all}, {13, 5, 1}, {43, 5, 0}, {94, 6, all}, {45, 6, 1}}
	r.events.WaitFunc = func(uint32) (nvml.EventData, nvml.Return) {
		if len(events) == 0 {
			return nvml.EventData{}, nvml.ERROR_TIMEOUT
		}
		e := events[0]
		events = events[1:]
		return nvml.EventData{EventType: nvml.EventTypeXidCriticalError, EventData: uint64(e[0]), GpuInstanceId: e[1], ComputeInstanceId: e[2]}, nvml.SUCCESS
	}
	want := gpu.Readings{MemoryUsed: 1 << 30, Celsius: 61, Watts: 312.5, CorrectedErrors: 7, UncorrectedErrors: 2, Faults: 3, LastFault: 13}
	if got, err := r.open(t).Sense(t.Context()); got != want || err != nil {
		t.Errorf("got %+v and %v, want %+v", got, err, want)
	}
	if _, err := open(r, r.card.PciBusID, "other"); !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "MIG-other") {
		t.Errorf("an instance that NVML does not show gave %v", err)
	}
}
