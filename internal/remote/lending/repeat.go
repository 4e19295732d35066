package lending

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/messages"
)

const (
	// maxRuns bounds the steps that one session runs at once.
	maxRuns = 64
	// maxLead bounds the steps by which a device that only sends gets ahead of its reader. A
	// stream's window bounds their bytes, but small messages take far more memory than that.
	maxLead = 256
	// reportEvery is the least time between two reports of a run's progress.
	reportEvery = 50 * time.Millisecond
)

// A run is one device's share of a step, while its caller's stream lasts.
type run struct {
	*wire.RepeatRequest
	life    context.Context
	end     context.CancelFunc
	finish  func(failed bool) error // tells the caller, once, and waits until that hangs up
	actions []action
	links   map[uint32]*link // by the peer's rank; steady once the session has the run
}

type action func(context.Context) error

// Repeat implements wire.DevicesServer.
func (l *Lender) Repeat(stream wire.Devices_RepeatServer) error {
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	s, err := l.session(stream.Context(), request.Session)
	if err != nil {
		return err
	}
	life, end := context.WithCancel(stream.Context())
	r := &run{RepeatRequest: request, life: life, end: end, links: make(map[uint32]*link)}
	defer r.hangUp()
	if err := l.prepare(s, r); err != nil {
		return err
	}
	leave, err := s.enter(r)
	if err != nil {
		return err
	}
	defer leave()
	if err := stream.Send(new(wire.RepeatResponse)); err != nil {
		return err
	}
	if _, err := stream.Recv(); err != nil {
		return err
	}
	var steps uint64
	var once sync.Once
	// The links stay meanwhile: peers may not have read all yet, and the caller must hear
	// of a failure here before it hears of their broken links.
	r.finish = func(failed bool) error {
		once.Do(func() {
			if err = stream.Send(&wire.RepeatResponse{Steps: steps, Failed: failed}); err == nil {
				_, err = stream.Recv()
			}
		})
		return err
	}
	failure := s.during(life, func(ctx context.Context) error {
		defer context.AfterFunc(ctx, end)() // nothing else ends a wait for a link
		if err := l.connect(r); err != nil {
			return err
		}
		for reported := time.Now(); steps < r.Times; {
			if err := inTurn(ctx, r.actions); err != nil {
				return err
			}
			if steps++; steps%maxLead == 0 {
				if err := r.meet(); err != nil {
					return err
				}
			}
			if steps < r.Times && time.Since(reported) >= reportEvery {
				_, reported = stream.Send(&wire.RepeatResponse{Steps: steps}), time.Now() // a failure ends ctx
			}
		}
		return nil
	})
	if err = r.finish(failure != nil); failure != nil || errors.Is(err, io.EOF) {
		return failure
	}
	return err
}

// prepare checks all that a run names, so that a mistake changes nothing.
func (l *Lender) prepare(s *session, r *run) (err error) {
	if n := len(r.Participants); n > wire.MaxParticipants || int(r.Rank) >= n {
		return fmt.Errorf("%w: a step has 1 to %d devices, and this is number %d of %d", messages.ErrBadMessage, wire.MaxParticipants, r.Rank+1, n)
	}
	for _, in := range r.Instructions {
		act, err := l.action(s, r, in)
		if err != nil {
			return err
		}
		r.actions = append(r.actions, act)
	}
	for rank, k := range r.links {
		if rank > r.Rank && k.peer.Address != l.node.Address() {
			if k.member, err = l.member(r.life, k.peer.Address); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *Lender) action(s *session, r *run, in *wire.Instruction) (action, error) {
	switch {
	case in.Launch != nil:
		m, err := l.message(r.life, s, in.Launch)
		if err != nil {
			return nil, err
		}
		for i, p := range m.Entry.Params {
			if p.Slice && p.Written && m.Args[i].Block == nil && m.Args[i].Bytes > 0 {
				return nil, fmt.Errorf("kernel %s: %w: it may write %s, which is a host slice, and nothing comes back from a step; use a buffer",
					m.Entry.Name, kernels.ErrMessage, m.Entry.ParamName(i))
			}
		}
		var message kernels.Message = m
		return func(ctx context.Context) error { return s.device.Run(ctx, message) }, nil
	case in.Copy != nil:
		to, from, err := s.ends(in.Copy)
		return func(ctx context.Context) error { return pool.Copy(ctx, to, from) }, err
	case in.Fill != nil:
		to, err := s.region(in.Fill.Stretch)
		if err == nil {
			err = checkPattern(in.Fill.Pattern, to.Bytes)
		}
		return func(context.Context) error { return pool.Hold(nil).Fill(to, in.Fill.Pattern) }, err
	case len(in.Swaps) > 0:
		return r.exchange(s, in.Swaps)
	}
	return nil, fmt.Errorf("%w: the step has an instruction that this node does not know; upgrade the node", errors.ErrUnsupported)
}

// enter lets a run's peers find it.
func (s *session) enter(r *run) (leave func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.runs[r.Run] != nil:
		return nil, fmt.Errorf("%w: the session has a run %d already", messages.ErrBadMessage, r.Run)
	case len(s.runs) >= maxRuns:
		return nil, fmt.Errorf("%w: a remote device runs at most %d steps at once; wait for one to end", messages.ErrFull, maxRuns)
	}
	s.runs[r.Run] = r
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.runs, r.Run)
	}, nil
}
