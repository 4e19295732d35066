// Package route finds each shard's owner and carries calls to it. It is all that a
// client has of the cluster, so it knows nothing of the store or of gossip.
package route

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/internal/base/meter"
	"github.com/granary/granary/internal/base/spans"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/naming"
	"github.com/granary/granary/internal/cluster/rpc"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/cluster/trust"
	"github.com/granary/granary/messages"

	"golang.org/x/sync/singleflight"
)

const (
	// DefaultCallTimeout bounds waits that the caller's context does not.
	DefaultCallTimeout = time.Minute

	// The pause between attempts doubles from the first to the last.
	firstPause, lastPause = 200 * time.Microsecond, 50 * time.Millisecond
	// maxRoutes bounds the owners that a router remembers.
	maxRoutes = 1 << 16
	// maxLookups bounds a router's look-ups in progress, so that a burst of first
	// uses neither times out in the store's queue nor crowds out renewals.
	maxLookups = 16
)

// ErrClosed is the cause of every failure of a router that has been closed.
var ErrClosed = fmt.Errorf("this node or client is %w", messages.ErrClosed)

// Local is the node that a router belongs to, which it reaches without the network.
type Local interface {
	transport.Service
	Address() string
	Draining() bool
	// Leased reports whether the node has a lease that has not ended.
	Leased() bool
	// Shard returns the handler of a shard that the node serves, or nil.
	Shard(naming.ShardID) transport.Handler
}

// A Router sends calls to the owners of their shards, for a node or a client.
type Router struct {
	Jobs JobMeters

	cluster     string
	local       Local    // nil in a client
	seeds       []string // the addresses that a client was given
	entry       string   // the one that answered
	callTimeout time.Duration
	identity    *trust.Identity
	lookupSlots chan struct{} // one for each look-up in progress
	lookups     singleflight.Group
	open        context.Context
	shut        context.CancelFunc
	running     sync.WaitGroup // added to only under mu, while open

	mu       sync.RWMutex
	routes   map[naming.ShardID]route
	peers    map[string]*wait.Future[*transport.Peer]
	contacts []string        // whom a client asks, or a node that has no lease
	silent   map[string]bool // addresses that failed their last dial or ping
}

// A route leads to a shard's owner. One of its fields is set.
type route struct {
	here transport.Handler
	peer *transport.Peer
}

// New returns the router of a node, or with nil of a client.
func New(cluster string, local Local, callTimeout time.Duration, id *trust.Identity) *Router {
	r := &Router{
		cluster: cluster, identity: id, local: local, callTimeout: callTimeout, lookupSlots: make(chan struct{}, maxLookups),
		routes: make(map[naming.ShardID]route),
		silent: make(map[string]bool),
		peers:  make(map[string]*wait.Future[*transport.Peer]),
	}
	r.open, r.shut = context.WithCancel(context.Background())
	return r
}

// Local returns the router's own node, or nil for a client's.
func (r *Router) Local() Local { return r.local }

// CallTimeout returns the bound on waits that have no deadline.
func (r *Router) CallTimeout() time.Duration { return r.callTimeout }

// Call delivers the slot's request, for a kind with that many shards, and waits
// for the reply. It repeats only what certainly did not run.
func (r *Router) Call(ctx context.Context, shards uint32, s *transport.Slot) *fault.Error {
	return r.CallShard(ctx, naming.ShardOf(s.Kind, shards, s.Key), shards, s)
}

func (r *Router) deliver(ctx context.Context, id naming.ShardID, shards uint32, s *transport.Slot) *fault.Error {
	if err := ctx.Err(); err != nil {
		return fault.Refused(err)
	}
	s.Shard = id.Name
	err := r.attempt(ctx, id, shards, s)
	if err == nil || err.Retry() == rpc.Failure_NEVER {
		return err
	}
	return r.repeat(ctx, id, shards, s, err)
}

// repeat follows a first attempt that was not delivered.
func (r *Router) repeat(ctx context.Context, id naming.ShardID, shards uint32, s *transport.Slot, err *fault.Error) *fault.Error {
	start := time.Now()
	for n := range wait.Attempts(ctx, firstPause, lastPause) {
		if last := err; n > 0 {
			switch err = r.attempt(ctx, id, shards, s); {
			case err == nil:
				return nil
			case ctx.Err() != nil && errors.Is(err, messages.ErrNotDelivered):
				return fault.Refused(fmt.Errorf("%w: %w", last.Cause(), ctx.Err()))
			case err.Retry() == rpc.Failure_NEVER:
				return err
			}
		}
		if s.Deadline.IsZero() && time.Since(start) > r.callTimeout {
			return fault.Refused(fmt.Errorf("%w: %w after %v", err.Cause(), context.DeadlineExceeded, r.callTimeout))
		}
	}
	return fault.Refused(fmt.Errorf("%w: %w", err.Cause(), ctx.Err()))
}

func (r *Router) route(ctx context.Context, id naming.ShardID, shards uint32) (route, *fault.Error) {
	r.mu.RLock()
	way, known := r.routes[id]
	r.mu.RUnlock()
	if known {
		return way, nil
	}
	return r.lookUp(ctx, id, shards)
}

func (r *Router) attempt(ctx context.Context, id naming.ShardID, shards uint32, s *transport.Slot) *fault.Error {
	way, err := r.route(ctx, id, shards)
	if err != nil {
		return err
	}
	s.Awaited = s.Awaited || len(s.Chain) > 0 && r.local != nil && r.local.Draining()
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

// Forget makes the next call look a shard's owner up again.
func (r *Router) Forget(id naming.ShardID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.routes, id)
}

// ForgetPeer drops the routes that lead to a peer.
func (r *Router) ForgetPeer(p *transport.Peer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.routes, func(_ naming.ShardID, way route) bool { return way.peer == p })
}

// Close fails the calls in flight and all later ones. It may be called again.
func (r *Router) Close() {
	r.mu.Lock()
	r.shut()
	clear(r.routes)
	r.mu.Unlock()
	r.running.Wait()
}

// JobMeters count the jobs that are run through one router.
type JobMeters struct {
	Ended            meter.Meter
	Running          atomic.Int64
	Chunks, Repeated atomic.Uint64
}

// CallShard is Call for one who has chosen the shard.
func (r *Router) CallShard(ctx context.Context, id naming.ShardID, shards uint32, s *transport.Slot) *fault.Error {
	if !spans.Within(ctx) {
		return r.deliver(ctx, id, shards, s)
	}
	ctx, span := spans.Start(ctx, spans.Client, s.Kind+"/"+s.Method)
	span.Text("kind", s.Kind).Text("method", s.Method)
	s.Trace = spans.ParentOf(ctx)
	failure := r.deliver(ctx, id, shards, s)
	span.End(failure.OrNil())
	return failure
}
