package device

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/driver/accel"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
)

// A sequence takes the steps of a message that stands for several launches, and
// of those nested in it. All of them run in one generation.
type sequence struct {
	ctx    context.Context
	device *Device
	g      *generation
	held   pool.Hold
	// backlog, unless nil, takes the steps first.
	backlog *backlog
	// elapsed and busy, unless nil, take the sums over the launches.
	elapsed, busy *time.Duration
}

func (d *Device) runScript(ctx context.Context, g *generation, r *run, s *launch.Script) error {
	call := r.message.Call()
	defer r.release()
	if i, err := r.acquire(g); err != nil {
		return fmt.Errorf("argument %s: %w", s.Params[i].Name, err)
	}
	if q := r.within; q != nil && q.backlog != nil {
		return q.backlog.execute(s, call)
	} else if q != nil {
		return script.Execute(ctx, q, s, call.Args)
	}
	if r.movable {
		access := func(i int) (read, written bool) { return s.Params[i].Read, s.Params[i].Written }
		r.undo.save(call.Args, access, d.info.Features.Has(gpu.HostMemory))
	}
	q := &sequence{ctx: ctx, device: d, g: g, held: r.held, elapsed: call.Elapsed, busy: call.Busy}
	for _, sum := range []*time.Duration{q.elapsed, q.busy} {
		if sum != nil {
			*sum = 0
		}
	}
	if driver := accel.SequencerOf(g.driver); driver != nil {
		q.backlog = &backlog{sequence: q, driver: driver}
		return q.backlog.complete(s, call)
	}
	return script.Execute(ctx, q, s, call.Args)
}

func (q *sequence) Info() gpu.Info { return q.device.info }

func (q *sequence) Alloc(bytes int) (pool.Region, error) {
	b, err := q.g.pool.For(nil).Alloc(pool.Request{Size: bytes, Dirty: true})
	if err != nil {
		return pool.Region{}, err
	}
	return pool.Region{Block: b, Offset: b.Start(), Bytes: bytes, Len: bytes}, nil
}

func (q *sequence) Free(r pool.Region) {
	_ = r.Block.Free() // nobody else has it, so this is the first time
}

func (q *sequence) Launch(m kernels.Message) error { return q.finish(q.bind(m)) }

func (q *sequence) bind(m kernels.Message) (*run, error) {
	r, err := bindRun(m)
	r.within = q
	return r, err
}

// finish runs a step to its end, unless there is an error already.
func (q *sequence) finish(r *run, err error) error {
	if err != nil {
		return r.end(err)
	}
	call := r.message.Call()
	if q.elapsed != nil {
		call.Elapsed = new(time.Duration)
		defer q.count(q.elapsed, call.Elapsed)
	}
	if q.busy != nil {
		call.Busy = new(time.Duration)
		defer q.count(q.busy, call.Busy)
	}
	return r.end(q.device.run(q.ctx, r))
}

func (q *sequence) count(sum, own *time.Duration) { atomic.AddInt64((*int64)(sum), int64(*own)) }

func (q *sequence) Concurrent() bool { return q.device.info.Units > 1 }

func (q *sequence) Copy(dst, src pool.Region) error { return q.held.Copy(q.ctx, dst, src) }

func (q *sequence) Fill(dst pool.Region, pattern []byte) error { return q.held.Fill(dst, pattern) }

func (q *sequence) Wait() error { return nil }
