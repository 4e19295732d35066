// Package tile has what the library's kernels share: the shape of a group's work,
// and a scan over the group.
package tile

import "github.com/granary/granary/kernels"

const (
	// Run is the number of neighbouring values that are added one after another.
	Run = 16
	// Group is the number of work-items that share a tile. Every GPU allows so many.
	Group = Run * Run
	// Subgroups is the number of those in a group.
	Subgroups = Group / kernels.SubgroupSize
	// Size is the number of elements in a tile: a run for each work-item.
	Size = Group * Run
)

// Padded is where element i lies in an array with a gap after each run. The gap
// puts the starts of neighbouring runs in different banks of shared memory.
func Padded(i int) int { return i + i>>4 }

// Sums is the shared memory of Before.
type Sums[T kernels.Number] struct {
	items [Group + Run]T
	runs  [Run + 1]T
}

// Offset returns the sum of the v of the work-items before this one, and that of all. It has a
// barrier inside, and another must lie between two calls on the same sums. Its order suits only integers.
func Offset[T kernels.Number](t kernels.Thread, sums *[Subgroups]T, v T) (before, total T) {
	through := kernels.SubgroupScan(t, v, func(a, b T) T { return a + b })
	if t.SubgroupLocal() == kernels.SubgroupSize-1 {
		sums[t.Subgroup()] = through
	}
	t.Barrier()
	before = through - v
	for i := range int32(Subgroups) {
		if total += sums[i]; i < int32(t.Subgroup()) {
			before += sums[i]
		}
	}
	return before, total
}

// Before is Offset from a carry, for any number. Floats are added in the order that package std
// promises: runs, then their totals, and then each run again from the sum of all before it.
func Before[T kernels.Number](t kernels.Thread, s *Sums[T], v, carry T) (before, total T) {
	if T(1)/2 == 0 {
		before, total = Offset(t, (*[Subgroups]T)(s.runs[:]), v)
		return carry + before, carry + total
	}
	me := t.LocalX() & (Group - 1)
	s.items[Padded(me)] = v
	t.Barrier()
	var run [Run]T
	mine := me & (Run - 1)
	if me < Run {
		var sum T
		for j := range Run {
			run[j] = s.items[mine*(Run+1)+j]
			sum += run[j]
		}
		s.runs[mine] = sum
	}
	t.Barrier()
	if me == 0 {
		for j := range Run {
			s.runs[j], carry = carry, carry+s.runs[j]
		}
		s.runs[Run] = carry
	}
	t.Barrier()
	if me < Run {
		sum := s.runs[mine]
		for j := range Run {
			s.items[mine*(Run+1)+j] = sum
			sum += run[j]
		}
	}
	t.Barrier()
	return s.items[Padded(me)], s.runs[Run]
}
