package gpu

import "context"

// A RingDriver is a Driver that runs rings. A ring's queues, tables and loop are
// the same on every device: a driver only launches the kernel.
type RingDriver interface {
	Driver
	// RingTraits says how the device runs a ring.
	RingTraits() RingTraits
	// LoadRing makes a ring's kernel ready to launch. It may take seconds.
	LoadRing(ctx context.Context, code RingCode) (RingModule, error)
}

// RingTraits say how a device runs a ring.
type RingTraits struct {
	Mode RingMode
	// Workers is how many threads or work-items serve one ring, unless its user
	// asks for fewer.
	Workers int
}

// A RingMode says how the host and a ring's kernel share time and memory.
type RingMode uint8

const (
	// RingOnHost runs each worker as a short call on the thread that launches it,
	// so a sender may run an idle worker itself.
	RingOnHost RingMode = iota
	// RingResident is RingPerBatch on a device that sees the host's writes to mapped memory
	// while it runs, and is seen. A few workers then stay between launches, until the host stops them.
	RingResident
	// RingPerBatch runs all workers in launches that end by themselves.
	RingPerBatch
)

// RingCode is a ring's kernel in the form that a driver loads.
type RingCode struct {
	Name string
	// Source is in the device's dialect of C. Its kernel granary_ring takes the
	// memory of a RingLaunch and then its Task.
	Source string
	// Fast allows fused and hardware math.
	Fast bool
	// Linked is one worker of that kernel in Go, for a device without the feature
	// Compiles.
	Linked func(memory [][]byte, task uint64, worker int) error
}

// RingLaunch is one run of a ring's kernel.
type RingLaunch struct {
	// Memory may have one allocation many times. The kernel writes none that is Pinned.
	Memory []Memory
	Task   uint64
	// The workers are Count from First on. Only in RingOnHost is First ever not 0.
	First, Count int
	// Stop and Yield are words of mapped memory in a launch that stays, and
	// otherwise nil. The kernel soon returns when either is not 0. The ring's owner
	// sets Stop. Yield is the driver's, for parking the kernel around a call that
	// would wait for it. The kernel also returns by itself if its host falls silent. Its
	// owner launches it again, until Stop.
	Stop, Yield *uint32
}

// A RingModule is a ring's kernel that is loaded on a device.
type RingModule interface {
	// Launch returns when the kernel has. Its caller sees to it that that is soon,
	// so Driver.Halt need not end it. Launches of different workers may run at
	// once, each with its own l.
	Launch(l *RingLaunch) error
	// Close unloads the kernel. No launch of it is running.
	Close() error
}
