package gateway

import (
	"context"
	"errors"
	"fmt"

	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded"
)

func (g *gateway) Read(ctx context.Context, r *wire.ReadRequest) (*wire.ReadResponse, error) {
	s, done, err := g.producers.use(r.Handle)
	if err != nil {
		return nil, refusal(err)
	}
	defer done()
	if n, err := s.countKeys(r.Key); err != nil {
		return nil, refusal(err)
	} else if n != 1 {
		return nil, refusal(fmt.Errorf("%w: a read has one key, not %d", ring.ErrKey, n))
	}
	c := ring.Call{Op: layout.OpRead, Replies: make([]byte, s.form.StateBytes)}
	s.address(&c, r.Key)
	switch err := s.Read(ctx, &c); {
	case errors.Is(err, ring.ErrNoActor):
		return new(wire.ReadResponse), nil
	case errors.Is(err, ring.ErrClosed) || errors.Is(err, sharded.ErrChanged):
		return nil, refusal(fmt.Errorf("%w any more: %w", errNoHandle, err))
	case err != nil:
		return nil, refusal(err)
	}
	return &wire.ReadResponse{State: c.Replies}, nil
}

func (g *gateway) Scan(name *wire.RingName, stream wire.Granary_ScanServer) error {
	r, err := g.open(stream.Context(), name, "")
	if err != nil {
		return refusal(err)
	}
	defer g.producers.shut(r)
	var d describer
	page, state := &wire.RingPage{Type: d.spelt(r.form.State)}, make([]byte, r.form.StateBytes)
	if d.err != nil {
		return refusal(d.err)
	}
	var unsent error
	if err := r.Scan(stream.Context(), r.of, state, func(key []byte) bool {
		if !r.add(page, key, state) {
			unsent, page = stream.Send(page), new(wire.RingPage)
		}
		return unsent == nil
	}); err != nil {
		return refusal(err)
	} else if unsent != nil {
		return unsent
	}
	return stream.Send(page)
}
