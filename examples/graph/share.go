package main

import (
	"context"
	"slices"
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

// partition gives each of n parts the edges of a range of vertices, and about equal work.
func partition(ctx context.Context, cluster grid.Cluster, name string, n int, g *graph) ([]*share, error) {
	shares, first := make([]*share, n), 0
	for i := range shares {
		end, work := first, (len(g.ids)+len(g.targets))*(i+1)/n
		for end+int(g.starts[end]) < work {
			end++
		}
		shares[i] = &share{Shape: Shape{Vertices: len(g.ids), First: first, Rows: end - first}, ctx: ctx, cluster: cluster, key: name + strconv.Itoa(i)}
		first = end
	}
	// One at a time, so that each is placed in the light of those before.
	for _, s := range shares {
		s.Edges = int(g.starts[s.First+s.Rows] - g.starts[s.First])
		s.Weights = min(s.Edges, len(g.weights))
		s.place = call(s, Create, s.Shape)
	}
	return shares, together(shares, func(_ int, s *share) {
		from, own := int(g.starts[s.First]), slices.Clone(g.starts[s.First:][:s.Rows+1])
		for v := range own {
			own[v] -= int32(from)
		}
		send(s, PutInts, starts, own)
		send(s, PutInts, targets, g.targets[from:][:s.Edges])
		if s.Weights > 0 {
			send(s, PutFloats, weights, g.weights[from:][:s.Edges])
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
