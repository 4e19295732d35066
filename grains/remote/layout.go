package remote

import (
	"fmt"
	"math"
	"slices"

	"github.com/granary/granary/memory"
)

// An Option changes how a new array lies on its devices. The zero Option changes nothing.
type Option struct{ apply func(*layout) }

type layout struct {
	block, halo int
	replicated  bool
	cuts        []int // nil for even parts
}

// Blocks splits an array only at multiples of n elements, such as between the rows of a
// matrix. Arrays with the same number of blocks give each device the same blocks.
func Blocks(n int) Option { return Option{func(l *layout) { l.block = n }} }

// Cuts says at which element each part but the first starts, for devices or elements that
// differ in speed. They must not fall, and a part may be empty.
func Cuts(at ...int) Option {
	return Option{func(l *layout) { l.cuts = append([]int{0}, at...) }}
}

// Halo gives each part's buffer n more elements before its own, and n after. They hold
// copies of the neighbouring elements, as of the last Write or ExchangeHalos. Those beyond
// the array's ends start as zeros.
func Halo(n int) Option { return Option{func(l *layout) { l.halo = n }} }

// Replicated gives each device the whole array.
func Replicated() Option { return Option{func(l *layout) { l.replicated = true }} }

func newLayout(n, parts int, options []Option) (layout, error) {
	l := layout{block: 1}
	for _, o := range options {
		if o.apply != nil {
			o.apply(&l)
		}
	}
	switch {
	case l.block < 1:
		return l, fmt.Errorf("%w: a block cannot have %d elements; give it 1 or more", memory.ErrRange, l.block)
	case l.halo < 0 || l.halo > (math.MaxInt-n)/2:
		return l, fmt.Errorf("%w: a halo cannot have %d elements", memory.ErrRange, l.halo)
	case l.replicated && (l.halo > 0 || l.cuts != nil):
		return l, fmt.Errorf("%w: a replicated array is not split; leave out Halo and Cuts", memory.ErrRange)
	case l.cuts == nil:
	case len(l.cuts) != parts || !slices.IsSorted(l.cuts) || l.cuts[parts-1] > n || slices.ContainsFunc(l.cuts, func(at int) bool { return at%l.block != 0 && at != n }):
		return l, fmt.Errorf("%w: cannot cut %d elements at %v; give %d cuts in order, between blocks of %d", memory.ErrRange, n, l.cuts[1:], parts-1, l.block)
	default:
		l.cuts = append(l.cuts, n)
	}
	return l, nil
}

// bounds returns the elements of the ith of some parts.
func (l layout) bounds(n, i, parts int) (from, to int) {
	if l.replicated || n == 0 {
		return 0, n
	}
	if l.cuts != nil {
		return l.cuts[i], l.cuts[i+1]
	}
	blocks := (n-1)/l.block + 1
	start := func(i int) int {
		if first := blocks/parts*i + min(i, blocks%parts); first < blocks {
			return first * l.block
		}
		return n
	}
	return start(i), start(i + 1)
}

// A piece is a spot that holds an array's bytes from start on. The first halo starts below 0.
type piece struct {
	spot
	start int
}

// within returns what a piece has of some bytes, which may be none.
func (p piece) within(from, to int) piece {
	from = min(max(from, p.start), p.end())
	return piece{p.cut(from-p.start, max(0, min(to, p.end())-from)), from}
}

func (p piece) end() int { return p.start + p.Bytes }

// fill returns the moves that give each target what the sources have of it.
func fill(targets, sources []piece) (moves []move) {
	for _, target := range targets {
		for _, source := range sources {
			if from := source.within(target.start, target.end()); from.Bytes > 0 {
				moves = append(moves, move{target.within(from.start, from.end()).spot, from.spot})
			}
		}
	}
	return moves
}
