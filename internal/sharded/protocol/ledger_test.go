package protocol

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded/schema"
)

func TestUnheardFaultsOfAnyNumberGoInSmallNotesAndComeBackOnce(t *testing.T) {
	const n = 5000
	l, reason := NewLedger([]uint32{1}, 0), make([]byte, 400)
	for batch := range uint64(2) {
		r, answer := l.Begin(1, shapes), &schema.Answer{Replies: make([]byte, 8*n)}
		r.Offer(&schema.Section{Producer: "p", Batches: []*schema.Batch{{First: batch * n, Count: n, Op: uint32(layout.OpAsk)}}}, false, func(*schema.Batch) error { return nil })
		for i := range uint32(n) {
			answer.Failures = append(answer.Failures, &schema.Failure{Index: i, Reason: reason})
		}
		r.End(&schema.Outcome{Answers: []*schema.Answer{answer}})
	}
	copied := NewLedger([]uint32{1}, 0)
	for _, note := range l.Notes() {
		if size := proto.Size(note); size > BatchBytes {
			t.Fatalf("a note has %d bytes", size)
		}
		copied.Take([]*schema.Note{proto.CloneOf(note), note})
	}
	if !slices.EqualFunc(copied.Marks("p"), l.Marks("p"), func(a, b *schema.Mark) bool { return proto.Equal(a, b) }) {
		t.Error("the mark does not come back")
	}
}
