package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/internal/driver/cuda/driver"
	"github.com/granary/granary/internal/driver/cuda/nvrtc"
)

// A card is one NVIDIA card twice over: as Granary's device, and through the bare
// driver for the baselines, with none of Granary between.
type card struct {
	device *actors.Device

	*driver.Library
	ordinal driver.Device
	arch    int
	context driver.Context
	stream  driver.Stream
	// undo releases what the bare side has taken, last first.
	undo []func() error
}

// onCard makes a row's prepare of a function that runs with the card's context current.
func onCard(prepare func(context.Context, *card) (*contest, error)) func(context.Context) (*contest, error) {
	return func(ctx context.Context) (made *contest, err error) {
		c := new(card)
		if c.device, err = actors.Open(ctx, "cuda", actors.Options{}); err != nil {
			return nil, err
		}
		if err = c.open(); err == nil {
			err = c.bound(func() (err error) {
				made, err = prepare(ctx, c)
				return err
			})
		}
		if err != nil {
			return nil, errors.Join(err, c.close(ctx))
		}
		made.close = func() error { return c.close(ctx) }
		return made, nil
	}
}

func (c *card) open() (err error) {
	if _, err := fmt.Sscanf(c.device.Info().ID, "cuda:%d", &c.ordinal); err != nil {
		return err
	}
	var major, minor int
	if _, err := fmt.Sscanf(c.device.Info().Capability, "%d.%d", &major, &minor); err != nil {
		return err
	}
	c.arch = 10*major + minor
	if c.Library, err = driver.Load(); err != nil {
		return err
	}
	if c.context, err = c.Retain(c.ordinal); err != nil {
		return err
	}
	return c.bound(func() (err error) {
		if c.stream, err = c.NewStream(); err == nil {
			c.undo = append(c.undo, func() error { return c.CloseStream(c.stream) })
		}
		return err
	})
}

// close ends the device first, and so its rings, behind which nothing can be freed.
func (c *card) close(ctx context.Context) error {
	err := c.device.Close(ctx)
	if c.context == 0 {
		return err
	}
	for _, undo := range slices.Backward(c.undo) {
		err = errors.Join(err, c.bound(undo))
	}
	return errors.Join(err, c.Release(c.ordinal))
}

func (c *card) bound(work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := c.SetCurrent(c.context); err != nil {
		return err
	}
	return work()
}

// bare runs a whole sample on one thread, so that the baseline binds its context once.
func (c *card) bare(s sample) sample {
	return func(ctx context.Context) (figure float64, err error) {
		err = c.bound(func() (err error) {
			figure, err = s(ctx)
			return err
		})
		return figure, err
	}
}

func (c *card) alloc(size int) (driver.Pointer, error) {
	p, err := c.Alloc(size)
	if err == nil {
		c.undo = append(c.undo, func() error { return c.Free(p) })
	}
	return p, err
}

// mapped returns memory that both sides address.
func (c *card) mapped(size int) ([]byte, driver.Pointer, error) {
	host, err := c.AllocHost(size, true)
	if err != nil {
		return nil, 0, err
	}
	c.undo = append(c.undo, func() error { return c.FreeHost(host) })
	p, err := c.Mapping(host)
	return host, p, err
}

// finish waits for what a call has enqueued.
func (c *card) finish(enqueued error) error {
	if enqueued != nil {
		return enqueued
	}
	return c.Wait(c.stream)
}

// compile builds hand-written CUDA C with the flags that Granary's kernels get.
func (c *card) compile(_ context.Context, name, text string) (driver.Function, error) {
	compiler, err := nvrtc.Find(c.arch, c.Version)
	if err != nil {
		return 0, err
	}
	image, _, err := compiler.Compile(nvrtc.Source{Name: name + ".cu", Text: text})
	if err != nil {
		return 0, err
	}
	module, _, err := c.LoadModule(image)
	if err != nil {
		return 0, err
	}
	c.undo = append(c.undo, func() error { return c.CloseModule(module) })
	return c.Function(module, name)
}
