package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/remote/code"
)

// maxInstalls bounds the times that a node drops a step's kernels before the step is ready.
const maxInstalls = 3

// A share is what one device does in a step.
type share struct {
	d            *Device
	instructions []*wire.Instruction
	kernels      []*code.Code
}

var lastRun atomic.Uint64

// A run is one call of repeat.
type run struct {
	// Nobody starts before all are ready, or hangs up before all have finished.
	ready, finished *gate
	moved           chan struct{} // has a value once steps has changed

	mu      sync.Mutex
	steps   int    // the most that any device has reported
	culprit *share // the first to fail
	err     error
}

// A gate opens when all have come to it.
type gate struct {
	missing atomic.Int64
	open    chan struct{}
}

func newGate(n int) *gate {
	g := &gate{open: make(chan struct{})}
	g.missing.Store(int64(n))
	return g
}

func (g *gate) pass(ctx context.Context) error {
	if g.missing.Add(-1) == 0 {
		close(g.open)
	}
	_, err := wait.For(ctx, g.open)
	return err
}

// repeat has each device do its share so many times. It tells report, unless that is nil, how far they are.
func repeat(ctx context.Context, shares []*share, times int, report func(steps int)) error {
	if len(shares) == 0 {
		return ctx.Err()
	}
	leave, err := admit(ctx, shares)
	if err != nil {
		return err
	}
	defer leave()
	inner, stop := context.WithCancel(ctx)
	r := &run{ready: newGate(len(shares)), finished: newGate(len(shares)), moved: make(chan struct{}, 1)}
	number, participants := lastRun.Add(1), make([]*wire.Participant, len(shares))
	for i, s := range shares {
		participants[i] = &wire.Participant{Address: s.d.member, Session: s.d.session}
	}
	var all sync.WaitGroup
	for i, s := range shares {
		all.Go(func() {
			request := &wire.RepeatRequest{Session: s.d.session, Run: number, Participants: participants, Rank: uint32(i), Instructions: s.instructions, Times: uint64(times)}
			if err := r.follow(inner, s, request); err != nil && r.blame(s) {
				r.err = err
				stop()
			}
		})
	}
	defer all.Wait() // report may panic
	defer stop()
	go func() {
		all.Wait()
		close(r.moved)
	}()
	for range r.moved {
		r.mu.Lock()
		steps := r.steps
		r.mu.Unlock()
		if report != nil {
			report(steps)
		}
	}
	if r.err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return r.err
}

// blame reports whether a share is the first to fail. The others' errors follow from its own.
func (r *run) blame(s *share) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.culprit == nil {
		r.culprit = s
	}
	return r.culprit == s
}

func (r *run) reach(steps int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if steps > r.steps {
		r.steps = steps
		wait.Wake(r.moved)
	}
}

// follow takes one device through a run.
func (r *run) follow(ctx context.Context, s *share, request *wire.RepeatRequest) error {
	ctx, done := s.d.during(ctx)
	defer done()
	stream, err := s.prepare(ctx, request)
	if err != nil {
		return s.explain(err)
	}
	// A receive is always under way, so that a node's loss shows while the others are awaited.
	responses, ended := make(chan *wire.RepeatResponse), make(chan error, 1)
	alive, lose := context.WithCancel(ctx)
	defer lose()
	go func() {
		defer close(responses)
		for {
			response, err := stream.Recv()
			if err != nil {
				lose()
				ended <- err
				return
			}
			responses <- response
		}
	}()
	if r.ready.pass(alive) == nil {
		_ = stream.Send(new(wire.RepeatRequest)) // a failure shows, with its cause, in Recv
	}
	var last *wire.RepeatResponse
	for last = range responses {
		r.reach(int(last.Steps))
		if last.Failed && r.blame(s) || !last.Failed && last.Steps == request.Times && r.finished.pass(alive) == nil {
			_ = stream.CloseSend() // it never fails
		}
	}
	switch err = <-ended; {
	case errors.Is(err, io.EOF):
		return nil
	case last.GetFailed() && request.Times > 1:
		err = fmt.Errorf("step %d: %w", last.Steps+1, err)
	}
	return s.explain(err)
}

// explain names the device. The node that is lost may be another, so the device does not end here.
func (s *share) explain(err error) error {
	if ended := s.d.Err(); ended != nil {
		return ended
	}
	return fmt.Errorf("%v: %w", s.d, err)
}

// prepare returns once the node is ready to start.
func (s *share) prepare(ctx context.Context, request *wire.RepeatRequest) (wire.Devices_RepeatClient, error) {
	for installs := 0; ; installs++ {
		stream, err := s.d.stub.Repeat(ctx)
		if err == nil {
			_ = stream.Send(request) // a failure shows, with its cause, in Recv
			_, err = stream.Recv()
		}
		if !errors.Is(err, code.ErrUnknown) || installs == maxInstalls {
			return stream, err
		}
		for _, c := range s.kernels {
			if _, err := c.Install(ctx, s.d.channel); err != nil {
				return nil, fmt.Errorf("kernel %s: %w", c.Name, err)
			}
		}
	}
}
