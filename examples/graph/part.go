package main

import (
	"errors"
	"math"

	"github.com/granary/granary/examples/internal/grid"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/grains"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
)

// The contract. A part keeps its arrays in buffers on its node's device, and a call
// moves a piece of one, so that no graph is too large for a message.
var (
	Part      = grains.NewKind("part", grains.Needs(gpu.Float64|gpu.Atomics64), grains.ShardPerKey())
	Create    = grains.NewMethod[Shape, grid.Place](Part, "Create")
	PutInts   = grains.NewMethod[Piece[int32], struct{}](Part, "PutInts")
	PutFloats = grains.NewMethod[Piece[float64], struct{}](Part, "PutFloats")
	GetInts   = grains.NewMethod[Span, []int32](Part, "GetInts")
	GetFloats = grains.NewMethod[Span, []float64](Part, "GetFloats")
	Advance   = grains.NewMethod[Step, int](Part, "Advance")
)

// Shape describes the edges of the Rows vertices from First on.
type Shape struct{ Vertices, First, Rows, Edges, Weights int }

// The arrays of int32.
const (
	starts = iota
	targets
	marks  // stamps, places in the heap or parents
	inbox  // the frontier, or another part's roots
	outbox // the next frontier, the heap, or the roots
	length // of the outbox
)

// The arrays of float64.
const (
	weights = iota
	values  // the distances of all vertices
	mail    // the distances of the inbox and then of the outbox
)

// A Piece is some elements of an array.
type Piece[T any] struct {
	Array, From int
	Elements    []T
}

// A Span asks for a Piece.
type Span struct{ Array, From, To int }

// A Step runs kernels on a part's arrays.
type Step struct {
	Action Action
	// Count is the length of the inbox.
	Count int
}

// An Action is what a Step does.
type Action int

const (
	relax Action = iota
	settle
	connect
	merge
)

// settleBatch bounds one launch of Settle, since a GPU with a display limits its time.
const settleBatch = 1 << 16

var parts = grains.Implement(Part, func(grains.Context) (*part, error) { return new(part), nil },
	grains.Handle(Create, (*part).create), grains.Handle(Advance, (*part).advance),
	grains.Handle(PutInts, func(p *part, c grains.Context, piece Piece[int32]) (struct{}, error) { return put(c, p.ints, piece) }),
	grains.Handle(PutFloats, func(p *part, c grains.Context, piece Piece[float64]) (struct{}, error) {
		return put(c, p.floats, piece)
	}),
	grains.Handle(GetInts, func(p *part, c grains.Context, s Span) ([]int32, error) { return get(c, p.ints, s) }),
	grains.Handle(GetFloats, func(p *part, c grains.Context, s Span) ([]float64, error) { return get(c, p.floats, s) }))

var errLost = errors.New("a part has lost its edges, as it does when its node or device fails; run the command again")

// A part's buffers end with its activation.
type part struct {
	Shape
	ints   []*memory.Buffer[int32]
	floats []*memory.Buffer[float64]
	round  int32
}

func (p *part) create(c grains.Context, s Shape) (place grid.Place, err error) {
	n := s.Vertices
	p.Shape = s
	if p.ints, err = buffers[int32](c, []int{starts: s.Rows + 1, targets: s.Edges, marks: n, inbox: n, outbox: n, length: 1}); err != nil {
		return place, err
	}
	if p.floats, err = buffers[float64](c, []int{weights: s.Weights, values: n, mail: n}); err != nil {
		return place, err
	}
	return grid.Here(c), p.floats[values].Fill(c, math.Inf(1))
}

func buffers[T any](c grains.Context, lengths []int) (all []*memory.Buffer[T], err error) {
	all = make([]*memory.Buffer[T], len(lengths))
	for i, n := range lengths {
		if all[i], err = memory.New[T](c, c.Device(), n); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func view[T any](arrays []*memory.Buffer[T], s Span) (memory.View[T], error) {
	if s.Array < 0 || s.Array >= len(arrays) {
		return memory.View[T]{}, errLost
	}
	return arrays[s.Array].View(s.From, s.To)
}

func put[T any](c grains.Context, arrays []*memory.Buffer[T], piece Piece[T]) (struct{}, error) {
	v, err := view(arrays, Span{piece.Array, piece.From, piece.From + len(piece.Elements)})
	if err == nil {
		err = v.Write(c, piece.Elements)
	}
	return struct{}{}, err
}

func get[T any](c grains.Context, arrays []*memory.Buffer[T], s Span) ([]T, error) {
	v, err := view(arrays, s)
	if err != nil {
		return nil, err
	}
	elements := make([]T, v.Len())
	return elements, v.Read(c, elements)
}

// advance returns the length of the outbox.
func (p *part) advance(c grains.Context, s Step) (int, error) {
	if p.floats == nil {
		return 0, errLost
	}
	ints, floats, first := p.ints, p.floats, int32(p.First)
	rows, all := kernels.Range(p.Rows), kernels.Range(p.Vertices)
	frontier, err := ints[inbox].View(0, s.Count)
	if err != nil {
		return 0, err
	}
	var steps []kernels.Message
	switch s.Action {
	case relax:
		p.round++
		steps = append(steps, std.Fill(ints[length], 0), RelaxMsg{
			Over: kernels.Range(s.Count), First: first, Round: p.round, Starts: ints[starts], Targets: ints[targets], Weights: floats[weights],
			Frontier: frontier, Reached: floats[mail], Distances: floats[values], Stamps: ints[marks], Queue: ints[outbox], Length: ints[length],
		})
	case settle:
		steps = append(steps, SettleMsg{
			Over: kernels.Range(1), Most: settleBatch, Starts: ints[starts], Targets: ints[targets], Weights: floats[weights],
			Frontier: frontier, Distances: floats[values], Places: ints[marks], Queue: ints[outbox], Length: ints[length],
		})
	case connect:
		steps = append(steps, std.Sequence(ints[marks], 0, 1),
			ConnectMsg{Over: rows, First: first, Starts: ints[starts], Targets: ints[targets], Parents: ints[marks]},
			RootsMsg{Over: all, Parents: ints[marks], Roots: ints[outbox]})
	case merge:
		steps = append(steps, MergeMsg{Over: all, Roots: ints[inbox], Parents: ints[marks]},
			RootsMsg{Over: all, Parents: ints[marks], Roots: ints[outbox]})
	}
	for _, step := range steps {
		if err := c.Device().Run(c, step); err != nil {
			return 0, err
		}
	}
	var queued [1]int32
	if err := ints[length].Read(c, queued[:]); err != nil || s.Action != relax {
		return int(queued[0]), err
	}
	return int(queued[0]), p.address(c, int(queued[0]))
}

// address puts the distance of each vertex of the outbox into the mail.
func (p *part) address(c grains.Context, n int) error {
	queue, queueErr := p.ints[outbox].View(0, n)
	distances, err := p.floats[mail].View(0, n)
	if err := errors.Join(queueErr, err); err != nil {
		return err
	}
	return c.Device().Run(c, std.Gather(distances, p.floats[values], queue))
}
