package mesh

import (
	"context"
	"fmt"
	"path/filepath"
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

// forgetful makes a change and then says that its caller has given up.
type forgetful struct{ store.Store }

func (f forgetful) Update(ctx context.Context, id store.ShardID, decide store.Decision) (store.View, error) {
	_, _ = f.Store.Update(ctx, id, decide) // the test reads what came of it
	return store.View{}, context.Canceled
}

func TestAMoveIsNotedThoughItsCallerGaveUp(t *testing.T) {
	ctx, id := t.Context(), store.ShardID{Kind: "k", Name: "3"}
	s, err := store.Open(ctx, "sqlite:"+filepath.Join(t.TempDir(), "state.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	n := &Node{store: forgetful{s}, life: ctx, doubts: make(chan doubt, maxDoubts)}
	var last []store.LeaseID
	for _, name := range []string{"a", "b"} {
		lease, err := s.Acquire(ctx, &messages.Node{Name: name}, time.Minute, func(store.View) (store.Change, error) { return store.Change{Evict: last}, nil })
		if err != nil {
			t.Fatal(err)
		}
		_, _ = n.decide(ctx, id, 8, func(store.View) (store.Change, error) { return store.Change{Owner: lease}, nil }) // it fails, as it should
		last = []store.LeaseID{lease}
	}
	n.settleDoubts()
	n.settleDoubts()
	if log, _ := n.Events.Since(0); len(log) != 1 || log[0].Lease != 1 || !log[0].Orphans || fmt.Sprint(log[0].Moves) != "[{k b 1 [3]}]" {
		t.Errorf("the events are %+v", log)
	}
}
