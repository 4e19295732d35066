package remote

import (
	"context"
	"errors"
	"fmt"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/internal/remote/code"
	"github.com/granary/granary/kernels"
)

// Run launches a kernel on the node and waits for it. Its slices are buffers of
// this Device, views of those, or host slices, which go there and, if the kernel
// may write them, come back. A launch is never repeated.
//
// When ctx ends Run returns at once, and the node stops the kernel before it does
// anything more for this Device. A work-item's mistake is a *kernels.Fault. If the
// device can neither compile the kernel nor find it in the node's program, the
// error matches messages.ErrUnmetNeed. One that matches gpu.ErrDeviceLost means that
// the node is lost, or that the device has restarted since a buffer was made.
func (d *Device) Run(ctx context.Context, m kernels.Message) error {
	return (&sequence{ctx: ctx, d: d}).Launch(m)
}

// A sequence is one Run. It takes the steps of a message that stands for several
// launches, each in a round trip of its own, while the data stays on the node.
type sequence struct {
	ctx  context.Context
	d    *Device
	held pool.Hold
}

func (q *sequence) Launch(m kernels.Message) error { return q.expand(m, q, q.send) }

// expand gives a message to single if it is one launch, and otherwise its steps to a device.
func (q *sequence) expand(m kernels.Message, device script.Device, single func(*code.Code, *launch.Call, []place) error) error {
	if m == nil {
		return fmt.Errorf("%w: it is nil", kernels.ErrMessage)
	}
	var sealed launch.Sealed
	m.BindLaunch((*kernels.Launch)(&sealed))
	call := sealed.Call()
	if call.Kernel == nil {
		call.Fail(fmt.Errorf("%w: %T names no kernel; use a message that kernelgen wrote", kernels.ErrMessage, m))
	}
	call.Fail(q.ctx.Err())
	call.Fail(q.d.Err())
	if call.Err != nil {
		return script.Named(call, call.Err)
	}

	outer := len(q.held)
	defer func() {
		for _, block := range q.held[outer:] {
			block.Release()
		}
		q.held = q.held[:outer]
	}()
	places := make([]place, len(call.Args))
	for i, arg := range call.Args {
		if arg.Block == nil {
			continue
		}
		memory, err := q.held.Acquire(arg.Block, q.d.pool)
		if err != nil {
			return script.Named(call, fmt.Errorf("argument %d: %w", i+1, err))
		}
		q.held, places[i] = append(q.held, arg.Block), place{memory.(allocation).number, arg.Offset}
	}
	if s, several := call.Kernel.(*launch.Script); several {
		return script.Named(call, script.Execute(q.ctx, device, s, call.Args))
	}
	c, err := code.Of(call.Kernel)
	if err == nil {
		err = single(c, call, places)
	}
	if _, named := errors.AsType[launchError](err); named {
		return err
	}
	return script.Named(call, err)
}

// A launchError came from the node's device, and so names its kernel already.
type launchError struct{ error }

func (e launchError) Unwrap() error { return e.error }

func (q *sequence) Info() gpu.Info { return q.d.info }

func (q *sequence) Alloc(bytes int) (pool.Region, error) {
	block, err := q.d.pool.For(nil).Alloc(pool.Request{Context: q.ctx, Size: bytes, Dirty: true})
	return pool.Region{Block: block, Bytes: bytes, Len: bytes}, err
}

func (q *sequence) Free(r pool.Region) {
	_ = r.Block.Free() // nobody else has it, so this is the first time
}

func (q *sequence) Copy(dst, src pool.Region) error { return q.held.Copy(q.ctx, dst, src) }

func (q *sequence) Fill(dst pool.Region, pattern []byte) error {
	if dst.Block == nil {
		return q.held.Fill(dst, pattern)
	}
	memory, err := q.held.Acquire(dst.Block, q.d.pool)
	if err != nil {
		return err
	}
	defer dst.Block.Release()
	return pool.Under(q.ctx, memory).Fill(dst.Offset, dst.Bytes, pattern)
}

func (q *sequence) Wait() error { return nil }
