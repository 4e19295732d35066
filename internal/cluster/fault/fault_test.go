package fault

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/granary/granary/internal/cluster/rpc"
	"github.com/granary/granary/messages"
)

func TestOneClassAndEveryCauseCrossTheWire(t *testing.T) {
	// The cause is itself a failed call, whose class must not show through.
	cause := errors.Join(fmt.Errorf("bad \xff byte: %w", io.EOF), Busy(messages.ErrFull), messages.ErrOutcomeUnknown,
		errors.New(strings.Repeat("long ", maxText)))
	for class, sent := range map[error]*Error{
		messages.ErrNotDelivered: Refused(cause), messages.ErrOutcomeUnknown: Unknown(cause), messages.ErrGrain: Grain(cause),
	} {
		encoded, err := proto.Marshal(sent.Wire())
		got := FromWire(new(rpc.Failure))
		if err = errors.Join(err, proto.Unmarshal(encoded, got.Wire())); err != nil || len(encoded) > 2*maxText {
			t.Fatalf("%d bytes: %v", len(encoded), err)
		}
		for _, target := range []error{messages.ErrNotDelivered, messages.ErrOutcomeUnknown, messages.ErrGrain, context.Canceled} {
			if errors.Is(got, target) != errors.Is(class, target) {
				t.Errorf("class %q: wrong answer for %q", class, target)
			}
		}
		if !errors.Is(got, io.EOF) || !errors.Is(got, messages.ErrFull) || got.Retry() != rpc.Failure_NEVER {
			t.Errorf("class %q lost a cause, or would be repeated", class)
		}
	}
}
