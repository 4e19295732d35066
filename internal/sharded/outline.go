package sharded

import (
	"context"
	"fmt"

	"github.com/granary/granary/internal/cluster/route"
)

// An Outline is what the store says of a ring.
type Outline struct {
	Name string `json:"name"`
	// Handlers are those of the rings that were opened together.
	Handlers []string `json:"handlers"`
	Paused   bool     `json:"paused"`
	Shards   int      `json:"shards"`
	// Kind is that of its shards.
	Kind string `json:"-"`
}

// Outlines lists a cluster's rings, in order of name. It asks none of their shards,
// which would bring a ring that nobody uses into a device's memory.
func Outlines(ctx context.Context, r *route.Router) ([]Outline, error) {
	all, err := ListCall.Registry(ctx, r, struct{}{})
	if err != nil {
		return nil, fmt.Errorf("listing rings: %w", err)
	}
	outlines := make([]Outline, len(all))
	for i := range all {
		outlines[i] = Outline{Name: all[i].Name, Paused: all[i].Paused, Shards: all[i].Shards, Kind: all[i].Kind()}
		for _, f := range all[i].Forms {
			outlines[i].Handlers = append(outlines[i].Handlers, f.Handler)
		}
	}
	return outlines, nil
}
