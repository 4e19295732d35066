package host

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/mesh"
)

const (
	// maxRetiring bounds the deactivations that one sweep or hand-off has in progress.
	maxRetiring = 1024
	// Sweeps come four times in a kind's idle time, within these bounds.
	minSweep, maxSweep = 10 * time.Millisecond, 30 * time.Second
	// deactivationRounds bounds a hand-off in which hooks wake each other's grains.
	deactivationRounds = 3
	// hookWait is the deadline of a deactivation, which callers may be waiting for.
	hookWait = 10 * time.Second
)

// A colony is the grains of one kind on one node.
type colony struct {
	kind     *hostedKind
	node     *mesh.Node // set by Start
	active   atomic.Int64
	retiring atomic.Int64 // of the active, those whose deactivation is queued or running
	refusals atomic.Uint64
	crowded  chan struct{}

	mu     sync.Mutex
	shards map[store.ShardID]*shard
}

// Start begins the chores that need the cluster: passivation, reminders and the
// expiry of receipts. Drain ends them, and Close, after the node's, waits for them.
func (h *Host) Start(node *mesh.Node) {
	for _, c := range h.colonies {
		c.node = node
		if c.kind.passivates() {
			h.chores.Go(func() { c.passivate(h.working) })
		}
		if c.kind.Storage != nil && !c.kind.Builtin {
			h.chores.Go(func() { c.pollReminders(h.working) })
			h.chores.Go(func() { c.expireReceipts(h.working) })
		}
	}
}

func (c *colony) add(s *shard) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shards[s.ID] = s
}

func (c *colony) remove(s *shard) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.shards[s.ID] == s { // it may have come back already
		delete(c.shards, s.ID)
	}
}

func (c *colony) list() []*shard {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.shards))
}

// count records a change in the number of active grains.
func (s *shard) count(change int) {
	s.host.active.Add(int64(change))
	if n := s.colony.active.Add(int64(change)); change > 0 && s.kind.MaxActive > 0 && n > int64(s.kind.MaxActive) {
		wait.Wake(s.colony.crowded)
	}
}

func activations(shards ...*shard) (all []*activation) {
	for _, s := range shards {
		s.mu.Lock()
		all = slices.AppendSeq(all, maps.Values(s.grains))
		s.mu.Unlock()
	}
	return all
}

var processStart = time.Now()

func uptime() int64 { return int64(time.Since(processStart)) }

// touch notes that the grain is in use.
func (a *activation) touch() { a.used.Store(uptime()) }

// passivate sweeps, instead of giving each grain a timer that every message
// would have to reset.
func (c *colony) passivate(ctx context.Context) {
	period := time.Second
	if c.kind.IdleAfter > 0 {
		period = c.kind.IdleAfter / 4
	}
	wait.Every(ctx, min(max(period, minSweep), maxSweep), c.crowded, func() {
		if c.kind.IdleAfter > 0 || c.active.Load() > int64(c.kind.MaxActive) {
			_ = retire(ctx, c.unwanted(), false) // each failure is logged
		}
	})
}

// unwanted lists the grains that have been idle too long and, if there are too
// many, the least recently used. It goes a tenth under the limit, so that one
// scan serves many activations.
func (c *colony) unwanted() (unwanted []*activation) {
	type candidate struct {
		*activation
		lastUse int64
	}
	var rest []candidate
	retiring := int(c.retiring.Load())
	all, now := activations(c.list()...), uptime()
	staying := len(all) - retiring
	crowded := c.kind.MaxActive > 0 && staying > c.kind.MaxActive
	for _, a := range all {
		switch used := a.used.Load(); {
		case a.admitted.Load() != 0:
		case c.kind.IdleAfter > 0 && now-used >= int64(c.kind.IdleAfter):
			unwanted = append(unwanted, a)
		case crowded:
			rest = append(rest, candidate{a, used})
		}
	}
	slices.SortFunc(rest, func(a, b candidate) int { return cmp.Compare(a.lastUse, b.lastUse) })
	excess := staying - len(unwanted) - (c.kind.MaxActive - c.kind.MaxActive/10)
	for _, r := range rest[:min(max(excess, 0), len(rest))] {
		unwanted = append(unwanted, r.activation)
	}
	return unwanted
}

// A retirement counts deactivations as they end.
type retirement struct {
	slots chan struct{}
	first atomic.Pointer[fault.Error]
}

func (r *retirement) done(failure *fault.Error) {
	r.first.CompareAndSwap(nil, failure)
	<-r.slots
}

// retire deactivates grains, each in a turn of its own and so never in
// mid-message, and returns the first failure. Unless it is final, it spares a
// grain that has been used meanwhile, and does not wait for the last hooks.
func retire(ctx context.Context, grains []*activation, final bool) error {
	r := &retirement{slots: make(chan struct{}, maxRetiring)}
	steps := len(grains)
	if final {
		steps += maxRetiring // taking every slot waits for those in progress
	}
	for i := range steps {
		select {
		case r.slots <- struct{}{}:
		case <-ctx.Done():
			return fmt.Errorf("gave up on deactivating grains: %w", ctx.Err())
		}
		if i >= len(grains) {
			continue
		}
		a := grains[i]
		used := a.used.Load()
		a.shard.colony.retiring.Add(1)
		done := func(failure *fault.Error) {
			a.shard.colony.retiring.Add(-1)
			r.done(failure)
		}
		turn := &Turn{extra: &extra{done: done}, method: newChore("(deactivation)", func(t *Turn) *fault.Error {
			if !final && (a.used.Load() != used || a.admitted.Load()>>countShift > 1) {
				return nil
			}
			return t.deactivate()
		})}
		if !a.post(turn, final) {
			done(nil)
		}
	}
	if failure := r.first.Load(); failure != nil {
		return fmt.Errorf("deactivating a grain: %w", failure.Cause())
	}
	return nil
}

func (t *Turn) deactivate() *fault.Error {
	a, kind := t.grain, t.grain.shard.kind
	a.baton.awaitOthers()
	if t.instance = a.live; t.instance == nil {
		return nil
	}
	defer a.end(t.instance, errDeactivated)
	t.extra.savable, t.deadline = true, time.Now().Add(hookWait)
	var err error
	if kind.OnDeactivate != nil {
		err = kind.OnDeactivate(t.instance.state, t)
	}
	// State that is saved after each call can have changed only in the hook.
	if err == nil && kind.Storage != nil && (!kind.Storage.EachCall || kind.OnDeactivate != nil) {
		err = t.Save()
	}
	if err != nil {
		return fault.Grain(err)
	}
	return nil
}

// deactivate runs the last hooks and saves of some shards' grains, and waits.
// Its caller has already stopped new messages. A grain whose hook or save fails
// is deactivated all the same.
func deactivate(ctx context.Context, shards ...*shard) (err error) {
	shards = slices.DeleteFunc(shards, func(s *shard) bool {
		return s.kind.OnDeactivate == nil && (s.kind.Storage == nil || s.kind.Storage.EachCall)
	})
	for range deactivationRounds {
		if grains := activations(shards...); len(grains) > 0 && ctx.Err() == nil {
			err = cmp.Or(err, retire(ctx, grains, true))
		}
	}
	return err
}

// post puts one of the host's own turns in the mailbox, beyond its limit, unless
// the activation has ended. A shard that is leaving takes only final turns.
func (a *activation) post(t *Turn, final bool) bool {
	s := a.shard
	s.mu.Lock()
	defer s.mu.Unlock()
	s.host.backlog.Add(1) // before the look at drainFrom, so that Drain cannot miss it
	if s.grains[a.key] != a || !final && (s.pause != nil || s.host.drainFrom.Load() != nil) {
		s.host.backlog.Add(-1)
		return false
	}
	t.grain = a
	a.admitted.Add(weight(t))
	if !a.mailbox.Send(t) {
		a.admitted.Add(-weight(t))
		s.host.backlog.Add(-1)
		return false
	}
	return true
}
