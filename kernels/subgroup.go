package kernels

import "unsafe"

// This file is compiled for devices too, so it keeps to the kernel language.

// SubgroupSize is the number of work-items in a subgroup, on every device. A group is
// cut into subgroups in the order of Thread.Local, and the last may be smaller.
//
// A subgroup's work-items exchange values without shared memory where the hardware
// can. Every work-item of the group, not just of the subgroup, must make each such call.
// Unlike a barrier, the calls do not order accesses to memory.
const SubgroupSize = 1 << subgroupBits

const subgroupBits = 5

// Subgroup returns the subgroup's index in its group.
func (t Thread) Subgroup() int { return t.Local() >> subgroupBits }

// SubgroupLocal numbers the work-items of a subgroup from 0 to SubgroupLen()-1.
func (t Thread) SubgroupLocal() int { return t.Local() & (SubgroupSize - 1) }

// SubgroupLen returns the number of work-items in this subgroup.
func (t Thread) SubgroupLen() int {
	return int(min(SubgroupSize, uint32(t.GroupLen()-t.Subgroup()*SubgroupSize)))
}

// SubgroupShuffle returns the v of the work-item whose SubgroupLocal is from. If the
// subgroup has none such, it returns this work-item's own.
func SubgroupShuffle[T any](t Thread, v T, from int) T {
	if uint(from) >= uint(t.SubgroupLen()) {
		from = t.SubgroupLocal()
	}
	if hasSubgroups() {
		return shuffle(v, from)
	}
	return gather(t, exchange[T](t), v)[t.Subgroup()*SubgroupSize+from]
}

// SubgroupBallot returns a mask in which bit i is the vote of the subgroup's work-item i.
// The bits from SubgroupLen up are 0.
func SubgroupBallot(t Thread, vote bool) uint32 {
	if hasSubgroups() {
		return ballot(vote)
	}
	return matchInMemory(t, vote, true)
}

// SubgroupAny reports whether vote is true for some work-item of the subgroup.
func SubgroupAny(t Thread, vote bool) bool { return SubgroupBallot(t, vote) != 0 }

// SubgroupAll reports whether vote is true for every work-item of the subgroup.
func SubgroupAll(t Thread, vote bool) bool { return SubgroupBallot(t, !vote) == 0 }

type integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// SubgroupMatch returns the mask of the subgroup's work-items that have the same v as
// this one. It may take a ballot for each bit of T, so give it the narrowest type.
func SubgroupMatch[T integer](t Thread, v T) uint32 {
	if !hasSubgroups() {
		return matchInMemory(t, v, v)
	}
	var others uint32
	for bit := range uint32(8 * unsafe.Sizeof(v)) {
		zero := v&(1<<bit) == 0 // of the ways to write this, NVRTC makes the fewest instructions of this one
		unlike := ballot(zero)
		if zero {
			unlike = ^unlike
		}
		others |= unlike
	}
	return firstBits(t.SubgroupLen()) &^ others
}

func firstBits(n int) uint32 { return ^uint32(0) >> (uint32(-n) & (SubgroupSize - 1)) }

// matchInMemory returns the mask of the subgroup's work-items whose v is want.
func matchInMemory[T comparable](t Thread, v, want T) (mask uint32) {
	s, first := gather(t, exchange[T](t), v), 0
	if len(s) > SubgroupSize { // else the compiler can see that the whole group gets one ballot
		first = t.Subgroup() * SubgroupSize
	}
	for i := range uint32(SubgroupSize) {
		if s[min(first+int(i), t.GroupLen()-1)] == want {
			mask |= 1 << i
		}
	}
	return mask & firstBits(min(SubgroupSize, t.GroupLen()-first))
}

// SubgroupScan is GroupScan within the subgroup, in the same order.
func SubgroupScan[T any](t Thread, v T, op func(T, T) T) T {
	if hasSubgroups() {
		return scanByShuffles(t, v, SubgroupSize, op)
	}
	return scanInMemory(t, exchange[T](t), v, 1, min(SubgroupSize, t.GroupLen()), op)
}

// scanByShuffles is right in the first n work-items of each subgroup.
func scanByShuffles[T any](t Thread, v T, n int, op func(T, T) T) T {
	i := t.SubgroupLocal()
	for round := range uint32(subgroupBits) {
		if width := 1 << round; width < n {
			if lower := shuffle(v, i&^(width-1)-1); i&width != 0 {
				v = op(lower, v)
			}
		}
	}
	return v
}

// SubgroupReduce returns to each work-item what SubgroupScan gives the last. So its order is GroupReduce's.
func SubgroupReduce[T any](t Thread, v T, op func(T, T) T) T {
	return SubgroupShuffle(t, SubgroupScan(t, v, op), t.SubgroupLen()-1)
}

// SubgroupSum returns the sum of v over the subgroup, in GroupReduce's order.
func SubgroupSum[T Number](t Thread, v T) T {
	return SubgroupReduce(t, v, func(a, b T) T { return a + b })
}

// SubgroupMin returns the least v in the subgroup, as Go's min finds it.
func SubgroupMin[T Number](t Thread, v T) T {
	return SubgroupReduce(t, v, func(a, b T) T { return min(a, b) })
}

// SubgroupMax returns the greatest v in the subgroup, as Go's max finds it.
func SubgroupMax[T Number](t Thread, v T) T {
	return SubgroupReduce(t, v, func(a, b T) T { return max(a, b) })
}
