package route

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/rpc"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/cluster/trust"
)

const (
	// MaxContacts bounds the nodes that one greets at once, or names to a client.
	MaxContacts = 16
	// contactsEvery is how often a client asks one node for the addresses of the others.
	contactsEvery = time.Second
)

// refreshContacts runs until a client closes. One that is idle, or whose routes are all
// known, makes no look-up, and would know none of the nodes after a rolling restart.
func (r *Router) refreshContacts() {
	for wait.Sleep(r.open, contactsEvery) == nil {
		if pong, err := r.pingAny(); err == nil {
			r.Learn(pong.Peers...)
		}
	}
}

// pingAny dials only if no connection that it has will do, so that an idle client keeps few.
func (r *Router) pingAny() (*rpc.LocateResponse, error) {
	ping := func(ctx context.Context, p *transport.Peer) (*rpc.LocateResponse, error) {
		return p.Locate(ctx, new(rpc.LocateRequest))
	}
	for address := range r.Connections() {
		if r.IsSilent(address) {
			continue
		}
		if pong, err := ask(r.open, r, address, ping); err == nil {
			return pong, nil
		}
	}
	return askAny(r.open, r, ping)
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
		r := New(members.Cluster, nil, DefaultCallTimeout, id)
		r.entry, r.seeds, r.contacts = address, slices.Clone(addresses), []string{address}
		for _, m := range members.Members {
			r.Learn(m.GetNode().GetAddress())
		}
		r.running.Go(r.refreshContacts)
		return r, nil
	}
	return nil, errors.Join(errs...)
}

func introduce(ctx context.Context, address string, id *trust.Identity) (*rpc.MembersResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, AskTimeout)
	defer cancel()
	peer, err := transport.Dial(ctx, address, "", id)
	if err != nil {
		return nil, err
	}
	defer peer.Close(ErrClosed)
	return peer.Members(ctx)
}

// Learn puts addresses first among a client's contacts.
func (r *Router) Learn(addresses ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	older := slices.DeleteFunc(slices.Clone(r.contacts), func(a string) bool { return slices.Contains(addresses, a) })
	r.contacts = slices.Concat(addresses, older)
	r.contacts = r.contacts[:min(len(r.contacts), 2*MaxContacts)]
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
	known := slices.Concat(heard, silent)
	for _, address := range known {
		if answer, err = ask(ctx, r, address, question); err == nil || ctx.Err() != nil {
			return answer, err
		}
	}
	if len(known) > 0 && !slices.ContainsFunc(known, func(address string) bool { return !r.IsSilent(address) }) {
		err = fmt.Errorf("none of the nodes that this client knows answers, which are %.500s; if the cluster has others, connect to one: %w", strings.Join(known, ", "), err)
	}
	return answer, err
}
