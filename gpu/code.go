package gpu

import (
	"fmt"
	"time"

	"github.com/granary/granary/internal/launch/workitem"
)

// A Dialect is a language of kernel source.
type Dialect string

// The dialects. A device that takes CUDAC takes raw PTX as well.
const (
	C       Dialect = "c"
	OpenCLC Dialect = "opencl-c"
	CUDAC   Dialect = "cuda-c"
	PTX     Dialect = "ptx"
	HIPC    Dialect = "hip-c"
	// SPIRV is binary.
	SPIRV Dialect = "spirv"
)

// Code is a kernel in the form that a driver loads.
type Code struct {
	Name string
	// Group is the shape of a group of work-items. Unless UsesGroups is set the
	// kernel cannot tell how they are grouped.
	Group      [3]int
	UsesGroups bool

	// Linked is the Go function, for a device without the feature Compiles.
	// It is opaque: such a back end hands the Code to a driver of cpu.Go.
	// The fields after it are for a device with that feature.
	Linked workitem.Sealed

	// Source is the kernel in the device's dialect.
	Source string
	// Raw, unless nil, says that a person wrote Source. Each of Params is then
	// one parameter of its function: a value, or a pointer to a slice's elements.
	Raw *Raw
	// Fast allows fused and hardware math.
	Fast bool
	// Params places each argument in a block of ArgBytes.
	Params   []Param
	ArgBytes int
	// ScratchBytes is the working memory that each host thread needs.
	ScratchBytes int
	// PrivateBytes is the size of one work-item's local arrays.
	PrivateBytes int
	// Lanes is the number of work-items that a host thread runs in lock step.
	// On other devices it is the work-group size of a kernel that does not use
	// groups, and 0 leaves that to the driver.
	Lanes int
	// Work measures one work-item in instructions, or is 0 if it has no bound.
	Work int
}

// Raw describes source that did not come from Go. The function is Code.Name.
type Raw struct {
	Dialect Dialect
	// Defines are macros, each as NAME=VALUE.
	Defines []string
}

// Param is one parameter of a kernel.
type Param struct {
	// Offset is its place in the argument block.
	Offset int
	Slice  bool
	// Size is the bytes of the value, or of one element.
	Size int
	// Read and Written say which ways a host slice must be copied.
	Read, Written bool
	// Elementwise is set if each work-item touches no element of the slice but
	// the one at its own x, so that a part of the range needs only that part.
	Elementwise bool
}

// Launch is one run of a kernel.
type Launch struct {
	// Size is the range's extent, 1 in an unused dimension. It is not empty.
	Size [3]int
	Args []Arg
	// Overlap is set when a slice that may be written shares memory with another.
	// The work-items must then run one after another, in index order.
	Overlap bool

	// Group and SharedBytes are for raw code alone: the shape of a work-group,
	// which the driver picks if it is zero, and its dynamic shared memory.
	Group       [3]int
	SharedBytes int

	// Timed asks the driver to set Elapsed to the kernel's own time, without
	// copies. A driver that has no clock of its own leaves it at 0.
	Timed   bool
	Elapsed time.Duration
	// Busy is set by a driver that runs on host threads, to the sum of the time
	// that each spent in the kernel.
	Busy time.Duration
}

// Arg is one argument of a launch.
type Arg struct {
	// Host holds a value, or the elements of a host slice.
	Host []byte
	// Memory, unless nil, holds a slice's elements from byte Offset on.
	Memory Memory
	Offset int
	// Len counts a slice's elements.
	Len int
}

// Fault is the error of a launch in which compiled code failed a check.
type Fault struct {
	// Site numbers the check within its kernel, and A and B are its operands.
	Site, A, B int64
	// Item is the work-item's global index.
	Item [3]int
}

func (f *Fault) Error() string {
	return fmt.Sprintf("work-item %v failed check %d with %d and %d", f.Item, f.Site, f.A, f.B)
}

// A CompileError is a device compiler's refusal of a kernel's source.
type CompileError struct {
	// Log is what the compiler said.
	Log string
}

func (e *CompileError) Error() string { return "the device's compiler refused it:\n" + e.Log }
