package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/messages"
)

func must(t *testing.T, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

// owners returns those of two shards, and a log that is being written.
func owners(t *testing.T) ([]Owner, *Log) {
	ctx := t.Context()
	s, err := store.Open(ctx, "sqlite:"+filepath.Join(t.TempDir(), "state.db"))
	must(t, err)
	lease, err := s.Acquire(ctx, &messages.Node{Name: "n"}, time.Hour, func(store.View) (store.Change, error) { return store.Change{}, nil })
	must(t, err)
	var all []Owner
	for _, name := range []string{"0", "1"} {
		id := store.ShardID{Kind: "k", Name: name}
		view, err := s.Update(ctx, id, func(store.View) (store.Change, error) { return store.Change{Owner: lease, Device: "cpu"}, nil })
		must(t, err)
		all = append(all, Owner{s, id, view.Shard.Epoch})
	}
	log, ended := NewLog(), make(chan error, 1)
	go func() { ended <- log.Run(ctx, func(write func() error) error { return write() }) }()
	t.Cleanup(func() {
		if err := errors.Join(<-ended, s.Close()); !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
	})
	return all, log
}

func replayed(t *testing.T, o Owner, log *Log, from map[int]uint64) (all [][]byte) {
	must(t, Replay(t.Context(), o.Store, "k", log.ID, from, func(_ int, entry []byte) { all = append(all, entry) }))
	return all
}

func TestALogGivesBackWholeEntriesInOrder(t *testing.T) {
	o, log := owners(t)
	entries := [][]byte{[]byte("first"), bytes.Repeat([]byte("large"), 2*sharded.PageBytes), []byte("other"), []byte("last")}
	for i, entry := range entries {
		log.Append(o[i/2%2], i/2%2, entry)
	}
	must(t, log.Await(t.Context(), log.Flush()))
	equal := func(got, want [][]byte) {
		if t.Helper(); !slices.EqualFunc(got, want, bytes.Equal) {
			t.Errorf("got %.8q, want %.8q", got, want)
		}
	}
	equal(replayed(t, o[0], log, map[int]uint64{0: 0, 1: 0}), entries)
	equal(replayed(t, o[0], log, map[int]uint64{1: 0}), entries[2:])

	end := log.Place().Record
	must(t, o[0].Delete(t.Context(), 0, recordID(log.ID, end-1), recordID(log.ID, end-2))) // as if a crash had come before them
	equal(replayed(t, o[0], log, map[int]uint64{0: 0, 1: 0}), entries[:1])
	log.Append(o[0], 0, entries[0])
	must(t, errors.Join(log.Await(t.Context(), log.Flush()), log.Trim(t.Context(), o[0], 3)))
	equal(replayed(t, o[0], log, map[int]uint64{0: 0}), entries[:1])
}

func TestALogIsDeletedOnceNoHeadNamesIt(t *testing.T) {
	o, log := owners(t)
	for shard, owner := range o {
		log.Join(owner, NewHead(nil, 0))
		log.Append(owner, shard, []byte("entry"))
	}
	for left := range 3 {
		must(t, errors.Join(log.Await(t.Context(), log.Flush()), o[0].DeleteLogs(t.Context())))
		if n := len(replayed(t, o[0], log, map[int]uint64{0: 0, 1: 0})); (n == 0) != (left == 2) {
			t.Fatalf("when %d of 2 shards have left, the log has %d entries", left, n)
		} else if left < 2 {
			log.Commit(o[left].NewCheckpoint(NewHead(nil, 0), nil))
		}
	}
}

func TestARecordOfAnotherFormatOrWithDamageIsAnError(t *testing.T) {
	good := Seal(headID("0"), &schema.Head{Round: 7})
	for i := range good.Value {
		bad := store.Record{Value: slices.Clone(good.Value)}
		if bad.Value[i]++; !errors.Is(Unseal(bad, new(schema.Head)), ErrDamaged) {
			t.Errorf("damage to byte %d passed", i)
		}
	}
	if _, err := Body(good, Format-1); !errors.Is(err, messages.ErrBadState) || errors.Is(err, ErrDamaged) {
		t.Errorf("a newer format gave %v", err)
	}
}

// These belong to the engine, and are stored too.
func TestTheNumbersOfTheFormatStand(t *testing.T) {
	numbers, strings := ring.ShapeOf(0, 0, 0, 0), ring.ShapeOf(31, 0, 0, 0)
	got := fmt.Sprint(ring.Tick, layout.Header, layout.Live, layout.Fixed, []int{int(layout.OpTell), int(layout.OpAsk), int(layout.OpBroadcast), int(layout.OpWrite), int(layout.OpDelete), int(layout.OpExpire)},
		schema.ShardOf(numbers.Point([]uint64{7}), sharded.MaxShards), schema.ShardOf(strings.PointOf([]byte("\x14a key of three words")), sharded.MaxShards))
	if want := "100ms 8 1 4 [0 1 2 3 5 6] 300 61"; got != want {
		t.Errorf("got %s, want %s; that needs a new format", got, want)
	}
}
