package mesh

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/messages"
)

var errNoRenewal = errors.New("the store has not answered a renewal of the lease")

// A Status is what a node knows of itself without asking anybody.
type Status struct {
	Self  *messages.Node
	Lease store.LeaseID
	Term  time.Duration
	// Left is how long the node may rely on its lease; 0 if it has lapsed or ended.
	Left  time.Duration
	Ended bool
	// StoreErr is set if it is for want of the store that the lease is not held.
	StoreErr error
}

// Status returns the state of the node's lease.
func (n *Node) Status() Status {
	l, renewal := n.lease.Load(), *n.renewalErr.Load()
	s, validity := Status{Self: n.self, Lease: l.id, Term: n.term}, l.validity.Load()
	switch s.Ended = validity == nil; {
	case s.Ended:
		if !errors.Is(renewal, errCutOff) && !n.draining.Load() {
			s.StoreErr = renewal
		}
	case l.Held():
		s.Left = max(0, time.Until(validity.Until()))
	default:
		s.StoreErr = cmp.Or(renewal, errNoRenewal)
	}
	return s
}

// Holdings counts the shards that the node is serving, in order of kind and device.
func (n *Node) Holdings() (all []store.Holding) {
	counts := make(map[store.Holding]int)
	n.lease.Load().ownedShards(-1, func(h *ownedShard) bool {
		counts[store.Holding{Kind: h.ID.Kind, Device: h.Device}]++
		return false
	})
	for h, shards := range counts {
		h.Shards = shards
		all = append(all, h)
	}
	slices.SortFunc(all, func(a, b store.Holding) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Device, b.Device))
	})
	return all
}

// Direct returns a line to a node that needs nothing of the store, and whose failures count against nobody.
func (n *Node) Direct(address string) (channel *transport.Channel, hangUp func(), err error) {
	return transport.Direct(address, n.store.ID(), n.identity)
}

// Secured reports whether the node has a certificate.
func (n *Node) Secured() bool { return n.identity != nil }

// Service returns what serves one of the node's services, or nil.
func (n *Node) Service(service *grpc.ServiceDesc) any {
	for _, o := range n.services {
		if o.Service == service {
			return o.Server
		}
	}
	return nil
}
