package radix

import "github.com/granary/granary/kernels"

// On a CPU a pass over memory waits for each line that it writes. So keys are split
// by their highest digit until a bucket fits the cache, where FinishAlone sorts it.
//
// To split, each work-item has a block of keys. counts has a row for each digit and a
// column for each block, so its exclusive scan says where each block's keys go.

func blockOf[T kernels.Number](t kernels.Thread, x []T, block int) []T {
	return x[t.X()*block : min(len(x), (t.X()+1)*block)]
}

// CountAlone counts the digits of each block.
//
//granary:kernel group=1
func CountAlone[K kernels.Number](t kernels.Thread, pass Pass, block int, keys []K, counts []uint32) {
	for d, n := range histogram(pass, blockOf(t, keys, block)) {
		counts[d*t.SizeX()+t.X()] = n
	}
}

func histogram[K kernels.Number](pass Pass, keys []K) (counts [Digits]uint32) {
	// Neighbours count in different tables, or equal digits would wait for each other.
	var tables [4][Digits]uint32
	for ; len(keys) >= stride; keys = keys[stride:] {
		some := (*[stride]K)(keys)
		for j := range stride / 4 {
			tables[0][digit(pass, some[4*j])]++
			tables[1][digit(pass, some[4*j+1])]++
			tables[2][digit(pass, some[4*j+2])]++
			tables[3][digit(pass, some[4*j+3])]++
		}
	}
	for _, k := range keys {
		tables[0][digit(pass, k)]++
	}
	for d := range Digits {
		counts[d] = tables[0][d] + tables[1][d] + tables[2][d] + tables[3][d]
	}
	return counts
}

// stride is the number of keys between two looks at whether to stop.
const stride = 64

// line is the number of keys with one digit that are written together. Written
// singly, to places that lie a power of two apart as they do for keys in sequence,
// they would evict each other from the cache.
const line = 16

// A spool gathers elements by digit, and writes them a line at a time.
type spool[T kernels.Number] [Digits][line]T

// flush writes the elements of digit d that belong at [from, to), within one line.
func (s *spool[T]) flush(dst []T, d, from, to uint32) {
	if to-from == line {
		whole := (*[line]T)(dst[from:])
		for j := range line {
			whole[j] = s[d][j]
		}
		return
	}
	for at := from; at < to; at++ {
		dst[at] = s[d][at%line]
	}
}

type cursors struct{ first, next [Digits]uint32 }

func (c *cursors) start(t kernels.Thread, places []uint32) {
	for d := range Digits {
		c.first[d] = places[d*t.SizeX()+t.X()]
		c.next[d] = c.first[d]
	}
}

// move sends from[i] to where the digit of keys[i] says.
func move[K, T kernels.Number](t kernels.Thread, pass Pass, places []uint32, keys []K, from, to []T) {
	var (
		c cursors
		s spool[T]
	)
	c.start(t, places)
	put := func(k K, v T) {
		d := digit(pass, k)
		at := c.next[d]
		c.next[d], s[d][at%line] = at+1, v
		if at%line == line-1 {
			s.flush(to, d, max(c.first[d], at-(line-1)), at+1)
		}
	}
	for ; len(keys) >= stride; keys, from = keys[stride:], from[stride:] {
		some, moved := (*[stride]K)(keys), (*[stride]T)(from)
		for j := range stride {
			put(some[j], moved[j])
		}
	}
	for i, k := range keys {
		put(k, from[i])
	}
	for d := range uint32(Digits) {
		s.flush(to, d, max(c.first[d], c.next[d]&^(line-1)), c.next[d])
	}
}

// MoveAlone moves each block's keys to their places.
//
//granary:kernel group=1
func MoveAlone[K kernels.Number](t kernels.Thread, pass Pass, block int, places []uint32, keys, to []K) {
	keys = blockOf(t, keys, block)
	move(t, pass, places, keys, keys, to)
}

// FollowAlone moves each block's values to the places of their keys.
//
//granary:kernel group=1
func FollowAlone[K, V kernels.Number](t kernels.Thread, pass Pass, block int, places []uint32, keys []K, values, to []V) {
	move(t, pass, places, blockOf(t, keys, block), blockOf(t, values, block), to)
}
