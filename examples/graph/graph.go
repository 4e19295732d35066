package main

import (
	"cmp"
	"slices"
	"strconv"
)

// An id is a vertex as the file names it: any int64 or uint64.
type id struct {
	bits     uint64
	negative bool
}

func (a id) compare(b id) int {
	switch {
	case a.negative == b.negative:
		return cmp.Compare(a.bits, b.bits)
	case a.negative:
		return -1
	}
	return 1
}

func (a id) appendTo(text []byte) []byte {
	if a.negative {
		return strconv.AppendInt(text, int64(a.bits), 10)
	}
	return strconv.AppendUint(text, a.bits, 10)
}

// A graph numbers its vertices by rising id. The edges of vertex v lead to
// targets[starts[v]:starts[v+1]], in rising order and once to each.
type graph struct {
	ids             []id
	starts, targets []int32
	// weights is empty if the algorithm has no use for them.
	weights []float64
}

func (g *graph) edgesOf(vertices []int32) (n int) {
	for _, v := range vertices {
		n += int(g.starts[v+1] - g.starts[v])
	}
	return n
}

// A listing is a graph as it is read. Vertices are numbered as they first appear.
type listing struct {
	// numbers has the ids that are not negative, and then those that are. A key of
	// one word is much faster than an id.
	numbers  [2]map[uint64]int32
	ids      []id
	from, to []int32
	weights  []float64
}

func newListing() *listing { return &listing{numbers: [2]map[uint64]int32{{}, {}}} }

func (l *listing) number(v id) int32 {
	numbers := l.numbers[0]
	if v.negative {
		numbers = l.numbers[1]
	}
	n, seen := numbers[v.bits]
	if !seen {
		n = int32(len(l.ids))
		numbers[v.bits], l.ids = n, append(l.ids, v)
	}
	return n
}

// graph takes each edge as it was listed, the other way round, or both.
func (l *listing) graph(forth, back bool) *graph {
	g, renumbered := &graph{ids: slices.Clone(l.ids), starts: make([]int32, len(l.ids)+1)}, make([]int32, len(l.ids))
	slices.SortFunc(g.ids, id.compare)
	for v, name := range g.ids {
		renumbered[l.number(name)] = int32(v)
	}
	each := func(visit func(from, to int32, listed int)) {
		for i := range l.from {
			from, to := renumbered[l.from[i]], renumbered[l.to[i]]
			if forth {
				visit(from, to, i)
			}
			if back {
				visit(to, from, i)
			}
		}
	}
	ends := make([]int32, len(g.ids)+1)
	each(func(from, _ int32, _ int) { ends[from+1]++ })
	for v := range g.ids {
		ends[v+1] += ends[v]
	}
	// An edge is its target above its place in the listing, so rows sort as numbers.
	edges := make([]uint64, ends[len(g.ids)])
	each(func(from, to int32, listed int) {
		edges[ends[from]] = uint64(to)<<32 | uint64(listed)
		ends[from]++
	})
	g.targets, g.weights = make([]int32, 0, len(edges)), make([]float64, 0, min(len(edges), 2*len(l.weights)))
	start := int32(0)
	for v, end := range ends[:len(g.ids)] {
		row := edges[start:end]
		slices.Sort(row)
		for i, edge := range row {
			repeated := i > 0 && edge>>32 == row[i-1]>>32
			if !repeated {
				g.targets = append(g.targets, int32(edge>>32))
			}
			if last := len(g.weights) - 1; len(l.weights) > 0 && repeated {
				g.weights[last] = min(g.weights[last], l.weights[uint32(edge)])
			} else if len(l.weights) > 0 {
				g.weights = append(g.weights, l.weights[uint32(edge)])
			}
		}
		g.starts[v+1], start = int32(len(g.targets)), end
	}
	return g
}
