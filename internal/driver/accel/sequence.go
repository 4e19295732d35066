package accel

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler/abi"
)

// A Step is one launch of a sequence.
type Step struct {
	Module gpu.Module
	Launch *gpu.Launch
}

// A Sequencer is a driver that runs several launches with one wait at the end.
type Sequencer interface {
	// Weigh returns the share of a time slice that a step may take, or false if it
	// must be launched alone. Nothing stops a sequence of kernels that have no loops,
	// so its steps should weigh no more than a few slices together.
	Weigh(Step) (share float64, fits bool)
	// RunSteps is Module.Launch for steps that fit, as if one ran after another. A
	// step that needs what a failed one writes does nothing. failed is the index of
	// the step that the error is of.
	RunSteps(ctx context.Context, steps []Step) (failed int, err error)
}

// SequencerOf returns nil for a driver that must wait for each launch.
func SequencerOf(of gpu.Driver) Sequencer {
	if d, ours := of.(*driver); ours && d.info.Features.Has(gpu.MappedMemory) {
		if _, ok := d.context.(GraphContext); ok {
			return d
		}
	}
	return nil
}

func (d *driver) Weigh(s Step) (float64, bool) {
	m, l := s.Module.(*module), s.Launch
	if m.code.Raw != nil || l.Overlap || m.code.ArgBytes > abi.InlineArgBytes || m.polls != math.MaxInt64 {
		return 0, false
	}
	for i, arg := range l.Args {
		if on, _ := arg.Memory.(*memory); m.code.Params[i].Slice && arg.Len > 0 && (on == nil || on.buffer.Kind == gpu.Pinned) {
			return 0, false
		}
	}
	whole := m.whole(l.Size)
	share := float64(whole.items()) / float64(m.pace.first())
	return share, share <= 1 && within(whole.groups(), d.groupLimit(whole.group))
}

func (m *module) whole(size [3]int) box {
	if m.code.UsesGroups {
		return box{end: size, group: m.code.Group}
	}
	return box{end: size, group: m.group(size)}
}

func (d *driver) RunSteps(ctx context.Context, steps []Step) (failed int, err error) {
	err = d.use(ctx, d.launches, func(q *queue) error {
		nodes, last, err := q.record(ctx, steps)
		if err != nil {
			return err
		}
		g, err := d.graphs.start(q, steps, nodes)
		defer d.graphs.finish(g)
		return cmp.Or(err, last.await(q))
	})
	if f, ok := errors.AsType[*gpu.Fault](err); ok {
		failed, f.Site = int(f.Site>>abi.StepShift)-1, f.Site&(1<<abi.StepShift-1)
	}
	return max(0, min(failed, len(steps)-1)), err
}

// A recorder is a stream that notes launches, and makes none.
type recorder struct {
	Stream
	step  int
	nodes []Node
}

func (r *recorder) Launch(f Function, shape Shape, args []Value) error {
	args = slices.Clone(args)
	for i := range args {
		args[i].Bytes = slices.Clone(args[i].Bytes)
	}
	r.nodes = append(r.nodes, Node{Function: f, Shape: shape, Args: args, step: r.step})
	return nil
}

// record returns the launches that the steps come to, and a run to wait for them with:
// one that can be stopped, if there is one.
func (q *queue) record(ctx context.Context, steps []Step) (nodes []Node, last run, err error) {
	rec := &recorder{Stream: q.stream, nodes: make([]Node, 0, len(steps))}
	q.stream = rec
	defer func() {
		q.stream, q.grid.Step = rec.Stream, 0
		clear(q.places)
		clear(q.values)
	}()
	for i, s := range steps {
		m := s.Module.(*module)
		r := run{module: m, ctx: ctx, launch: s.Launch, queue: q, f: m.plain}
		if i == 0 || m.code.Work == 0 {
			last = r
		}
		rec.step, q.grid.Step = i, int64(i)+1
		if err = q.locate(&m.code, s.Launch); err == nil {
			err = q.bind(&m.code, s.Launch)
		}
		parts := []box{m.whole(s.Launch.Size)}
		if m.code.UsesGroups {
			parts = slices.Collect(parts[0].exact())
		}
		for _, part := range parts {
			if err == nil {
				err = r.enqueue(q, part)
			}
		}
		if err != nil {
			return nil, last, err
		}
	}
	return rec.nodes, last, nil
}

// conflict reports whether one of two steps writes memory that the other touches.
func conflict(a, b Step) bool {
	for i, p := range a.Module.(*module).code.Params {
		for j, o := range b.Module.(*module).code.Params {
			x, y := &a.Launch.Args[i], &b.Launch.Args[j]
			if (p.Written || o.Written) && x.Memory != nil && x.Memory == y.Memory && x.Offset < y.Offset+y.Len*o.Size && y.Offset < x.Offset+x.Len*p.Size {
				return true
			}
		}
	}
	return false
}
