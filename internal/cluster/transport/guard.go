package transport

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/granary/granary/internal/cluster/rpc"
	"github.com/granary/granary/internal/cluster/trust"
)

// This file and each Registration's Access are all that a client's certificate allows. An
// operation that is added to the service or to a batch is for nodes only, until it
// is named here.

var forClients = map[string]bool{
	rpc.Grid_Exchange_FullMethodName: true,
	rpc.Grid_Locate_FullMethodName:   true,
	rpc.Grid_Members_FullMethodName:  true,
}

func entryForClients(field protowire.Number) bool {
	return field == batchCall || field == batchCancellation
}

// demote drops a client's claim that a grain is waiting for its call. That claim
// gets a call into a draining node, and so could hold up the drain.
func (r *Request) demote() { r.FromClient, r.Awaited, r.Chain = true, false, r.Chain[:0] }

var errNodesOnly = errors.New("is for nodes only, and the caller has a client's certificate")

// FromClient reports whether an operation's caller has only a client's rights.
// Without TLS nobody can be told apart, and everybody has a node's.
func FromClient(ctx context.Context) bool {
	p, ok := peer.FromContext(ctx)
	if !ok {
		return false // it comes from this process
	}
	info, secured := p.AuthInfo.(credentials.TLSInfo)
	return secured && (len(info.State.VerifiedChains) == 0 || trust.RoleOf(info.State.VerifiedChains[0][0]) != trust.Node)
}

func (s *Server) authorize(ctx context.Context, method string) error {
	if forClients[method] || !FromClient(ctx) {
		return nil
	}
	return s.refuse(ctx, codes.PermissionDenied, fmt.Sprint(method, " ", errNodesOnly))
}

func (s *Server) guardUnary(ctx context.Context, request any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	if access, ok := s.offered(info.FullMethod); ok {
		if err := s.admit(ctx, info.FullMethod, access); err != nil {
			return nil, err
		}
		var response any
		err := s.observe(ctx, info.FullMethod, func(ctx context.Context) (err error) {
			response, err = next(ctx, request)
			return err
		})
		return response, answer(err)
	}
	if err := s.authorize(ctx, info.FullMethod); err != nil {
		return nil, err
	}
	return next(ctx, request)
}

func (s *Server) guardStream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
	if access, ok := s.offered(info.FullMethod); ok {
		if err := s.admit(stream.Context(), info.FullMethod, access); err != nil {
			return err
		}
		return answer(s.observe(stream.Context(), info.FullMethod, func(ctx context.Context) error { return next(service, observedStream{stream, ctx}) }))
	}
	if err := s.authorize(stream.Context(), info.FullMethod); err != nil {
		return err
	}
	return next(service, stream)
}

// refuse logs the answer that it returns.
func (s *Server) refuse(ctx context.Context, code codes.Code, answer string) error {
	log := s.log
	if p, ok := peer.FromContext(ctx); ok {
		log = log.With("from", p.Addr.String())
		if info, ok := p.AuthInfo.(credentials.TLSInfo); ok {
			log = log.With("certificate", info.State.PeerCertificates[0].Subject.CommonName)
		}
	}
	log.Warn("refused a caller", "answer", answer)
	return status.Error(code, answer)
}
