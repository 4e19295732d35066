package mesh

import (
	"context"
	"errors"
	"fmt"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/naming"
	"github.com/granary/granary/internal/cluster/placement"
	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/cluster/rpc"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/messages"
)

// service is the side of a Node that callers reach, its own router among them.
type service struct{ *Node }

// Of returns the node that a router belongs to, or nil for a client's.
func Of(r *route.Router) *Node {
	s, _ := r.Local().(service)
	return s.Node
}

func (s service) Leased() bool { return !s.lease.Load().ended() }

func (s service) Shard(id store.ShardID) transport.Handler { return s.lease.Load().shard(id) }

func (s service) Serve(r *transport.Request, to transport.Replier) *fault.Error {
	shard := s.Shard(store.ShardID{Kind: r.Kind, Name: r.Shard})
	if shard == nil {
		return fault.Moved(fmt.Errorf("node %s does not own the shard", s.Name()))
	}
	return shard.Serve(r, to)
}

// Locate finds or chooses a shard's owner. If that is this node, it starts to
// serve the shard. A node learns of a shard only so, from the store itself, and
// never takes a caller's word that it owns one.
func (s service) Locate(ctx context.Context, r *rpc.LocateRequest) *rpc.LocateResponse {
	if r.Kind == "" {
		pong := new(rpc.LocateResponse) // for a ping, which never waits for the store
		if view := s.view.Load(); view != nil {
			pong.Peers = contacts(*view, addressOf)
		}
		return pong
	}
	id, lease := store.ShardID{Kind: r.Kind, Name: string(r.Shard)}, s.lease.Load()
	if !naming.Named(r.Shards, id.Name) {
		err := fmt.Errorf("%w: kind %q has no shard %q among its %d", messages.ErrBadMessage, id.Kind, id.Name, r.Shards)
		return &rpc.LocateResponse{Failure: fault.Refused(err).Wire()}
	}
	if s.dynamicHost.hosts(r.Kind) {
		if err := s.dynamicHost.Learn(ctx, r.Kind, r.Shards); err != nil {
			return &rpc.LocateResponse{Failure: err.Wire()}
		}
	}
	mark := lease.mark()
	view, err := s.place(ctx, id, r.Shards, func(v store.View) (store.Change, error) {
		request := s.request(lease, r.Kind) // now, since a decision may have waited out an outage
		request.Shards = r.Shards
		return placement.Step(v, request)
	})
	response := &rpc.LocateResponse{Peers: contacts(view, addressOf)}
	switch {
	case errors.Is(err, messages.ErrUnknownKind), errors.Is(err, messages.ErrUnmetNeed), errors.Is(err, messages.ErrBadMessage):
		response.Failure = fault.Refused(err).Wire()
	case err != nil && !lease.Held():
		response.Failure = fault.Moved(s.lapsed()).Wire()
	case err != nil:
		response.Failure = fault.Moved(err).Wire()
	case view.Shard.Owner == lease.id:
		response.Here = s.adopt(Shard{ID: id, Device: view.Shard.Device, Epoch: view.Shard.Epoch, Lease: lease, Node: s.Node}, mark)
		response.Address = s.Address() // to be asked again, if the reading was too old
	default:
		response.Address = placement.Find(view, view.Shard.Owner).Node.Address
	}
	return response
}

func addressOf(m *messages.Node) (string, bool) { return m.Address, true }

// place takes the write lock only if a read shows that something must change.
func (n *Node) place(ctx context.Context, id store.ShardID, shards uint32, decide store.Decision) (store.View, error) {
	view, err := n.store.Read(ctx, id)
	if err != nil {
		return view, err
	}
	if change, err := decide(view); err != nil || change.Owner == 0 {
		return view, err
	}
	return n.decide(ctx, id, shards, decide)
}

// request speaks for a lease about a kind, as this node declares it.
func (n *Node) request(l *Lease, kind string) placement.Request {
	r := placement.Request{Kind: kind, Asker: l.id, Term: n.term, Recovering: l.recovering(), Reachable: n.reachable}
	if n.dynamicHost.hosts(kind) {
		r.DynamicKind = n.dynamicHost.DynamicKind(kind)
		r.Shards = r.DynamicKind.Shards()
	}
	for _, k := range n.self.Kinds {
		if k.Name == kind {
			r.Shards = k.Shards
		}
	}
	return r
}

func (n *Node) adopt(s Shard, read placement.Mark) bool {
	s.Lease.mu.Lock()
	defer s.Lease.mu.Unlock()
	return !s.Lease.ended() && s.Lease.shards.Adopt(s.ID, read, func() *ownedShard {
		h := new(ownedShard)
		s.life, h.end = context.WithCancel(s.Lease.life)
		if h.Shard = s; n.dynamicHost.hosts(s.ID.Kind) {
			h.ShardHandler = n.dynamicHost.Open(s)
		} else {
			h.ShardHandler = n.host.Open(s)
		}
		n.log.Debug("serving a shard", "kind", s.ID.Kind, "device", s.Device, "epoch", s.Epoch)
		return h
	})
}

// Lapsed is the refusal for a message that comes while the lease is not held.
func (s Shard) Lapsed() *fault.Error { return fault.Moved(s.Node.lapsed()) }
