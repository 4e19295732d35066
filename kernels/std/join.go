package std

import (
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std/internal/fold"
	"github.com/granary/granary/kernels/std/internal/radix"
	"github.com/granary/granary/memory"
)

// Join finds each pair of rows i and j with left[i] == right[j], in the order of i
// and then j. It sets leftRows and rightRows, which have one length, to the pairs,
// and count[0] to their number. Gather then fetches any column by those rows.
//
// As with ==, NaN matches nothing and -0 matches +0. It sorts a copy of right, so
// let that be the shorter. JoinCount says how much room the pairs need.
func Join[K kernels.Number](leftRows, rightRows, count memory.Slice[int], left, right memory.Slice[K]) kernels.Message {
	return operation{"Join", func(s *signature) func(*script.Run) {
		leftRows, rightRows := updates(s, "leftRows", leftRows), updates(s, "rightRows", rightRows)
		count, left, right := declareJoin(s, count, left, right)
		s.sameLength(leftRows, rightRows)
		return func(r *script.Run) {
			sorted := duplicate(r, right.On(r))
			rows := sortRows(r, rising, sorted)
			firsts, sizes := match(r, left.On(r), sorted)
			total := script.Scratch[int](r, 1)
			reduce(r, fold.OpSum, total, sizes)
			n, ok := fits(r, total, leftRows)
			if !ok {
				return
			}
			scan(r, false, sizes, sizes)
			r.Launch(radix.PairMsg{Over: kernels.Range(n), Starts: sizes, Firsts: firsts, Rows: rows, LeftRows: leftRows.On(r), RightRows: rightRows.On(r)})
			script.Copy[int](r, count.On(r), total)
		}
	}}
}

// JoinCount sets count[0] to the number of pairs that Join finds.
func JoinCount[K kernels.Number](count memory.Slice[int], left, right memory.Slice[K]) kernels.Message {
	return operation{"JoinCount", func(s *signature) func(*script.Run) {
		count, left, right := declareJoin(s, count, left, right)
		return func(r *script.Run) {
			sorted := duplicate(r, right.On(r))
			sortWords(r, rising, sorted, script.Slice[uint8]{})
			_, sizes := match(r, left.On(r), sorted)
			reduce(r, fold.OpSum, count.On(r), sizes)
		}
	}}
}

func declareJoin[K kernels.Number](s *signature, count memory.Slice[int], left, right memory.Slice[K]) (c argument[int], l, r argument[K]) {
	c, l, r = result(s, "count", count), reads(s, "left", left), reads(s, "right", right)
	s.countable(l) // so that the number of pairs fits an int
	s.countable(r)
	return c, l, r
}

func match[K kernels.Number](r *script.Run, left, sorted script.Slice[K]) (firsts script.Slice[uint32], sizes script.Slice[int]) {
	firsts, sizes = script.Scratch[uint32](r, left.Len()), script.Scratch[int](r, left.Len())
	r.Launch(radix.MatchMsg[K]{Over: kernels.Range(left.Len()), Left: left, Right: sorted, Firsts: firsts, Sizes: sizes})
	return firsts, sizes
}
