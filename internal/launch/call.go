// Package launch is the inside of a launch message: which kernel, over what
// range, with which arguments. It does not import the compiler, so neither does
// a package that only declares kernels.
package launch

import (
	"io"
	"time"
	"unsafe"

	"github.com/granary/granary/internal/launch/pool"
)

// A Call is one launch, as a message describes it.
type Call struct {
	// Kernel is an *Instance, a *Source, a *Script, a *program.Fusion, or a *compiler.Kernel that has no linked function.
	// Devices keep their modules under it.
	Kernel any
	Name   string
	// Sent is set if the kernel came from another process, whose package variables are the ones that count.
	Sent bool
	// Stage names the launch within a pipeline, or is empty.
	Stage string
	Size  [3]int
	// Args has the bytes of each value, and the elements of each slice.
	Args []pool.Region
	// Lanes is the compiler's option of that name.
	Lanes int
	// Elapsed, unless nil, takes the time of the kernel alone.
	Elapsed *time.Duration
	// Busy, unless nil, takes gpu.Launch.Busy.
	Busy *time.Duration
	// Alone, unless nil, takes whether device cpu has found the kernel faster without lanes.
	Alone *bool
	// Group and SharedBytes are those of gpu.Launch, for a *Source.
	Group       [3]int
	SharedBytes int
	// Log, unless nil, takes what the device's compiler said.
	Log *string
	// Output takes what the kernel prints; nil means the standard error.
	Output io.Writer
	// Err is the first thing that is wrong with the message.
	Err error

	values []uint64
}

// Sealed is the underlying type of kernels.Launch, which so hides the Call.
type Sealed struct{ call Call }

// Call returns the launch.
func (s *Sealed) Call() *Call { return &s.call }

// Reset empties the call and keeps its storage.
func (c *Call) Reset() {
	clear(c.Args)
	*c = Call{Args: c.Args[:0], values: c.values[:0]}
}

// Fail records err unless there is an earlier error.
func (c *Call) Fail(err error) {
	if c.Err == nil {
		c.Err = err
	}
}

// AddValue copies a value to aligned storage and makes it the next argument.
// When the storage grows, earlier values stay where they are.
func (c *Call) AddValue(value []byte) {
	at := len(c.values)
	c.values = append(c.values, make([]uint64, len(value)/8+1)...)
	stored := unsafe.Slice((*byte)(unsafe.Pointer(&c.values[at])), len(value))
	copy(stored, value)
	c.Args = append(c.Args, pool.Region{Host: stored, Bytes: len(stored)})
}
