package mesh

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/placement"
	"github.com/granary/granary/internal/cluster/rpc"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/cluster/trust"
	"github.com/granary/granary/messages"
)

const (
	// DefaultPatience bounds waits that the caller's context does not.
	DefaultPatience = time.Minute

	// The pause between attempts doubles from the first to the last.
	firstPause, lastPause = 200 * time.Microsecond, 50 * time.Millisecond
	// maxRoutes bounds the owners that a router remembers.
	maxRoutes = 1 << 16
	// maxLookups bounds a router's look-ups in progress, so that a burst of first
	// uses neither times out in the store's queue nor crowds out renewals.
	maxLookups = 16
)

// A Router sends calls to the owners of their shards, for a node or a client.
type Router struct {
	Jobs JobMeters

	cluster  string
	local    *Node    // nil in a client
	seeds    []string // the addresses that a client was given
	entry    string   // the one that answered
	patience time.Duration
	identity *trust.Identity
	tickets  chan struct{} // one for each look-up in progress
	open     context.Context
	shut     context.CancelFunc
	running  sync.WaitGroup // added to only under mu, while open

	mu       sync.RWMutex
	routes   map[store.ShardID]route
	lookups  map[store.ShardID]*flight[route]
	peers    map[string]*flight[*transport.Peer]
	contacts []string        // whom a client asks, or a node that has no lease
	silent   map[string]bool // addresses that failed their last dial or ping
}

// A route leads to a shard's owner. One of its fields is set.
type route struct {
	here transport.Handler
	peer *transport.Peer
}

func newRouter(cluster string, local *Node, patience time.Duration, id *trust.Identity) *Router {
	r := &Router{
		cluster: cluster, identity: id, local: local, patience: patience, tickets: make(chan struct{}, maxLookups),
		routes:  make(map[store.ShardID]route),
		lookups: make(map[store.ShardID]*flight[route]),
		silent:  make(map[string]bool),
		peers:   make(map[string]*flight[*transport.Peer]),
	}
	r.open, r.shut = context.WithCancel(context.Background())
	return r
}

// Patience returns the bound on waits that have no deadline.
func (r *Router) Patience() time.Duration { return r.patience }

// Call delivers the slot's request, for a kind with that many shards, and waits
// for the reply. It repeats only what certainly did not run.
func (r *Router) Call(ctx context.Context, shards uint32, s *transport.Slot) *fault.Error {
	return r.CallShard(ctx, placement.ShardOf(s.Kind, shards, s.Key), shards, s)
}

func (r *Router) deliver(ctx context.Context, id store.ShardID, shards uint32, s *transport.Slot) *fault.Error {
	if err := ctx.Err(); err != nil {
		return fault.Refused(err)
	}
	s.Shard = id.Name
	err := r.attempt(ctx, id, shards, s)
	if err == nil || err.Retry() == rpc.Failure_NEVER {
		return err
	}
	start := time.Now()
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		last := err
		if s.Deadline.IsZero() && time.Since(start) > r.patience {
			return fault.Refused(fmt.Errorf("%w: %w after %v", last.Cause(), context.DeadlineExceeded, r.patience))
		}
		if sleep(ctx, pause/2+rand.N(pause/2)) == nil {
			err = r.attempt(ctx, id, shards, s)
		}
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil && errors.Is(err, messages.ErrNotDelivered):
			return fault.Refused(fmt.Errorf("%w: %w", last.Cause(), ctx.Err()))
		case err.Retry() == rpc.Failure_NEVER:
			return err
		}
	}
}

func (r *Router) route(ctx context.Context, id store.ShardID, shards uint32) (route, *fault.Error) {
	r.mu.RLock()
	way, known := r.routes[id]
	r.mu.RUnlock()
	if known {
		return way, nil
	}
	return r.lookUp(ctx, id, shards)
}

func (r *Router) attempt(ctx context.Context, id store.ShardID, shards uint32, s *transport.Slot) *fault.Error {
	way, err := r.route(ctx, id, shards)
	if err != nil {
		return err
	}
	s.Awaited = s.Awaited || len(s.Chain) > 0 && r.local != nil && r.local.draining.Load()
	if way.here != nil {
		err = s.Deliver(ctx, way.here)
	} else {
		err = way.peer.Call(ctx, s)
	}
	if err != nil && err.Retry() == rpc.Failure_FIND_OWNER {
		r.mu.Lock()
		if r.routes[id] == way {
			delete(r.routes, id)
		}
		r.mu.Unlock()
	}
	return err
}

// forgetShard drops the route to a shard that has left this node. A retired shard
// refuses its own grains' chains for good, and such a refusal drops no route.
func (r *Router) forgetShard(id store.ShardID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.routes, id)
}

func (r *Router) forgetPeer(p *transport.Peer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.routes, func(_ store.ShardID, way route) bool { return way.peer == p })
}

// Close fails the calls in flight and all later ones. It may be called again.
func (r *Router) Close() {
	r.mu.Lock()
	r.shut()
	clear(r.routes)
	r.mu.Unlock()
	r.running.Wait()
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
