// Package gateway is the public gRPC service, through which programs in any
// language call grains, run kernels and use sharded rings.
package gateway

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/reflection"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	reflectionv1alpha "google.golang.org/grpc/reflection/grpc_reflection_v1alpha"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/grains/contract"
	"github.com/granary/granary/internal/grains/host"
	"github.com/granary/granary/internal/remote/code"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/messages"
)

type gateway struct {
	wire.UnimplementedGranaryServer
	router    *route.Router
	origin    contract.Caller
	host      *host.Host
	devices   []*actors.Device
	catalogue *code.Catalogue
	places    chan struct{} // one for each run that holds its arguments
	producers *producers
}

// Services returns the service, and reflection in both versions that tools speak. Once their
// handlers have returned and the router has closed, end frees what callers have left open.
func Services(router *route.Router, h *host.Host, devices []*actors.Device, catalogue *code.Catalogue) (_ []transport.Registration, end func(context.Context) error) {
	g := &gateway{
		router: router, origin: contract.Outside(router), host: h, devices: devices, catalogue: catalogue,
		places: make(chan struct{}, maxRuns), producers: newProducers(),
	}
	listed := reflection.ServerOptions{Services: listing{}}
	return []transport.Registration{
		{Service: &wire.Granary_ServiceDesc, Server: g, Access: transport.Public},
		{Service: &reflectionv1.ServerReflection_ServiceDesc, Server: reflection.NewServerV1(listed), Access: transport.Public},
		{Service: &reflectionv1alpha.ServerReflection_ServiceDesc, Server: reflection.NewServer(listed), Access: transport.Public},
	}, g.producers.end
}

// listing leaves out the services that only Granary itself speaks.
type listing struct{}

func (listing) GetServiceInfo() map[string]grpc.ServiceInfo {
	return map[string]grpc.ServiceInfo{wire.Granary_ServiceDesc.ServiceName: {}}
}

// each answers a stream's requests in turn, until one fails.
func each[Request, Response any](stream grpc.BidiStreamingServer[Request, Response], handle func(context.Context, *Request) (*Response, error)) error {
	for {
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		response, err := handle(stream.Context(), request)
		if err == nil {
			err = stream.Send(response)
		}
		if err != nil {
			return err
		}
	}
}

// statuses gives an error the code of the first row that it matches. Clients repeat
// Unavailable by themselves, so only what is safe to repeat may have it.
var statuses = []struct {
	err  error
	code codes.Code
}{
	{messages.ErrGrain, codes.Unknown},
	{kernels.ErrFault, codes.Unknown},
	{context.DeadlineExceeded, codes.DeadlineExceeded},
	{context.Canceled, codes.Canceled},
	{messages.ErrOutcomeUnknown, codes.Aborted},
	{messages.ErrUnknownKind, codes.NotFound},
	{code.ErrUnknown, codes.NotFound},
	{errNoHandle, codes.NotFound},
	{sharded.ErrNoRing, codes.NotFound},
	{messages.ErrUnknownMethod, codes.Unimplemented},
	{kernels.ErrRefused, codes.InvalidArgument},
	{messages.ErrTooLarge, codes.ResourceExhausted},
	{messages.ErrFull, codes.ResourceExhausted},
	{gpu.ErrOutOfMemory, codes.ResourceExhausted},
	{gpu.ErrBudget, codes.ResourceExhausted},
	{messages.ErrBadMessage, codes.InvalidArgument},
	{kernels.ErrMessage, codes.InvalidArgument},
	{ring.ErrOptions, codes.InvalidArgument},
	{ring.ErrKey, codes.InvalidArgument},
	{ring.ErrClosed, codes.FailedPrecondition},
	{sharded.ErrChanged, codes.FailedPrecondition},
	{messages.ErrUnmetNeed, codes.FailedPrecondition},
	{errors.ErrUnsupported, codes.FailedPrecondition},
	{messages.ErrNotDelivered, codes.Unavailable},
	{gpu.ErrDeviceLost, codes.Unavailable},
	{actors.ErrClosed, codes.Unavailable},
}

func statusOf(err error) error {
	if err == nil {
		return nil
	}
	for _, row := range statuses {
		if errors.Is(err, row.err) {
			return transport.Status(row.code, err)
		}
	}
	return transport.Status(codes.Internal, err)
}
