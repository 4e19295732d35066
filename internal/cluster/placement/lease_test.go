package placement

import (
	"fmt"
	"testing"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/messages"
)

func at(terms float64) time.Time { return epoch.Add(time.Duration(terms * float64(term))) }

func TestTenure(t *testing.T) {
	tenure := Begin(term, at(0), at(0.5))
	if !tenure.Held(at(0.89)) || tenure.Held(at(0.9)) {
		t.Errorf("a slow answer gave a tenure until %v", tenure.Until().Sub(epoch))
	}
	// The gap from 2 to 2.8 lapses nothing here, but may have for another node.
	for _, c := range []struct {
		renewal    float64
		recovering bool
	}{{1, true}, {1.5, false}, {2, false}, {2.8, true}, {3.3, true}, {3.8, false}} {
		if tenure = tenure.Renewed(at(c.renewal), at(c.renewal)); tenure.Recovering(at(c.renewal+0.01)) != c.recovering {
			t.Errorf("at %+v it is the opposite", c)
		}
	}
	if !tenure.Recovering(at(4.6)) {
		t.Error("an outage in progress was missed")
	}
}

func TestALedgerRefusesAReadingFromBeforeAHandOff(t *testing.T) {
	var l ShardTable[int]
	id, open := store.ShardID{Kind: "k"}, func() int { return 1 }
	early := l.Mark()
	first := l.Adopt(id, early, open)
	l.Drop(id)
	if stale, fresh := l.Adopt(id, early, open), l.Adopt(id, l.Mark(), open); !first || stale || !fresh {
		t.Error(first, stale, fresh)
	}
}

func TestOnlyUnbrokenSilenceIsLasting(t *testing.T) {
	var w SilenceTimer
	for _, c := range []struct {
		at          float64
		silent      bool
		unreachable int
	}{{0, true, 0}, {0.5, false, 0}, {1, true, 0}, {1.9, true, 0}, {2, true, 1}, {3.1, true, 0}} {
		v := store.View{Now: at(c.at), Leases: []store.Lease{{ID: 1, Expires: at(9)}}}
		if got := w.Observe(v, term, func(*store.Lease) bool { return c.silent }); len(got) != c.unreachable {
			t.Errorf("%+v: %v", c, got)
		}
	}
}

func TestCut(t *testing.T) {
	// Node 2 asks, and accuses node 3.
	for name, c := range map[string]struct {
		edit     func(*store.View, *Request)
		answered bool // node 1
		want     string
	}{
		"with a majority":         {func(*store.View, *Request) {}, true, "[3]"},
		"unaccused is not enough": {func(*store.View, *Request) {}, false, "[]"},
		"a tie with the oldest":   {func(v *store.View, _ *Request) { v.Leases[0].Expires = epoch }, false, "[3]"},
		"a tie without":           {func(v *store.View, _ *Request) { v.Leases = append(v.Leases, lease(4)) }, false, "[]"},
		"itself revoked":          {func(v *store.View, _ *Request) { v.Leases[1].Revoked = true }, true, "[]"},
		"after an outage":         {func(_ *store.View, r *Request) { r.Recovering = true }, true, "[]"},
	} {
		v, r := store.View{Now: epoch, Leases: []store.Lease{lease(1), lease(2), lease(3)}}, Request{Asker: 2, Term: term}
		c.edit(&v, &r)
		answered := map[store.LeaseID]bool{1: c.answered, 4: true}
		if got := fmt.Sprint(Revoke(v, r, []store.LeaseID{3}, answered).Revoke); got != c.want {
			t.Errorf("%s: revoked %s", name, got)
		}
	}
}

func TestExileGrowsAndIsForgiven(t *testing.T) {
	var e RejoinDelay
	now, waits := 0.0, ""
	for _, kept := range []float64{1, 1, 1, 1, 1, 1, 20} {
		e.Joined(at(now))
		now += kept
		e.Lost(at(now), term)
		lost := now
		for !e.Due(at(now)) {
			now++
		}
		waits += fmt.Sprint(now - lost)
	}
	if waits != "0124880" {
		t.Error(waits)
	}
}

func TestSurplus(t *testing.T) {
	for name, c := range map[string]struct {
		mine int
		edit func(mine, other *store.Lease)
		want bool
	}{
		"two more":              {2, func(_, _ *store.Lease) {}, true},
		"one more":              {1, func(_, _ *store.Lease) {}, false},
		"a failing device":      {1, func(l, _ *store.Lease) { l.Load.DevicesOut = 1 }, true},
		"an overloaded heir":    {9, func(_, l *store.Lease) { l.Load.Backlog = overload }, false},
		"a draining heir":       {9, func(_, l *store.Lease) { l.Load.Draining = true }, false},
		"a revoked heir":        {9, func(_, l *store.Lease) { l.Revoked = true }, false},
		"the kind isn't linked": {9, func(_, l *store.Lease) { l.Node.Kinds = nil }, false},
		"an heir that is full": {9, func(_, l *store.Lease) {
			l.Node.Kinds[0].Memory, l.Node.Devices[0].Memory, l.Load.Free = 2, 9, []int64{1}
		}, false},
	} {
		v := store.View{Now: epoch, Leases: []store.Lease{lease(1), lease(2)}}
		v.Leases[0].Holdings = []store.Holding{{Kind: "k", Device: "cpu", Shards: c.mine}}
		c.edit(&v.Leases[0], &v.Leases[1])
		if Surplus(v, Request{Kind: "k", Asker: 1, Reachable: func(*messages.Node) bool { return true }}, "cpu") != c.want {
			t.Errorf("%s: want %v", name, c.want)
		}
	}
}
