package host

import (
	"context"
	"log/slog"
	"testing"
	"unsafe"

	"github.com/granary/granary/internal/base/actor"
)

func TestCloseOutwaitsManyIdleGrains(t *testing.T) {
	h := New(nil, nil, slog.New(slog.DiscardHandler))
	for range 20_000 {
		if _, err := actor.Spawn[*Turn](h.system, new(activation)); err != nil {
			t.Fatal(err)
		}
	}
	late, cancel := context.WithCancel(t.Context())
	cancel()
	if err := h.Close(late); err != nil {
		t.Error(err)
	}
}

// Every call allocates one, so its size class shows in the speed of a local call.
func TestATurnStaysSmall(t *testing.T) {
	if size := unsafe.Sizeof(Turn{}); size > 192 {
		t.Errorf("a Turn takes %d bytes: put what plain calls do not need in extra", size)
	}
}
