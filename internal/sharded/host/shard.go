package host

import (
	"context"
	"errors"
	"fmt"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/mesh"
	"github.com/granary/granary/internal/cluster/rpc"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/journal"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/internal/sharded/serve"
	"github.com/granary/granary/messages"
)

var errLeaving = errors.New("the shard is leaving its node")

// A shard is the mesh.ShardHandler of one shard of a ring.
type shard struct {
	mesh.Shard
	group  *group
	number int

	// These are under the group's lock. state is nil while the shard is not in a run,
	// and trouble may then say why.
	state   *state
	trouble error
	leaving bool
}

func (s *shard) owner() journal.Owner {
	return journal.Owner{Store: s.group.host.store, ID: s.ID, Epoch: s.Epoch}
}

func (s *shard) Serve(r *transport.Request, to transport.Replier) *fault.Error {
	switch {
	case s.Lease.Overdue():
		return s.Lapsed()
	case r.Method == sharded.FrameMethod:
		return s.receiveTraced(r, to)
	}
	return methods.Serve(&s.group.host.server, s.Shard, s, r, to)
}

func (*shard) Portable() bool                   { return true }
func (*shard) Pause(context.Context, bool) bool { return true }
func (*shard) Resume()                          {}

func (s *shard) startLeaving() {
	s.group.Lock()
	defer s.group.Unlock()
	s.leaving, s.group.changed = true, true
	wait.Wake(s.group.news)
	s.group.Signal()
}

// Retire waits for a last checkpoint, so that any device can follow this one.
func (s *shard) Retire(ctx context.Context) error {
	s.startLeaving()
	s.group.Lock()
	defer s.group.Unlock()
	if err := s.group.Until(ctx, func() bool { return s.state == nil }); err != nil {
		return fmt.Errorf("ring %q wrote no last checkpoint; nothing is lost, but its next owner must replay the log: %w", schema.NameIn(s.ID.Kind), err)
	}
	return nil
}

// serving returns the shard's state, or else why it has none. The group's lock is held.
func (s *shard) serving() (*state, *fault.Error) {
	switch {
	case s.group.gone != nil:
		return nil, fault.Refused(s.group.gone)
	case s.state != nil && s.state.run.life.Err() == nil:
		return s.state, nil
	case s.leaving:
		return nil, fault.Moved(errLeaving)
	case s.trouble != nil:
		return nil, fault.Busy(fmt.Errorf("node %s cannot load shard %d: %w", s.Node.Name(), s.number, serve.NotFinal(s.trouble)))
	}
	return nil, fault.Busy(fmt.Errorf("node %s is loading shard %d", s.Node.Name(), s.number))
}

// served is serving, but waits until ctx ends.
func (s *shard) served(ctx context.Context, revision uint64) (state *state, _ error) {
	s.group.Lock()
	defer s.group.Unlock()
	if s.group.definition.GetRevision() < revision {
		wait.Wake(s.group.stale)
	}
	var why *fault.Error
	_ = s.group.Until(ctx, func() bool { // the caller is told how things stand
		state, why = s.serving()
		return why == nil || why.Retry() != rpc.Failure_SAME_OWNER || errors.Is(why, messages.ErrBadState)
	})
	if why != nil && errors.Is(why, messages.ErrBadState) {
		return nil, fault.Refused(why.Cause())
	}
	return state, why.OrNil()
}

// errNotYet is what a call's step returns to be called again once the shard has changed.
var errNotYet = errors.New("the shard has yet to do what was asked")

// errNoWait is what it returns if its answer says nothing of the shard.
var errNoWait = errors.New("the answer need not wait for the log")

// with calls step under the run's lock, once the shard acts on a revision of the definition
// and runs its program. Then it waits until the log has all that step could have seen.
// While step returns a Busy error or errNotYet, it is called again, for a while. After
// that, errNotYet is no error.
func (s *shard) with(ctx context.Context, revision uint64, step func(*state) error) error {
	waiting, cancel := context.WithTimeout(ctx, sharded.PollWait)
	defer cancel()
	for {
		state, err := s.served(waiting, revision)
		if err != nil {
			return err
		}
		r := state.run
		r.mu.Lock()
		switch d := r.definition; {
		case state.final || r.life.Err() != nil:
			err = fault.Moved(errLeaving)
		case d.Revision < revision || revision > 0 && state.program.Id < d.Program().Id:
			err = fault.Busy(fmt.Errorf("node %s has yet to take up a change to the ring", s.Node.Name()))
		default:
			err = step(state)
		}
		classed, _ := errors.AsType[*fault.Error](err)
		if (errors.Is(err, errNotYet) || classed != nil && classed.Retry() == rpc.Failure_SAME_OWNER) && waiting.Err() == nil {
			changed := state.changes()
			r.mu.Unlock()
			_, _ = wait.For(waiting, changed) // one more look follows either way
			continue
		}
		ticket := r.log.Flush()
		r.mu.Unlock()
		if errors.Is(err, errNoWait) {
			return nil
		} else if err != nil && !errors.Is(err, errNotYet) {
			return err
		}
		return r.await(ctx, ticket)
	}
}

// await waits for the log, unless ctx or the run ends.
func (r *run) await(ctx context.Context, t journal.Ticket) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.life, cancel)()
	if r.log.Await(ctx, t) != nil {
		return fault.Busy(errors.New("the shard's log has not been written"))
	}
	return nil
}
