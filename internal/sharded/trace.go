package sharded

import (
	"context"

	"github.com/granary/granary/internal/base/spans"
	"github.com/granary/granary/internal/ring"
)

// Do sends a call's messages in order and waits for their replies. The error is
// about those that were not sent, or whose replies did not come in time.
func (h *Handle) Do(ctx context.Context, c *Call) ([]ring.Failure, error) {
	if !spans.Within(ctx) {
		return h.do(ctx, c)
	}
	ctx, span := spans.Start(ctx, spans.Client, "ring "+h.Definition.Name)
	span.Text("ring", h.Definition.Name).Number("messages", int64(c.Len()))
	c.trace = spans.ParentOf(ctx)
	failures, err := h.do(ctx, c)
	span.Number("faults", int64(len(failures))).End(err)
	return failures, err
}

// traceOf returns the span of the first traced call that waits for a frame, which
// carries the messages of many. The sender's lock is held.
func traceOf(frame []*Section) spans.Parent {
	if !spans.On() {
		return ""
	}
	for _, s := range frame {
		for _, p := range s.Batches {
			if p.call != nil && p.call.trace != "" {
				return p.call.trace
			}
		}
	}
	return ""
}
