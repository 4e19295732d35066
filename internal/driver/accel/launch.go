package accel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler/abi"
	"github.com/granary/granary/internal/driver/blas"
)

// A run is a launch in progress. Its arguments are in its queue.
type run struct {
	*module
	ctx    context.Context
	launch *gpu.Launch
	queue  *queue
	f      *function
	// started is set once a kernel is on a stream.
	started bool
}

func (m *module) Launch(ctx context.Context, l *gpu.Launch) (err error) {
	d := m.driver
	r := run{module: m, ctx: ctx, launch: l, f: m.plain}
	if l.Overlap && m.code.Raw == nil && !m.code.UsesGroups {
		if r.f, err = m.loadSerial(ctx); err != nil {
			return err
		}
	}
	l.Elapsed = 0
	err = d.use(ctx, d.launches, func(q *queue) error {
		r.queue = q
		defer func() { // keep nothing of the caller's
			clear(q.places)
			clear(q.values)
		}()
		if err := d.ended(ctx); err != nil {
			return err
		}
		if err := q.locate(&m.code, l); err != nil {
			return err
		}
		if m.code.Raw != nil {
			return r.raw()
		}
		return r.emitted()
	})
	if r.started && errors.Is(err, gpu.ErrOutOfMemory) {
		return errors.New("after the kernel had started: " + err.Error()) // so that nobody tries again
	}
	return err
}

func (r *run) emitted() error {
	q, l := r.queue, r.launch
	chunk := r.planStreaming()
	if err := q.bind(&r.code, l); err != nil {
		return err
	}
	if err := q.send(&r.code); err != nil {
		return err
	}
	whole := box{end: l.Size, group: r.code.Group}
	switch {
	case r.code.UsesGroups && l.Overlap:
		return r.slices(whole, nil, true)
	case r.code.UsesGroups:
		left := whole.items()
		for part := range whole.exact() {
			left -= part.items()
			if err := r.slices(part, &r.pace, left == 0); err != nil {
				return err
			}
		}
		return nil
	case l.Overlap:
		whole.group = one
		return r.slices(whole, &r.serialPace, true)
	}
	whole.group = r.group(l.Size)
	if chunk > 0 {
		return r.stream(whole, chunk)
	}
	return r.slices(whole, &r.pace, true)
}

// groupLimit is the most work-groups of that shape in one launch.
func (d *driver) groupLimit(group [3]int) [3]int {
	limit := d.limits.Groups
	if d.limits.Items > 0 {
		for axis := range limit {
			limit[axis] = min(limit[axis], d.limits.Items/group[axis])
		}
	}
	return limit
}

// slices runs b one slice after another, or with no pace one group after another.
// The results are fetched with the final slice, to wait only once for both.
func (r *run) slices(b box, p *pace, final bool) error {
	q, stride := r.queue, 1
	if p != nil {
		stride = p.first()
	}
	left := b.items()
	for part := range b.slices(r.driver.groupLimit(b.group), func() int { return stride }) {
		left -= part.items()
		for axis := range 3 {
			if p == nil { // only here may a group at the edge be in the box
				part.group[axis] = part.end[axis] - part.first[axis]
			}
		}
		start := time.Now()
		err := r.enqueue(q, part)
		if err == nil && final && left == 0 && r.code.Work > 0 {
			final, err = false, q.fetch(&r.code)
		}
		if outcome := r.await(q); outcome != nil || err != nil {
			return cmp.Or(err, outcome)
		}
		if r.launch.Timed {
			took, err := q.stream.Elapsed()
			if err != nil {
				return err
			}
			r.launch.Elapsed += took
		}
		if p != nil {
			stride = p.next(stride, part.items(), time.Since(start))
		}
	}
	if final {
		return r.finish()
	}
	return nil
}

func (r *run) finish() error {
	q := r.queue
	for i := range q.places {
		if p := &q.places[i]; r.code.Params[i].Written && (p.host != nil || p.origin != nil) {
			return cmp.Or(q.fetch(&r.code), q.flush())
		}
	}
	return nil
}

// enqueue launches one box on q, which need not be the queue of the arguments.
func (r *run) enqueue(q *queue, b box) error {
	if err := r.driver.ended(r.ctx); err != nil {
		return err
	}
	each := r.itemsPerThread(b)
	q.grid.Polls, q.grid.Each = r.polls, int64(each)
	for axis := range 3 {
		q.grid.Size[axis], q.grid.First[axis], q.grid.End[axis] = int64(r.launch.Size[axis]), int64(b.first[axis]), int64(b.end[axis])
	}
	values := r.queue.values
	values[0], values[1], values[2] = Value{Bytes: bytesOf(&q.grid)}, Value{Buffer: q.control}, Value{Buffer: q.claim}
	shape := Shape{Groups: b.groups(), Group: b.group, Timed: r.launch.Timed}
	if r.f != r.plain {
		shape.Groups = one
	} else if each > 1 {
		shape.Groups[0] = ceilDiv(ceilDiv(b.end[0]-b.first[0], abi.Stride*each)*abi.Stride, b.group[0])
	}
	if err := r.start(q, shape); err != nil || q.control.Host != nil {
		return err
	}
	return download(q, remote{host: bytesOf(q.status), buffer: q.control})
}

func (r *run) start(q *queue, shape Shape) error {
	err := q.stream.Launch(r.f.Function, shape, r.queue.values)
	r.started = r.started || err == nil
	return err
}

// await waits for what is on q, and returns how the kernel ended. Bounded work
// ends soon by itself; any other is stopped when the context ends.
func (r *run) await(q *queue) error {
	var err error
	if r.code.Work == 0 && r.polls == math.MaxInt64 && r.ctx.Done() != nil {
		stopped := make(chan struct{})
		unwatch := context.AfterFunc(r.ctx, func() {
			q.stop()
			close(stopped)
		})
		if err = q.flush(); !unwatch() {
			<-stopped
		}
	} else {
		err = q.flush()
	}
	if err != nil {
		return err
	}
	status, f := q.status.Status, q.status.Fault
	if status == abi.Done && atomic.LoadInt32(&q.status.Stop) == 0 {
		return nil
	}
	if err := q.rearm(); err != nil {
		return err
	}
	switch ended := r.driver.ended(r.ctx); {
	case status == abi.Done:
		return nil
	case status == abi.Faulted:
		return new(gpu.Fault(f))
	case ended != nil:
		return ended
	case status == abi.Exhausted:
		return fmt.Errorf("%w: a work-item took more than %d, and %s cannot stop a running kernel; spread the work over more work-items or launches, or raise %s",
			gpu.ErrBudget, r.polls*abi.PollSteps, r.driver.info.ID, stepsVariable)
	default:
		return fmt.Errorf("%w: the kernel ended with status %d, which nobody asked for", gpu.ErrFailed, status)
	}
}

// raw makes one launch, since hand-written code could tell slices apart. Nothing
// stops it.
func (r *run) raw() error {
	q, l, d := r.queue, r.launch, r.driver
	b := box{end: l.Size, group: l.Group}
	shape := Shape{Groups: l.Size, SharedBytes: l.SharedBytes, Timed: l.Timed}
	if b.group == [3]int{} && d.limits.WholeGroups {
		b.group = r.group(l.Size)
	}
	limit := d.groupLimit(one)
	if b.group != [3]int{} {
		if !within(b.group, d.limits.Group) || volume(b.group) > r.f.fit.MaxGroup {
			return r.tooLarge(volume(b.group))
		}
		shape.Groups, shape.Group, limit = b.groups(), b.group, d.groupLimit(b.group)
		if !d.limits.WholeGroups && volume(shape.Groups)*volume(b.group) != b.items() {
			return fmt.Errorf("groups of %v do not divide the range %v, as they must on %s; round the range up, or leave the group to the driver", b.group, l.Size, d.info.ID)
		}
	}
	if !within(shape.Groups, limit) {
		return fmt.Errorf("the range %v needs %v groups, and one launch on %s has at most %v; loop inside the kernel", l.Size, shape.Groups, d.info.ID, limit)
	}
	q.bindRaw(&r.code, l)
	err := q.send(&r.code)
	if err == nil && blas.Is(&r.code) { // the library loads its kernels as it needs them
		err = d.parked(func() error { return r.start(q, shape) })
	} else if err == nil {
		err = r.start(q, shape)
	}
	if err == nil {
		err = cmp.Or(q.fetch(&r.code), q.flush())
	}
	if err == nil && l.Timed {
		l.Elapsed, err = q.stream.Elapsed()
	}
	return err
}
