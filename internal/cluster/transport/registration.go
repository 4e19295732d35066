package transport

import (
	"context"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
)

// A Registration is a gRPC service that a node serves beside calls to grains, on the
// same port and under the same certificates.
//
// A handler may return any error: see Status. Its context ends when the caller
// gives up or is lost, or the node closes, and the node's Close waits for it.
type Registration struct {
	Service *grpc.ServiceDesc
	Server  any
	Access  Access
}

// Access says who may use a Registration.
type Access uint8

const (
	// Nodes is those with a node's certificate that name this cluster.
	Nodes Access = iota
	// Clients adds those with a client's certificate.
	Clients
	// Public adds those of either sort that name no cluster, as other languages do.
	Public
)

// offered returns the access of a method that belongs to a Registration.
func (s *Server) offered(method string) (Access, bool) {
	service, _, _ := strings.Cut(strings.TrimPrefix(method, "/"), "/")
	access, ok := s.services[service]
	return access, ok
}

// admit decides whether a caller may use an offered method.
func (s *Server) admit(ctx context.Context, method string, access Access) error {
	if access == Nodes {
		if err := s.authorize(ctx, method); err != nil {
			return err
		}
	}
	return grid{Server: s}.check(ctx, access == Public)
}

// A Bulk message encodes itself, and so spares large data the copies that protobuf
// would make. It stands wherever gRPC takes a message, on both ends.
type Bulk interface {
	// MarshalBulk returns bytes that gRPC reads after the send has returned, and
	// then frees.
	MarshalBulk() mem.BufferSlice
	// UnmarshalBulk is lent the bytes. To keep them it calls their Ref.
	UnmarshalBulk(mem.BufferSlice) error
}
