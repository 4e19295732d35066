package mesh

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/placement"
	"github.com/granary/granary/internal/cluster/transport"
)

// A Lease is one incarnation of a node, and its right to serve its shards. It
// may lapse and be renewed any number of times, but once ended it stays so.
type Lease struct {
	id       store.LeaseID
	validity atomic.Pointer[placement.Validity] // nil once ended
	// expiry sets overdue when the lease lapses.
	expiry  *time.Timer
	overdue atomic.Bool
	life    context.Context
	kill    context.CancelFunc

	mu      sync.RWMutex
	renewed chan struct{} // closed and replaced by each renewal
	shards  placement.ShardTable[*ownedShard]
}

// An ownedShard is a shard that has been opened under a lease.
type ownedShard struct {
	Shard
	ShardHandler
	end    context.CancelFunc // ends Shard.Context
	moving atomic.Bool        // set by the one goroutine that is handing it over
}

func newLease(id store.LeaseID, validity placement.Validity) *Lease {
	l := &Lease{id: id, renewed: make(chan struct{})}
	l.life, l.kill = context.WithCancel(context.Background())
	l.validity.Store(&validity)
	l.expiry = time.AfterFunc(time.Until(validity.Until()), func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.overdue.Store(!l.Held())
	})
	return l
}

// Held reports whether no other node can have taken the lease's shards.
func (l *Lease) Held() bool { return l.HeldAt(time.Now()) }

// HeldAt is Held for one who has just read the clock.
func (l *Lease) HeldAt(now time.Time) bool {
	validity := l.validity.Load()
	return validity != nil && validity.Held(now)
}

func (l *Lease) recovering() bool {
	validity := l.validity.Load()
	return validity == nil || validity.Recovering(time.Now())
}

func (l *Lease) ended() bool { return l.validity.Load() == nil }

// Overdue is a hint that the lease is not held. It costs no reading of the
// clock and may come late, so it can turn work away but never allow it.
func (l *Lease) Overdue() bool { return l.overdue.Load() }

// Await is Held, but waits while the lease has only lapsed and ctx goes on.
func (l *Lease) Await(ctx context.Context) bool {
	for !l.Held() {
		l.mu.RLock()
		renewed := l.renewed
		l.mu.RUnlock()
		if l.Held() {
			break
		}
		select {
		case <-renewed:
		case <-l.life.Done():
			return false
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// Context ends when the lease does.
func (l *Lease) Context() context.Context { return l.life }

// Serves reports whether a shard has been opened under the lease.
func (l *Lease) Serves(id store.ShardID) bool { return l.shard(id) != nil }

func (l *Lease) extend(asked time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if before := l.validity.Load(); before != nil {
		validity := before.Renewed(asked, time.Now())
		l.validity.Store(&validity)
		l.overdue.Store(false)
		l.expiry.Reset(time.Until(validity.Until()))
		close(l.renewed)
		l.renewed = make(chan struct{})
	}
}

func (l *Lease) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.validity.Store(nil)
	l.overdue.Store(true)
	l.expiry.Stop()
	l.kill()
	l.shards = placement.ShardTable[*ownedShard]{}
}

func (l *Lease) shard(id store.ShardID) transport.Handler {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if h := l.shards.Shards()[id]; h != nil {
		return h.ShardHandler
	}
	return nil
}

func (l *Lease) mark() placement.Mark {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.shards.Mark()
}

// ownedShards returns the open shards that pick accepts, at most limit of them.
func (l *Lease) ownedShards(limit int, pick func(*ownedShard) bool) (picked []*ownedShard) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, h := range l.shards.Shards() {
		if len(picked) == limit {
			break
		}
		if pick(h) {
			picked = append(picked, h)
		}
	}
	return picked
}
