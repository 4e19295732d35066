package registry

import (
	"cmp"
	"context"
	"fmt"

	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/format1"
	"github.com/granary/granary/internal/sharded/journal"
	"github.com/granary/granary/internal/sharded/protocol"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/internal/sharded/serve"
)

func (g *registry) position(ctx context.Context, r *schema.PositionRequest) (*schema.Position, error) {
	return g.editPosition(ctx, r, func(_ *schema.Definition, p *schema.Position) (*schema.Position, error) {
		switch next := r.Position; {
		case next == nil:
			p.Incarnation, p.Sequence = p.Incarnation+1, 0
		case next.Incarnation != p.Incarnation:
			return nil, errReplaced(r.Name)
		case len(next.State) > sharded.MaxStateBytes:
			return nil, fmt.Errorf("%w: a position's state is too large", errMalformed)
		case next.Sequence > p.Sequence: // or else it is a try that was given up, and has come late
			return next, nil
		}
		return p, nil
	})
}

func errReplaced(producer string) error {
	return fmt.Errorf("%w: %w", ring.ErrClosed, protocol.ErrReplaced(producer))
}

// editPosition has f change a name's record, which it first makes if need be.
func (g *registry) editPosition(ctx context.Context, r *schema.PositionRequest, f func(*schema.Definition, *schema.Position) (*schema.Position, error)) (*schema.Position, error) {
	defer g.lock(r.Ring.GetRing())()
	d, err := g.find(ctx, r.Ring)
	if err = cmp.Or(err, sharded.CheckName("producer or consumer", r.Name)); err != nil {
		return nil, err
	}
	id := journal.PositionID(d.Name, r.Name, r.Consumer)
	p, err := format1.ReadPosition(ctx, g.Store, id)
	if err != nil {
		return nil, serve.Retryable(err)
	}
	if p, err = f(d, p); err != nil {
		return nil, err
	}
	return p, serve.Retryable(g.Put(ctx, journal.Seal(id, p)))
}
