package kernels

import (
	"fmt"

	"github.com/granary/granary/internal/launch/workitem"
)

// A Thread is one work-item: one run of a kernel's body, for one index of the
// range. It is valid until that run returns.
//
// Work-items form groups, which share memory and barriers. The directive fixes
// their shape, as in "//granary:kernel group=16x16"; the default is 64. A group
// at the edge of the range is smaller, since the body never runs beyond it.
type Thread workitem.Handle

// At returns the work-item of that index, in one to three dimensions, for
// calling a kernel from a test. It is the last of its range and a group of its
// own. At panics on any other number of dimensions.
func At(index ...int) Thread {
	if len(index) < 1 || len(index) > 3 {
		panic(fmt.Sprintf("kernels.At takes 1 to 3 numbers, not %d", len(index)))
	}
	var at [3]int
	copy(at[:], index)
	return Thread(workitem.Alone(at, [3]int{at[0] + 1, at[1] + 1, at[2] + 1}))
}

func (t Thread) item() *workitem.Item { return workitem.Handle(t).Item() }

// X returns the work-item's index in the range, along x.
func (t Thread) X() int { return t.item().Index[0] }

// Y returns the work-item's index in the range, along y.
func (t Thread) Y() int { return t.item().Index[1] }

// Z returns the work-item's index in the range, along z.
func (t Thread) Z() int { return t.item().Index[2] }

// SizeX returns the range's extent, along x.
func (t Thread) SizeX() int { return t.item().Size[0] }

// SizeY returns the range's extent, along y.
func (t Thread) SizeY() int { return t.item().Size[1] }

// SizeZ returns the range's extent, along z.
func (t Thread) SizeZ() int { return t.item().Size[2] }

// LocalX returns the work-item's index in its group, along x.
func (t Thread) LocalX() int { return t.item().Local[0] }

// LocalY returns the work-item's index in its group, along y.
func (t Thread) LocalY() int { return t.item().Local[1] }

// LocalZ returns the work-item's index in its group, along z.
func (t Thread) LocalZ() int { return t.item().Local[2] }

// GroupX returns the group's index among the groups, along x.
func (t Thread) GroupX() int { return t.item().Group[0] }

// GroupY returns the group's index among the groups, along y.
func (t Thread) GroupY() int { return t.item().Group[1] }

// GroupZ returns the group's index among the groups, along z.
func (t Thread) GroupZ() int { return t.item().Group[2] }

// Local numbers the work-items of a group from 0 to GroupLen()-1, x fastest.
func (t Thread) Local() int { return t.item().Rank }

// GroupLen returns the number of work-items in this group.
func (t Thread) GroupLen() int { return t.item().GroupLen }

// Barrier waits for all work-items of the group, each of which must reach it.
// What any of them wrote before it, all of them see after it.
func (t Thread) Barrier() { t.item().Barrier() }

// Shared returns a fresh, zeroed value that the group shares. Every work-item
// of the group must make the call, and the nth call of each gives the same value.
func Shared[T any](t Thread) *T {
	return workitem.Shared(t.item(), func() *T { return new(T) })
}

// inTurn is true in code that is compiled for a CPU. What is the same for a whole group is there done once.
func inTurn() bool { return false }

// addInTurn is AtomicAdd for code under inTurn, which has made sure of the type.
func addInTurn[T Number](p *T, v T) { *p += v }

// slots is Shared for a slice as long as the declared size of the group.
func slots[T any](t Thread) []T {
	return workitem.Shared(t.item(), func() []T { return make([]T, t.item().Slots()) })
}

// exchange is slots for a value that is read before the next such call, so that all may use one piece of memory.
func exchange[T any](t Thread) []T { return slots[T](t) }

// hasSubgroups is true in code that is compiled for hardware with subgroups of SubgroupSize.
// Only such code reaches shuffle and ballot, which are ir.Shuffle and ir.Ballot.
func hasSubgroups() bool { return false }

func shuffle[T any](T, int) T { panic("kernels: plain Go has no subgroups") }
func ballot(bool) uint32      { panic("kernels: plain Go has no subgroups") }
