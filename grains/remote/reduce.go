package remote

import (
	"math/bits"

	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/internal/remote/fold"
	"github.com/granary/granary/kernels"
)

// A Reduction is how AllReduce combines two numbers.
type Reduction int32

// The reductions. Min and Max are Go's own.
const (
	Sum Reduction = fold.Sum
	Min Reduction = fold.Min
	Max Reduction = fold.Max
)

// A Number is an element that AllReduce can combine.
type Number interface {
	int32 | int64 | int | uint32 | uint64 | float32 | float64
}

const (
	// cacheLine is what the slices that devices deal among themselves are multiples of.
	cacheLine = 64
	// With up to maxRedundant devices, each finishes a small sum itself, which saves a hop.
	maxRedundant = 8
	// minSlice is the fewest bytes that are worth giving a device to finish.
	minSlice = 32 << 10
)

// AllReduce combines the rows of terms, and gives the result to each part of a replicated
// array. A row is as long as result, and terms must have been made with Blocks of whole rows.
//
// Rows are combined in a fixed tree: five give ((0 1) (2 3)) 4. So a sum of floats depends on
// the rows alone, and has the same bits on any number of devices.
func AllReduce[T Number](result, terms *Array[T], how Reduction) Op {
	return Op{func(p *plan) {
		switch width := result.n; {
		case how < Sum || how > Max:
			p.refuse("there is no reduction %d; use remote.Sum, Min or Max", how)
		case !result.replicated || terms.replicated:
			p.refuse("the result of an all-reduce must be made with remote.Replicated, and its terms without")
		case width == 0 && terms.n == 0:
		case width == 0 || terms.n == 0 || terms.n%width != 0 || terms.block%width != 0:
			p.refuse("%d terms in blocks of %d are not whole rows of %d; make one row or more, with remote.Blocks(%[3]d)", terms.n, terms.block, width)
		default:
			r := &reduction[T]{p: p, how: how, rows: terms.n / width, bytes: width * pool.SizeOf[T](), known: make(map[subtree]spot)}
			for _, own := range terms.elements(false) {
				r.climb(own)
			}
			r.finish(result.buffers())
		}
	}}
}

// A subtree is the rows from index<<level, of which there are 1<<level or as many as are left.
type subtree struct{ level, index int }

type reduction[T Number] struct {
	p           *plan
	how         Reduction
	rows, bytes int // bytes are those of a row
	// known has the largest subtrees that lie on one device, and order lists them.
	known map[subtree]spot
	order []subtree
}

// combine sets each row of to from every other row of left and right.
func (r *reduction[T]) combine(to, left, right spot, rows int) {
	as := func(s spot) script.Slice[T] { return script.Cast[T, byte](script.Of[byte](s.Region)) }
	width := to.Bytes / rows / pool.SizeOf[T]()
	over := kernels.Range(width, rows)
	if width == 1 {
		over = kernels.Range(rows)
	}
	r.p.launch(to.d, fold.PairsMsg[T]{Over: over, How: int32(r.how), Width: width, To: as(to), Left: as(left), Right: as(right)})
}

// climb combines one device's rows a level at a time. A row at either end whose sibling is elsewhere stays as it is.
func (r *reduction[T]) climb(own piece) {
	values, from, to := own.spot, own.start/r.bytes, own.end()/r.bytes
	leave := func(level, index, at int) {
		r.known[subtree{level, index}], r.order = values.cut(at*r.bytes, r.bytes), append(r.order, subtree{level, index})
	}
	for level := 0; from < to; level++ {
		first := from & 1
		if first == 1 {
			leave(level, from, 0)
		}
		if to&1 == 1 {
			leave(level, to-1, to-1-from)
		}
		if from, to = (from+1)/2, to/2; from < to {
			above, span := r.p.scratch(own.d, (to-from)*r.bytes), (2*(to-from)-1)*r.bytes
			r.combine(above, values.cut(first*r.bytes, span), values.cut((first+1)*r.bytes, span), to-from)
			values = above
		}
	}
}

// finish has some devices complete the tree, each for a slice of the columns, and send that to the others.
func (r *reduction[T]) finish(results []piece) {
	slices, redundant := results, len(results) <= maxRedundant && r.bytes <= minSlice
	if !redundant {
		slices = make([]piece, min(len(results), (r.bytes-1)/minSlice+1))
		for i := range slices {
			slices[i] = results[i].within(layout{block: cacheLine}.bounds(r.bytes, i, len(slices)))
		}
	}
	var moves []move
	known := make([]map[subtree]spot, len(slices))
	for i, slice := range slices {
		known[i] = make(map[subtree]spot)
		for _, t := range r.order {
			value := r.known[t].cut(slice.start, slice.Bytes)
			if known[i][t] = value; value.d != slice.d {
				known[i][t] = r.p.scratch(slice.d, slice.Bytes)
				moves = append(moves, move{known[i][t], value})
			}
		}
	}
	r.p.exchange(moves)
	for i, slice := range slices {
		root := r.value(known[i], subtree{bits.Len(uint(r.rows - 1)), 0}, func() spot { return slice.spot })
		r.p.exchange([]move{{slice.spot, root}})
	}
	if !redundant {
		r.p.exchange(fill(results, slices))
	}
}

// value returns where a subtree's value is. If it must be computed, it goes to room.
func (r *reduction[T]) value(known map[subtree]spot, t subtree, room func() spot) spot {
	if value, ok := known[t]; ok {
		return value
	}
	left, right := subtree{t.level - 1, 2 * t.index}, subtree{t.level - 1, 2*t.index + 1}
	if right.index<<right.level >= r.rows {
		return r.value(known, left, room)
	}
	to := room()
	scratch := func() spot { return r.p.scratch(to.d, to.Bytes) }
	r.combine(to, r.value(known, left, scratch), r.value(known, right, scratch), 1)
	return to
}
