// Package testdevice opens devices for tests.
package testdevice

import (
	"context"
	"log/slog"
	"testing"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu/cpu"
	"github.com/granary/granary/gpu/opencl"
	"github.com/granary/granary/gpu/vulkan"
	"github.com/granary/granary/internal/testing/standin"
	"github.com/granary/granary/internal/testing/testenv"
)

// StandIn names device cuda on a fresh stand-in for the card, and HIPStandIn device hip.
const (
	StandIn    = "stand-in"
	HIPStandIn = "hip-stand-in"
)

// Open opens a device for the rest of a test, which must not be parallel. The test
// fails if it leaves memory in use.
func Open(t *testing.T, name string, opts actors.Options) *actors.Device {
	t.Helper()
	switch name {
	case "cpu":
		testenv.Backend(t, cpu.Compiled())
	case "opencl":
		testenv.Backend(t, opencl.Backend())
	case "vulkan":
		testenv.Lavapipe(t)
		testenv.Backend(t, vulkan.Backend())
	case StandIn:
		standin.Install(t)
		name = "cuda"
	case HIPStandIn:
		standin.InstallHIP(t)
		name = "hip"
	}
	opts.Logger = slog.New(slog.DiscardHandler)
	d, err := actors.Open(t.Context(), name, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if left := d.Stats().Memory; left.InUse != 0 {
			t.Errorf("%d bytes in %d buffers are still in use", left.InUse, left.Buffers)
		}
		if err := d.Close(context.Background()); err != nil {
			t.Error(err)
		}
	})
	return d
}

// Each runs a subtest on each of the named devices.
func Each(t *testing.T, names []string, test func(*testing.T, *actors.Device)) {
	for _, name := range names {
		t.Run(name, func(t *testing.T) { test(t, Open(t, name, actors.Options{Threads: 4})) })
	}
}
