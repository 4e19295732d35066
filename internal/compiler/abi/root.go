package abi

// Root is what a module of SPIR-V finds at the address in its push constant. Its parameters
// follow, each at a multiple of 8 bytes: a value as itself, and a pointer as a device address.
type Root struct {
	// Tables is the address of the module's constant data.
	Tables uint64
	// Group is the shape of the work-items in a work-group, which may have more threads.
	Group [3]uint32
	// Inverse stands in for division by Group's first two: n/Group[i] is n*Inverse[i] >> InverseShift.
	Inverse [2]uint32
	// Zero is a 0 that no compiler can know of.
	Zero uint32
}

// InverseShift is exact for groups of up to MaxThreads.
const (
	InverseShift = 20
	MaxThreads   = 1024
)

// NewRoot returns the Root of a launch.
func NewRoot(tables uint64, group [3]int) Root {
	r := Root{Tables: tables, Group: [3]uint32{uint32(group[0]), uint32(group[1]), uint32(group[2])}}
	for i := range r.Inverse {
		r.Inverse[i] = (1<<InverseShift + r.Group[i] - 1) / r.Group[i]
	}
	return r
}
