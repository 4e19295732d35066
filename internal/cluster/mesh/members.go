package mesh

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/granary/granary/cluster"
	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/cluster/gossip"
	"github.com/granary/granary/internal/cluster/placement"
	"github.com/granary/granary/internal/cluster/rpc"
	"github.com/granary/granary/messages"
)

const (
	// joinWait is how long a node keeps trying seeds that may still be starting,
	// or whose names may not resolve yet.
	joinWait, joinEvery = time.Minute, 100 * time.Millisecond
	// maxContacts bounds the nodes that one greets at once, or names to a client.
	maxContacts = 16
)

// join succeeds once any seed answers.
func (n *Node) join(ctx context.Context, seeds []string) error {
	ctx, cancel := context.WithTimeout(ctx, joinWait)
	defer cancel()
	for tries := 0; len(seeds) > 0; tries++ {
		errs := n.contact(ctx, seeds)
		err := errors.Join(errs...)
		if errors.Is(err, gossip.ErrOtherCluster) || errors.Is(err, gossip.ErrOtherKey) && !slices.Contains(errs, nil) {
			return err
		}
		if slices.Contains(errs, nil) {
			break
		}
		if tries == 0 {
			n.log.Info("waiting for a node to join", "error", err)
		}
		if sleep(ctx, joinEvery) != nil {
			return fmt.Errorf("no node answered at the gossip addresses %v: %w", seeds, errors.Join(err, ctx.Err()))
		}
	}
	return nil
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

// greet introduces a new node to those in the store directly, so that they can
// place shards on it without waiting for the rumour. What fails here, mend tries again.
func (n *Node) greet(ctx context.Context) {
	if view, err := n.store.Read(ctx, store.ShardID{}); err == nil {
		n.contact(ctx, contacts(view, func(m *messages.Node) (string, bool) { return m.GossipAddress, m.Instance != n.self.Instance }))
	}
}

// contacts returns the addresses of a random few of the live nodes that pick accepts.
func contacts(v store.View, pick func(*messages.Node) (string, bool)) []string {
	var addresses []string
	for _, i := range rand.Perm(len(v.Leases)) {
		if address, ok := pick(v.Leases[i].Node); ok && placement.Member(v, &v.Leases[i]) && len(addresses) < maxContacts {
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
		node.Devices = append(node.Devices, &messages.Device{
			Id: d.ID, Backend: d.Backend, Name: d.Name, Features: uint64(d.Features), Units: int64(d.Units), Memory: d.Memory, Note: d.Note,
		})
	}
	return node
}

// MemberOf turns a member into its public form.
func MemberOf(m *rpc.Member) cluster.Member {
	node := m.GetNode()
	member := cluster.Member{
		Name: node.GetName(), Address: node.GetAddress(), GossipAddress: node.GetGossipAddress(),
		Devices: []gpu.Info{}, Kinds: []string{}, Labels: node.GetLabels(),
		Shards: int(m.Shards), Backlog: int(m.Backlog), Draining: m.Draining,
	}
	for _, d := range node.GetDevices() {
		member.Devices = append(member.Devices, gpu.Info{
			ID: d.Id, Backend: d.Backend, Name: d.Name, Features: gpu.Feature(d.Features), Units: int(d.Units), Memory: d.Memory, Note: d.Note,
		})
	}
	for _, kind := range node.GetKinds() {
		if !strings.HasPrefix(kind.Name, "(") { // Granary's own, which every node has
			member.Kinds = append(member.Kinds, kind.Name)
		}
	}
	return member
}
