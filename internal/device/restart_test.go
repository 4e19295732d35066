package device_test

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/device"
	"github.com/granary/granary/memory"
)

func TestSlowFailedRestartsDoNotAgeOut(t *testing.T) {
	d, err := actors.Open(t.Context(), "go", device.Options{Logger: slog.New(slog.DiscardHandler), Supervision: device.Supervision{Backoff: time.Millisecond}})
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close(t.Context())
	d.Inject(device.Injection{On: device.OnRestart, Times: -1})
	d.Inject(device.Injection{On: device.OnAlloc})
	if _, err := memory.New[int](t.Context(), d, 1); !errors.Is(err, gpu.ErrDeviceLost) {
		t.Fatalf("an allocation on a failing driver gave %v", err)
	}
	for d.State() != device.Lost {
		if d.AgeFailures(); d.Stats().Failures > device.MaxRestarts+1 {
			t.Fatal("the device goes on restarting")
		}
		time.Sleep(100 * time.Microsecond)
	}
}
