package host

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/base/ram"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/grains/contract"
	"github.com/granary/granary/messages"
)

const (
	// reliefRest is the least time between two rounds of passivation for want of memory.
	reliefRest = 50 * time.Millisecond
	// maxLoading bounds the grains of a kind that are read from the store at once, and
	// roomWait is how long each waits first while memory is tight.
	maxLoading, roomWait = 8, 500 * time.Millisecond
	// copiesInTurn counts a state, its record as it is read and as it is written, and the store's own.
	copiesInTurn = 4
	// smallRecord is the size up to which those copies are not worth counting.
	smallRecord = 4 << 10
)

// relieve passivates the least recently used of the grains that lose nothing by it, each
// time that the process has too much in memory. Their sizes are unknown, so it takes the
// share of them that is wanted of the heap, and then has that measured again.
func (h *Host) relieve(ctx context.Context, excess <-chan float64) {
	for warned := false; ; warned = true {
		share, err := wait.For(ctx, excess)
		if err != nil {
			return
		}
		var all []*activation
		for _, c := range h.tables {
			if c.kind.Movable() {
				all = append(all, activations(c.list()...)...)
			}
		}
		idle := byLastUse(all)
		idle = idle[:min(int(math.Ceil(share*float64(len(all)))), len(idle))]
		if !warned {
			h.log.Warn("memory is near its limit: idle grains are passivated early, and new ones may have to wait", "limit", ram.Limit())
		}
		start := time.Now()
		if len(idle) > 0 {
			_ = retire(ctx, idle, ifIdleAndWait) // each failure is logged
			runtime.GC()
			select {
			case <-excess: // it may be from before
			default:
			}
		}
		_ = wait.Sleep(ctx, max(reliefRest, time.Since(start)/2)) // the next wait ends the loop
	}
}

// admitByMemory turns a request away for want of memory. A grain that cannot be passivated is
// refused its activation early, and served once it has that. Any other is refused only at the
// very limit, but then even if it is active, so that it can leave. A drain goes on regardless.
func (s *shard) admitByMemory(r *transport.Request, active bool) *fault.Error {
	switch level := ram.Pressure(); {
	case level == ram.Easy, r.Awaited:
		return nil
	case s.kind.Movable() && level == ram.Tight, active && (len(r.Chain) > 0 || !s.kind.Movable()):
		return nil
	}
	s.activationTable.refusals.Add(1)
	return errNoRoom
}

// A loadGate paces the grains of a kind that are being loaded. A burst is admitted before any of it
// takes memory, and must go no faster than passivation.
type loadGate struct {
	*semaphore.Weighted
	capacity int64
	// size is about that of the latest records, or -1 until a grain has had its first turn.
	size atomic.Int64
}

func newLoadGate() *loadGate {
	g := &loadGate{capacity: max(ram.Limit()/4, 1<<20)}
	g.Weighted = semaphore.NewWeighted(g.capacity)
	g.size.Store(-1)
	return g
}

// note learns the size of a record, and forgets large ones slowly.
func (g *loadGate) note(size int) {
	if known := g.size.Load(); known < 0 || size > smallRecord || known > smallRecord { // small ones leave the word unwritten
		g.size.Store(max(int64(size), known-known/8))
	}
}

// loadInTurn is load for a grain that is about to take memory. It waits while that is tight, though
// not for ever, since the memory may be held by those who wait. A grain that may be large keeps its
// place in the gate for its first turn.
func (a *activation) loadInTurn() ([]store.Record, *fault.Error) {
	s, g := a.shard, a.shard.activationTable.gate
	weight := min(copiesInTurn*g.size.Load(), g.capacity)
	if weight < 0 {
		weight = g.capacity / 2
	}
	large := weight > g.capacity/maxLoading && a.inbox != nil
	if !large {
		weight = g.capacity / maxLoading
	}
	if g.Acquire(s.Context(), weight) != nil {
		return nil, s.Lapsed()
	}
	unreserve, failure := a.awaitRoom()
	if failure != nil {
		g.Release(weight)
		return nil, failure
	}
	release := sync.OnceFunc(func() { unreserve(); g.Release(weight) })
	found, failure := a.load()
	if state := stateIn(found); state != nil {
		g.note(len(state.Value))
	}
	if !large || failure != nil {
		release()
		return found, failure
	}
	timer := time.AfterFunc(roomWait, release) // its handler may be waiting for another grain
	a.inbox.room.Store(new(func() { timer.Stop(); release() }))
	return found, nil
}

// awaitRoom reserves memory for a grain that is to be loaded. A drain goes on regardless, and so does
// the first grain of a kind, which is taken to be as large as can be.
func (a *activation) awaitRoom() (release func(), _ *fault.Error) {
	s := a.shard
	size, urgent := s.activationTable.gate.size.Load(), s.host.drainFrom.Load() != nil
	easy := func() bool { return ram.Pressure() == ram.Easy && !ram.Behind() }
	if !urgent && !easy() {
		ctx, cancel := context.WithTimeout(s.Context(), roomWait)
		defer cancel()
		if wait.Until(ctx, time.Millisecond, easy) != nil && ram.Pressure() == ram.Full {
			return nil, errNoRoom
		}
	}
	if size < 0 && a.inbox != nil {
		size, urgent = contract.MaxState, true
	} else if size <= smallRecord {
		return func() {}, nil
	}
	ctx := s.Context()
	if !urgent {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, roomWait)
		defer cancel()
	}
	release, err := ram.Reserve(ctx, copiesInTurn*size, urgent)
	if err != nil {
		return nil, errNoRoom
	}
	return release, nil
}

// roomToSave waits for the memory that the grain's record and the store's copies of it will take. No code of the
// grain's that may wait for another runs before release is called.
func (t *Turn) roomToSave() (release func()) {
	a := t.grain
	size := max(a.shard.activationTable.gate.size.Load(), int64(t.instance.size))
	if size <= smallRecord {
		return func() {}
	} else if a.inbox != nil {
		a.leaveRoom()
	}
	release, err := ram.Reserve(a.shard.Context(), (copiesInTurn-1)*size, true)
	if err != nil { // the shard is gone, and its write will say so
		return func() {}
	}
	return release
}

// leaveRoom gives up the grain's place in the gate, if it has one.
func (a *activation) leaveRoom() {
	if a.inbox.room.Load() == nil {
		return
	}
	if release := a.inbox.room.Swap(nil); release != nil {
		a.shard.activationTable.gate.size.CompareAndSwap(-1, 0)
		(*release)()
	}
}

// needRoom is admitByMemory again for a grain that has nothing to load, as its turn comes.
// It spares a tell, which is acknowledged and kept nowhere else.
func (t *Turn) needRoom() *fault.Error {
	if t.Told() {
		return nil
	} else if !t.awaited && !t.grain.shard.kind.Movable() && ram.Behind() {
		return errNoRoom
	}
	return t.grain.shard.admitByMemory(&transport.Request{Awaited: t.awaited}, false)
}

var errNoRoom = fault.Busy(fmt.Errorf("%w: the node is at its limit of memory: add nodes, or raise the limit (--memory-limit)", messages.ErrFull))
