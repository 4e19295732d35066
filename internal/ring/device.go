package ring

import (
	"context"
	"errors"
	"log/slog"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/launch/pool"
)

// A device is what the kernels of one site share.
type device struct {
	driver gpu.Driver
	pool   *pool.Pool
	// check tells the device's actor of a driver's error, and returns the one to pass on.
	check func(error) error
	group func(context.Context, Grouping) error
	log   *slog.Logger
	steps steps
	// compiles has a token for each kernel that is being compiled.
	compiles chan struct{}
}

// guard makes a call to the driver.
func (d *device) guard(call func() error) error {
	if err := pool.Guard(call); err != nil {
		return d.check(err)
	}
	return nil
}

// alloc returns memory that goes back when its block is released.
func (d *device) alloc(size int, kind gpu.Kind) (*pool.Block, gpu.Memory, error) {
	block, memory, err := d.allocShared(size, kind)
	if err != nil {
		return nil, nil, err
	}
	return block, memory, block.Free()
}

// allocShared returns memory that other kernels may take too, until its block is freed. That must also be released.
func (d *device) allocShared(size int, kind gpu.Kind) (*pool.Block, gpu.Memory, error) {
	block, err := d.pool.For(nil).Alloc(pool.Request{Size: size, Kind: kind, Once: true})
	if err != nil {
		return nil, nil, err
	}
	memory, err := block.Acquire(nil)
	if err != nil {
		return nil, nil, errors.Join(err, block.Free())
	}
	return block, memory, nil
}
