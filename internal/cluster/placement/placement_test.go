package placement

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/messages"
)

const term = 3 * time.Second

var epoch = time.Unix(1e9, 0)

func lease(id store.LeaseID) store.Lease {
	name := fmt.Sprint("n", id)
	return store.Lease{ID: id, Expires: epoch.Add(term), Node: &messages.Node{
		Name: name, Instance: name,
		Devices: []*messages.Device{{Id: "cpu", Features: uint64(gpu.Float64)}},
		Kinds:   []*messages.Kind{{Name: "k", Shards: 8, Needs: uint64(gpu.Float64)}},
	}}
}

func TestStep(t *testing.T) {
	type v = *store.View
	holds := func(kind string, n int) []store.Holding {
		return []store.Holding{{Kind: kind, Device: "cpu", Shards: n}}
	}
	ownerExpires := func(v v) { v.Shard.Owner, v.Leases[1].Expires = 2, epoch }
	// Node 1 asks, and node 2 is the other.
	for name, c := range map[string]struct {
		edit        func(v)
		unreachable bool
		want        string
		err         error
	}{
		"a tie goes to the oldest":    {edit: func(v) {}, want: "[] 1"},
		"fewest of the kind":          {edit: func(v v) { v.Leases[0].Holdings, v.Leases[1].Holdings = holds("k", 1), holds("x", 9) }, want: "[] 2"},
		"then fewest of all":          {edit: func(v v) { v.Leases[0].Holdings = holds("x", 1) }, want: "[] 2"},
		"then least backlog":          {edit: func(v v) { v.Leases[0].Load.Backlog = 1 }, want: "[] 2"},
		"overload outweighs counts":   {edit: func(v v) { v.Leases[0].Load.Backlog, v.Leases[1].Holdings = overload, holds("k", 5) }, want: "[] 2"},
		"not on a draining node":      {edit: func(v v) { v.Leases[0].Load.Draining = true }, want: "[] 2"},
		"not on a failing device":     {edit: func(v v) { v.Leases[0].Load.DevicesOut = 1 }, want: "[] 2"},
		"all devices are failing":     {edit: func(v v) { v.Leases[0].Load.DevicesOut, v.Leases[1].Load.DevicesOut = 1, 1 }, err: ErrWait},
		"only where it is linked":     {edit: func(v v) { v.Leases[0].Node.Kinds = nil }, want: "[] 2"},
		"only on a device that suits": {edit: func(v v) { v.Leases[0].Node.Devices[0].Features = 0 }, want: "[] 2"},
		"a running lease is kept":     {edit: func(v v) { v.Shard.Owner = 2 }, unreachable: true, want: "[] 0"},
		"an expired one is evicted":   {edit: ownerExpires, want: "[2] 1"},
		"but not just after an outage": {edit: func(v v) {
			ownerExpires(v)
			v.Leases[0].Resumed = epoch.Add(1 - term)
		}, err: ErrWait},
		"a lapsed node decides nothing": {edit: func(v v) { v.Leases[0].Expires = epoch }, err: ErrWait},
		"the only fit is out of reach":  {edit: func(v v) { v.Leases[0].Node.Kinds = nil }, unreachable: true, err: ErrWait},
		"nobody has the kind":           {edit: func(v v) { v.Leases[0].Node.Kinds, v.Leases[1].Node.Kinds = nil, nil }, err: messages.ErrUnknownKind},
		"nobody meets the need":         {edit: func(v v) { v.Leases[0].Node.Kinds, v.Leases[1].Node.Devices[0].Features = nil, 0 }, err: messages.ErrUnmetNeed},
		"the caller shards differently": {edit: func(v v) { v.Leases[1].Node.Kinds[0].Shards = 0 }, err: messages.ErrBadMessage},
	} {
		view := store.View{Now: epoch, Leases: []store.Lease{lease(1), lease(2)}}
		c.edit(&view)
		change, err := Step(view, Request{Kind: "k", Shards: 8, Asker: 1, Term: term, Reachable: func(*messages.Node) bool { return !c.unreachable }})
		if !errors.Is(err, c.err) || err == nil && fmt.Sprint(change.Evict, change.Owner) != c.want {
			t.Errorf("%s: got %v, %v; want %s, %v", name, change, err, c.want, c.err)
		}
	}
}

func TestAdmit(t *testing.T) {
	view, other := store.View{Now: epoch, Leases: []store.Lease{lease(1)}}, lease(2).Node
	other.Kinds[0].Shards++
	if _, err := Admit(view, other); err == nil {
		t.Error("two shardings of a kind were admitted together")
	}
	for _, c := range []struct {
		after   time.Duration
		node    *messages.Node
		evicted int
	}{{term, other, 1}, {term, lease(2).Node, 0}, {2 * forgetAfter, lease(2).Node, 1}} {
		view.Now = epoch.Add(c.after)
		if change, err := Admit(view, c.node); err != nil || len(change.Evict) != c.evicted {
			t.Errorf("after %v: %v, %v", c.after, change, err)
		}
	}
}
