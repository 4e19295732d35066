package mesh

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/gossip"
	"github.com/granary/granary/internal/cluster/placement"
	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/cluster/rpc"
	"github.com/granary/granary/messages"
)

const (
	// joinWait is how long a node keeps trying seeds that may still be starting,
	// or whose names may not resolve yet.
	joinWait, joinEvery = time.Minute, 100 * time.Millisecond
)

// join succeeds once any seed answers.
func (n *Node) join(ctx context.Context, seeds []string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, joinWait)
	defer cancel()
	for tries := range wait.Attempts(ctx, joinEvery, joinEvery) {
		errs := n.contact(ctx, seeds)
		answered := len(seeds) == 0 || slices.Contains(errs, nil)
		switch err = errors.Join(errs...); {
		case errors.Is(err, gossip.ErrOtherCluster), errors.Is(err, gossip.ErrOtherKey) && !answered:
			return err
		case answered:
			return nil
		case tries == 0:
			n.log.Info("waiting for a node to join", "error", err)
		}
	}
	return fmt.Errorf("no node answered at the gossip addresses %v: %w", seeds, errors.Join(err, ctx.Err()))
}

// contact joins the gossip of all the addresses at once.
func (n *Node) contact(ctx context.Context, addresses []string) []error {
	errs := make([]error, len(addresses))
	var all sync.WaitGroup
	for i, address := range addresses {
		all.Go(func() { errs[i] = n.gossip.Join(ctx, address) })
	}
	all.Wait()
	return errs
}

// announce introduces a new node to those in the store directly, so that they can
// place shards on it without waiting for the rumour. What fails here, reconnect tries again.
func (n *Node) announce(ctx context.Context) {
	if view, err := n.View(ctx); err == nil {
		n.contact(ctx, contacts(view, func(m *messages.Node) (string, bool) { return m.GossipAddress, m.Instance != n.self.Instance }))
	}
}

// contacts returns the addresses of a random few of the live nodes that pick accepts.
func contacts(v store.View, pick func(*messages.Node) (string, bool)) []string {
	var addresses []string
	for _, i := range rand.Perm(len(v.Leases)) {
		if address, ok := pick(v.Leases[i].Node); ok && placement.Member(v, &v.Leases[i]) && len(addresses) < route.MaxContacts {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

func (s service) Members(ctx context.Context) (*rpc.MembersResponse, error) {
	view, err := s.store.Read(ctx, store.ShardID{})
	if err != nil {
		return nil, err
	}
	response := &rpc.MembersResponse{Cluster: s.store.ID()}
	for i, l := range view.Leases {
		if !placement.Member(view, &view.Leases[i]) || !s.gossip.Alive(l.Node.Instance) {
			continue
		}
		member := &rpc.Member{Node: l.Node, Backlog: int64(l.Load.Backlog), Draining: l.Load.Draining}
		for _, h := range l.Holdings {
			member.Shards += int64(h.Shards)
		}
		response.Members = append(response.Members, member)
	}
	return response, nil
}

func describe(c Config) *messages.Node {
	node := &messages.Node{Name: c.Name, Kinds: c.Kinds, Labels: c.Labels}
	for _, d := range c.Devices {
		node.Devices = append(node.Devices, route.DeviceOf(d))
	}
	return node
}
