package lending

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/messages"
)

// maxLinks bounds the links that a node opens to another. Each takes one of the
// connection's 256 streams, and runs that waited for one might wait for each other.
const maxLinks = 96

// maxDials bounds the tries at a member that is too busy to answer a new connection in time.
const maxDials = 5

// A link joins two devices of a run. The one of lower rank makes it, and hands the other its end.
type link struct {
	peer    *wire.Participant
	member  *member // the peer's node, if this one must dial it
	dialled bool
	taken   bool // under the session's lock: somebody will give arrived its one value
	arrived chan carrier
	carrier
}

// A member is another node of the cluster, for as long as the connection to it lasts.
type member struct {
	channel *transport.Channel
	links   atomic.Int64
}

var errNoRun = transport.Lost(errors.New("the step has ended on the other device"))

// member keeps a caller from having the node dial anything outside its cluster.
func (l *Lender) member(ctx context.Context, address string) (*member, error) {
	l.mu.RLock()
	m := l.members[address]
	l.mu.RUnlock()
	if m != nil && m.channel.Err() == nil {
		return m, nil
	}
	channel, err := l.reach(ctx, address)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.members, func(_ string, m *member) bool { return m.channel.Err() != nil })
	if m = l.members[address]; m == nil {
		m = &member{channel: channel}
		l.members[address] = m
	}
	return m, nil
}

// reach tries a silent node again while that has a lease, as a connection that was open would wait for it.
func (l *Lender) reach(ctx context.Context, address string) (*transport.Channel, error) {
	for dials := 1; ; dials++ {
		if err := l.vouch(ctx, address); err != nil {
			return nil, err
		}
		channel, err := l.dial(ctx, address)
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil || dials == maxDials {
			return channel, err
		}
	}
}

// vouch goes by the leases, since gossip would turn away a node that is only busy. Those last
// seen will do while the store is away, but only a reading that begins now can refuse.
func (l *Lender) vouch(ctx context.Context, address string) error {
	there := func(l store.Lease) bool { return l.Node.Address == address }
	if view, _ := l.node.LastView(); slices.ContainsFunc(view.Leases, there) {
		return nil
	}
	view, err := l.node.Store().Read(ctx, store.ShardID{})
	if err == nil && !slices.ContainsFunc(view.Leases, there) {
		err = transport.Lost(fmt.Errorf("node %s knows no member at %.80q", l.node.Name(), address))
	}
	return err
}

func (l *Lender) holds(secret string) *session {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.sessions[secret]
}

// connect makes a run's links. All its peers are ready.
func (l *Lender) connect(r *run) (err error) {
	for rank, k := range r.links {
		hello := &wire.LinkRequest{Session: k.peer.Session, Run: r.Run, Rank: r.Rank}
		if k.member != nil {
			err = k.dial(r.life, hello)
		} else if rank > r.Rank {
			var other *link
			if _, other, err = l.claim(hello); err == nil {
				near, far := newNeighbours()
				k.carrier = near
				other.arrived <- far
			}
		}
		if err != nil {
			return err
		}
	}
	for rank, k := range r.links {
		if rank < r.Rank {
			if k.carrier, err = wait.For(r.life, k.arrived); err != nil {
				return err
			}
		}
	}
	return nil
}

// dial opens a link that ends with life. It counts against its member until hangUp.
func (k *link) dial(life context.Context, hello *wire.LinkRequest) error {
	if k.member.links.Add(1) > maxLinks {
		k.member.links.Add(-1)
		return fmt.Errorf("%w: at most %d pairs of devices on two nodes exchange data at once; run fewer steps together", messages.ErrFull, maxLinks)
	}
	k.dialled = true
	stream, err := wire.NewLinksClient(k.member.channel).Link(life)
	if err != nil {
		return err
	}
	k.carrier = distant{stream, k.member.channel.Address()}
	_ = stream.Send(hello) // a failure shows, with its cause, in Recv
	_, err = stream.Recv()
	return err
}

// hangUp ends a run before its caller hears so, and the caller's next finds room for its links.
func (r *run) hangUp() {
	r.end()
	for _, k := range r.links {
		if k.dialled {
			k.member.links.Add(-1)
		}
	}
}

// claim returns the link that a caller may hand its end to. The session's secret is its right to that.
func (l *Lender) claim(hello *wire.LinkRequest) (*run, *link, error) {
	s := l.holds(hello.Session)
	if s == nil {
		return nil, nil, errNoRun
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.runs[hello.Run]
	if r == nil {
		return nil, nil, errNoRun
	}
	k := r.links[hello.Rank]
	if k == nil || k.taken || hello.Rank > r.Rank {
		return nil, nil, fmt.Errorf("%w: the step expects no link from device %d", messages.ErrBadMessage, hello.Rank)
	}
	k.taken = true
	return r, k, nil
}

type linkServer struct {
	wire.UnimplementedLinksServer
	lender *Lender
}

// Link implements wire.LinksServer.
func (s linkServer) Link(stream wire.Links_LinkServer) error {
	hello, err := stream.Recv()
	if err != nil {
		return err
	}
	r, k, err := s.lender.claim(hello)
	if err != nil {
		return err
	}
	_ = stream.Send(new(wire.Done)) // the run finds a broken stream when it uses it
	k.arrived <- distant{stream, k.peer.Address}
	select {
	case <-r.life.Done():
	case <-stream.Context().Done():
	}
	return nil
}
