package status

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/granary/granary/internal/cluster/events"
	"github.com/granary/granary/internal/sharded/schema"
)

const (
	// maxShown bounds the events of each kind that a snapshot has.
	maxShown = 64
	// A node with no lease still runs if its keeper has heard from it within stillRuns.
	stillRuns = 6 * time.Second
	// Shards that leave one lease less than moveGap apart are told as one event.
	moveGap = time.Minute
)

// A Departure is a node that has gone in the last day without being asked to, and whose name or address no later one has.
type Departure struct {
	Name     string `json:"name"`
	Instance string `json:"instance"`
	Address  string `json:"address"`
	// State is Dead, Exited, or Paused for one that still runs and has no lease.
	State State     `json:"state"`
	Time  time.Time `json:"time"`
	// Held has the shards that it had, by kind, and Moves those that have a new node.
	Held  map[string]int `json:"held"`
	Moves []events.Move  `json:"moves"`
	// Last is absent if no node that runs has its record.
	Last Glance `json:"last,omitzero"`
	// DeviceError is why it lost a device, if it did.
	DeviceError string `json:"device_error,omitempty"`
}

// settle leaves no shard waiting for a node if its ring has gone or is wholly placed. The event
// of a move may have been lost with the node that made it.
func (d *Departure) settle(rings []Outline) {
	d.Held = maps.Clone(d.Held)
	for _, kind := range slices.Sorted(maps.Keys(d.Held)) {
		if !strings.HasPrefix(kind, schema.KindPrefix) && !strings.HasPrefix(kind, schema.StreamsPrefix) {
			continue
		}
		known := moved(d.Moves, kind)
		switch i := slices.IndexFunc(rings, func(o Outline) bool { return strings.Contains(kind, " "+o.ID) }); {
		case i < 0 || strings.HasPrefix(kind, schema.KindPrefix) && kind != rings[i].kind:
			if d.Held[kind] = known; known == 0 {
				delete(d.Held, kind)
			}
		case kind == rings[i].kind && rings[i].Unmet != "": // those who were given its shards have turned them down
			d.Moves = slices.DeleteFunc(slices.Clone(d.Moves), func(m events.Move) bool { return m.Kind == kind })
		case kind == rings[i].kind && rings[i].placed == rings[i].Shards && known < d.Held[kind]:
			d.Moves = append(d.Moves, events.Move{Kind: kind, Shards: d.Held[kind] - known})
		}
	}
}

// joinMoves makes one event of those that several nodes have made of one exodus, and words it.
// It drops those from a lease that nobody remembers.
func joinMoves(log []events.Event) (joined []events.Event) {
	members, open := make(map[int64]events.Member), make(map[int64]int)
	for _, e := range log {
		if e.Node != "" {
			members[e.Lease] = e.Member
		}
	}
	for _, e := range log {
		if e.Kind != events.Moved {
			joined = append(joined, e)
			continue
		} else if e.Member = members[e.Lease]; e.Node == "" {
			continue
		}
		if i, found := open[e.Lease]; found && e.Orphans == joined[i].Orphans && e.Time.Sub(joined[i].Time) < moveGap {
			e.Moves, joined[i].Kind = events.Join(joined[i].Moves, e.Moves...), ""
		}
		e.Text = counted(moved(e.Moves, ""), "shard") + " moved from " + e.Node
		open[e.Lease], joined = len(joined), append(joined, e)
	}
	return slices.DeleteFunc(joined, func(e events.Event) bool { return e.Kind == "" })
}

// moved counts the shards of a kind, or with "" of all.
func moved(moves []events.Move, kind string) (shards int) {
	for _, m := range moves {
		if kind == "" || m.Kind == kind {
			shards += m.Shards
		}
	}
	return shards
}

// movesAfter returns what has become of the shards that a lease had at its end.
func movesAfter(end events.Event, log []events.Event) []events.Move {
	moves := []events.Move{}
	for _, e := range log {
		if e.Kind == events.Moved && e.Lease == end.Lease && e.Orphans {
			moves = events.Join(moves, e.Moves...)
		}
	}
	return moves
}

// latest returns the newest events first.
func latest(log []events.Event) []events.Event {
	shown, counts := []events.Event{}, make(map[events.Kind]int)
	for _, e := range slices.Backward(log) {
		if counts[e.Kind]++; counts[e.Kind] <= maxShown {
			shown = append(shown, e)
		}
	}
	return shown
}

// departed returns the latest first.
func (c *Cluster) departed(log []events.Event, records map[string]record) []Departure {
	type identity struct{ sort, value string }
	taken, lostDevices := make(map[identity]bool), make(map[string]string)
	// claim reports whether a node is the latest with its instance, name and address.
	claim := func(instance, name, address string) bool {
		free := true
		for _, id := range []identity{{"instance", instance}, {"name", name}, {"address", address}} {
			free, taken[id] = free && !taken[id], true
		}
		return free
	}
	for _, n := range c.Nodes {
		claim(n.Instance, n.Name, n.Address)
	}
	for _, e := range log {
		if e.Kind == events.DeviceLost {
			lostDevices[e.Instance] = cmp.Or(e.Detail, e.Text)
		}
	}
	all := []Departure{}
	for _, e := range slices.Backward(log) {
		if !e.Ends() || !claim(e.Instance, e.Node, e.Address) {
			continue
		}
		d := Departure{e.Node, e.Instance, e.Address, Dead, e.Time, e.Held, movesAfter(e, log), records[e.Instance].Last, lostDevices[e.Instance]}
		switch {
		case e.Kind == events.Left && d.DeviceError == "":
			continue
		case e.Kind == events.Left:
			d.State = Exited
		case d.Last.State == Paused && c.Time.Sub(d.Last.Time) < stillRuns:
			d.State = Paused
		}
		if d.Held == nil {
			d.Held = map[string]int{}
		}
		all = append(all, d)
	}
	return all
}
