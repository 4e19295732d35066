package registry

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/granary/granary/internal/cluster/events"
	"github.com/granary/granary/internal/sharded/schema"
)

const paused, stopped = "was paused", "had its sources and sinks stopped"

// announce tells operators what has become of a ring, unless that is "".
func (g *registry) announce(ring, what string) {
	if what != "" {
		g.shard.Node.Events.Add(events.Event{Kind: events.Ring, Ring: ring, Halts: what == paused || what == stopped, Text: "Ring " + ring + " " + what})
	}
}

// describe words a change that is about to be made, or returns "" if it is of no note.
func describe(d *schema.Definition, change schema.Change_Kind) string {
	switch h := d.Hold; {
	case change == schema.Change_PAUSE && !d.Paused:
		return paused
	case change == schema.Change_RESUME && d.Paused:
		return "was resumed"
	case change != schema.Change_COMMIT || h == nil:
	case h.Program != nil && len(d.Programs) > 0 && onlyBuffersDiffer(d.Program(), h.Program):
		return "had a buffer swapped"
	case h.Program != nil:
		return fmt.Sprintf("was deployed: version %d, with %s", h.Program.Version, strings.Join(h.Program.Handlers(), ", "))
	case h.Generation != 0 && int(h.Shards) != d.Shards():
		return fmt.Sprintf("was resharded from %d to %d shards", d.Shards(), h.Shards)
	case h.Generation != 0:
		return "was restored"
	}
	return ""
}

func onlyBuffersDiffer(a, b *schema.Program) bool {
	return a.Version == b.Version && slices.EqualFunc(a.Members, b.Members, func(a, b *schema.Member) bool { return proto.Equal(a.Source, b.Source) }) &&
		!slices.EqualFunc(a.Blobs(), b.Blobs(), func(a, b *schema.Blob) bool { return proto.Equal(a, b) })
}
