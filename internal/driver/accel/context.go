// Package accel is the host side of a GPU, written once for CUDA and OpenCL.
//
// A back end wraps its vendor's calls, one for one, as a [Context]. [New] makes
// a gpu.Driver of that: streams, staging, slicing, faults, the disk cache and
// rings are all here.
package accel

import (
	"context"
	"time"

	"github.com/granary/granary/gpu"
)

// A Context is one open device, as its vendor's driver presents it.
//
// Every call of a Context, or of its streams and functions, comes from a
// goroutine that is locked to its thread and has called Bind there. Several
// threads may call at once, but one stream has one caller at a time. Alloc, Free,
// Load, NewStream and each Close may wait for the whole device: no resident
// kernel runs during them. No other call may wait for more than its own stream.
//
// Errors wrap gpu.ErrOutOfMemory, gpu.ErrFailed or gpu.ErrDeviceLost where those
// apply; any other is the user's own.
type Context interface {
	// Bind makes the context current on the calling thread. It is called for
	// each operation, so it must be cheap.
	Bind() error
	// Alloc returns size bytes, at least 1, with any contents. It is asked only
	// for the kinds that the device's features name.
	Alloc(size int, kind gpu.Kind) (*Buffer, error)
	Free(*Buffer) error
	// NewStream returns a stream that does not wait for any other.
	NewStream() (Stream, error)
	// Compile returns an image for Load, which is kept on disk, and the compiler's
	// log. Source that does not compile is a *gpu.CompileError. It alone is called on
	// any thread, and it leaves the work to a [Compiler]. Load must have little left to do.
	Compile(ctx context.Context, s Source) (image []byte, log string, err error)
	// Load takes what Compile made of s, perhaps in another process.
	Load(s Source, image []byte) (Function, error)
	Close() error
}

// Limits is what the host logic must know of a device beyond its gpu.Info.
type Limits struct {
	// Compiler names all that shapes an image besides its Source: the compiler's
	// version, its flags and the target.
	Compiler string
	// Group bounds a work-group along each axis, and Groups their number.
	Group, Groups [3]int
	// Items, unless 0, bounds the work-items of one launch along each axis.
	Items int
	// Offsets says that a Buffer's Handle is its address, so that Value.Offset need
	// not be 0 in one of kind Device.
	Offsets bool
	// SharedHost says that device memory is the host's, so that copies gain
	// nothing from staging. Upload and Download then get any host memory.
	SharedHost bool
	// WholeGroups says that a raw kernel's range is rounded up to whole
	// work-groups, as CUDA's is. Otherwise it is exact, and Shape.Group may be zero.
	WholeGroups bool
	// Watchdog, unless 0, is how long a kernel may run before a display's driver
	// kills it.
	Watchdog time.Duration
	// GroupPrivate, unless 0, bounds the bytes of local arrays in all of a group's work-items.
	GroupPrivate int
}

// Source is one function to compile.
type Source struct {
	// Name is for messages, and Entry is the function.
	Name, Entry string
	Text        string
	Dialect     gpu.Dialect
	// Defines are macros, each as NAME=VALUE.
	Defines []string
	// Raw source gets the compiler's own defaults. Any other is compiled with no
	// contraction, with denormals, and with correctly rounded division and square
	// root; it spells out what Fast changes.
	Raw, Fast bool
	// Resident source is a ring's, whose atomics acquire and release where the device has such.
	Resident bool
}

// A Buffer is an allocation.
type Buffer struct {
	// Handle is the back end's own: a device address or a memory object.
	Handle uintptr
	// Host is the memory as the host sees it, for every kind but gpu.Device.
	Host []byte
	Kind gpu.Kind
}

// A Stream runs its work in order. Its methods only enqueue, and the host memory
// that they get stays in place until Wait, or until Done is true. That memory is
// part of a Pinned buffer, unless Limits.SharedHost is set. Copies and fills
// get buffers of kind Device, and no size is 0.
type Stream interface {
	Upload(dst *Buffer, offset int, src []byte) error
	Download(dst []byte, src *Buffer, offset int) error
	// Copy's two ranges do not overlap.
	Copy(dst *Buffer, offset int, src *Buffer, srcOffset, size int) error
	// Fill takes a pattern of 1, 2 or 4 bytes, whose length divides offset and
	// size. It does not keep the pattern.
	Fill(dst *Buffer, offset, size int, pattern []byte) error
	// Launch does not keep args, or the bytes in them.
	Launch(f Function, shape Shape, args []Value) error
	// Done sends what is enqueued on its way, and reports whether all has ended.
	Done() (bool, error)
	// Wait returns when all has ended.
	Wait() error
	// Elapsed returns the time, by the device's events, of the one Timed launch
	// since the last call. That launch has ended.
	Elapsed() (time.Duration, error)
	Close() error
}

// Shape is the grid of one launch.
type Shape struct {
	// Groups counts the work-groups along each axis, and Group is the size of each.
	// If Group is zero, Groups counts work-items and the driver groups them.
	Groups, Group [3]int
	// SharedBytes is dynamic shared memory. OpenCL takes it as a last argument.
	SharedBytes int
	Timed       bool
}

// A Value is one argument: Bytes by value if that is not nil, or else a pointer
// to Offset in Buffer, which is null if Buffer is nil. Buffer is not Pinned.
type Value struct {
	Bytes  []byte
	Buffer *Buffer
	Offset int
}

// A Function is a loaded kernel. Several streams may launch it at once.
type Function interface {
	Occupancy() Occupancy
	Close() error
}

// Occupancy is how a function fits its device.
type Occupancy struct {
	// MaxGroup is the most work-items in one of its work-groups, and BestGroup
	// the number that keeps the device busiest.
	MaxGroup, BestGroup int
}

// A PeerStream can copy from another Context of its back end.
type PeerStream interface {
	// CopyPeer is as Copy. It fails with errors.ErrUnsupported if the devices
	// cannot reach each other.
	CopyPeer(dst *Buffer, offset int, from Context, src *Buffer, srcOffset, size int) error
}

// An AdviceStream passes on advice about Unified memory.
type AdviceStream interface {
	Advise(b *Buffer, offset, size int, advice gpu.Advice) error
}
