package host

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/mesh"
	"github.com/granary/granary/internal/cluster/rpc"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/messages"
)

var shardMethods = map[string]handler[*shard]{}

func init() {
	handle(shardMethods, sharded.StatusCall, (*shard).status)
	handle(shardMethods, sharded.ReadCall, (*shard).read)
	handle(shardMethods, sharded.PartCall, (*shard).part)
	handle(shardMethods, sharded.PullCall, (*shard).pull)
	handle(shardMethods, sharded.FaultsCall, (*shard).takeFaults)
	handle(shardMethods, sharded.ExportCall, (*shard).export)
	handle(shardMethods, sharded.StageCall, (*shard).stage)
}

// A shard is the mesh.ShardHandler of one shard of a ring.
type shard struct {
	mesh.Shard
	group  *group
	number int

	// These are under the group's lock. state is nil while the shard is not in an
	// engine, and trouble may then say why.
	state   *state
	trouble error
	leaving bool
	// unsaved is set if it has left an engine with messages that no checkpoint covers.
	unsaved bool
}

func (s *shard) Serve(r *transport.Request, to transport.Replier) *fault.Error {
	switch err := checkProtocol(r); {
	case err != nil:
		return err
	case s.Lease.Overdue():
		return s.Lapsed()
	case r.Method == sharded.FrameMethod:
		return s.receiveTraced(r, to)
	}
	return serve(s.group.host, s.Shard, shardMethods, s, r, to)
}

func (*shard) Portable() bool { return true }
func (*shard) Resume()        {}

// Pause only says whether a last checkpoint could be committed soon. Retire does the rest.
func (s *shard) Pause(ctx context.Context, insist bool) bool {
	s.group.Lock()
	defer s.group.Unlock()
	return insist || s.group.Until(ctx, func() bool { return s.state == nil || !s.state.run.awaitsSubscriber() }) == nil
}

func (s *shard) startLeaving() {
	s.group.Lock()
	defer s.group.Unlock()
	if !s.leaving {
		s.leaving, s.unsaved = true, false
	}
	wait.Wake(s.group.news)
	s.group.Signal()
}

func (s *shard) Retire(ctx context.Context) error {
	s.startLeaving()
	s.group.Lock()
	defer s.group.Unlock()
	err := s.group.Until(ctx, func() bool { return s.state == nil })
	if err == nil && s.unsaved && !s.group.gone {
		err = errors.New("its device or the store failed")
	}
	if err != nil {
		return fmt.Errorf("ring %q wrote no last checkpoint, so its producers will send some messages again: %w", sharded.NameIn(s.ID.Kind), err)
	}
	return nil
}

// serving returns the shard's state once its run acts on a version of the
// definition, or else why not. The group's lock is held.
func (s *shard) serving(version uint64) (*state, *fault.Error) {
	switch c := s.group; {
	case c.gone:
		return nil, fault.Refused(sharded.ErrGone(sharded.NameIn(s.ID.Kind)))
	case s.leaving:
		return nil, fault.Moved(errors.New("the shard is leaving its node"))
	case s.state == nil && s.trouble != nil:
		return nil, fault.Busy(fmt.Errorf("node %s cannot load shard %d: %w", s.Node.Name(), s.number, notFinal(s.trouble)))
	case s.state == nil || !s.state.assigned || s.state.run.life.Err() != nil:
		return nil, fault.Busy(fmt.Errorf("node %s is loading shard %d", s.Node.Name(), s.number))
	case s.state.run.seen < version:
		if c.definition.Version < version {
			wait.Wake(c.stale)
		}
		return nil, fault.Busy(fmt.Errorf("node %s has yet to take up a change to the ring", s.Node.Name()))
	}
	return s.state, nil
}

// await is serving, but waits a while, and then for ready too. Its lock is held.
func (s *shard) await(ctx context.Context, version uint64, ready func(*state) bool) (state *state, err error) {
	ctx, cancel := context.WithTimeout(ctx, sharded.PollWait)
	defer cancel()
	var why *fault.Error
	_ = s.group.Until(ctx, func() bool { // the caller is told how things stand
		if state, why = s.serving(version); why != nil {
			return why.Retry() != rpc.Failure_SAME_OWNER
		}
		return ready == nil || ready(state)
	})
	if why != nil && errors.Is(why, messages.ErrBadState) {
		return nil, fault.Refused(why.Cause())
	} else if why != nil {
		return nil, why
	}
	return state, nil
}

func (s *shard) served(ctx context.Context, version uint64) (*state, error) {
	s.group.Lock()
	defer s.group.Unlock()
	return s.await(ctx, version, nil)
}

// A delivery is a frame on a node. It is answered when all its jobs are done.
type delivery struct {
	sharded.Header
	all   []*sharded.Section
	shard mesh.Shard
	id    uint64
	to    transport.Replier
	left  atomic.Int32
}

// A job is a frame's sections for one run.
type job struct {
	*delivery
	sections []*sharded.Section
	bytes    int
}

func (j *job) postpone(reason string) {
	for _, s := range j.sections {
		s.Receipt = sharded.Receipt{Verdict: sharded.Later, Reason: reason}
	}
	j.finish()
}

func (j *job) finish() {
	if j.left.Add(-1) > 0 {
		return
	}
	if !j.shard.Lease.Held() {
		j.to.Reply(j.id, nil, j.shard.Lapsed())
		return
	}
	size := 0
	for _, s := range j.all {
		size += 32
		for _, a := range s.Answers {
			size += len(a.Replies) + 32
		}
	}
	w := make(sharded.Writer, 0, size)
	for _, s := range j.all {
		w.Receipt(&s.Receipt)
	}
	j.to.Reply(j.id, w, nil)
}

// receive splits a frame's sections to the runs that have their shards.
func (s *shard) receive(r *transport.Request, to transport.Replier) *fault.Error {
	in, h := sharded.Reader{Rest: transport.Keep(nil, r.Payload)}, s.group.host
	d := &delivery{Header: in.Header(), shard: s.Shard, id: r.ID, to: to}
	d.all = in.Sections()
	if in.Err != nil {
		return fault.Refused(fmt.Errorf("%w: a frame: %w", messages.ErrBadMessage, in.Err))
	}
	jobs := map[*run]*job{}
	for _, section := range d.all {
		h.mu.Lock()
		owner := h.shards[store.ShardID{Kind: s.ID.Kind, Name: strconv.Itoa(section.Shard)}]
		h.mu.Unlock()
		if owner == nil || owner.Lease != s.Lease {
			section.Verdict, section.Reason = sharded.Moved, "the shard has left node "+s.Node.Name()
			continue
		}
		owner.group.Lock()
		state, why := owner.serving(d.Version)
		owner.group.Unlock()
		switch {
		case why == nil && state.run.signature != d.Signature:
			return fault.Refused(sharded.ErrChanged)
		case why == nil:
			if jobs[state.run] == nil {
				jobs[state.run] = &job{delivery: d, bytes: len(r.Payload)}
			}
			jobs[state.run].sections = append(jobs[state.run].sections, section)
		case why.Retry() == rpc.Failure_NEVER:
			return why
		case why.Retry() == rpc.Failure_FIND_OWNER:
			section.Verdict, section.Reason = sharded.Moved, why.Cause().Error()
		default:
			section.Verdict, section.Reason = sharded.Later, why.Cause().Error()
		}
	}
	d.left.Store(int32(len(jobs)) + 1)
	for run, j := range jobs {
		if !run.offer(j) {
			j.postpone("node " + s.Node.Name() + " has too many messages waiting for it")
		}
	}
	(&job{delivery: d}).finish()
	return nil
}

// offer queues a job, unless the run is full or has ended.
func (r *run) offer(j *job) bool {
	r.group.Lock() // so that the run's end finds every job
	defer r.group.Unlock()
	if r.life.Err() != nil || len(r.jobs) == maxJobs || r.jobBytes.Load() > maxJobBytes {
		return false
	}
	r.jobBytes.Add(int64(j.bytes))
	r.jobs <- j
	return true
}
