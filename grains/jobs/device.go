package jobs

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/grains/remote"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/remote/schedule"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/pipeline"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/messages"
)

// closeLimit bounds the wait for a node to free a job's memory. One that is
// frozen does so when it finds the connection gone.
const closeLimit = 250 * time.Millisecond

// A device is one of the cluster's, as a job uses it.
type device struct {
	job     *coordinator
	address string
	work    Work // its counts are the coordinator's

	mu      sync.Mutex
	session *session
}

// A session is an open device with the job's shared data on it.
type session struct {
	ready  chan struct{} // closed once the rest is set
	remote *remote.Device
	shared []pool.Region
	err    error
}

// open returns the device's session, and starts one if it has none. That goes on
// if ctx ends, so that an attempt which is overtaken does not waste an upload.
func (d *device) open(ctx context.Context) (*session, error) {
	d.mu.Lock()
	s := d.session
	if s == nil {
		s = &session{ready: make(chan struct{})}
		d.session = s
		d.job.others.Go(func() {
			defer close(s.ready)
			s.err = s.load(d)
		})
	}
	d.mu.Unlock()
	if _, err := wait.For(ctx, s.ready); err != nil {
		return nil, err
	}
	err := s.err
	if err == nil {
		err = s.remote.Err()
	}
	if err != nil {
		d.discard(s)
	}
	return s, err
}

func (s *session) load(d *device) (err error) {
	if s.remote, err = remote.Open(d.job.life, d.job.from, d.address, d.work.Device); err != nil {
		return err
	}
	return d.job.relay.supply(d.job.life, s, d.job.plan.shared)
}

// discard closes a session that is ready, and has the next attempt start another.
func (d *device) discard(s *session) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if s == nil || d.session != s {
		return
	}
	if d.session = nil; s.remote != nil {
		d.job.others.Go(func() {
			ctx, cancel := context.WithTimeout(context.Background(), closeLimit)
			defer cancel()
			_ = s.remote.Close(ctx) // the job's result stands
		})
	}
}

// probe asks whether the device answers.
func (d *device) probe(ctx context.Context) (schedule.Outcome, error) {
	s, err := d.open(ctx)
	if err == nil {
		var b *memory.Buffer[byte]
		if b, err = memory.From(ctx, s.remote, []byte{0}); err == nil {
			err = b.Free()
		} else if outcomeOf(err) >= schedule.Left {
			d.discard(s)
		}
	}
	return min(outcomeOf(err), schedule.Away), err
}

func (d *device) run(ctx context.Context, p *preparedLaunch, args attemptArgs) (schedule.Outcome, error) {
	s, err := d.open(ctx)
	if err != nil {
		return min(outcomeOf(err), schedule.Away), err
	}
	m := message{p.call, slices.Clone(args)}
	for _, sh := range p.shares {
		arg := args[sh.arg]
		m.args[sh.arg] = s.shared[sh.slice].Part(sh.offset, arg.Bytes, 1)
		m.args[sh.arg].Len = arg.Len
	}
	err = s.remote.Run(ctx, m)
	outcome := outcomeOf(err)
	// A launch that is stopped or turned away leaves the session to those beside it.
	if outcome >= schedule.Left {
		d.discard(s) // its buffers went with the device's memory
	}
	return outcome, err
}

func outcomeOf(err error) schedule.Outcome {
	is := func(targets ...error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	}
	switch {
	case err == nil:
		return schedule.Done
	case is(messages.ErrUnmetNeed):
		return schedule.Refused
	case is(kernels.ErrFault, kernels.ErrMessage, kernels.ErrRefused, kernels.ErrStale, pipeline.ErrUnfinished, messages.ErrTooLarge):
		return schedule.Faulted
	case is(messages.ErrFull, context.Canceled, context.DeadlineExceeded): // a node may see the deadline pass first
		return schedule.Away
	case is(transport.ErrLeft, messages.ErrClosed):
		return schedule.Left
	case is(gpu.ErrDeviceLost, gpu.ErrFailed):
		return schedule.Lost
	}
	return schedule.Refused // such as a broken C compiler, or too little memory
}
