package mesh

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/granary/granary/internal/cluster/rpc"
	"github.com/granary/granary/internal/cluster/transport"
)

const (
	// A peer that owes replies is pinged every pingEvery, and is silent if it
	// takes more than pingWait. gRPC's own pings cannot be quicker than 10 s.
	pingEvery, pingWait = 250 * time.Millisecond, time.Second
	// hedgeAfter is how long a look-up waits before it also tries another way.
	hedgeAfter = 250 * time.Millisecond
)

var errGone = errors.New("it is silent, and no longer a member")

// heed watches a connection until it breaks or the router closes. Silence alone
// ends nothing, since a slow node may still answer the calls that it has. They
// are given up only once the cluster has given up the node.
func (r *Router) heed(address string, p *transport.Peer) {
	ticker := time.NewTicker(pingEvery)
	defer ticker.Stop()
	for {
		select {
		case <-p.Done():
			return
		case <-r.open.Done():
			p.Close(errClosed)
			return
		case <-ticker.C:
			if (p.Waiting() || r.isSilent(address)) && !r.answers(r.open, address) && r.gone(address) {
				p.Close(errGone)
			}
		}
	}
}

// answers pings the node at an address.
func (r *Router) answers(ctx context.Context, address string) bool {
	limited, cancel := context.WithTimeout(ctx, pingWait)
	defer cancel()
	peer, err := r.peer(limited, address)
	if err == nil {
		err = peer.Ping(limited)
	}
	if ctx.Err() == nil {
		r.setSilent(address, err != nil)
	}
	return err == nil
}

// gone reports whether the cluster is known to have no member at an address.
func (r *Router) gone(address string) bool {
	ctx, cancel := context.WithTimeout(r.open, pingWait)
	defer cancel()
	var response *rpc.MembersResponse
	var err error
	if r.local != nil {
		response, err = service{r.local}.Members(ctx)
	} else {
		response, err = hedge(ctx, func(ctx context.Context) (*rpc.MembersResponse, error) { return askAny(ctx, r, askMembers) })
	}
	// With no member at all it is the store that is away, and every lease may yet be renewed.
	return err == nil && len(response.Members) > 0 &&
		!slices.ContainsFunc(response.Members, func(m *rpc.Member) bool { return m.GetNode().GetAddress() == address })
}

func (r *Router) setSilent(address string, silent bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !silent {
		delete(r.silent, address)
		return
	}
	if len(r.silent) >= maxRoutes {
		clear(r.silent)
	}
	r.silent[address] = true
}

func (r *Router) isSilent(address string) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.silent[address]
}

// keepSilent forgets the silence of all but some addresses, so that it is not
// held against the next node to use one.
func (r *Router) keepSilent(addresses map[string]bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.silent, func(address string, _ bool) bool { return !addresses[address] })
}

// hedge returns the result of whichever attempt ends first. While the first is
// slow it keeps a second going, started afresh each hedgeAfter: the first may be
// waiting for a frozen node whose shards have meanwhile moved.
func hedge[T any](ctx context.Context, attempt func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithCancel(ctx)
	first := &flight[T]{done: make(chan struct{})}
	go func() {
		defer close(first.done)
		defer cancel()
		first.value, first.err = attempt(ctx)
	}()
	defer func() {
		cancel()
		<-first.done
	}()
	for wait := hedgeAfter; sleep(ctx, wait) == nil; {
		next := time.Now().Add(hedgeAfter)
		limited, stop := context.WithDeadline(ctx, next)
		value, err := attempt(limited)
		if stop(); err == nil {
			return value, nil
		}
		wait = time.Until(next)
	}
	<-first.done
	return first.value, first.err
}
