package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

var (
	// The share lock makes a change of owner wait until this transaction ends, so
	// that the next owner reads all that this one was told is saved.
	fenceShards = defineEach(
		`SELECT $3, epoch FROM shards JOIN leases ON leases.id = owner WHERE kind = $1 AND name = $2`,
		`SELECT place, epoch FROM unnest($1::text[], $2::bytea[], $3::bigint[]) AS wanted (kind, name, place)
			JOIN shards USING (kind, name) JOIN leases ON leases.id = owner FOR SHARE OF shards`)
	putRecords = defineEach(
		`INSERT INTO records VALUES ($1, $2, $3, $4, $5, $6)`+orReplace,
		`INSERT INTO records SELECT * FROM unnest($1::text[], $2::bytea[], $3::bigint[], $4::bytea[], $5::bigint[], $6::bytea[])`+orReplace)
	deleteRecords = defineEach(
		`DELETE FROM records WHERE (kind, key, class, name) = ($1, $2, $3, $4)`,
		`DELETE FROM records WHERE (kind, key, class, name) IN (SELECT * FROM unnest($1::text[], $2::bytea[], $3::bigint[], $4::bytea[]))`)
	// A commit waits for a synchronous standby only if its transaction wrote
	// something, even if that was undone.
	touch = defineEach(`SELECT 0`, `INSERT INTO identity VALUES ('')`)
)

const orReplace = ` ON CONFLICT (kind, key, class, name) DO UPDATE SET due = excluded.due, value = excluded.value`

func (s *sqlStore) Write(ctx context.Context, w Write) error {
	if err := w.check(); err != nil {
		return err
	}
	op := &operation{ctx: ctx, save: &w}
	if s.readers.postgres() && w.size() > groupBytes {
		op = s.upload(op)
	}
	err := s.writers[saves].submit(saves, op)
	if err != nil && !errors.Is(err, ErrFenced) {
		s.doubted.Add(1)
	}
	return err
}

// applySaves needs no savepoints: a save is refused before it writes anything,
// or else fails for a reason that all share.
func applySaves(tx transaction, group []*operation) error {
	if err := fence(tx, group); err != nil {
		return err
	}
	puts, deletions, err := netChanges(tx, group)
	if err == nil {
		err = tx.bulk(deleteRecords, deletions, nil)
	}
	if err != nil {
		return err
	}
	return tx.bulk(putRecords, puts, nil)
}

// netChanges gives the arguments of putRecords and deleteRecords for the saves that
// have not failed. No record is in them twice.
func netChanges(tx transaction, group []*operation) (puts, deletions [][]any, err error) {
	type place struct {
		kind string
		RecordID
	}
	var order []place
	final := make(map[place]*Record, len(group)) // nil to delete
	note := func(p place, r *Record) {
		if _, seen := final[p]; !seen {
			order = append(order, p)
		}
		final[p] = r
	}
	for _, op := range group {
		if w := op.save; op.err == nil {
			for _, id := range w.Delete {
				note(place{w.Shard.Kind, id}, nil)
			}
			for i := range w.Put {
				note(place{w.Shard.Kind, w.Put[i].RecordID}, &w.Put[i])
			}
		}
	}
	var now time.Time
	if slices.ContainsFunc(order, func(p place) bool { return final[p].needsClock() }) {
		if now, err = tx.now(); err != nil {
			return nil, nil, err
		}
	}
	for _, p := range order {
		r, args := final[p], []any{p.kind, blob(p.Key), int64(p.Class), blob(p.Name), nil, nil}
		if r == nil {
			deletions = append(deletions, args[:4])
			continue
		}
		args[4] = r.dueColumn(now)
		args[5] = blob(r.Value)
		puts = append(puts, args)
	}
	return puts, deletions, nil
}

// fence fails each save whose shard has moved on, or whose caller has given up.
func fence(tx transaction, group []*operation) error {
	epochs := tx.on.epochs // 0 where there is no owner
	if epochs == nil {
		epochs = make(map[ShardID]int64, len(group))
	}
	var unread []ShardID
	var args [][]any
	for _, op := range group {
		for id := range op.save.fences {
			if _, known := epochs[id]; !known {
				args = append(args, []any{id.Kind, blob(id.Name), int64(len(unread))})
				epochs[id], unread = 0, append(unread, id)
			}
		}
	}
	var place, epoch int64
	err := tx.bulk(fenceShards, args, func(r row) error {
		err := r.Scan(&place, &epoch)
		epochs[unread[place]] = epoch
		return err
	})
	for _, op := range group {
		op.err = op.ctx.Err()
		for id, epoch := range op.save.fences {
			if epoch == 0 || epoch != epochs[id] {
				op.err = fmt.Errorf("%w since epoch %d", ErrFenced, epoch)
			}
		}
	}
	return err
}

// settle waits until no failed save can still commit. Otherwise a grain could be
// loaded without such a save, and then have it land beneath its own. It also waits
// until those that did commit are replicated, or a grain could answer from one that
// a failover then undoes.
func (s *sqlStore) settle(ctx context.Context) error {
	doubted := s.doubted.Load()
	if doubted <= s.settled.Load() {
		return nil
	}
	err := s.change(ctx, chores, func(tx transaction, _ time.Time) error {
		for _, s := range []statement{beginChange, touch, undoChange, endChange} {
			if err := tx.run(s); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		s.settled.Store(doubted) // if this lowers it, somebody merely settles again
	}
	return err
}
