package sharded

import (
	"context"

	"github.com/granary/granary/internal/base/spans"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/ring"
)

// Do sends a call's messages in order and waits for their replies. The error is
// about those that were not sent, or whose replies did not come in time.
func (h *Handle) Do(ctx context.Context, c *Call) ([]ring.Failure, error) {
	if !spans.Within(ctx) {
		return h.do(ctx, c)
	}
	ctx, span := spans.Start(ctx, spans.Client, "ring "+h.definition.Name)
	span.Text("ring", h.definition.Name).Number("messages", int64(c.Len()))
	c.trace = spans.ParentOf(ctx)
	failures, err := h.do(ctx, c)
	span.Number("faults", int64(len(failures))).End(err)
	return failures, err
}

// traceOf returns the span of the first traced call that waits for a frame, which
// carries the messages of many. The sender's lock is held.
func traceOf(frame []*section) spans.Parent {
	if !spans.On() {
		return ""
	}
	for _, s := range frame {
		for _, p := range s.parcels {
			if p.call != nil && p.call.trace != "" {
				return p.call.trace
			}
		}
	}
	return ""
}

// receiveTraced is receive in a span that lasts until the frame is answered.
func (s *shard) receiveTraced(r *transport.Request, to transport.Replier) *fault.Error {
	if r.Trace == "" {
		return s.receive(r, to)
	}
	name := nameIn(s.ID.Kind)
	_, span := spans.Start(r.Trace.Clone().Over(context.Background()), spans.Server, "ring "+name)
	span.Text("ring", name).Text("node", s.Node.Name()).Number("bytes", int64(len(r.Payload)))
	failure := s.receive(r, spanReplier{to, span})
	if failure != nil {
		span.End(failure)
	}
	return failure
}

type spanReplier struct {
	transport.Replier
	span spans.Span
}

func (r spanReplier) Reply(id uint64, payload []byte, failure *fault.Error) {
	r.span.End(failure.OrNil())
	r.Replier.Reply(id, payload, failure)
}
