package sharded

import (
	"context"

	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/ring/layout"
)

func init() { ticketTerm, keeperTerm = 2*RenewEvery, 2*RenewEvery }

// An Outcome is a receipt as tests see it.
type Outcome struct {
	Taken, Refused bool
	Count, Saved   uint64
	Replies        []byte
}

// Frame returns a frame for shard 0 with one ask, from a producer that acknowledges nothing.
func (h *Handle) Frame(first, key uint64, message []byte) []byte {
	var w Writer
	w.header(Header{h.Definition.Version, h.signature, true})
	w.section(&Section{Producer: "ptest", Batches: []*Batch{{First: first, N: 1, Op: layout.OpAsk, Keys: layout.BytesOf(&key), Messages: message}}})
	return w
}

// Exchange sends a frame to the owner of shard 0, and returns the first receipt.
func (h *Handle) Exchange(ctx context.Context, frame []byte) (Outcome, error) {
	s, id := transport.NewSlot(), h.Definition.shard(0)
	s.Kind, s.Method, s.Signature, s.Payload = id.Kind, FrameMethod, Protocol, frame
	if err := h.router.CallShard(ctx, id, uint32(h.Definition.Shards), s); err != nil {
		return Outcome{}, err
	}
	in := Reader{Rest: s.Result}
	c := in.receipt()
	if c.Verdict == Moved {
		h.router.Forget(id)
	}
	r := Outcome{Taken: c.Verdict == Taken && in.Err == nil, Refused: c.Verdict == Refused, Count: c.Count, Saved: c.Saved}
	for _, a := range c.Answers {
		r.Replies = append(r.Replies, a.Replies...)
	}
	return r, nil
}

// Hold holds the ring until ctx ends.
func (h *Handle) Hold(ctx context.Context, held func()) error {
	return h.held(ctx, func(ctx context.Context, _ *Definition) error {
		held()
		<-ctx.Done()
		return nil
	})
}
