package main

import (
	"math"

	"github.com/granary/granary/kernels"
)

//go:generate go tool kernelgen

// A node has the edges of some vertices, from first on. Those of its vth lead to
// targets[starts[v]:starts[v+1]].

// weightOf is 1 in a graph without weights, so that distances count hops.
func weightOf(weights []float64, edge int32) float64 {
	if len(weights) == 0 {
		return 1
	}
	return weights[edge]
}

// Relax follows the edges of one vertex of the frontier. Each vertex that it brings
// nearer joins the queue, once in a round. The order of the atomics changes only
// the order of the queue, since a least value is the same in any.
//
//granary:kernel
func Relax(t kernels.Thread, first, round int32, starts, targets []int32, weights []float64, frontier []int32, reached, distances []float64, stamps, queue, length []int32) {
	v := frontier[t.X()] - first
	for edge := starts[v]; edge < starts[v+1]; edge++ {
		to, distance := targets[edge], reached[t.X()]+weightOf(weights, edge)
		if distance < kernels.AtomicLoad(&distances[to]) && distance < kernels.AtomicMin(&distances[to], distance) &&
			kernels.AtomicSwap(&stamps[to], round) != round {
			queue[kernels.AtomicAdd(&length[0], 1)-1] = to
		}
	}
}

// A heap has the nearest vertex at its root. places has each one's index in it,
// plus 1, or 0.
type heap struct {
	vertices, places []int32
	distances        []float64
	length           int32
}

func (h *heap) set(at, v int32) { h.vertices[at], h.places[v] = v, at+1 }

// raise adds a vertex, or moves one that has come nearer.
func (h *heap) raise(v int32) {
	at := h.places[v] - 1
	if at < 0 {
		at = h.length
		h.length++
	}
	for ; at > 0 && h.distances[v] < h.distances[h.vertices[(at-1)/2]]; at = (at - 1) / 2 {
		h.set(at, h.vertices[(at-1)/2])
	}
	h.set(at, v)
}

func (h *heap) pop() int32 {
	h.length--
	nearest, last, at := h.vertices[0], h.vertices[h.length], int32(0)
	for at < h.length/2 {
		child := 2*at + 1
		if child+1 < h.length && h.distances[h.vertices[child+1]] < h.distances[h.vertices[child]] {
			child++
		}
		if h.distances[last] <= h.distances[h.vertices[child]] {
			break
		}
		h.set(at, h.vertices[child])
		at = child
	}
	h.set(at, last)
	h.places[nearest] = 0
	return nearest
}

// Settle is Dijkstra's algorithm on the whole graph, as one work-item. It adds the
// frontier to the heap, settles at most so many vertices, and leaves the heap's length.
//
//granary:kernel
func Settle(_ kernels.Thread, most int, starts, targets []int32, weights []float64, frontier []int32, distances []float64, places, queue, length []int32) {
	h := heap{queue, places, distances, length[0]}
	for _, v := range frontier {
		h.raise(v)
	}
	for ; h.length > 0 && most > 0; most-- {
		v := h.pop()
		for edge := starts[v]; edge < starts[v+1]; edge++ {
			if to, distance := targets[edge], distances[v]+weightOf(weights, edge); distance < distances[to] {
				distances[to] = distance
				h.raise(to)
			}
		}
	}
	length[0] = h.length
}

// root halves the path as it goes. A parent is never greater than its child.
func root(parents []int32, v int32) int32 {
	for {
		parent := kernels.AtomicLoad(&parents[v])
		above := kernels.AtomicLoad(&parents[parent])
		if above == parent {
			return parent
		}
		kernels.AtomicMin(&parents[v], above)
		v = above
	}
}

// unite hangs the greater root under the less, and tries again if another work-item
// got there first. So each tree's root is its least vertex, whatever the order.
func unite(parents []int32, a, b int32) {
	for {
		a, b = root(parents, a), root(parents, b)
		if a == b || kernels.AtomicCompareAndSwap(&parents[max(a, b)], max(a, b), min(a, b)) {
			return
		}
	}
}

// Connect unites the ends of one vertex's edges.
//
//granary:kernel
func Connect(t kernels.Thread, first int32, starts, targets, parents []int32) {
	for edge := starts[t.X()]; edge < starts[t.X()+1]; edge++ {
		unite(parents, first+int32(t.X()), targets[edge])
	}
}

// Merge unites one vertex with its root on another node.
//
//granary:kernel
func Merge(t kernels.Thread, roots, parents []int32) {
	if v := int32(t.X()); roots[v] != v {
		unite(parents, v, roots[v])
	}
}

// Roots finds one vertex's root.
//
//granary:kernel
func Roots(t kernels.Thread, parents, roots []int32) { roots[t.X()] = root(parents, int32(t.X())) }

// Share works out what each of a vertex's edges carries. The rank of one with no edges goes to stranded.
//
//granary:kernel
func Share(t kernels.Thread, degrees []int32, ranks, shares, stranded []float64) {
	v := t.X()
	if degrees[v] == 0 {
		stranded[v] = ranks[v]
	} else {
		shares[v] = ranks[v] / float64(degrees[v])
	}
}

// Rank adds up what reaches one vertex, whose edges here are those that lead to it.
// It pulls them in order, since atomic additions would round differently on each
// run, and math.FMA rounds the same way on every device.
//
//granary:kernel
func Rank(t kernels.Thread, damping float64, starts, sources []int32, shares, stranded, ranks []float64) {
	n := float64(len(shares))
	sum := stranded[0] / n
	for edge := starts[t.X()]; edge < starts[t.X()+1]; edge++ {
		sum += shares[sources[edge]]
	}
	ranks[t.X()] = math.FMA(damping, sum, (1-damping)/n)
}
