package status

import (
	"context"
	"encoding/json"
	"fmt"

	"google.golang.org/grpc"

	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/messages"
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
	response := &wire.ReportResponse{Json: encoded}
	if err == nil && r.Recall != nil {
		response.Past, err = s.recall(r.Recall)
	}
	return response, err
}

func (s service) Keep(_ context.Context, r *wire.KeepRequest) (*wire.KeepResponse, error) {
	var p past
	if err := json.Unmarshal(r.Past, &p); err != nil {
		return nil, fmt.Errorf("%w: %w", messages.ErrBadMessage, err)
	}
	s.reporter.keep(p)
	answer, err := s.recall(r.Recall)
	return &wire.KeepResponse{Past: answer}, err
}

func (s service) recall(encoded []byte) ([]byte, error) {
	var want recall
	if err := json.Unmarshal(encoded, &want); err != nil {
		return nil, fmt.Errorf("%w: %w", messages.ErrBadMessage, err)
	}
	return json.Marshal(s.reporter.recall(want))
}

func (s service) Drain(ctx context.Context, _ *wire.DrainRequest) (*wire.DrainResponse, error) {
	return new(wire.DrainResponse), s.reporter.Mesh.Drain(ctx)
}

// AskNode returns the snapshot of the node at the end of a line.
func AskNode(ctx context.Context, channel *transport.Channel) (n Node, err error) {
	err = ask(ctx, channel, new(wire.ReportRequest), &n, nil)
	return n, err
}

// AskCluster returns the cluster as the node at the end of a line sees it.
func AskCluster(ctx context.Context, channel *transport.Channel) (c Cluster, err error) {
	err = ask(ctx, channel, &wire.ReportRequest{Cluster: true}, &c, nil)
	return c, err
}

// askPast is AskNode with a recall. A node of the first release has no past.
func askPast(ctx context.Context, channel *transport.Channel, want recall) (n Node, p past, err error) {
	encoded, err := json.Marshal(want)
	if err == nil {
		err = ask(ctx, channel, &wire.ReportRequest{Recall: encoded}, &n, &p)
	}
	return n, p, err
}

func ask[T any](ctx context.Context, channel *transport.Channel, request *wire.ReportRequest, snapshot *T, p *past) error {
	response, err := wire.NewReporterClient(channel).Report(ctx, request, grpc.MaxCallRecvMsgSize(maxSnapshot))
	if err != nil {
		return err
	}
	if err = json.Unmarshal(response.Json, snapshot); err == nil && response.Past != nil {
		err = json.Unmarshal(response.Past, p)
	}
	if err != nil {
		return fmt.Errorf("the report of the node at %s cannot be read; use a build as new as the node's: %w", channel.Address(), err)
	}
	return nil
}
