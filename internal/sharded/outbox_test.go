package sharded

import (
	"log/slog"
	"testing"

	"github.com/granary/granary/messages"
)

func TestARefusalEndsAProducerButNotAnOutbox(t *testing.T) {
	for producer, ends := range map[string]bool{"s3": false, "nfeed": true} {
		for _, refuse := range []func(*sender, *queue){
			func(s *sender, q *queue) { s.setBack(q, messages.ErrBadMessage) },
			func(s *sender, q *queue) { s.receive(q, 0, 0, false, receipt{verdict: refused}) },
		} {
			s := newSender(t.Context(), nil, new(Definition), nil)
			s.log = slog.New(slog.DiscardHandler)
			if refuse(s, &queue{producer: producer}); (s.life.Err() != nil) != ends {
				t.Errorf("producer %s is left with %v", producer, s.life.Err())
			}
		}
	}
}
