package host

import (
	"errors"
	"testing"

	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/messages"
)

// A tell that was admitted now would be acknowledged, and then dropped with the lease.
func TestADrainedHostAdmitsNotEvenWhatIsAwaited(t *testing.T) {
	t.Parallel()
	m := start(t, "a", t.TempDir())
	expect(t, m.call(t.Context(), ""), "a 1")
	if err := m.host.Drain(t.Context()); err != nil {
		t.Fatal(err)
	}
	s := transport.NewSlot()
	s.Kind, s.Key, s.Tell, s.Awaited = "k", "key", true, true
	if err := s.Deliver(t.Context(), m.host.tables["k"].list()[0]); err == nil || !errors.Is(err, messages.ErrNotDelivered) {
		t.Errorf("got %v", err)
	}
}
