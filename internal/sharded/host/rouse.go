package host

import (
	"context"
	"time"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/mesh"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/schema"
)

// rouseEvery is how often a node looks for rings whose timers nobody may be running.
const rouseEvery = 5 * time.Second

// Rouse has the rings whose timers go by the wall clock placed, though nobody calls them, until ctx
// ends. It is for when all nodes that had a ring's shards are gone: any that is left calls on the rest.
func (h *Host) Rouse(ctx context.Context, node *mesh.Node) {
	first := make(chan struct{}, 1)
	wait.Wake(first)
	wait.Every(ctx, rouseEvery, first, func() {
		all, err := h.list(ctx)
		for _, d := range all {
			if err != nil || node.Draining() {
				return
			}
			if d.Program().Wakes() && !d.Paused && !h.runs(d.Kind()) {
				calling, cancel := context.WithTimeout(ctx, sharded.RenewEvery)
				_, _ = sharded.StatusCall.EveryShard(calling, node.Router, d, new(schema.StatusRequest)) // the look-ups are all that is wanted
				cancel()
			}
		}
	})
}

func (h *Host) runs(kind string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	for id := range h.groups {
		if id.kind == kind {
			return true
		}
	}
	return false
}
