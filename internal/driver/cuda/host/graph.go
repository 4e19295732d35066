package host

import (
	"github.com/granary/granary/internal/driver/accel"
	"github.com/granary/granary/internal/driver/cuda/driver"
)

type graph struct {
	*session
	handle driver.Graph
}

var _ accel.GraphContext = (*session)(nil)

func (s *session) NewGraph(nodes []accel.Node) (accel.Graph, error) {
	if !s.lib.HasGraphs() {
		return series(nodes), nil
	}
	kernels := make([]driver.Node, len(nodes))
	for i, n := range nodes {
		f := n.Function.(*function)
		kernels[i].Function, kernels[i].After = f.handle, n.After
		if err := f.describe(&kernels[i].Launch, n.Shape, n.Args); err != nil {
			return nil, err
		}
	}
	handle, err := s.lib.NewGraph(kernels)
	if err != nil {
		return nil, s.watch(err)
	}
	return &graph{s, handle}, nil
}

func (g *graph) Launch(on accel.Stream) error {
	return g.watch(g.lib.LaunchGraph(on.(*stream).handle, g.handle))
}

func (g *graph) Close() error { return g.watch(g.lib.CloseGraph(g.handle)) }

// A series stands for a graph where there are none. It is launched one node after another.
type series []accel.Node

func (s series) Launch(on accel.Stream) error {
	for _, n := range s {
		if err := on.Launch(n.Function, n.Shape, n.Args); err != nil {
			return err
		}
	}
	return nil
}

func (series) Close() error { return nil }
