package host

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/fault"
)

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
func (c *activationTable) passivate(ctx context.Context) {
	period := time.Second
	if c.kind.IdleAfter > 0 {
		period = c.kind.IdleAfter / 4
	}
	wait.Every(ctx, min(max(period, minSweep), maxSweep), c.crowded, func() {
		if c.kind.IdleAfter > 0 || c.active.Load() > int64(c.kind.MaxActive) {
			_ = retire(ctx, c.evictable(), false) // each failure is logged
		}
	})
}

// evictable lists the grains that have been idle too long and, if there are too
// many, the least recently used. It goes a tenth under the limit, so that one
// scan serves many activations.
func (c *activationTable) evictable() (evictable []*activation) {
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
			evictable = append(evictable, a)
		case crowded:
			rest = append(rest, candidate{a, used})
		}
	}
	slices.SortFunc(rest, func(a, b candidate) int { return cmp.Compare(a.lastUse, b.lastUse) })
	excess := staying - len(evictable) - (c.kind.MaxActive - c.kind.MaxActive/10)
	for _, r := range rest[:min(max(excess, 0), len(rest))] {
		evictable = append(evictable, r.activation)
	}
	return evictable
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
		a.shard.activationTable.retiring.Add(1)
		done := func(failure *fault.Error) {
			a.shard.activationTable.retiring.Add(-1)
			r.done(failure)
		}
		turn := &Turn{extra: &extra{done: done}, method: newTask("(deactivation)", func(t *Turn) *fault.Error {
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
	a.turnLock.awaitOthers()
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
