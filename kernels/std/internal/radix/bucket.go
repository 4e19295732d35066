package radix

import "github.com/granary/granary/kernels"

// FinishAlone sorts one bucket, by as many of its lowest digits as bytes says. It
// leaves those of more than limit keys. starts has each bucket's first index, and
// then the end. The result is in keys if stay is set, and otherwise in spare; the
// other is spoilt. There may be no values.
//
//granary:kernel group=1
func FinishAlone[K, V kernels.Number](t kernels.Thread, flip uint32, bytes, limit int, stay bool, starts []int, keys, spare []K, values, spareValues []V) {
	first, end, paired := starts[t.X()], starts[t.X()+1], len(values) > 0
	if end == first || end-first > limit {
		return
	}
	// Copying in order brings both into the cache, and lets the passes start from either.
	keys, spare = keys[first:end], spare[first:end]
	var differing uint64
	for i, k := range keys {
		spare[i], differing = k, differing|(code(k)^code(keys[0]))
	}
	if paired {
		values, spareValues = values[first:end], spareValues[first:end]
		copy(spareValues, values)
	}
	forth := stay // whether the next pass goes from keys to spare
	for b := range bytes {
		if differing>>(8*b)&0xff != 0 {
			forth = !forth
		}
	}
	for b := range bytes {
		if differing>>(8*b)&0xff == 0 {
			continue
		}
		if pass := (Pass{uint32(8 * b), flip}); forth {
			inCache(pass, keys, spare, values, spareValues)
		} else {
			inCache(pass, spare, keys, spareValues, values)
		}
		forth = !forth
	}
}

// inCache makes a whole pass.
func inCache[K, V kernels.Number](pass Pass, keys, to []K, values, valuesTo []V) {
	next := histogram(pass, keys)
	var sum uint32
	for d := range Digits {
		next[d], sum = sum, sum+next[d]
	}
	if len(values) == 0 {
		for _, k := range keys {
			d := digit(pass, k)
			at := next[d]
			next[d], to[at] = at+1, k
		}
		return
	}
	for i, k := range keys {
		d := digit(pass, k)
		at := next[d]
		next[d], to[at], valuesTo[at] = at+1, k, values[i]
	}
}
