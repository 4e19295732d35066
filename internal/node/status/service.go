package status

import (
	"context"
	"encoding/json"
	"fmt"

	"google.golang.org/grpc"

	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/cluster/wire"
)

// maxSnapshot bounds an answer: some ten thousand nodes.
const maxSnapshot = 64 << 20

// Services returns the services for operators. A report is Public, so that it can be
// had without the cluster's name, which a node cannot give while its store is away.
// It needs a certificate like all else.
func (r *Reporter) Services() []transport.Registration {
	return []transport.Registration{
		{Service: &wire.Reporter_ServiceDesc, Server: service{reporter: r}, Access: transport.Public},
		{Service: &wire.Operator_ServiceDesc, Server: service{reporter: r}, Access: transport.Nodes},
	}
}

type service struct {
	wire.UnimplementedReporterServer
	wire.UnimplementedOperatorServer
	reporter *Reporter
}

func (s service) Report(ctx context.Context, r *wire.ReportRequest) (*wire.ReportResponse, error) {
	var snapshot any
	if r.Cluster {
		snapshot = s.reporter.Cluster(ctx)
	} else {
		snapshot = s.reporter.Node(ctx)
	}
	encoded, err := json.Marshal(snapshot)
	return &wire.ReportResponse{Json: encoded}, err
}

func (s service) Drain(ctx context.Context, _ *wire.DrainRequest) (*wire.DrainResponse, error) {
	return new(wire.DrainResponse), s.reporter.Mesh.Drain(ctx)
}

// AskNode returns the snapshot of the node at the end of a line.
func AskNode(ctx context.Context, channel *transport.Channel) (Node, error) {
	return ask[Node](ctx, channel, false)
}

// AskCluster returns the cluster as the node at the end of a line sees it.
func AskCluster(ctx context.Context, channel *transport.Channel) (Cluster, error) {
	return ask[Cluster](ctx, channel, true)
}

func ask[T any](ctx context.Context, channel *transport.Channel, cluster bool) (snapshot T, err error) {
	response, err := wire.NewReporterClient(channel).Report(ctx, &wire.ReportRequest{Cluster: cluster}, grpc.MaxCallRecvMsgSize(maxSnapshot))
	if err != nil {
		return snapshot, err
	}
	if err := json.Unmarshal(response.Json, &snapshot); err != nil {
		return snapshot, fmt.Errorf("the report of the node at %s cannot be read; use a build as new as the node's: %w", channel.Address(), err)
	}
	return snapshot, nil
}
