package script

import (
	"context"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/kernels"
)

// Interpret reports whether m is a script. If so it runs it with scratch memory on
// the host, and hands each launch to run. The script is told that the device is an
// accelerator, since races lie in the algorithms for those.
func Interpret(ctx context.Context, m kernels.Message, run func(context.Context, kernels.Message) error) (several bool, err error) {
	var sealed launch.Sealed
	if m != nil {
		m.BindLaunch((*kernels.Launch)(&sealed))
	}
	call := sealed.Call()
	s, several := call.Kernel.(*launch.Script)
	if !several {
		return false, nil
	}
	if err = call.Err; err == nil {
		err = Execute(ctx, host{ctx, run}, s, call.Args)
	}
	return true, Named(call, err)
}

type host struct {
	ctx context.Context
	run func(context.Context, kernels.Message) error
}

func (host) Info() gpu.Info {
	return gpu.Info{ID: "interpreter", Units: 1, Features: gpu.Float64 | gpu.Exact | gpu.Atomics64 | gpu.Compiles | gpu.Accelerator | gpu.HostMemory}
}

func (host) Alloc(bytes int) (pool.Region, error) {
	return pool.HostRegion(make([]uint64, bytes/8+1)).Part(0, bytes, 1), nil
}

func (host) Free(pool.Region)                           {}
func (h host) Launch(m kernels.Message) error           { return h.run(h.ctx, m) }
func (h host) Copy(dst, src pool.Region) error          { return pool.Hold(nil).Copy(h.ctx, dst, src) }
func (host) Fill(dst pool.Region, pattern []byte) error { return pool.Hold(nil).Fill(dst, pattern) }
func (host) Wait() error                                { return nil }
