package mesh

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/granary/granary/cluster"
	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/rpc"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/cluster/trust"
	"github.com/granary/granary/messages"
)

const (
	// askWait bounds one dial, and one question to one node.
	askWait = 3 * time.Second
	// maxReferrals bounds a look-up that is passed from node to node.
	maxReferrals = 3
)

var errClosed = fmt.Errorf("this node or client is %w", messages.ErrClosed)

// A flight is work that many callers wait for and that none of them owns, so
// that one who gives up does not fail the rest.
type flight[T any] struct {
	done  chan struct{}
	value T
	err   error
}

func (f *flight[T]) wait(ctx context.Context) (value T, err error) {
	select {
	case <-f.done:
		return f.value, f.err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

// board returns the flight under a key, first starting one if there is none.
// fly closes done; the flight stays in the table until fly returns.
func board[K comparable, T any](r *Router, table map[K]*flight[T], key K, fly func(*flight[T])) (*flight[T], error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.open.Err() != nil {
		return nil, errClosed
	}
	f := table[key]
	if f == nil {
		f = &flight[T]{done: make(chan struct{})}
		table[key] = f
		r.running.Go(func() {
			fly(f)
			r.mu.Lock()
			defer r.mu.Unlock()
			delete(table, key)
		})
	}
	return f, nil
}

// Connect returns a client's router, once any of the nodes has answered.
func Connect(ctx context.Context, addresses []string, id *trust.Identity) (*Router, error) {
	var errs []error
	for _, address := range addresses {
		members, err := introduce(ctx, address, id)
		if err != nil {
			errs = append(errs, err)
			continue
		}
		r := newRouter(members.Cluster, nil, DefaultPatience, id)
		r.entry, r.seeds, r.contacts = address, slices.Clone(addresses), []string{address}
		for _, m := range members.Members {
			r.learn(m.GetNode().GetAddress())
		}
		r.running.Go(r.keepInTouch)
		return r, nil
	}
	return nil, errors.Join(errs...)
}

func introduce(ctx context.Context, address string, id *trust.Identity) (*rpc.MembersResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, askWait)
	defer cancel()
	peer, err := transport.Dial(ctx, address, "", id)
	if err != nil {
		return nil, err
	}
	defer peer.Close(errClosed)
	return peer.Members(ctx)
}

// learn puts addresses first among a client's contacts.
func (r *Router) learn(addresses ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	older := slices.DeleteFunc(slices.Clone(r.contacts), func(a string) bool { return slices.Contains(addresses, a) })
	r.contacts = slices.Concat(addresses, older)
	r.contacts = r.contacts[:min(len(r.contacts), 2*maxContacts)]
}

// peer returns the one connection to an address.
func (r *Router) peer(ctx context.Context, address string) (*transport.Peer, error) {
	f, err := board(r, r.peers, address, func(f *flight[*transport.Peer]) {
		ctx, cancel := context.WithTimeout(r.open, askWait)
		f.value, f.err = transport.Dial(ctx, address, r.cluster, r.identity)
		cancel()
		close(f.done)
		r.setSilent(address, f.err != nil)
		if f.err == nil {
			r.heed(address, f.value)
			r.forgetPeer(f.value)
		}
	})
	if err != nil {
		return nil, err
	}
	return f.wait(ctx)
}

func (r *Router) connections() map[string]*transport.Peer {
	r.mu.RLock()
	defer r.mu.RUnlock()
	peers := make(map[string]*transport.Peer)
	for address, f := range r.peers {
		select {
		case <-f.done:
			if f.err == nil {
				peers[address] = f.value
			}
		default:
		}
	}
	return peers
}

// ask puts a question to the node at an address.
func ask[T any](ctx context.Context, r *Router, address string, question func(context.Context, *transport.Peer) (T, error)) (answer T, err error) {
	limited, cancel := context.WithTimeout(ctx, askWait)
	defer cancel()
	peer, err := r.peer(limited, address)
	if err != nil {
		return answer, err
	}
	if answer, err = question(limited, peer); err != nil && limited.Err() != nil && ctx.Err() == nil {
		r.setSilent(address, true) // until a ping shows that it was only slow
	}
	return answer, err
}

// askAny tries a client's contacts until one answers, starting anywhere so that
// a node that answers but cannot help is not asked every time. The silent come last,
// and then the addresses that it was given, which may be names that outlast every node.
func askAny[T any](ctx context.Context, r *Router, question func(context.Context, *transport.Peer) (T, error)) (answer T, err error) {
	var heard, silent []string
	r.mu.RLock()
	for _, i := range rand.Perm(len(r.contacts)) {
		if address := r.contacts[i]; r.silent[address] {
			silent = append(silent, address)
		} else {
			heard = append(heard, address)
		}
	}
	for _, address := range r.seeds {
		if !slices.Contains(r.contacts, address) {
			silent = append(silent, address)
		}
	}
	r.mu.RUnlock()
	err = errors.New("there is no node to ask")
	for _, address := range append(heard, silent...) {
		if answer, err = ask(ctx, r, address, question); err == nil || ctx.Err() != nil {
			break
		}
	}
	return answer, err
}

func (r *Router) lookUp(ctx context.Context, id store.ShardID, shards uint32) (route, *fault.Error) {
	f, err := board(r, r.lookups, id, func(f *flight[route]) {
		defer close(f.done)
		f.value, f.err = r.locate(id, &rpc.LocateRequest{Kind: id.Kind, Shards: shards, Shard: []byte(id.Name)})
		r.mu.Lock()
		defer r.mu.Unlock()
		left := f.value.here != nil && f.value.here != r.local.lease.Load().shard(id) // since it was found
		if f.err == nil && r.open.Err() == nil && !left {
			if len(r.routes) >= maxRoutes {
				clear(r.routes)
			}
			r.routes[id] = f.value
		}
	})
	if err != nil {
		return route{}, fault.Refused(err)
	}
	way, err := f.wait(ctx)
	if err == nil {
		return way, nil
	}
	if classed, ok := errors.AsType[*fault.Error](err); ok {
		return way, classed
	}
	return way, fault.Moved(fmt.Errorf("finding the shard's owner: %w", err))
}

// locate finds the way to a shard's owner. It holds a ticket only while the store
// may be placing the shard, so that waiting for a frozen owner holds up no other.
func (r *Router) locate(id store.ShardID, request *rpc.LocateRequest) (route, error) {
	select {
	case r.tickets <- struct{}{}:
	case <-r.open.Done():
		return route{}, errClosed
	}
	placed := sync.OnceFunc(func() { <-r.tickets })
	defer placed()
	return hedge(r.open, func(ctx context.Context) (route, error) { return r.follow(ctx, id, request, placed) })
}

// leased reports whether the router has a node of its own that may place shards.
// One that has no lease asks the others, as a client does, if it knows any.
func (r *Router) leased() bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.local != nil && (!r.local.lease.Load().ended() || len(r.contacts) == 0)
}

// follow takes referrals until a node says that the shard is its own.
func (r *Router) follow(ctx context.Context, id store.ShardID, request *rpc.LocateRequest, placed func()) (route, error) {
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
			ctx, cancel := context.WithTimeout(ctx, askWait)
			response = service{r.local}.Locate(ctx, request)
			cancel()
			way = route{here: r.local.lease.Load().shard(id)}
		case address == "":
			if response, err = askAny(ctx, r, remotely); err == nil {
				r.learn(response.Peers...)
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

func askMembers(ctx context.Context, p *transport.Peer) (*rpc.MembersResponse, error) {
	return p.Members(ctx)
}

// Members lists the live nodes, oldest first.
func (r *Router) Members(ctx context.Context) ([]cluster.Member, error) {
	var response *rpc.MembersResponse
	var err error
	switch {
	case r.open.Err() != nil:
		err = errClosed
	case r.local != nil:
		response, err = service{r.local}.Members(ctx)
	case r.isSilent(r.entry):
		go r.answers(r.open, r.entry) // so that it comes first again once it is back
		response, err = askAny(ctx, r, askMembers)
	default:
		// Nodes may disagree, and whoever named one wants that one's view.
		if response, err = ask(ctx, r, r.entry, askMembers); err != nil {
			response, err = askAny(ctx, r, askMembers)
		}
	}
	if r.local == nil {
		// A client that calls no grain learns of new nodes only here.
		var addresses []string
		for _, m := range response.GetMembers() {
			addresses = append(addresses, m.GetNode().GetAddress())
		}
		r.learn(addresses...)
	}
	if err != nil {
		return nil, fmt.Errorf("listing members: %w", err)
	}
	members := make([]cluster.Member, len(response.Members))
	for i, m := range response.Members {
		members[i] = MemberOf(m)
	}
	return members, nil
}

// WaitForMembers returns once Members lists at least n nodes.
func (r *Router) WaitForMembers(ctx context.Context, n int) error {
	seen := 0
	for {
		members, err := r.Members(ctx)
		if err == nil {
			seen = len(members)
		}
		switch {
		case seen >= n:
			return nil
		case errors.Is(err, messages.ErrClosed):
			return err
		case sleep(ctx, lastPause/2) != nil:
			return fmt.Errorf("waiting for %d members, saw %d: %w", n, seen, errors.Join(err, ctx.Err()))
		}
	}
}
