package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/granary/granary/internal/cluster/trust"
	"github.com/granary/granary/messages"
)

// A Channel reaches the registered services of one run of one node, and is what generated stubs
// take. Nothing on it is ever sent twice.
//
// It is a second connection beside its Peer's, so that neither bulk data nor many
// long calls hold up grains and pings. It ends with the Peer. At most 256 calls
// and streams are open on it at once, and more wait.
//
// An error is the context's, or the handler's as Status describes, or matches
// messages.ErrNodeLost; a stream ends in io.EOF as usual.
type Channel struct {
	peer *Peer
	conn *grpc.ClientConn
	life context.Context
	open atomic.Int64 // calls and streams, during which the node is watched for silence
}

// Channel returns the way to the node's registered services.
func (p *Peer) Channel() *Channel { return &p.channel }

// Direct returns a line with no Peer, for a tool's few calls. Unlike Dial it asks
// nothing of the node's store. Nobody watches it, so each call needs a deadline.
// With no cluster it reaches only what is Public.
func Direct(address, cluster string, id *trust.Identity) (channel *Channel, hangUp func(), err error) {
	conn, err := connection(address, id)
	if err != nil {
		return nil, nil, fmt.Errorf("node %s: %w", address, err)
	}
	return &Channel{peer: &Peer{address: address, cluster: cluster}, conn: conn, life: context.Background()}, func() { _ = conn.Close() }, nil
}

// Address returns the node's address.
func (l *Channel) Address() string { return l.peer.address }

// Cluster returns the id of the node's cluster.
func (l *Channel) Cluster() string { return l.peer.cluster }

// Context ends when the node is lost: at once if its connection breaks or it
// closes, and if it falls silent under a call or stream, when the cluster gives it up.
func (l *Channel) Context() context.Context { return l.life }

// Err returns nil, or why the node is lost.
func (l *Channel) Err() error {
	if cause := context.Cause(l.life); cause != nil {
		return Lost(cause)
	}
	return nil
}

// Invoke implements grpc.ClientConnInterface.
func (l *Channel) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	l.open.Add(1)
	defer l.open.Add(-1)
	return l.explain(ctx, l.conn.Invoke(l.peer.introduce(inTrace(ctx)), method, request, response, options...))
}

// NewStream implements grpc.ClientConnInterface.
func (l *Channel) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	l.open.Add(1)
	s, err := l.conn.NewStream(l.peer.introduce(inTrace(ctx)), desc, method, options...)
	if err != nil {
		l.open.Add(-1)
		return nil, l.explain(ctx, err)
	}
	context.AfterFunc(s.Context(), func() { l.open.Add(-1) })
	return &channelStream{s, func(err error) error { return l.explain(ctx, err) }}, nil
}

type channelStream struct {
	grpc.ClientStream
	explain func(error) error
}

func (s *channelStream) SendMsg(m any) error { return s.explain(s.ClientStream.SendMsg(m)) }
func (s *channelStream) RecvMsg(m any) error { return s.explain(s.ClientStream.RecvMsg(m)) }

func (l *Channel) explain(ctx context.Context, err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	s := status.Convert(err)
	if err := expiry(ctx, s.Code()); err != nil {
		return err
	}
	answer := rebuild(s)
	switch code := s.Code(); {
	case answer != nil:
		return answer
	case l.Err() != nil:
		return l.Err()
	case code == codes.Unavailable || code == codes.Canceled || code == codes.FailedPrecondition:
		return Lost(l.peer.explain(err))
	case code == codes.ResourceExhausted:
		return fmt.Errorf("%w: %w", messages.ErrTooLarge, l.peer.explain(err))
	case code == codes.Unimplemented:
		return fmt.Errorf("%w: %w", errors.ErrUnsupported, l.peer.explain(err))
	}
	return l.peer.explain(err)
}
