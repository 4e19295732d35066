package kernels

// This file is compiled for devices too, so it keeps to the kernel language and
// imports nothing.

// Number is any integer or floating-point type that kernels have.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 |
		~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 |
		~float32 | ~float64
}

// GroupReduce combines the v of all work-items in the group and returns the
// result to each. Every work-item must make the call.
//
// Neighbours are paired, then neighbouring pairs, and so on. The order is the
// same on every device, and the lower work-item is always on the left, so op
// need not commute.
func GroupReduce[T any](t Thread, v T, op func(T, T) T) T {
	return pairUp(t, gather(t, slots[T](t), v), op)
}

// gather puts the v of each work-item in s, and returns s.
func gather[T any](t Thread, s []T, v T) []T {
	s[t.Local()] = v
	t.Barrier()
	return s
}

func pairUp[T any](t Thread, s []T, op func(T, T) T) T {
	i, n := t.Local(), t.GroupLen()
	for width := 1; width < n; width *= 2 {
		if left := 2 * width * i; left+width < n {
			s[left] = op(s[left], s[left+width])
		}
		t.Barrier()
	}
	return s[0]
}

// GroupScan returns the v of this work-item combined with those of all before
// it in the group. Every work-item must make the call. The last one gets exactly
// what GroupReduce gives.
func GroupScan[T any](t Thread, v T, op func(T, T) T) T {
	width := 1
	if hasSubgroups() {
		v, width = scanByShuffles(t, v, SubgroupSize, op), SubgroupSize
	}
	return scanInMemory(t, slots[T](t), v, width, t.GroupLen(), op)
}

// scanInMemory joins the scans of blocks of that width until they have at least n work-items.
func scanInMemory[T any](t Thread, s []T, v T, width, n int, op func(T, T) T) T {
	gather(t, s, v)
	for i := t.Local(); width < n; width *= 2 {
		// The upper half of each block takes in the total of its lower half,
		// which nobody writes in this round.
		if i&width != 0 {
			v = op(s[i&^(width-1)-1], v)
			s[i] = v
		}
		t.Barrier()
	}
	return v
}

// reduceNumbers is GroupReduce for an op that is the same for all work-items, and has no effect.
func reduceNumbers[T Number](t Thread, s []T, v T, op func(T, T) T) T {
	if hasSubgroups() {
		return reduceByShuffles(t, s, v, op)
	}
	gather(t, s, v)
	n := t.GroupLen()
	if !inTurn() {
		return pairUp(t, s, op)
	}
	if T(1)/2 == 0 { // integers give one result in any order
		v = s[0]
		for i := 1; i < n; i++ {
			v = op(v, s[i])
		}
		return v
	}
	for ; n > 1; n = (n + 1) / 2 {
		last := s[n-1]
		for i := range min(uint(n), uint(len(s))) / 2 {
			s[i] = op(s[2*i], s[2*i+1])
		}
		if n%2 == 1 {
			s[n/2] = last
		}
	}
	return s[0]
}

// reduceByShuffles reduces each subgroup, and then the first reduces those results.
func reduceByShuffles[T Number](t Thread, s []T, v T, op func(T, T) T) T {
	v = scanByShuffles(t, v, len(s), op)
	if t.SubgroupLocal() == t.SubgroupLen()-1 {
		s[t.Subgroup()] = v
	}
	t.Barrier()
	if len(s) <= SubgroupSize {
		return s[0]
	}
	last := (t.GroupLen() - 1) >> subgroupBits
	v = scanByShuffles(t, s[min(t.SubgroupLocal(), last)], (len(s)+SubgroupSize-1)/SubgroupSize, op)
	if t.Local() == last {
		s[SubgroupSize] = v
	}
	t.Barrier()
	return s[SubgroupSize]
}

// GroupSum returns the sum of v over the group, in GroupReduce's order.
func GroupSum[T Number](t Thread, v T) T {
	s := slots[T](t)
	if word := 1 << 20; !inTurn() || T(1)/2 != 0 || int(T(word)) != word {
		return reduceNumbers(t, s, v, func(a, b T) T { return a + b })
	}
	s[0] = 0
	t.Barrier()
	addInTurn(&s[0], v)
	t.Barrier()
	return s[0]
}

// GroupMin returns the least v in the group, as Go's min finds it.
func GroupMin[T Number](t Thread, v T) T {
	return reduceNumbers(t, slots[T](t), v, func(a, b T) T { return min(a, b) })
}

// GroupMax returns the greatest v in the group, as Go's max finds it.
func GroupMax[T Number](t Thread, v T) T {
	return reduceNumbers(t, slots[T](t), v, func(a, b T) T { return max(a, b) })
}
