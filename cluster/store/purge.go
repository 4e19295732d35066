package store

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

// purgeRecords keeps each transaction of a purge short, since a record may be large.
const purgeRecords = 16

var (
	someShard   = define(`SELECT name FROM shards WHERE kind = $1 LIMIT 1`)
	deleteShard = define(`DELETE FROM shards WHERE kind = $1 AND name = $2`)
	deleteCount = define(`DELETE FROM holdings WHERE kind = $1`)
	deleteSome  = defineEach(
		`DELETE FROM records WHERE rowid IN (SELECT rowid FROM records WHERE kind = $1 LIMIT $2)`,
		`DELETE FROM records WHERE ctid = ANY (ARRAY (SELECT ctid FROM records WHERE kind = $1 LIMIT $2 FOR UPDATE SKIP LOCKED))`)
)

// Purge makes each deletion a change of its own.
func (s *sqlStore) Purge(ctx context.Context, kind string) error {
	for more := true; more; {
		err := s.decide(decisions, operation{ctx: ctx, apply: func(tx transaction, _ time.Time) (err error) {
			more, err = purgeShard(tx, kind)
			return err
		}})
		if err != nil {
			return err
		}
	}
	for deleted := int64(1); deleted > 0; {
		err := s.change(ctx, chores, func(tx transaction, _ time.Time) error {
			result, err := tx.use(deleteSome).ExecContext(tx.ctx, kind, purgeRecords)
			if err == nil {
				deleted, err = result.RowsAffected()
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// purgeShard deletes one of a kind's shards, and reports whether there was one.
func purgeShard(tx transaction, kind string) (bool, error) {
	shard := ShardID{Kind: kind}
	err := tx.run(deleteCount, kind)
	if err == nil {
		err = tx.row(someShard, kind).Scan(&shard.Name)
	}
	if errors.Is(err, sql.ErrNoRows) {
		return false, nil
	}
	if err == nil {
		err = claim(tx, shard)
	}
	if err != nil {
		return false, err
	}
	return true, tx.run(deleteShard, kind, blob(shard.Name))
}
