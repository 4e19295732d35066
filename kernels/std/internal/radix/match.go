package radix

import "github.com/granary/granary/kernels"

// Heads marks each sorted key that differs from the one before with 1, and the others with 0.
//
//granary:kernel
func Heads[K kernels.Number](t kernels.Thread, keys []K, marks []uint8, ones []uint32) {
	var head uint8
	if i := t.X(); i == 0 || code(keys[i]) != code(keys[max(0, i-1)]) {
		head = 1
	}
	marks[t.X()], ones[t.X()] = head, uint32(head)
}

// search returns the first index in [low, high) that is not before, or high.
func search(low, high int, before func(i int) bool) int {
	for low < high {
		if middle := (low + high) >> 1; before(middle) {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

// Match finds the sorted keys of right that equal each key of left: sizes[i] of
// them, from firsts[i] on.
//
//granary:kernel
func Match[K kernels.Number](t kernels.Thread, left, right []K, firsts []uint32, sizes []int) {
	k := left[t.X()]
	c := code(k)
	first := search(0, len(right), func(i int) bool { return code(right[i]) < c })
	// Most keys have few matches, so the end is sought in steps that double.
	equal, reach := func(i int) bool { return right[i] == k }, 1
	for first+reach <= len(right) && equal(first+reach-1) {
		reach *= 2
	}
	end := search(first+reach/2, min(len(right), first+reach-1), equal)
	firsts[t.X()], sizes[t.X()] = uint32(first), end-first
}

// Pair writes one pair of rows for each work-item, so a key with many matches is
// shared out too. starts is the exclusive scan of Match's sizes, and rows has the
// row of each sorted key.
//
//granary:kernel
func Pair(t kernels.Thread, starts []int, firsts, rows []uint32, leftRows, rightRows []int) {
	at := t.X()
	left := search(0, len(starts), func(i int) bool { return starts[i] <= at }) - 1
	leftRows[at], rightRows[at] = left, int(rows[int(firsts[left])+at-starts[left]])
}
