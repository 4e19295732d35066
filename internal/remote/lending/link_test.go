package lending

import (
	"context"
	"errors"
	"syscall"
	"testing"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/messages"
)

// A marooned node has no store, and remembers one member.
type marooned struct{ Node }

func (marooned) LastView() (store.View, error) {
	return store.View{Leases: []store.Lease{{Node: &messages.Node{Address: "busy"}}}}, errors.New("the store is away")
}

func TestOnlyASilentMemberIsDialledAgain(t *testing.T) {
	for name, c := range map[string]struct {
		failure, want   error
		failures, dials int
	}{
		"busy":   {context.DeadlineExceeded, nil, maxDials - 1, maxDials},
		"silent": {context.DeadlineExceeded, messages.ErrNodeLost, maxDials, maxDials},
		"dead":   {syscall.ECONNREFUSED, messages.ErrNodeLost, 1, 1},
	} {
		dials := 0
		l := &Lender{node: marooned{}, dial: func(context.Context, string) (*transport.Channel, error) {
			if dials++; dials <= c.failures {
				return nil, transport.Lost(c.failure)
			}
			return new(transport.Channel), nil
		}}
		if _, err := l.reach(t.Context(), "busy"); !errors.Is(err, c.want) || dials != c.dials {
			t.Errorf("%s: got %v after %d dials", name, err, dials)
		}
	}
}
