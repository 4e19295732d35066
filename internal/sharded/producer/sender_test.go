package producer

import (
	"log/slog"
	"testing"

	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/messages"
)

func TestARefusalEndsAProducerButNotAnOutbox(t *testing.T) {
	d := &schema.Definition{Programs: []*schema.Program{{}}}
	for ends, acked := range map[bool]func(int, int, uint64){false: func(int, int, uint64) {}, true: nil} {
		for _, refuse := range []func(*Sender, *Queue){
			func(s *Sender, q *Queue) { s.resync(q, messages.ErrBadMessage) },
			func(s *Sender, q *Queue) {
				s.receive(sentSection{queue: q}, &schema.Receipt{Verdict: schema.Receipt_REFUSED})
			},
		} {
			s := NewSender(t.Context(), nil, d, slog.New(slog.DiscardHandler), acked)
			if refuse(s, s.Outbox(1, 2, 0)); (s.life.Err() != nil) != ends {
				t.Errorf("the sender is left with %v", s.life.Err())
			}
		}
	}
}

func TestPressureLastsUntilAReceiptHasNone(t *testing.T) {
	s := NewSender(t.Context(), nil, &schema.Definition{Programs: []*schema.Program{{}}}, nil, func(int, int, uint64) {})
	a, b := s.Outbox(0, 1, 0), s.Outbox(0, 2, 0)
	for _, step := range []struct {
		q            *Queue
		heard, total uint32
	}{{a, 8, 8}, {b, 3, 8}, {a, 0, 3}, {b, 0, 0}} {
		if s.receive(sentSection{queue: step.q}, &schema.Receipt{Pressure: step.heard}); s.Pressure() != step.total || s.busy(step.q) != (step.heard > 0) {
			t.Errorf("after %d the pressure is %d, and the shard is to be asked again: %v", step.heard, s.Pressure(), s.busy(step.q))
		}
	}
}
