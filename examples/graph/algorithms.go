package main

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sort"

	"github.com/granary/granary/examples/internal/grid"
)

// Rounds across the nodes suit a graph that is wide. But a path needs one for each
// vertex, and weights can bring a vertex into many. So they have a budget, counted in
// edges, after which one node ends the search by Dijkstra's algorithm. A vertex's
// distance is the least over its paths either way, so no bit of it depends on this.
const (
	roundCost     = 1 << 16
	budgetRounds  = 64
	budgetPerEdge = 8
)

// distances returns each vertex's distance from the source, or +Inf.
func distances(ctx context.Context, cluster grid.Cluster, nodes int, g *graph, source int32) ([]float64, error) {
	shares, err := partition(ctx, cluster, "", nodes, g)
	if err != nil {
		return nil, err
	}
	known, frontier := slices.Repeat([]float64{math.Inf(1)}, len(g.ids)), []int32{source}
	known[source] = 0
	for budget := budgetRounds*roundCost + budgetPerEdge*len(g.targets); len(frontier) > 0; {
		if budget -= max(roundCost, g.edgesOf(frontier)); budget < 0 {
			return finish(ctx, cluster, g, known, frontier)
		}
		if frontier, err = expand(shares, g, known, frontier); err != nil {
			return nil, err
		}
	}
	return known, nil
}

// expand has each part follow the edges of its vertices in the frontier, which is in
// order, and returns those that came nearer.
func expand(shares []*share, g *graph, known []float64, frontier []int32) (next []int32, err error) {
	vertices, reached := make([][]int32, len(shares)), make([][]float64, len(shares))
	before := func(v int) int { return sort.Search(len(frontier), func(i int) bool { return int(frontier[i]) >= v }) }
	err = together(shares, func(i int, s *share) {
		own := frontier[before(s.First):before(s.First+s.Rows)]
		if len(own) == 0 {
			return
		}
		at := make([]float64, len(own))
		for j, v := range own {
			at[j] = known[v]
		}
		send(s, PutInts, inbox, own)
		send(s, PutFloats, mail, at)
		n := call(s, Advance, Step{Action: relax, Count: len(own)})
		vertices[i], reached[i] = fetch(s, GetInts, outbox, n), fetch(s, GetFloats, mail, n)
		s.cluster.Did(s.place, g.edgesOf(own))
	})
	for i := range shares {
		for j, v := range vertices[i] {
			if reached[i][j] < known[v] {
				known[v], next = reached[i][j], append(next, v)
			}
		}
	}
	slices.Sort(next)
	return slices.Compact(next), err
}

// finish gives one more part the whole graph, and the search as it stands.
func finish(ctx context.Context, cluster grid.Cluster, g *graph, known []float64, frontier []int32) ([]float64, error) {
	shares, err := partition(ctx, cluster, "whole", 1, g)
	if err != nil {
		return nil, err
	}
	s := shares[0]
	send(s, PutFloats, values, known)
	send(s, PutInts, inbox, frontier)
	for left := call(s, Advance, Step{Action: settle, Count: len(frontier)}); left > 0 && s.err == nil; {
		left = call(s, Advance, Step{Action: settle})
	}
	final := fetch(s, GetFloats, values, len(known))
	for v := range final {
		if final[v] < known[v] {
			frontier = append(frontier, int32(v))
		}
	}
	slices.Sort(frontier)
	cluster.Did(s.place, g.edgesOf(slices.Compact(frontier)))
	return final, s.err
}

// components returns the least vertex of each one's component. Each part joins the
// ends of its own edges, and the first then takes in the others' results.
func components(ctx context.Context, cluster grid.Cluster, nodes int, g *graph) ([]int32, error) {
	shares, err := partition(ctx, cluster, "", nodes, g)
	if err != nil {
		return nil, err
	}
	err = together(shares, func(_ int, s *share) {
		call(s, Advance, Step{Action: connect})
		cluster.Did(s.place, s.Edges)
	})
	first := shares[0]
	for _, other := range shares[1:] {
		roots := fetch(other, GetInts, outbox, len(g.ids))
		if err = cmp.Or(err, other.err); err != nil {
			return nil, err
		}
		send(first, PutInts, inbox, roots)
		call(first, Advance, Step{Action: merge})
	}
	roots := fetch(first, GetInts, outbox, len(g.ids))
	return roots, first.err
}
