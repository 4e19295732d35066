package mesh

import (
	"testing"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/events"
	"github.com/granary/granary/messages"
)

func TestAWitnessTellsADeathFromALeaving(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		left                        time.Duration
		revoked, stays, trustExpiry bool
		want                        events.Kind
	}{
		"running":                   {left: time.Second, stays: true, trustExpiry: true},
		"released":                  {left: time.Second, want: events.Left},
		"released once revoked":     {left: time.Second, revoked: true, want: events.Died},
		"evicted":                   {left: -time.Second, want: events.Died},
		"run out":                   {left: -time.Second, stays: true, trustExpiry: true, want: events.Died},
		"run out in a store's lull": {left: -time.Second, stays: true},
	} {
		leases := []store.Lease{{ID: 1, Node: &messages.Node{Name: "a"}, Expires: now.Add(c.left), Revoked: c.revoked, Holdings: []store.Holding{{Kind: "k", Shards: 3}}}}
		after := store.View{Now: now}
		if c.stays {
			after.Leases = leases
		}
		var log events.Log
		noteEnds(&log, store.View{Leases: leases}, after, c.trustExpiry)
		if e, _ := log.Find(events.EndID(1)); e.Kind != c.want || (e.Held["k"] == 3) != (c.want == events.Died) {
			t.Errorf("%s: %+v", name, e)
		}
	}
}
