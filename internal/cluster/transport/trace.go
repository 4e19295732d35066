package transport

import (
	"context"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/granary/granary/internal/base/spans"
)

// inTrace has a request to a Registration carry the span of ctx.
func inTrace(ctx context.Context) context.Context {
	if !spans.Within(ctx) {
		return ctx
	}
	parent, state := spans.ParentOf(ctx).Split()
	if state != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, spans.StateHeader, state)
	}
	return metadata.AppendToOutgoingContext(ctx, spans.ParentHeader, parent)
}

// observe serves a request to a Registration under its meter, and in its caller's trace.
// gRPC has matched the method, so callers cannot add names.
func (s *Server) observe(ctx context.Context, method string, serve func(context.Context) error) error {
	name := method[strings.LastIndexByte(method, '.')+1:]
	var span spans.Span
	if spans.On() {
		header := func(name string) string { return strings.Join(metadata.ValueFromIncomingContext(ctx, name), ",") }
		if ctx = spans.Join(header(spans.ParentHeader), header(spans.StateHeader)).Clone().Over(ctx); spans.Within(ctx) {
			ctx, span = spans.Start(ctx, spans.Server, name)
		}
	}
	start := time.Now()
	err := serve(ctx)
	s.Requests.Row(name).Record(time.Since(start), err != nil)
	span.End(err)
	return err
}

// An observedStream has the context that observe gave.
type observedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s observedStream) Context() context.Context { return s.ctx }
