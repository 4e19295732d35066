package main

import (
	"context"
	"slices"
	"sort"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary/examples/internal/grid"
	"github.com/granary/granary/grains"
)

const (
	// maxPiece keeps a call to 2 MiB.
	maxPiece = 1 << 18
	// stepTimeout allows for a slow device on the largest graph.
	stepTimeout = time.Hour
)

// A share is the caller's side of a part. Its first error sticks, and later calls do nothing.
type share struct {
	Shape
	ctx     context.Context //nolint:containedctx // it lives for one run
	cluster grid.Cluster
	key     string
	place   grid.Place
	err     error
}

// bounds returns n+1 vertices, between which lie n ranges of about equal work.
func (g *graph) bounds(n int) []int {
	bounds := make([]int, n+1)
	for i := range bounds {
		bounds[i] = sort.Search(len(g.ids), func(v int) bool { return v+int(g.starts[v]) >= (len(g.ids)+len(g.targets))*i/n })
	}
	return bounds
}

// rows returns the starts and targets of a range of vertices, as a graph of their own has them.
func (g *graph) rows(first, n int) (starts, targets []int32) {
	starts = slices.Clone(g.starts[first:][:n+1])
	for v := range starts {
		starts[v] -= g.starts[first]
	}
	return starts, g.targets[g.starts[first]:g.starts[first+n]]
}

// partition gives each of n parts the edges of a range of vertices.
func partition(ctx context.Context, cluster grid.Cluster, name string, n int, g *graph) ([]*share, error) {
	shares, bounds := make([]*share, n), g.bounds(n)
	for i := range shares {
		shares[i] = &share{Shape: Shape{Vertices: len(g.ids), First: bounds[i], Rows: bounds[i+1] - bounds[i]}, ctx: ctx, cluster: cluster, key: name + strconv.Itoa(i)}
	}
	// One at a time, so that each is placed in the light of those before.
	for _, s := range shares {
		s.Edges = int(g.starts[s.First+s.Rows] - g.starts[s.First])
		s.Weights = min(s.Edges, len(g.weights))
		s.place = call(s, Create, s.Shape)
	}
	return shares, together(shares, func(_ int, s *share) {
		own, edges := g.rows(s.First, s.Rows)
		send(s, PutInts, starts, own)
		send(s, PutInts, targets, edges)
		if s.Weights > 0 {
			send(s, PutFloats, weights, g.weights[g.starts[s.First]:][:s.Edges])
		}
	})
}

// together works on all the shares at once.
func together(shares []*share, work func(i int, s *share)) error {
	var all errgroup.Group
	for i, s := range shares {
		all.Go(func() error {
			work(i, s)
			return s.err
		})
	}
	return all.Wait()
}

func call[Request, Reply any](s *share, method *grains.Method[Request, Reply], request Request) (reply Reply) {
	if s.err == nil {
		ctx, cancel := context.WithTimeout(s.ctx, stepTimeout)
		defer cancel()
		reply, s.err = method.Call(ctx, s.cluster, s.key, request)
	}
	return reply
}

// send writes the start of an array.
func send[T any](s *share, method *grains.Method[Piece[T], struct{}], array int, elements []T) {
	for from := 0; from < len(elements); from += maxPiece {
		call(s, method, Piece[T]{array, from, elements[from:min(len(elements), from+maxPiece)]})
	}
}

// fetch reads the start of an array.
func fetch[T any](s *share, method *grains.Method[Span, []T], array, n int) []T {
	elements := make([]T, n)
	for from := 0; from < n; from += maxPiece {
		copy(elements[from:], call(s, method, Span{array, from, min(n, from+maxPiece)}))
	}
	return elements
}
