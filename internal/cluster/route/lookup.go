package route

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/naming"
	"github.com/granary/granary/internal/cluster/rpc"
	"github.com/granary/granary/internal/cluster/transport"
)

const (
	// AskTimeout bounds one dial, and one question to one node.
	AskTimeout = 3 * time.Second
	// hedgeAfter is how long a look-up waits before it also tries another way.
	hedgeAfter = 250 * time.Millisecond
	// maxReferrals bounds a look-up that is passed from node to node.
	maxReferrals = 3
)

// lookUp finds a shard's owner and remembers it. All who want one shard share a
// look-up, which goes on if they give up.
func (r *Router) lookUp(ctx context.Context, id naming.ShardID, shards uint32) (route, *fault.Error) {
	found, err := wait.For(ctx, r.lookups.DoChan(id.Kind+"\x00"+id.Name, func() (any, error) { return r.discover(id, shards) }))
	if err = cmp.Or(err, found.Err); err == nil {
		return found.Val.(route), nil
	}
	if classed, ok := errors.AsType[*fault.Error](err); ok {
		return route{}, classed
	}
	return route{}, fault.Moved(fmt.Errorf("finding the shard's owner: %w", err))
}

// discover is the work of a look-up, which Close waits for.
func (r *Router) discover(id naming.ShardID, shards uint32) (route, error) {
	r.mu.Lock()
	if r.open.Err() != nil {
		r.mu.Unlock()
		return route{}, fault.Refused(ErrClosed)
	}
	r.running.Add(1)
	defer r.running.Done()
	r.mu.Unlock()

	way, err := r.locate(id, &rpc.LocateRequest{Kind: id.Kind, Shards: shards, Shard: []byte(id.Name)})
	r.mu.Lock()
	defer r.mu.Unlock()
	left := way.here != nil && way.here != r.local.Shard(id) // since it was found
	if err == nil && r.open.Err() == nil && !left {
		if len(r.routes) >= maxRoutes {
			clear(r.routes)
		}
		r.routes[id] = way
	}
	return way, err
}

// locate finds the way to a shard's owner. It holds a ticket only while the store
// may be placing the shard, so that waiting for a frozen owner holds up no other.
func (r *Router) locate(id naming.ShardID, request *rpc.LocateRequest) (route, error) {
	select {
	case r.lookupSlots <- struct{}{}:
	case <-r.open.Done():
		return route{}, ErrClosed
	}
	placed := sync.OnceFunc(func() { <-r.lookupSlots })
	defer placed()
	return hedge(r.open, func(ctx context.Context) (route, error) { return r.follow(ctx, id, request, placed) })
}

// leased reports whether the router has a node of its own that may place shards.
// One that has no lease asks the others, as a client does, if it knows any.
func (r *Router) leased() bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.local != nil && (r.local.Leased() || len(r.contacts) == 0)
}

// follow takes referrals until a node says that the shard is its own.
func (r *Router) follow(ctx context.Context, id naming.ShardID, request *rpc.LocateRequest, placed func()) (route, error) {
	var way route
	remotely := func(ctx context.Context, p *transport.Peer) (*rpc.LocateResponse, error) {
		way = route{peer: p}
		return p.Locate(ctx, request)
	}
	address := ""
	for range maxReferrals {
		var response *rpc.LocateResponse
		var err error
		switch {
		case r.leased() && (address == "" || address == r.local.Address()):
			ctx, cancel := context.WithTimeout(ctx, AskTimeout)
			response = r.local.Locate(ctx, request)
			cancel()
			way = route{here: r.local.Shard(id)}
		case address == "":
			if response, err = askAny(ctx, r, remotely); err == nil {
				r.Learn(response.Peers...)
			}
		default:
			response, err = ask(ctx, r, address, remotely)
		}
		switch {
		case err != nil:
			return route{}, err
		case response.Failure != nil:
			return route{}, fault.FromWire(response.Failure)
		case response.Here && way != route{}:
			return way, nil
		}
		address = response.Address
		placed()
	}
	return route{}, errors.New("the shard is changing hands")
}

// hedge returns the result of whichever attempt ends first. While the first is
// slow it keeps a second going, started afresh each hedgeAfter: the first may be
// waiting for a frozen node whose shards have meanwhile moved.
func hedge[T any](ctx context.Context, attempt func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithCancel(ctx)
	first := wait.NewFuture[T]()
	go func() {
		defer cancel()
		first.Set(attempt(ctx))
	}()
	defer func() {
		cancel()
		<-first.Done()
	}()
	for pause := hedgeAfter; wait.Sleep(ctx, pause) == nil; {
		next := time.Now().Add(hedgeAfter)
		limited, stop := context.WithDeadline(ctx, next)
		value, err := attempt(limited)
		if stop(); err == nil {
			return value, nil
		}
		pause = time.Until(next)
	}
	return first.Result()
}
