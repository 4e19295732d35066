package status

import (
	"strings"
	"testing"
	"time"

	"github.com/granary/granary/internal/cluster/events"
)

func TestProblemsNameTheCause(t *testing.T) {
	const kind = "(ring) r ID"
	now := time.Now()
	paused := func(n *Node) { n.State, n.Ready, n.StoreError, n.Lease.LeftSeconds = Paused, false, "no answer", 0 }
	silent := func(n *Node) { n.State, n.Ready, n.Rings = Unreachable, false, nil }
	death := func(name, address string, ago time.Duration) events.Event {
		return events.Event{Kind: events.Died, Time: now.Add(-ago), Member: events.Member{Node: name, Instance: "gone", Address: address, Lease: 9}}
	}
	stuckFor := func(d time.Duration) func(*Cluster) []events.Event {
		return func(c *Cluster) []events.Event {
			n := &c.Nodes[1]
			n.Rings[0].WaitingMessages = 1
			n.Since = map[string]time.Time{n.problems()[0].key: now.Add(-d)}
			return nil
		}
	}
	each := func(edits ...func(*Node)) func(*Cluster) []events.Event {
		return func(c *Cluster) []events.Event {
			for i, edit := range edits {
				if edit != nil {
					edit(&c.Nodes[i])
				}
			}
			return nil
		}
	}
	only := func(log ...events.Event) func(*Cluster) []events.Event {
		return func(*Cluster) []events.Event { return log }
	}
	full := func(n *Node) { n.Warnings = []Warning{{Kind: MemoryPressure, Subject: "process"}} }
	for name, c := range map[string]struct {
		edit func(*Cluster) []events.Event
		want string
	}{
		"well":                        {only(), "running"},
		"no store":                    {each(paused, paused, paused), "waiting; failure: The store is away"},
		"no store for the reporter":   {each(paused), "waiting; failure: a cannot use the store"},
		"no store for another":        {each(nil, paused), "waiting; failure: b is paused"},
		"cut off from all":            {each(paused, silent, silent), "waiting; failure: a reaches neither the store nor any other node"},
		"cut off from the nodes":      {each(nil, silent, silent), "unknown; failure: a reaches no other node"},
		"one is silent":               {each(nil, silent), "recovering; failure: b is unreachable; failure: Ring r is recovering"},
		"a death":                     {only(death("d", "d:1", time.Minute)), "running; failure: d is dead"},
		"an old death":                {only(death("d", "d:1", 2*time.Hour)), "running; warning: d is dead"},
		"restarted with its name":     {only(death("b", "d:1", time.Minute)), "running"},
		"restarted at its address":    {only(death("d", "b:1", time.Minute)), "running"},
		"one warning on several":      {each(full, nil, full), "running; warning: Memory is nearly full: process on a c"},
		"a watermark that has paused": {stuckFor(time.Minute), "running"},
		"a watermark that is stuck":   {stuckFor(time.Hour), "running; warning: The watermark of ring r is stuck on b"},
		"shards that cannot load": {
			each(nil, func(n *Node) { n.Rings, n.RingErrors = nil, map[string]string{"r": "damaged"} }), "stuck; failure: Shards of ring r cannot be loaded on b",
		},
		"shards on their way": {each(nil, func(n *Node) { n.Rings = nil }), "loading"},
	} {
		cluster := Cluster{Reporter: "a", ReporterInstance: "a", Time: now}
		for i, name := range []string{"a", "b", "c"} {
			cluster.Nodes = append(cluster.Nodes, Node{
				Name: name, Instance: name, Address: name + ":1", State: Serving, Ready: true, Lease: Lease{ID: int64(i + 1), LeftSeconds: 1},
				Shards: []Holding{{Kind: kind, Shards: 1}}, Rings: []Ring{{Name: "r", Shards: 1}},
			})
		}
		log := c.edit(&cluster)
		cluster.Departed = cluster.departed(log, nil)
		cluster.Rings = cluster.judgeRings([]Outline{{Name: "r", Shards: 3, State: RingRunning, kind: kind, placed: 3}}, log)
		got := string(cluster.Rings[0].State)
		for _, p := range Problems(cluster) {
			if got += "; " + p.Level + ": " + p.Headline; p.Nodes != nil {
				got += " on " + strings.Join(p.Nodes, " ")
			}
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAShardThatNoDeviceTakesHasNotMoved(t *testing.T) {
	d := Departure{Held: map[string]int{"(ring) r ID": 2}, Moves: []events.Move{{Kind: "(ring) r ID", To: "a", Shards: 2}}}
	d.settle([]Outline{{ID: "ID", Shards: 4, kind: "(ring) r ID", placed: 2, Unmet: "no exact device"}})
	if got := d.problem(d.Time).Detail; !strings.HasPrefix(got, "Its 2 shards will move") {
		t.Error(got)
	}
}

func TestNoShardWaitsForARingThatIsPlacedOrGone(t *testing.T) {
	d := Departure{Held: map[string]int{"(ring) r ID": 2, "(ring) deleted OLD": 3, "(streams) deleted OLD": 1, "book": 4}, Moves: []events.Move{{Kind: "(ring) r ID", To: "a", Shards: 1}}}
	d.settle([]Outline{{ID: "ID", Shards: 4, kind: "(ring) r ID", placed: 4}})
	if got := d.problem(d.Time).Detail; !strings.HasPrefix(got, "It had 6 shards: 2 moved") {
		t.Error(got)
	}
}
