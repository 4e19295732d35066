package host

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded"

	"golang.org/x/sync/semaphore"
)

const (
	// maxJobs and maxJobBytes bound the frames that wait for one run.
	maxJobs, maxJobBytes = 4096, 64 << 20
	// maxLoads is how many shards a run reads from the store at once.
	maxLoads = 4
)

// A run is one life of a group's engine, with all that could be lost with it. One
// goroutine, its loop, feeds the engine and cuts its checkpoints.
type run struct {
	group *group
	id    string
	// definition is the one that the run began with. Its plan and generation hold throughout.
	definition *sharded.Definition
	signature  uint64
	engine     *ring.Engine
	shapes     []layout.Ring
	idle       []time.Duration // each ring's IdleExpiry
	every      time.Duration
	outbox     *sharded.Sender
	life       context.Context
	end        context.CancelCauseFunc
	tasks      sync.WaitGroup

	jobs      chan *job
	jobBytes  atomic.Int64
	loopCalls chan func()
	loaded    chan *state
	loads     *semaphore.Weighted
	written   chan *checkpoint
	// hurry is set when somebody waits for the next checkpoint.
	hurry atomic.Bool
	// states has the shards that are in the engine, by number. Only the loop changes it.
	states []atomic.Pointer[state]

	// These are the loop's own.
	current   *sharded.Definition
	loading   map[*shard]bool
	listeners map[string]func() // by ticket
	writing   bool
	// dirtySince is zero while checkpoints have, or are about to have, everything.
	dirtySince, notBefore time.Time
	engineCall            engineCall

	// These are under the group's lock. seen is the version that the loop acts on.
	seen uint64
	// uncoveredSince is zero while committed checkpoints have everything.
	uncoveredSince time.Time
}

// A state is a shard as one run has it.
type state struct {
	*shard
	run *run
	// load tells this time that the shard was loaded from others.
	load string
	// actors are for the engine, on arrival. retimed is set if it will change their deadlines.
	actors  []ring.Actors
	retimed bool

	// These are the loop's own.
	marks map[string]*mark
	chain chain
	sizes []int // of each ring's actors in the last checkpoint that had any
	// queues is the outbox, by receiver. The sender's lock guards it.
	queues map[int]*sharded.Queue

	// These are under the group's lock.
	sharded.Tally
	// assigned is set once the engine has its actors.
	assigned      bool
	feeds         map[string]*feed
	faults        []sharded.Failure // the index is the ring
	faultsChanged bool
	exported      *export
}

// A mark is what a shard knows of a producer.
type mark struct {
	// count is how many of its messages the shard has taken, and saved how many a checkpoint covers.
	count, saved uint64
	incarnation  uint64
	// answers are those that it may not have heard.
	answers []*sharded.Answer
	// expires, unless 0, is the Unix time after which the producer is taken for gone.
	expires int64
	changed bool
}

func newRun(c *group, d *sharded.Definition, engine *ring.Engine, specs []ring.Spec, every time.Duration) *run {
	r := &run{
		group: c, id: rand.Text(), definition: d, signature: d.Signature(), current: d, engine: engine, every: every,
		jobs: make(chan *job, maxJobs), loopCalls: make(chan func()), written: make(chan *checkpoint, 1),
		loaded: make(chan *state, d.Shards), loads: semaphore.NewWeighted(maxLoads),
		states: make([]atomic.Pointer[state], d.Shards), loading: map[*shard]bool{}, listeners: map[string]func(){},
	}
	for _, s := range specs {
		r.shapes, r.idle = append(r.shapes, s.Shape()), append(r.idle, s.IdleExpiry)
	}
	r.life, r.end = context.WithCancelCause(c.life)
	r.outbox = sharded.NewSender(r.life, c.node.Router, d, r.shapes)
	r.outbox.Hurried, r.outbox.Log = 1, c.log
	engine.SetOutbox(r)
	return r
}

// serve is the loop. When it returns, nothing of the run is left.
func (r *run) serve() error {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	err := r.reconcile()
	for err == nil {
		var due <-chan time.Time
		if at, wanted := r.nextCheckpoint(); wanted {
			if left := time.Until(at); left > 0 {
				timer.Reset(left)
				due = timer.C
			} else {
				err = r.startCheckpoint()
				continue
			}
		}
		select {
		case j := <-r.jobs:
			err = r.apply(j)
		case inLoop := <-r.loopCalls:
			inLoop()
		case s := <-r.loaded:
			err = r.adopt(s)
		case c := <-r.written:
			r.committed(c)
		case <-r.group.news:
			err = r.reconcile()
		case <-due:
		case <-r.engine.Done():
			err = r.engine.Err()
		case <-r.life.Done():
			err = r.life.Err()
		}
	}
	r.end(err)
	r.tearDown()
	return context.Cause(r.life)
}

func (r *run) tearDown() {
	r.engine.Abandon()
	r.outbox.Stop(ring.ErrClosed)
	r.tasks.Wait() // no write of this run may follow the next one's read
	r.group.Lock()
	for s := range r.here {
		s.state, s.unsaved = nil, !r.clean()
	}
	r.group.Signal()
	r.group.Unlock()
	for len(r.jobs) > 0 {
		(<-r.jobs).postpone("the shard is being loaded again")
	}
}

// here yields the shards that are in the engine.
func (r *run) here(yield func(*state) bool) {
	for i := range r.states {
		if s := r.states[i].Load(); s != nil && !yield(s) {
			return
		}
	}
}

// inLoop has the loop run f, and waits for it.
func (r *run) inLoop(ctx context.Context, f func() error) error {
	done := make(chan error, 1)
	select {
	case r.loopCalls <- func() { done <- f() }:
		return <-done
	case <-ctx.Done():
		return ctx.Err()
	case <-r.life.Done():
		return retryable(context.Cause(r.life))
	}
}

// reconcile follows the definition, and the shards that the group has and is losing.
func (r *run) reconcile() error {
	c := r.group
	var leaving []*state
	c.Lock()
	d := c.definition
	for s := range c.shards {
		if s.state != nil && s.leaving {
			leaving = append(leaving, s.state)
		} else if s.state == nil && !s.leaving && !r.loading[s] {
			r.loading[s] = true
			r.tasks.Go(func() { r.load(s) })
		}
	}
	c.Unlock()
	switch {
	case d.Generation != r.definition.Generation:
		return errNewDefinition
	case d.Program != r.definition.Program:
		return cmp.Or(r.checkpointNow(), errNewDefinition)
	}
	r.current = d
	r.listen(d)
	c.Lock()
	r.seen = d.Version
	for s := range r.here {
		if d.Holder == "" {
			s.exported = nil // its reader has gone
		}
	}
	c.Signal()
	c.Unlock()
	return r.release(leaving)
}

// adopt puts a loaded shard, and any that are right behind it, into the engine.
func (r *run) adopt(first *state) error {
	arrived := []*state{first}
	for len(r.loaded) > 0 {
		arrived = append(arrived, <-r.loaded)
	}
	// Loading has read the definition, which may hold the ring or have subscribers.
	if err := r.reconcile(); err != nil {
		return err
	}
	changes, shards := map[int][]ring.Actors{}, []*shard(nil)
	r.group.Lock()
	arrived = slices.DeleteFunc(arrived, func(s *state) bool {
		delete(r.loading, s.shard)
		return s.leaving || !r.group.shards[s.shard]
	})
	for _, s := range arrived {
		if changes[s.number], s.actors = s.actors, nil; r.states[s.number].Swap(s) != nil {
			r.end(errors.New("a shard came back before it had gone"))
		}
		s.state, s.trouble, s.unsaved, shards = s, nil, false, append(shards, s.shard)
	}
	r.group.Unlock()
	if len(arrived) == 0 {
		return nil
	}
	if err := r.engine.Assign(r.life, changes); err != nil {
		if r.life.Err() != nil {
			return err
		}
		return declined{err, shards, failedFor}
	}
	if slices.ContainsFunc(arrived, func(s *state) bool { return s.retimed }) {
		r.markDirty()
		r.hurry.Store(true)
	}
	r.group.Lock()
	for _, s := range arrived {
		s.assigned = true
	}
	r.group.Signal()
	r.group.Unlock()
	r.outbox.Lock()
	for _, s := range arrived {
		for _, q := range s.queues {
			r.outbox.Adopt(q)
		}
	}
	r.outbox.Unlock()
	return r.route()
}

// release writes the last checkpoint of some shards and takes them out of the engine.
// Nothing runs between the two, so no send can reach them and be lost.
func (r *run) release(leaving []*state) error {
	if len(leaving) == 0 {
		return nil
	}
	if err := r.checkpointNow(); err != nil {
		return err
	}
	changes := map[int][]ring.Actors{}
	r.outbox.Lock()
	for _, s := range leaving {
		for _, q := range s.queues {
			r.outbox.Drop(q)
		}
	}
	r.outbox.Unlock()
	r.group.Lock()
	for _, s := range leaving {
		changes[s.number], s.state = nil, nil
		r.states[s.number].Store(nil)
	}
	r.group.Signal()
	r.group.Unlock()
	if err := r.engine.Assign(r.life, changes); err != nil {
		return err
	}
	return r.route()
}

// markDirty notes that the engine is about to have something that no checkpoint has.
func (r *run) markDirty() {
	if r.dirtySince.IsZero() {
		r.dirtySince = time.Now()
		r.group.Lock()
		defer r.group.Unlock()
		if r.clean() {
			r.uncoveredSince = r.dirtySince
		}
	}
}

func (r *run) clean() bool { return r.uncoveredSince.IsZero() }
