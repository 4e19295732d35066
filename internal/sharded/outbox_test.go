package sharded

import (
	"log/slog"
	"testing"

	"github.com/granary/granary/messages"
)

func TestARefusalEndsAProducerButNotAnOutbox(t *testing.T) {
	for producer, ends := range map[string]bool{"s3": false, "nfeed": true} {
		for _, refuse := range []func(*Sender, *Queue){
			func(s *Sender, q *Queue) { s.resync(q, messages.ErrBadMessage) },
			func(s *Sender, q *Queue) { s.receive(q, 0, 0, false, Receipt{Verdict: Refused}) },
		} {
			s := NewSender(t.Context(), nil, new(Definition), nil)
			s.Log = slog.New(slog.DiscardHandler)
			if refuse(s, &Queue{Producer: producer}); (s.life.Err() != nil) != ends {
				t.Errorf("producer %s is left with %v", producer, s.life.Err())
			}
		}
	}
}
