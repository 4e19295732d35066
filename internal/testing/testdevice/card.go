package testdevice

import (
	"context"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/gpu/cpu"
)

// AsCard returns a back end whose one device is cpu, but runs rings as a GPU does, with so many workers.
func AsCard(name string, mode gpu.RingMode, workers int) gpu.Backend {
	return cardBackend{name, gpu.RingTraits{Mode: mode, Workers: workers}}
}

type cardBackend struct {
	name   string
	traits gpu.RingTraits
}

func (b cardBackend) Name() string { return b.name }

func (b cardBackend) Devices(ctx context.Context) ([]gpu.Info, error) {
	d, err := b.Open(ctx, b.name, gpu.Options{})
	if err != nil {
		return nil, err
	}
	return []gpu.Info{d.Info()}, d.Close()
}

func (b cardBackend) Open(ctx context.Context, _ string, opts gpu.Options) (gpu.Driver, error) {
	d, err := cpu.Compiled().Open(ctx, "cpu", opts)
	if err != nil {
		return nil, err
	}
	return card{d.(gpu.RingDriver), b}, nil
}

type card struct {
	gpu.RingDriver
	backend cardBackend
}

func (c card) RingTraits() gpu.RingTraits { return c.backend.traits }

func (c card) Info() gpu.Info {
	info := c.RingDriver.Info()
	info.ID, info.Backend = c.backend.name, c.backend.name
	return info
}
