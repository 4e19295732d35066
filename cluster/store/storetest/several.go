package storetest

import (
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/granary/granary/cluster/store"
)

func numbered(n int) store.ShardID { return store.ShardID{Kind: shard.Kind, Name: strconv.Itoa(n)} }

// takeSeveral gives shards 0 to n-1 to one lease, and returns a write for them all.
func takeSeveral(t *testing.T, s store.Store, n int) (store.LeaseID, store.Write) {
	lease, w := acquire(t, s, time.Hour), store.Write{Shard: shard, Epoch: 1, Others: map[string]int64{}}
	for i := range n {
		w.Others[numbered(i).Name] = must(s.Update(t.Context(), numbered(i), do(store.Change{Owner: lease}))).Shard.Epoch
	}
	w.Put = []store.Record{{RecordID: stateOf("a"), Value: []byte("first")}}
	return lease, w
}

func aWriteForSeveralShardsNeedsThemAll(t *testing.T, open opener) {
	s := open()
	lease, w := takeSeveral(t, s, 3)
	check(t, s.Write(t.Context(), w))
	must(s.Update(t.Context(), numbered(2), do(store.Change{Vacate: true, Owner: lease})))
	w.Put = []store.Record{{RecordID: stateOf("a"), Value: []byte("second")}}
	if err := s.Write(t.Context(), w); !errors.Is(err, store.ErrFenced) || get(t, s, stateOf("a")) != "first" {
		t.Errorf("a write for a shard that has moved gave %v, and left %q", err, get(t, s, stateOf("a")))
	}
}

func writesAndHandOversDoNotDeadlock(t *testing.T, open opener) {
	const shards, rounds = 8, 10
	writer, mover := open(), open()
	lease, w := takeSeveral(t, writer, shards)
	var all sync.WaitGroup
	for i := range shards {
		all.Go(func() {
			for range rounds {
				_, err := mover.Update(t.Context(), numbered(i), do(store.Change{Vacate: true, Owner: lease}))
				check(t, err)
			}
		})
	}
	for range shards * rounds {
		if err := writer.Write(t.Context(), w); !errors.Is(err, store.ErrFenced) {
			check(t, err)
		}
	}
	all.Wait()
}

func aPurgedKindLeavesNothing(t *testing.T, open opener) {
	s := open()
	lease, w := takeSeveral(t, s, 3)
	for i := range 40 {
		w.Put = append(w.Put, store.Record{RecordID: store.RecordID{Key: "a", Class: store.Ring, Name: fmt.Sprint(i)}})
	}
	other := store.Write{Shard: store.ShardID{Kind: "other"}, Epoch: 1, Put: w.Put[:1]}
	must(s.Update(t.Context(), other.Shard, do(store.Change{Owner: lease})))
	check(t, errors.Join(s.Write(t.Context(), w), s.Write(t.Context(), other), s.Purge(t.Context(), shard.Kind)))
	view, left := must(s.Read(t.Context(), numbered(1))), must(s.List(t.Context(), shard.Kind, store.RecordID{Key: "a", Class: store.Ring}, 100))
	if held := view.Leases[0].Holdings; view.Shard != (store.Shard{}) || len(held) != 1 || len(left) > 0 || get(t, s, stateOf("a")) != absent {
		t.Errorf("a purge left shard %v, holdings %v and %d records", view.Shard, held, len(left))
	}
	if err := s.Write(t.Context(), w); !errors.Is(err, store.ErrFenced) {
		t.Errorf("a write after a purge gave %v", err)
	}
	if _, found, err := s.Get(t.Context(), "other", stateOf("a")); !found {
		t.Errorf("a purge took another kind's record: %v", err)
	}
}
