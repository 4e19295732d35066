package sharded

import (
	"context"
	"fmt"

	"github.com/granary/granary/internal/cluster/route"
)

// A Summary is what the store says of a ring.
type Summary struct {
	Name string `json:"name"`
	// Handlers are those of the rings that were opened together.
	Handlers []string `json:"handlers"`
	Paused   bool     `json:"paused"`
	Shards   int      `json:"shards"`
	// Kind is that of its shards.
	Kind string `json:"-"`
}

// Summaries lists a cluster's rings, in order of name. It asks none of their shards,
// which would bring a ring that nobody uses into a device's memory.
func Summaries(ctx context.Context, r *route.Router) ([]Summary, error) {
	all, err := ListCall.Registry(ctx, r, struct{}{})
	if err != nil {
		return nil, fmt.Errorf("listing rings: %w", err)
	}
	summaries := make([]Summary, len(all))
	for i := range all {
		summaries[i] = Summary{Name: all[i].Name, Paused: all[i].Paused, Shards: all[i].Shards, Kind: all[i].Kind()}
		for _, f := range all[i].Forms {
			summaries[i].Handlers = append(summaries[i].Handlers, f.Handler)
		}
	}
	return summaries, nil
}
