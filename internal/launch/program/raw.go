package program

import (
	"fmt"
	"io"
	"time"
	"unsafe"

	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/kernels"
)

// Raw is a message for a kernel that was compiled from a file and has no linked
// Go function. A device loads each Kernel, by its address, once.
type Raw struct {
	Kernel *compiler.Kernel
	Over   kernels.Extent
	// Args holds, for each of Kernel.Params, the value or the slice's elements in
	// Go's layout. The kernel writes to a slice in place, which must be aligned
	// as its type is. A slice of elements with no size is empty.
	Args [][]byte

	output io.Writer // that of the message that Detach was given
}

// BindLaunch makes Raw a kernels.Message.
func (r Raw) BindLaunch(l *kernels.Launch) {
	c := (*launch.Sealed)(l).Call()
	c.Kernel, c.Name, c.Size, c.Err = r.Kernel, r.Kernel.Name, r.Over.Size(), r.Over.Err()
	if len(r.Args) != len(r.Kernel.Params) {
		c.Fail(fmt.Errorf("%w: %d arguments for %d parameters", kernels.ErrMessage, len(r.Args), len(r.Kernel.Params)))
		return
	}
	for i, p := range r.Kernel.Params {
		bytes := r.Args[i]
		if !p.Slice {
			c.AddValue(bytes)
			continue
		}
		if align := uintptr(source.Sizes.Alignof(p.Type)); len(bytes) > 0 && uintptr(unsafe.Pointer(&bytes[0]))%align != 0 {
			c.Fail(fmt.Errorf("%w: %s is not aligned to %d bytes", kernels.ErrMessage, p.Name, align))
		}
		c.Args = append(c.Args, pool.Region{Host: bytes, Bytes: len(bytes), Len: len(bytes) / max(1, p.Size)})
	}
}

// Tuned is any message with the settings of one launch.
type Tuned struct {
	kernels.Message
	// Lanes is compiler.Options.Lanes.
	Lanes int
	// Elapsed, unless nil, takes the time of the kernel alone: without
	// compiling, or waiting for the device.
	Elapsed *time.Duration
	// Busy, unless nil, takes gpu.Launch.Busy.
	Busy *time.Duration
	// Output is that of launch.Call.
	Output io.Writer
	// Alone is that of launch.Call.
	Alone *bool
}

// BindLaunch makes Tuned a kernels.Message.
func (t Tuned) BindLaunch(l *kernels.Launch) {
	t.Message.BindLaunch(l)
	c := (*launch.Sealed)(l).Call()
	c.Lanes, c.Elapsed, c.Busy, c.Output, c.Alone = t.Lanes, t.Elapsed, t.Busy, t.Output, t.Alone
}
