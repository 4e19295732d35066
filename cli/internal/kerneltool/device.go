package kerneltool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/device/profile"
)

// OnDevice opens a device that compiles kernels, for as long as use runs.
func OnDevice(ctx context.Context, name string, use func(profile.Device) error) error {
	// All that the device would log here also comes back as an error.
	device, err := actors.Open(ctx, name, actors.Options{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	if info := device.Info(); info.Features.Has(gpu.Compiles) {
		err = use(device)
	} else if name == info.ID {
		err = fmt.Errorf("device %s runs only kernels that are linked into the program, not one from a file; use --device cpu", info.ID)
	} else {
		_, missing := actors.Discover(ctx)
		err = errNoCompiler(missing)
	}
	return errors.Join(err, device.Close(context.WithoutCancel(ctx)))
}

// OnDevices is OnDevice for several; no names means all that compile kernels.
func OnDevices(ctx context.Context, names []string, use func([]profile.Device) error) error {
	if len(names) == 0 {
		found, missing := actors.Discover(ctx)
		for _, info := range found {
			if info.Features.Has(gpu.Compiles) {
				names = append(names, info.ID)
			}
		}
		if len(names) == 0 {
			return cmp.Or(ctx.Err(), errNoCompiler(missing))
		}
	}
	var open []profile.Device
	var next func(profile.Device) error
	next = func(device profile.Device) error {
		if open = append(open, device); len(open) == len(names) {
			return use(open)
		}
		return OnDevice(ctx, names[len(open)], next)
	}
	return OnDevice(ctx, names[0], next)
}

func errNoCompiler(missing []gpu.Missing) error {
	text := "no device here can compile a kernel from a file"
	for _, m := range missing {
		text += fmt.Sprintf("; %s: %s", m.Backend, m.Reason)
	}
	return errors.New(text)
}
