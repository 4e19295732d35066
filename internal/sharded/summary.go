package sharded

import (
	"context"
	"errors"
	"fmt"

	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/sharded/schema"
)

// A Summary is what the store says of a ring.
type Summary struct {
	Name string `json:"name"`
	// Handlers are those of the rings that were opened together.
	Handlers []string `json:"handlers"`
	Version  uint64   `json:"version"`
	Paused   bool     `json:"paused"`
	// Stopped is set if it has sources or sinks, and those have been stopped.
	Stopped bool `json:"stopped"`
	Shards  int  `json:"shards"`
	// Kind is that of its shards.
	Kind string `json:"-"`
}

// Summaries lists a cluster's rings, in order of name. It asks none of their shards,
// which would bring a ring that nobody uses into a device's memory.
func Summaries(ctx context.Context, r *route.Router) ([]Summary, error) {
	found, err := ListCall.Registry(ctx, r, new(schema.Nothing))
	if err != nil {
		return nil, fmt.Errorf("listing rings: %w", err)
	}
	summaries := make([]Summary, len(found.All))
	for i, d := range found.All {
		summaries[i] = Summary{Name: d.Name, Handlers: d.Program().Handlers(), Version: d.Program().GetVersion(), Paused: d.Paused, Shards: d.Shards(), Kind: d.Kind()}
		if d.Program().GetId() > 0 { // or else it is in format 1, and to ask would convert it
			streams, err := StreamsCall.Registry(ctx, r, &schema.Streams{Ring: d.Ticket("")})
			if summaries[i].Stopped = streams.GetStopped(); err != nil && !errors.Is(err, ring.ErrClosed) { // it may just have been deleted
				return nil, fmt.Errorf("listing rings: %w", err)
			}
		}
	}
	return summaries, nil
}
