package lending

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/granary/granary/cluster"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/messages"
)

// maxLinks bounds the links that a node opens to another. Each takes one of the
// connection's 256 streams, and runs that waited for one might wait for each other.
const maxLinks = 96

// A link joins two devices of a run. The one of lower rank makes it, and hands the other its end.
type link struct {
	peer    *wire.Participant
	checked bool // the peer is on another node, which is a member
	taken   bool // under the session's lock: arrived has had its one value
	arrived chan carrier
	carrier
}

var errNoRun = transport.Lost(errors.New("the step has ended on the other device"))

// checkPeers refuses a run that would have the node dial anything but a member of its cluster.
func (l *Lender) checkPeers(r *run) (err error) {
	var members []cluster.Member
	for _, k := range r.links {
		if l.holds(k.peer.Session) != nil {
			continue
		}
		if members == nil {
			if members, err = l.router.Members(r.life); err != nil {
				return err
			}
		}
		if !slices.ContainsFunc(members, func(m cluster.Member) bool { return m.Address == k.peer.Address }) {
			return transport.Lost(fmt.Errorf("%.80q is not the address of a member of node %s's cluster; open devices by their members' addresses", k.peer.Address, l.node.Name()))
		}
		k.checked = true
	}
	return nil
}

func (l *Lender) holds(secret string) *session {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.sessions[secret]
}

// connect makes a run's links. All its peers are ready.
func (l *Lender) connect(r *run) (err error) {
	for rank, k := range r.links {
		if rank < r.Rank {
			continue
		}
		hello := &wire.LinkRequest{Session: k.peer.Session, Run: r.Run, Rank: r.Rank}
		if k.checked {
			k.carrier, err = l.dial(r.life, k.peer.Address, hello)
		} else {
			near, far := newNeighbours()
			k.carrier = near
			_, err = l.accept(hello, far)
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

// dial opens a link that ends with life.
func (l *Lender) dial(life context.Context, address string, hello *wire.LinkRequest) (carrier, error) {
	l.mu.Lock()
	l.links[address]++
	full := l.links[address] > maxLinks
	l.mu.Unlock()
	context.AfterFunc(life, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.links[address]--; l.links[address] == 0 {
			delete(l.links, address)
		}
	})
	if full {
		return nil, fmt.Errorf("%w: at most %d pairs of devices on two nodes exchange data at once; run fewer steps together", messages.ErrFull, maxLinks)
	}
	channel, err := l.router.Channel(life, address)
	if err != nil {
		return nil, err
	}
	stream, err := wire.NewLinksClient(channel).Link(life)
	if err != nil {
		return nil, err
	}
	_ = stream.Send(hello) // a failure shows, with its cause, in Header
	if header, _ := stream.Header(); header == nil {
		_, err = stream.Recv()
	}
	return distant{stream, address}, err
}

// accept gives a run its end of a link. The session's secret is the caller's right to it.
func (l *Lender) accept(hello *wire.LinkRequest, end carrier) (*run, error) {
	s := l.holds(hello.Session)
	if s == nil {
		return nil, errNoRun
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.runs[hello.Run]
	if r == nil {
		return nil, errNoRun
	}
	k := r.links[hello.Rank]
	if k == nil || k.taken || hello.Rank > r.Rank {
		return nil, fmt.Errorf("%w: the step expects no link from device %d", messages.ErrBadMessage, hello.Rank)
	}
	k.taken = true
	k.arrived <- end
	return r, nil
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
	r, err := s.lender.accept(hello, distant{stream, fmt.Sprint("device ", hello.Rank)})
	if err != nil {
		return err
	}
	_ = stream.SendHeader(nil) // the run's first chunk may have sent it
	select {
	case <-r.life.Done():
	case <-stream.Context().Done():
	}
	return errNoRun
}
