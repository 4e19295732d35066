// Graph runs breadth-first search, shortest paths, connected components or PageRank
// on a cluster. Each node keeps a share of the edges in buffers on its device, and
// kernels with atomics and loops work on them there.
//
//	go run ./examples/graph --algo bfs|sssp|wcc|pr [--undirected] [--source V]
//		[--damping D] [--iterations N] [--vertices FILE] [--format edges|adj] [FILE]
//
// FILE, perhaps gzipped, has "from to [weight]" on each line, or with --format adj
// a vertex and its out-neighbours, or is a Matrix Market file. "-" reads standard
// input, and no file a small sample.
//
// It prints "vertex value" by rising id, and on standard error how many edges each
// node and device followed.
package main

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/granary/granary/examples/internal/grid"
	"github.com/granary/granary/examples/internal/table"
)

//go:embed sample.txt
var sample string

func main() { grid.Main("graph", "[FILE]", run) }

type options struct {
	algo, source, vertices, format string
	undirected                     bool
	damping                        float64
	iterations                     int
}

func run(ctx context.Context, c *grid.Command, args []string) error {
	var o options
	c.StringVar(&o.algo, "algo", "bfs", "the `algorithm`: bfs, sssp, wcc or pr")
	c.BoolVar(&o.undirected, "undirected", false, "let each edge lead both ways")
	c.StringVar(&o.source, "source", "", "the `vertex` from which bfs and sssp start (default the least)")
	c.Float64Var(&o.damping, "damping", 0.85, "pr's damping `factor`, from 0 to 1")
	c.IntVar(&o.iterations, "iterations", 20, "pr's number of `rounds`")
	c.StringVar(&o.vertices, "vertices", "", "a `file` of more vertices, one a line, which need have no edges")
	c.StringVar(&o.format, "format", "edges", "`what` a line holds: edges, or adj for a vertex and its out-neighbours")
	files, err := c.Parse(args)
	if err == nil {
		err = o.check(files)
	}
	if err != nil {
		return err
	}
	g, err := o.read(c, files)
	if err != nil {
		return err
	}
	source, err := o.sourceIn(g, c.Stderr)
	if err != nil {
		return err
	}
	var value func(text []byte, v int) []byte
	err = c.Run(ctx, "edges", func(ctx context.Context, cluster grid.Cluster) (err error) {
		value, err = o.compute(ctx, cluster, c.Nodes, g, source)
		return err
	}, parts)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(c.Stdout, 1<<16)
	for v, name := range g.ids {
		line := append(name.appendTo(out.AvailableBuffer()), ' ')
		if _, err := out.Write(append(value(line, v), '\n')); err != nil {
			return err
		}
	}
	return out.Flush()
}

func (o options) check(files []string) error {
	switch {
	case !slices.Contains([]string{"bfs", "sssp", "wcc", "pr"}, o.algo):
		return fmt.Errorf("--algo is %q: want bfs, sssp, wcc or pr", o.algo)
	case o.format != "edges" && o.format != "adj":
		return fmt.Errorf("--format is %q: want edges or adj", o.format)
	case !(0 <= o.damping && o.damping <= 1):
		return fmt.Errorf("--damping is %v: want 0 to 1", o.damping)
	case o.iterations < 0:
		return fmt.Errorf("--iterations is %d: want 0 or more", o.iterations)
	case len(files) > 1:
		return fmt.Errorf("got %d files, %q: want one graph", len(files), files)
	case len(files) == 0 && o.format == "adj":
		return errors.New("the sample is a list of edges: give --format adj a file")
	case o.vertices == "-" && slices.Contains(files, "-"):
		return errors.New("standard input cannot hold both the vertices and the edges: give a file for one")
	}
	return nil
}

func (o options) read(c *grid.Command, files []string) (*graph, error) {
	text, err := table.NewText("the sample", strings.NewReader(sample))
	if len(files) > 0 {
		text, err = table.Open(files[0], c.Stdin)
	}
	if err != nil {
		return nil, err
	}
	defer text.Close()
	l := newListing()
	switch in := newLines(text, c.Stderr); {
	case in.bannerLine > 0:
		err = l.readMatrix(in, o.algo == "sssp")
	case o.format == "adj":
		err = l.readNeighbours(in)
	default:
		err = l.readEdges(in, o.algo == "sssp")
	}
	if err != nil {
		return nil, err
	}
	if o.vertices != "" {
		more, err := table.Open(o.vertices, c.Stdin)
		if err != nil {
			return nil, err
		}
		defer more.Close()
		if err := l.readVertices(newLines(more, c.Stderr)); err != nil {
			return nil, err
		}
	}
	if len(l.ids) == 0 {
		return nil, fmt.Errorf("%s has no vertices: want lines of integer ids, such as \"1 2\"", text.Name)
	}
	// Components need each edge only once, and PageRank wants those that lead in.
	both, reversed := o.undirected && o.algo != "wcc", o.algo == "pr"
	return l.graph(both || !reversed, both || reversed), nil
}

func (o options) sourceIn(g *graph, notes io.Writer) (int32, error) {
	if o.algo != "bfs" && o.algo != "sssp" {
		return 0, nil
	}
	if o.source == "" {
		fmt.Fprintf(notes, "with no --source, the search starts from the least vertex, %s\n", g.ids[0].appendTo(nil))
		return 0, nil
	}
	name, err := parseID(o.source)
	if err != nil {
		return 0, fmt.Errorf("--source is %q: want a vertex's id, an integer of 64 bits", o.source)
	}
	v, found := slices.BinarySearchFunc(g.ids, name, id.compare)
	if !found {
		return 0, fmt.Errorf("--source %s is not a vertex of the graph: name one that is, or add it with --vertices", o.source)
	}
	return int32(v), nil
}

// compute returns what appends a vertex's value to its line.
func (o options) compute(ctx context.Context, cluster grid.Cluster, nodes int, g *graph, source int32) (func([]byte, int) []byte, error) {
	if o.algo == "wcc" {
		roots, err := components(ctx, cluster, nodes, g)
		return func(text []byte, v int) []byte { return g.ids[roots[v]].appendTo(text) }, err
	}
	var (
		numbers []float64
		err     error
	)
	if o.algo == "pr" {
		numbers, err = pageRank(ctx, cluster, g, o.damping, o.iterations)
	} else {
		numbers, err = distances(ctx, cluster, nodes, g, source)
	}
	return func(text []byte, v int) []byte {
		switch unreached := math.IsInf(numbers[v], 1); {
		case o.algo == "bfs" && unreached:
			return strconv.AppendInt(text, math.MaxInt64, 10)
		case o.algo == "bfs":
			return strconv.AppendInt(text, int64(numbers[v]), 10)
		case unreached:
			return append(text, "Infinity"...)
		}
		return strconv.AppendFloat(text, numbers[v], 'g', -1, 64)
	}, err
}
