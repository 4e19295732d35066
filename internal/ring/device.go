package ring

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/launch/pool"
)

// retryGrouping is how long rings do without a grouping that has failed, since each try may take a compiler seconds.
const retryGrouping = time.Minute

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
	// ungrouped is when a grouping last failed for anything but memory, or nil.
	ungrouped atomic.Pointer[time.Time]
}

// groups reports whether so many keys should be grouped among so many lanes here, by one who has another way.
func (d *device) groups(keys, lanes int) bool {
	failed := d.ungrouped.Load()
	return worthARound(keys, lanes) && (failed == nil || time.Since(*failed) > retryGrouping)
}

// tryGroup does a grouping. Its error matches errNoRounds if the rings can go on in another way.
func (d *device) tryGroup(ctx context.Context, g Grouping) error {
	err := d.group(ctx, g)
	switch {
	case err == nil, ctx.Err() != nil, errors.Is(err, gpu.ErrDeviceLost):
		return err
	case errors.Is(err, gpu.ErrOutOfMemory):
		return fmt.Errorf("%w; lower RoundSize: %w", errNoRounds, err)
	}
	if last := d.ungrouped.Swap(new(time.Now())); last == nil || time.Since(*last) > retryGrouping {
		d.log.Warn("device cannot group rings' large batches, so for a minute the host does, slowly", "error", err)
	}
	return fmt.Errorf("%w: %w", errNoRounds, err)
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
