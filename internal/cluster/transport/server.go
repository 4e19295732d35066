package transport

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/granary/granary/internal/base/lograte"
	"github.com/granary/granary/internal/base/meter"
	"github.com/granary/granary/internal/cluster/rpc"
	"github.com/granary/granary/internal/cluster/trust"
)

const (
	// maxStall is how long replies wait for a caller that reads nothing, before
	// that caller's stream is cut.
	maxStall = 10 * time.Second
	// maxSpill bounds the replies that a node holds beyond its callers' windows.
	maxSpill = 256 << 20
	// maxSessions bounds the processes that call one node, and so their windows.
	maxSessions = 4096
	// maxStreams bounds the streams and look-ups in progress on one connection.
	maxStreams = 256
	// handshakeWait is how long a new connection may take to show its certificate
	// and speak HTTP/2.
	handshakeWait = 2 * time.Second
	// farewellWait is how long Close lets callers collect their last replies.
	farewellWait = 2 * time.Second
)

// A Service is the node behind a Server.
type Service interface {
	Handler
	Locate(context.Context, *rpc.LocateRequest) *rpc.LocateResponse
	Members(context.Context) (*rpc.MembersResponse, error)
}

// A Server takes calls from other processes.
type Server struct {
	// Requests has a meter for each method of a Registration that has been called.
	Requests meter.Table[meter.Meter]

	grpc     *grpc.Server
	service  Service
	services map[string]Access // by the name of the service
	cluster  string
	log      *slog.Logger
	leaving  chan struct{}
	running  sync.WaitGroup

	limits   limits
	sessions atomic.Int64
	spill    byteBudget
}

type limits struct {
	stall           time.Duration
	spill, sessions int64
}

// Serve takes over a listener and returns at once. With an identity it speaks
// mutual TLS; with nil it speaks in the clear and takes everybody for a node.
func Serve(listener net.Listener, cluster string, service Service, log *slog.Logger, id *trust.Identity, services ...Registration) *Server {
	return limits{maxStall, maxSpill, maxSessions}.serve(listener, cluster, service, log, id, services...)
}

func (l limits) serve(listener net.Listener, cluster string, service Service, log *slog.Logger, id *trust.Identity, services ...Registration) *Server {
	s := &Server{service: service, cluster: cluster, log: lograte.Limit(log), leaving: make(chan struct{}), limits: l}
	s.spill.Store(l.spill)
	s.grpc = grpc.NewServer(
		grpc.Creds(newServerCredentials(id, s.log)), grpc.UnaryInterceptor(s.guardUnary), grpc.StreamInterceptor(s.guardStream),
		grpc.ForceServerCodecV2(newCodec()), grpc.MaxRecvMsgSize(maxBatch), grpc.MaxConcurrentStreams(maxStreams),
		grpc.StaticStreamWindowSize(flowWindow), grpc.StaticConnWindowSize(2*flowWindow),
		grpc.ReadBufferSize(socketBuffer), grpc.WriteBufferSize(socketBuffer), experimental.BufferPool(newFramePool()),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingAfter, Timeout: pingWait}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingAfter / 2}),
		grpc.ConnectionTimeout(handshakeWait), grpc.WaitForHandlers(true))
	rpc.RegisterGridServer(s.grpc, grid{Server: s})
	s.services = make(map[string]Access)
	for _, o := range services {
		s.services[o.Service.ServiceName] = o.Access
		s.grpc.RegisterService(o.Service, o.Server)
	}
	s.running.Go(func() {
		if err := s.grpc.Serve(listener); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
			log.Error("the node has stopped taking connections", "error", err)
		}
	})
	return s
}

// Close ends every stream. If each admitted call has had its reply, callers
// learn that their other calls did not run, and can send them elsewhere.
func (s *Server) Close() {
	close(s.leaving)
	overdue := time.AfterFunc(farewellWait, s.grpc.Stop)
	defer overdue.Stop()
	s.grpc.GracefulStop()
	s.running.Wait()
}

// grid is the side of a Server that gRPC calls.
type grid struct {
	rpc.UnimplementedGridServer
	*Server
}

// check turns away those who knew another cluster at this address.
func (g grid) check(ctx context.Context, optional bool) error {
	given := metadata.ValueFromIncomingContext(ctx, clusterHeader)
	if len(given) == 0 && optional || len(given) == 1 && given[0] == g.cluster {
		return nil
	}
	return g.refuse(ctx, codes.FailedPrecondition, "it belongs to another cluster")
}

func (g grid) Members(ctx context.Context, _ *rpc.MembersRequest) (*rpc.MembersResponse, error) {
	if err := g.check(ctx, true); err != nil {
		return nil, err
	}
	return g.service.Members(ctx)
}

func (g grid) Locate(ctx context.Context, r *rpc.LocateRequest) (*rpc.LocateResponse, error) {
	if err := g.check(ctx, false); err != nil {
		return nil, err
	}
	if len(r.Shard) > MaxKey || len(r.Kind) > MaxKey {
		return nil, status.Errorf(codes.InvalidArgument, "a key or kind is over the limit of %d bytes", MaxKey)
	}
	return g.service.Locate(ctx, r), nil
}

func (g grid) Exchange(stream rpc.Grid_ExchangeServer) error {
	ctx := stream.Context()
	if err := g.check(ctx, false); err != nil {
		return err
	}
	defer g.sessions.Add(-1)
	if g.sessions.Add(1) > g.limits.sessions {
		return g.refuse(ctx, codes.ResourceExhausted, fmt.Sprintf("it has its limit of %d callers: share a client among goroutines", g.limits.sessions))
	}
	if err := stream.SendHeader(metadata.Pairs(clusterHeader, g.cluster)); err != nil {
		return err
	}
	s := &session{outbox: newOutbox(), client: FromClient(ctx), admitted: make(map[uint64]Canceler), broken: make(chan error, 1)}
	s.spill = &g.spill
	written := make(chan error, 1)
	// Both return once this function has, since that ends the stream.
	g.running.Go(func() { s.fail(s.read(stream, g.service)) })
	g.running.Go(func() { written <- s.answer(stream) })
	if err := s.watch(g.leaving, g.limits.stall); err != nil {
		s.end()
		if errors.Is(err, errMalformed) || errors.Is(err, errStalled) || errors.Is(err, errNodesOnly) || status.Code(err) == codes.ResourceExhausted {
			return g.refuse(ctx, codes.Aborted, err.Error())
		}
		return status.Error(codes.Aborted, err.Error())
	}
	s.serving.Lock()
	s.deaf = true
	s.serving.Unlock()
	settled := s.end()
	if err := <-written; err != nil || !settled {
		return status.Error(codes.Aborted, "it left with calls still running")
	}
	return nil
}
