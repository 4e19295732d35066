package sharded

import (
	"context"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/ring/layout"
)

func init() { ticketTerm, keeperTerm = 2*renewEvery, 2*renewEvery }

// A Receipt is a receipt as tests see it.
type Receipt struct {
	Taken, Refused bool
	Count, Saved   uint64
	Replies        []byte
}

// Frame returns a frame for shard 0 with one ask, from a producer that acknowledges nothing.
func (h *Handle) Frame(first, key uint64, message []byte) []byte {
	var w writer
	w.header(header{h.definition.Version, h.signature, true})
	w.section(&section{producer: "ptest", parcels: []*parcel{{first: first, n: 1, op: layout.OpAsk, keys: layout.BytesOf(&key), messages: message}}})
	return w
}

// Exchange sends a frame to the owner of shard 0, and returns the first receipt.
func (h *Handle) Exchange(ctx context.Context, frame []byte) (Receipt, error) {
	s, id := transport.NewSlot(), h.definition.shard(0)
	s.Kind, s.Method, s.Signature, s.Payload = id.Kind, frameMethod, protocol, frame
	if err := h.router.CallShard(ctx, id, uint32(h.definition.Shards), s); err != nil {
		return Receipt{}, err
	}
	in := reader{rest: s.Result}
	c := in.receipt()
	if c.verdict == moved {
		h.router.Forget(id)
	}
	r := Receipt{Taken: c.verdict == taken && in.err == nil, Refused: c.verdict == refused, Count: c.count, Saved: c.saved}
	for _, a := range c.answers {
		r.Replies = append(r.Replies, a.replies...)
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

// Damage changes the last byte of the ring's stored definition.
func (h *Handle) Damage(ctx context.Context, s store.Store) error {
	view, err := s.Read(ctx, registryShard)
	if err != nil {
		return err
	}
	record := seal(definitionID(h.definition.Name), toJSON(h.definition))
	record.Value[len(record.Value)-1]++
	return s.Write(ctx, store.Write{Shard: registryShard, Epoch: view.Shard.Epoch, Put: []store.Record{record}})
}
