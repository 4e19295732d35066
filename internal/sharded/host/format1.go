package host

import (
	"context"
	"fmt"

	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/format1"
	"github.com/granary/granary/internal/sharded/schema"
)

// The calls of version 1 that a producer needs to send, read and close.
func init() {
	type status struct {
		Node, Device, Load string
		Clean              bool
		Sent, Outbox       uint64
	}
	format1.Handle(methods, "status", func(s *shard, ctx context.Context, r struct{ Quiet bool }) (status, error) {
		st, err := s.status(ctx, &schema.StatusRequest{Quiet: r.Quiet})
		return status{st.GetNode(), st.GetDevice(), st.GetLoad(), true, st.GetSent(), st.GetOutbox()}, err
	})
	format1.Handle(methods, "part", func(s *shard, ctx context.Context, producer string) (struct{}, error) {
		_, err := s.join(ctx, &schema.Section{Producer: producer, Closing: true})
		return struct{}{}, err
	})
	format1.Handle(methods, "faults", func(s *shard, ctx context.Context, r struct {
		Ring uint32
		Wait bool
	},
	) ([]byte, error) {
		found, err := s.takeFaults(ctx, &schema.FaultsRequest{Ring: r.Ring, Wait: r.Wait})
		return format1.EncodeFaults(found.GetKept(), r.Wait), err
	})
	format1.Handle(methods, "read", (*shard).readOlder)
}

type olderRead struct {
	Signature uint64
	Ring      uint32
	Key       []byte
	Producer  string
	After     uint64
}

type olderState struct {
	Found bool
	State []byte
}

func (s *shard) readOlder(ctx context.Context, r olderRead) (found olderState, _ error) {
	request, shape := &schema.ReadRequest{Ring: r.Ring, Key: r.Key}, layout.Ring{}
	err := s.with(ctx, 0, func(s *state) error {
		if r.Signature != s.program.signature || int(r.Ring) >= len(s.tables) {
			return fmt.Errorf("%w: %w", ring.ErrClosed, sharded.ErrChanged)
		} else if marks := s.ledger.Marks(r.Producer); r.After > 0 && (len(marks) == 0 || marks[0].Count < r.After) {
			return errFrozen // the caller tries again, and its messages come meanwhile
		}
		request.Layout, shape = s.program.rings[r.Ring].layouts[layout.OpRead], s.program.shapes[r.Ring]
		return nil
	})
	if err != nil {
		return found, err
	}
	reply, err := s.read(ctx, request)
	if err != nil {
		return found, err
	}
	return olderState{layout.At[layout.Slot](reply.Actors.Slots, 0).Mark&layout.Live != 0, reply.Actors.Slots[shape.StateAt():][:shape.State]}, nil
}
