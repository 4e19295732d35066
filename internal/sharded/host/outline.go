package host

import (
	"context"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/placement"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/format1"
	"github.com/granary/granary/internal/sharded/journal"
	"github.com/granary/granary/internal/sharded/schema"
)

// refusalsFor is how old a reading of a ring's refusals may be, for Unmet.
const refusalsFor = 5 * time.Second

// list returns the cluster's rings, in order of name. With an error they are those that it last found.
func (h *Host) list(ctx context.Context) (all []*schema.Definition, _ error) {
	for r, err := range journal.Records(ctx, h.store, sharded.RegistryKind, journal.DefinitionID("")) {
		if err != nil {
			return h.Known(), err
		} else if d, err := format1.DefinitionIn(r); err == nil && len(d.Programs) > 0 && !d.Deleted { // the registry logs one that is damaged
			all = append(all, d)
		}
	}
	h.definitions.Store(&all)
	return all, nil
}

// Known returns the rings that the store had a few seconds ago, or when it could last be read.
func (h *Host) Known() []*schema.Definition {
	if last := h.definitions.Load(); last != nil {
		return *last
	}
	return nil
}

// Definitions is Known after a new reading of the store. It places no shard, not even the registry.
func (h *Host) Definitions(ctx context.Context) []*schema.Definition {
	all, _ := h.list(ctx) // the store's troubles are reported with the lease's
	return all
}

// Unmet says why no device of a live node takes a ring, or is nil.
func (h *Host) Unmet(ctx context.Context, v store.View, d *schema.Definition) error {
	h.mu.Lock()
	stale := time.Since(h.known[d.Kind()].read) > refusalsFor
	h.mu.Unlock()
	if stale {
		_, _ = h.learn(ctx, d.Kind()) // or else what was learnt before stands
	}
	if terms := h.DynamicKind(d.Kind()); terms.Kind != nil {
		return placement.Unmet(v, terms)
	}
	return nil
}

// Troubles says, by the name of each ring that has shards here which cannot be loaded, why not.
func (h *Host) Troubles() map[string]string {
	h.mu.Lock()
	defer h.mu.Unlock()
	troubles := map[string]string{}
	for _, s := range h.shards {
		if s.group.Lock(); s.state == nil && s.trouble != nil && s.group.gone == nil && !s.leaving {
			troubles[schema.NameIn(s.ID.Kind)] = s.trouble.Error()
		}
		s.group.Unlock()
	}
	return troubles
}
