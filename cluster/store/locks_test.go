package store

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/testing/testenv"
)

const defaultTerm = 3 * time.Second

func noise(size int) []byte {
	value := make([]byte, size)
	must(rand.NewChaCha8([32]byte{}).Read(value))
	return value
}

func TestARenewalDoesNotWaitForASaveByWayOfADecision(t *testing.T) {
	t.Parallel()
	server := testenv.StartPostgres(t)
	s, mover, db := connect(t, server.URL()), connect(t, server.URL()), must(sql.Open("pgx", server.URL()))
	defer db.Close()
	const waiting = `SELECT count(*) > 0 FROM pg_locks WHERE NOT granted`
	move := func(to LeaseID) func() error {
		return func() error {
			_, err := mover.Update(t.Context(), shard, do(Change{Vacate: true, Owner: to}))
			return err
		}
	}
	lease, _ := own(t, s, time.Hour)
	purge := func() error { return mover.Purge(t.Context(), shard.Kind) }
	for _, decide := range []func() error{move(lease), purge} {
		save := must(db.Begin())
		must(save.Exec(`SELECT FROM shards FOR SHARE`))
		deciding := inBackground(decide)
		server.Await(waiting)
		ok(t, s.Renew(t.Context(), lease, time.Hour, Load{}))
		ok(t, mover.Release(t.Context(), acquire(t, mover, time.Hour)))
		if deciding.Ready() {
			t.Errorf("the decision ended before the save, with %v", outcome(deciding))
		}
		ok(t, errors.Join(save.Commit(), outcome(deciding)))
	}

	// A node of the last release takes the two locks in the other order.
	lease, _ = own(t, s, time.Hour)
	save, old := must(db.Begin()), must(db.Begin())
	must(save.Exec(`SELECT FROM shards FOR SHARE`))
	deciding := inBackground(move(lease))
	server.Await(waiting)
	must(old.Exec(`SELECT pg_advisory_xact_lock($1)`, controlLock))
	ok(t, save.Commit())
	server.Await(waiting + ` AND locktype = 'advisory'`)
	must(old.Exec(`UPDATE shards SET epoch = 10`))
	ok(t, errors.Join(old.Commit(), outcome(deciding)))
	if epoch := must(s.Read(t.Context(), shard)).Shard.Epoch; epoch != 11 {
		t.Errorf("after both decisions the epoch is %d", epoch)
	}
}

func TestARenewalWaitsBehindOneDecisionAtMost(t *testing.T) {
	t.Parallel()
	server := testenv.StartPostgres(t)
	s, db := connect(t, server.URL()), must(sql.Open("pgx", server.URL()))
	defer db.Close()
	lease, movers := acquire(t, s, time.Hour), []Store{connect(t, server.URL()), connect(t, server.URL())}
	holder := must(db.Begin())
	must(holder.Exec(`SELECT pg_advisory_xact_lock($1)`, controlLock))
	var all []*wait.Future[struct{}]
	queue := func(call func() error) {
		all = append(all, inBackground(call))
		server.Await(fmt.Sprint(`SELECT count(*) = `, len(all), ` FROM pg_locks WHERE NOT granted`))
	}
	seen := make(chan int, len(movers))
	for _, mover := range movers {
		queue(func() error {
			_, err := mover.Update(t.Context(), shard, func(v View) (Change, error) {
				seen <- v.Leases[0].Load.Backlog
				return Change{}, nil
			})
			return err
		})
	}
	queue(func() error { return s.Renew(t.Context(), lease, time.Hour, Load{Backlog: 7}) })
	ok(t, holder.Commit())
	for _, f := range all {
		ok(t, outcome(f))
	}
	if first, second := <-seen, <-seen; first != 0 || second != 7 {
		t.Errorf("the decisions saw backlogs of %d and %d", first, second)
	}
}

func TestTheLargestSaveCrossesASlowLink(t *testing.T) {
	t.Parallel()
	server := testenv.StartPostgres(t)
	s := connect(t, via(server.URL(), testenv.StartLink(t, server.Address(), slowLink).Address))
	_, write := own(t, s, defaultTerm)
	value := noise(MaxWriteBytes)
	ok(t, write("a", value))
	if r, _, err := s.Get(t.Context(), shard.Kind, RecordID{Key: "a", Class: State}); err != nil || !bytes.Equal(r.Value, value) {
		t.Errorf("read %d bytes, and %v", len(r.Value), err)
	}
}

func TestALargeSave(t *testing.T) {
	t.Parallel()
	server := testenv.StartPostgres(t)
	value := noise(16 << 20)

	for _, frozen := range []string{"while it is sent", "once it is sent"} {
		t.Run("holds up no takeover if its process freezes "+frozen, func(t *testing.T) {
			url, link := server.NewDatabase(), testenv.StartLink(t, server.Address(), slowLink)
			s, other := connect(t, via(url, link.Address)), connect(t, url)
			_, write := own(t, s, defaultTerm)
			saving := inBackground(func() error { return write("a", value) })
			eventually(t, "the save was under way", func() bool { return link.Up.Bytes.Load() > 1<<20 })
			flow := &link.Up
			if frozen == "once it is sent" {
				flow = &link.Down
			}
			flow.Held.Store(true)
			if flow == &link.Down {
				server.Await(`SELECT count(*) > 0 FROM pg_stat_activity WHERE state = 'idle in transaction' AND backend_xid IS NOT NULL`)
			}
			own(t, other, time.Hour)
			if saving.Ready() {
				t.Errorf("the takeover waited until the save gave up, with %v", outcome(saving))
			}
			flow.Held.Store(false)
			if err := outcome(saving); err == nil || errors.Is(err, ErrFenced) != (flow == &link.Up) || has(t, other, "a") {
				t.Errorf("the save ended with %v, or took effect", err)
			}
		})
	}

	t.Run("is whole or absent, beside small ones", func(t *testing.T) {
		s := connect(t, server.NewDatabase())
		lease, write := own(t, s, time.Hour)
		second := ShardID{Kind: shard.Kind, Name: "1"}
		must(s.Update(t.Context(), second, do(Change{Owner: lease})))
		id := func(key string) RecordID { return RecordID{Key: key, Class: State} }
		large := func(key string, epoch int64) error {
			return s.Write(t.Context(), Write{Shard: shard, Epoch: 1, Others: map[string]int64{shard.Name: 1, second.Name: epoch},
				Delete: []RecordID{id("old"), id(key)}, Put: []Record{{RecordID: id(key)}, {RecordID: id(key), Value: value[:2*groupBytes]}}})
		}
		ok(t, write("old", nil))
		if err := large("refused", 2); !errors.Is(err, ErrFenced) || has(t, s, "refused") || !has(t, s, "old") {
			t.Errorf("a save for a shard that has moved gave %v, or took effect", err)
		}
		keys := []string{"a", "b", "c", "d", "e", "f"}
		var all []*wait.Future[struct{}]
		for _, key := range keys {
			all = append(all, inBackground(func() error { return large(key, 1) }), inBackground(func() error { return write(key+key, nil) }))
		}
		for _, f := range all {
			ok(t, outcome(f))
		}
		for _, key := range keys {
			if r, _, err := s.Get(t.Context(), shard.Kind, id(key)); err != nil || len(r.Value) != 2*groupBytes || !has(t, s, key+key) || has(t, s, "old") {
				t.Errorf("%s has %d bytes and %v, or a small save or a deletion is lost", key, len(r.Value), err)
			}
		}
	})
}
