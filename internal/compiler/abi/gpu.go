package abi

// GPUEntry is the one entry of a kernel compiled for a GPU. Its parameters are:
//
//	granary_kernel(Grid, Control *, int32 *claim, arguments, char *slice...)
//
// Grid is passed by value. So is the argument block, padded to at least 8 bytes,
// if it has at most InlineArgBytes; a larger one is a pointer to device memory.
// Each slice parameter follows as the buffer that holds it, which may be null if
// the slice is empty, and its Slice.Data in the block is its offset there in bytes.
//
// claim is two words of device memory that are zero at the start. The second is
// held by whoever is looking at Control.Stop. The first
// work-item to fault or stop sets the first and fills in Control, and the others then
// leave their loops; so after any Status but Done the host zeroes it again.
//
// A kernel that does not use groups takes any work-group size, and a grid that
// covers [First, End) or more; in CUDA C, HIP and SPIR-V each thread has Grid.Each work-items
// along x. One that does use groups takes work-groups of exactly the
// size that the kernel is to see, and a grid of exactly [First, End): the smaller
// groups at the range's edges are launches of their own, with smaller work-groups.
const GPUEntry = "granary_kernel"

// Unroll is how many of its work-items a thread may handle at once, unrolled.
const Unroll = 4

// Stride lies between a thread's work-items. Each Stride threads take that many
// neighbours at a time, so their accesses coalesce; and as it is a constant, a
// thread's addresses differ by constants too.
const Stride = 32

// InlineArgBytes keeps the parameters within the 1 KiB that OpenCL promises.
const InlineArgBytes = 512

// SerialMacro is defined to make a kernel that does not use groups run all of
// [First, End) in index order, from a grid of one work-item. It serves launches
// whose arguments overlap; those of a kernel with groups go a group at a time.
const SerialMacro = "GRANARY_SERIAL"

// PollSteps is the number of loop steps that a work-item takes between looks at
// Control.Stop, each of which may cross the bus.
const PollSteps = 1 << 14

// Grid is the part of a range that one launch on a GPU covers.
type Grid struct {
	Size, First, End [3]int64
	// Polls is a work-item's budget, in units of PollSteps. It ends an endless
	// loop where a running kernel cannot see the host's writes.
	Polls int64
	// Step is 0, or in CUDA C numbers from 1 the launches that share one Control and
	// claim. Such a launch does nothing if claim is set when it starts, and the Site
	// of its fault has Step in the bits from StepShift up.
	Step int64
	// Each is at least 1. Threads cover the range in runs of Stride × Each work-items.
	Each int64
}

// StepShift is explained at Grid.Step.
const StepShift = 32

// Control is shared with the host: mapped where the device allows, and
// otherwise copied before and after. Each word has one writer.
type Control struct {
	// Stop is set to 1 by the host to end the launch.
	Stop int32
	// Status and Fault are written by the work-item that set claim.
	Status Status
	Fault  Fault
}
