package host

import (
	"cmp"
	"context"
	"errors"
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
			_ = retire(ctx, c.evictable(), ifIdle) // each failure is logged
		}
	})
}

// evictable lists the grains that have been idle too long and, if there are too
// many, the least recently used. It goes a tenth under the limit, so that one
// scan serves many activations.
func (c *activationTable) evictable() []*activation {
	all, now := activations(c.list()...), uptime()
	staying := len(all) - int(c.retiring.Load())
	expired := func(a *activation) bool { return c.kind.IdleAfter > 0 && now-a.used.Load() >= int64(c.kind.IdleAfter) }
	if c.kind.MaxActive == 0 || staying <= c.kind.MaxActive {
		return slices.DeleteFunc(all, func(a *activation) bool { return a.admitted.Load() != 0 || !expired(a) })
	}
	idle, excess := byLastUse(all), staying-(c.kind.MaxActive-c.kind.MaxActive/10)
	for excess < len(idle) && expired(idle[excess]) {
		excess++
	}
	return idle[:min(excess, len(idle))]
}

// byLastUse returns those of some grains that have no message, the least recently used first.
func byLastUse(grains []*activation) (idle []*activation) {
	type candidate struct {
		*activation
		lastUse int64
	}
	var candidates []candidate
	for _, a := range grains {
		if a.admitted.Load() == 0 {
			candidates = append(candidates, candidate{a, a.used.Load()})
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.lastUse, b.lastUse) })
	for _, c := range candidates {
		idle = append(idle, c.activation)
	}
	return idle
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

// An urgency says how grains are retired.
type urgency int

const (
	ifIdle        urgency = iota // a grain that has been used meanwhile is spared
	ifIdleAndWait                // and retire waits for the last hooks
	forGood                      // it waits, and none is spared
)

// retire deactivates grains, each in a turn of its own and so never in
// mid-message, and returns the first failure.
func retire(ctx context.Context, grains []*activation, how urgency) error {
	final := how == forGood
	r := &retirement{slots: make(chan struct{}, maxRetiring)}
	steps := len(grains)
	if how != ifIdle {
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
	// What the handlers left is saved first, since the hook may outlast the shard.
	if kind.Storage != nil && !kind.Storage.EachCall && kind.OnDeactivate != nil {
		_ = t.snapshot(func(state []byte) { // the hook may yet mend what cannot be encoded
			_ = t.saveAs(state, nil) // an error has ended the instance, and comes again below
		})
	}
	err := t.runLastHook().OrNil()
	// State that is saved after each call can have changed only in the hook.
	if kind.Storage != nil && (!kind.Storage.EachCall || kind.OnDeactivate != nil) {
		err = errors.Join(err, t.Save())
	}
	if err != nil {
		return fault.Grain(err)
	}
	return nil
}

// runLastHook runs OnDeactivate, if the kind has it.
func (t *Turn) runLastHook() *fault.Error {
	hook := t.grain.shard.kind.OnDeactivate
	if hook == nil {
		return nil
	}
	defer t.grain.shard.host.hooks.enter(t.grain.link())()
	return t.guard(func() *fault.Error {
		if err := hook(t.instance.state, t); err != nil {
			return fault.Grain(err)
		}
		return nil
	})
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
			err = cmp.Or(err, retire(ctx, grains, forGood))
		}
	}
	return err
}
