package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/granary/granary/examples/internal/grid"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/grains"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
)

// The contract. There is a shard for each node, so each is placed by itself.
var (
	Shard  = grains.NewKind("shard", grains.Needs(gpu.Float64), grains.ShardPerKey())
	Load   = grains.NewMethod[Part, struct{}](Shard, "Load")
	Search = grains.NewMethod[Queries, Answers](Shard, "Search")
)

// ErrMissing is the error of a shard that has started afresh, as after its node stopped.
var ErrMissing = errors.New("its vectors are missing")

// A Share is what one shard holds: Rows rows of the base from row First on, each of Width numbers.
type Share struct{ First, Rows, Width int }

// A Part is the numbers of a share from Offset on. Parts come in order.
type Part struct {
	Share
	Offset int
	Values []float64
}

// Queries asks for the K nearest rows of a share to each vector.
type Queries struct {
	Share
	K       int
	Vectors [][]float64
}

// Answers has the neighbours of each query, nearest first.
type Answers struct {
	Nearest [][]Neighbour
	Place   grid.Place
}

var shards = grains.Implement(Shard, newShard, grains.Handle(Load, (*shard).load), grains.Handle(Search, (*shard).search))

// A shard keeps its rows on its device, which narrows them down to a few candidates
// for each query. It then measures those exactly, from a copy of its own.
type shard struct {
	Share
	values  []float64
	largest float64
	// columns is nil until the last part has come. It ends with the grain.
	columns *memory.Buffer[float64]
}

func newShard(grains.Context) (*shard, error) { return new(shard), nil }

func (s *shard) load(c grains.Context, p Part) (none struct{}, err error) {
	if p.Offset != len(s.values) {
		return none, ErrMissing
	}
	s.Share, s.values = p.Share, append(slices.Grow(s.values, p.Rows*p.Width-p.Offset), p.Values...)
	if len(s.values) < s.Rows*s.Width {
		return none, nil
	}
	s.largest = magnitude(s.values)
	if s.columns, err = memory.New[float64](c, c.Device(), len(s.values)); err != nil {
		return none, err
	}
	return none, c.Device().Run(c, std.Transpose(
		std.Matrix[float64]{Rows: s.Width, Columns: s.Rows, Values: s.columns},
		std.Matrix[float64]{Rows: s.Rows, Columns: s.Width, Values: memory.Host(s.values)}))
}

func (s *shard) search(c grains.Context, q Queries) (Answers, error) {
	if s.columns == nil || s.Share != q.Share {
		return Answers{}, ErrMissing
	}
	k := min(q.K, s.Rows)
	pairs, err := s.candidates(c, k, q.Vectors)
	if err != nil {
		return Answers{}, fmt.Errorf("on device %s: %w", c.Device().Info().ID, err)
	}
	found := make([][]Neighbour, len(q.Vectors))
	for _, pair := range pairs {
		query, row := int(pair)/s.Rows, int(pair)%s.Rows
		distance := squaredDistance(q.Vectors[query], s.values[row*s.Width:])
		found[query] = append(found[query], Neighbour{s.First + row, distance})
	}
	for i := range found {
		found[i] = nearest(k, found[i])
	}
	return Answers{found, grid.Here(c)}, nil
}

// candidates returns query × Rows + row for each row that may be among a query's k nearest.
func (s *shard) candidates(c grains.Context, k int, vectors [][]float64) (_ []uint32, err error) {
	blocks := (len(vectors) + queryBlock - 1) / queryBlock
	queries := make([]float64, blocks*queryBlock*s.Width)
	copy(queries, slices.Concat(vectors...))
	scale := scaleFor(max(s.largest, magnitude(queries)))
	for i := range queries {
		queries[i] *= scale
	}

	device, n := c.Device().Scope(), len(vectors)*s.Rows
	defer func() { err = errors.Join(err, device.Close(c)) }() // frees the buffers
	estimates, err1 := memory.New[float64](c, device, blocks*queryBlock*s.Rows)
	near, err2 := memory.New[bool](c, device, n)
	pairs, err3 := memory.New[uint32](c, device, n)
	kept, err4 := memory.New[uint32](c, device, n)
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return nil, err
	}
	run := func(messages ...kernels.Message) (err error) {
		for i := 0; i < len(messages) && err == nil; i++ {
			err = device.Run(c, messages[i])
		}
		return err
	}

	// The rows are split into more strands than k. The k-th least of their minima
	// is no less than the k-th least of all, and seldom much more.
	strands := min(s.Rows, 64*(1+k/16))
	least, bounds, count := make([]float64, len(vectors)*strands), make([]float64, len(vectors)), make([]int, 1)
	if err := run(
		EstimateMsg{Over: kernels.Range(s.Rows, blocks), Scale: scale, Width: s.Width, Columns: s.columns, Queries: memory.Host(queries), Estimates: estimates},
		LeastMsg{Over: kernels.Range(strands, len(vectors)), Rows: s.Rows, Estimates: estimates, Least: memory.Host(least)},
	); err != nil {
		return nil, err
	}
	for i := range bounds {
		minima := least[i*strands:][:strands]
		slices.Sort(minima)
		bounds[i] = widen(minima[k-1], s.Width)
	}
	if err := run(
		NearMsg{Over: kernels.Range(s.Rows, len(vectors)), Estimates: estimates, Bounds: memory.Host(bounds), Pairs: pairs, Near: near},
		std.Filter(kept, memory.Host(count), pairs, near),
	); err != nil {
		return nil, err
	}
	found, err := kept.View(0, count[0])
	if err != nil {
		return nil, err
	}
	result := make([]uint32, count[0])
	return result, found.Read(c, result)
}
