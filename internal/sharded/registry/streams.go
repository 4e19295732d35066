package registry

import (
	"context"

	"github.com/granary/granary/internal/sharded/journal"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/internal/sharded/serve"
)

func (g *registry) streams(ctx context.Context, next *schema.Streams) (*schema.Streams, error) {
	defer g.lock(next.Ring.GetRing())()
	d, err := g.find(ctx, next.Ring)
	if err != nil {
		return nil, err
	}
	id, stored := journal.StreamsID(d.Name), &schema.Streams{Ring: d.Ticket("")}
	if _, err = journal.Read(ctx, g.Store, g.ID.Kind, id, stored); err != nil || next.Revision != stored.Revision+1 {
		return stored, serve.Retryable(err)
	}
	if err = g.Put(ctx, journal.Seal(id, next)); err == nil && next.Stopped != stored.Stopped {
		g.announce(d.Name, map[bool]string{true: stopped, false: "had its sources and sinks started again"}[next.Stopped])
	}
	return next, serve.Retryable(err)
}

// purgeStreams ends a ring's tasks, which find that they are gone, and fences their writes.
func (g *registry) purgeStreams(ctx context.Context, d *schema.Definition) error {
	if err := g.Delete(ctx, 0, journal.StreamsID(d.Name)); err != nil {
		return err
	}
	for _, broker := range append([]string{""}, schema.Brokers...) {
		if err := g.Store.Purge(ctx, d.Ticket("").StreamsKind(broker)); err != nil {
			return err
		}
	}
	return nil
}
